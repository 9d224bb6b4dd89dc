"""The devices that this host offers: its GPUs, found with NVML, or logical CPU devices."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pynvml

from hubtune.errors import ErrorCode, Refusal
from hubtune.store.fleet import DeviceReading

log = logging.getLogger(__name__)


def cpu_devices(count: int) -> list[DeviceReading]:
    return [DeviceReading("cpu", index) for index in range(count)]


def find_gpus(wanted: Sequence[str] | None = None) -> list[DeviceReading]:
    """All GPUs, or those named by their number in `nvidia-smi` or their UUID."""
    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        log.info("NVML finds no GPU: %s", error)
        count = 0
    gpus = []
    for index in range(count):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            uuid, model = pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle)
        except pynvml.NVMLError as error:
            log.warning("GPU %d is left out: %s", index, error)
        else:
            gpus.append(measure(DeviceReading("gpu", index, uuid, model)))
    if wanted is None:
        return gpus
    if unknown := set(wanted) - {name for gpu in gpus for name in (str(gpu.index), gpu.uuid)}:
        raise Refusal(
            ErrorCode.INVALID_SETTING,
            f"This host has no GPU {', '.join(sorted(unknown))}; NVML finds {len(gpus)}.",
            hint="`nvidia-smi -L` lists them. Without a GPU, use --cpu-devices.",
        )
    return [gpu for gpu in gpus if str(gpu.index) in wanted or gpu.uuid in wanted]


def measure(device: DeviceReading) -> DeviceReading:
    """`foreign` here means that some process uses it; the store knows whether that is ours."""
    if device.uuid is None:
        return device
    handle = _ask(pynvml.nvmlDeviceGetHandleByUUID, device.uuid)
    if handle is None:  # It has fallen off the bus, so no job may land on it.
        return replace(device, foreign=True)
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    rates = _ask(pynvml.nvmlDeviceGetUtilizationRates, handle)
    return replace(
        device,
        memory_total=memory.total if memory else None,
        memory_used=memory.used if memory else None,
        utilization=rates.gpu / 100 if rates else None,
        foreign=bool(_ask(pynvml.nvmlDeviceGetComputeRunningProcesses, handle)),
    )


def _ask(query: Callable[[Any], Any], subject: Any) -> Any:
    try:
        return query(subject)
    except pynvml.NVMLError:  # Not every card answers every query.
        return None
