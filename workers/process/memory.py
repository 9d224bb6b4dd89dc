"""A trainer's memory: its cap, and the kernel's out-of-memory killer."""

import time
from collections import deque
from contextlib import suppress
from pathlib import Path

import psutil

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
KERNEL_COUNTERS = Path("/proc/vmstat")

_LOOK_EVERY_SECONDS = 0.25
_LOOKS_REMEMBERED = 60  # A large process takes seconds to die.


def default_cap() -> int:
    """Half of what this worker may use."""
    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # With no limit, it says "max".
        total = min(total, int(CONTAINER_LIMIT.read_text()))
    return total // 2


class MemoryWatch:
    """It polls, as RLIMIT_AS would count the address space that TensorFlow only reserves."""

    def __init__(self, pid: int, cap: int | None) -> None:
        self.cap = cap
        self._pid = pid
        self._looked_at = 0.0
        self._kernel_kills = deque([_kernel_kills()], maxlen=_LOOKS_REMEMBERED)
        # Short of memory, the kernel then takes a capped trainer first, and the worker last.
        with suppress(OSError):
            Path(f"/proc/{pid}/oom_score_adj").write_text("1000" if cap else "500")

    def over_cap(self) -> bool:
        """Call it often while the process runs."""
        if time.monotonic() - self._looked_at < _LOOK_EVERY_SECONDS:
            return False
        self._looked_at = time.monotonic()
        self._kernel_kills.append(_kernel_kills())
        return self.cap is not None and self._used() > self.cap

    def kernel_has_just_killed(self) -> bool:
        """Its SIGKILL looks like anyone's, but it counts them."""
        return _kernel_kills() > self._kernel_kills[0]

    def _used(self) -> int:
        used = 0
        with suppress(psutil.Error):
            trainer = psutil.Process(self._pid)
            for process in (trainer, *trainer.children(recursive=True)):
                memory = process.memory_info()
                used += memory.rss - getattr(memory, "shared", 0)  # Mapped files can be dropped.
        return used


def _kernel_kills() -> int:
    with suppress(OSError, KeyError):
        return int(dict(map(str.split, KERNEL_COUNTERS.read_text().splitlines()))["oom_kill"])
    return 0
