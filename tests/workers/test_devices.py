from types import SimpleNamespace

import pynvml
import pytest

from hubtune.errors import Refusal
from hubtune.workers.devices import find_gpus
from hubtune.workers.process.trainer_process import trainer_environment


@pytest.fixture
def two_gpus(monkeypatch):
    def unsupported(_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    answers = {
        "Init": lambda: None,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": lambda index: f"GPU-{index}",
        "DeviceGetHandleByUUID": str,
        "DeviceGetUUID": str,
        "DeviceGetName": lambda _: "A card",
        "DeviceGetMemoryInfo": lambda _: SimpleNamespace(total=80, used=1),
        "DeviceGetUtilizationRates": unsupported,
        "DeviceGetComputeRunningProcesses": lambda handle: [7] if handle == "GPU-1" else [],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", answer)


def test_gpus_are_found_and_chosen_by_number_or_uuid(two_gpus):
    assert [(gpu.name, gpu.foreign) for gpu in find_gpus()] == [("gpu:0", False), ("gpu:1", True)]
    assert find_gpus(["1"]) == find_gpus(["GPU-1"]) == find_gpus()[1:]
    with pytest.raises(Refusal, match="no GPU 2"):
        find_gpus(["0", "2"])


def test_a_trainer_sees_its_own_gpus_and_no_credentials():
    secrets = ["HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "HUBTUNE_DATABASE_URL", "TF_TOKEN_example"]
    ours = dict.fromkeys(secrets, "secret") | {"NCCL_DEBUG": "INFO", "CUDA_VISIBLE_DEVICES": "0"}
    theirs = trainer_environment(ours, ["GPU-b", "GPU-c"])
    assert theirs["CUDA_VISIBLE_DEVICES"] == "GPU-b,GPU-c"
    assert theirs["NCCL_DEBUG"] == "INFO"
    assert "secret" not in theirs.values()
