import sys

import pytest

from hubtune.workers.process import memory
from hubtune.workers.process.trainer_process import TrainerExited, TrainerProcess


@pytest.mark.parametrize(("kills", "code"), [(7, "trainer_failed"), (8, "out_of_memory")])
def test_sigkill_means_memory_only_if_the_kernel_counted_a_kill(tmp_path, monkeypatch, kills, code):
    (counters := tmp_path / "vmstat").write_text("pgfault 1\noom_kill 7\n")
    monkeypatch.setattr(memory, "KERNEL_COUNTERS", counters)
    killed = [sys.executable, "-IS", "-c", "import os; os.kill(os.getpid(), 9)"]

    with TrainerProcess(killed, [], print) as trainer:
        counters.write_text(f"pgfault 2\noom_kill {kills}\n")
        with pytest.raises(TrainerExited) as exited:
            trainer.next_event(timeout=60)
    assert exited.value.info.code == code


def test_the_default_cap_heeds_a_containers_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CONTAINER_LIMIT", limit := tmp_path / "memory.max")
    limit.write_text("1000\n")
    assert memory.default_cap() == 500
    limit.write_text("max\n")
    assert memory.default_cap() > 2**20
