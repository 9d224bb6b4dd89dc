"""Proof that the trainers of a worker's last run are gone, before it offers their devices."""

import fcntl
import logging
import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

log = logging.getLogger(__name__)


def end_stale_trainers(path: Path) -> int:
    """Lock `path`, and return the descriptor for each new trainer to inherit.

    The kernel keeps such a lock until the last process that inherited it has ended, whatever
    became of the worker and the guards. The caller must be the only worker that uses `path`.
    """
    descriptor = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        log.warning("Waiting for the trainers of this worker's last run to end.")
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.pid != os.getpid() and _has_open(process, path):
                    process.kill()
        time.sleep(1)


def _has_open(process: psutil.Process, path: Path) -> bool:
    return any(file.path == str(path) for file in process.open_files())
