"""Checks of the NVIDIA driver, of what TensorFlow sees, and of NCCL's shared memory."""

import shutil
import subprocess
import sys
from functools import cache

from hubtune.doctor.check import Check
from hubtune.extras import install_line, is_installed
from hubtune.settings import GIB, Settings

_COUNT_GPUS = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
_OLDEST_DRIVER = 525  # For CUDA 12.
_NO_WORKER = Check("skipped", "The `worker` extra is not installed.")


@cache
def _nvml() -> tuple[int, str]:
    """How many GPUs there are, and the driver's version or why there is none."""
    import pynvml  # An API's host does not have it.

    try:
        pynvml.nvmlInit()
        return pynvml.nvmlDeviceGetCount(), pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError as error:
        return 0, str(error)


def driver(_: Settings) -> Check:
    if not is_installed("worker"):
        return _NO_WORKER
    count, detail = _nvml()
    if not count:
        fix = (
            "If this host has one, install the NVIDIA driver and reboot, until `nvidia-smi` lists "
            "it. A container also needs the NVIDIA container toolkit."
        )
        return Check("warning", f"No GPU was found ({detail}).", fix)
    if int(detail.partition(".")[0]) < _OLDEST_DRIVER:
        fix = f"Install version {_OLDEST_DRIVER} or later."
        return Check("failed", f"Version {detail} is too old for CUDA 12.", fix)
    return Check("ok", f"Version {detail}. GPUs: {count}.")


def tensorflow(_: Settings) -> Check:
    if not is_installed("worker"):
        return _NO_WORKER
    done = subprocess.run([sys.executable, "-P", "-c", _COUNT_GPUS], capture_output=True, text=True)
    if done.returncode:
        cause = [f"It exited with status {done.returncode}.", *done.stderr.splitlines()][-1]
        return Check("failed", f"It does not start: {cause}", f"Run: {install_line('worker')}")
    seen, present = int(done.stdout.split()[-1]), _nvml()[0]
    message = f"It starts. GPUs that it sees: {seen} of {present}."
    if present and not seen:
        fix = f"Unset CUDA_VISIBLE_DEVICES, or install CUDA's libraries: {install_line('gpu')}"
        return Check("failed", message, fix)
    if seen < present:
        return Check("warning", message, "Unset CUDA_VISIBLE_DEVICES, and use `worker --gpus`.")
    return Check("ok", message)


def shared_memory(_: Settings) -> Check:
    if not is_installed("worker") or not _nvml()[0]:
        return Check("skipped", "Only GPUs need it.")
    size = shutil.disk_usage("/dev/shm").total
    message = f"/dev/shm holds {size / GIB:,.2f} GiB."
    if size < GIB:
        return Check("warning", message, "NCCL needs more: give the container --shm-size 2g.")
    return Check("ok", message)
