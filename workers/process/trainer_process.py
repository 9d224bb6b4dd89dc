"""One trainer process: what it may see, its streams, and its certain end."""

import os
import queue
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Self

from pydantic import ValidationError

from hubtune.errors import ErrorCode, ErrorInfo
from hubtune.events import TrainerEvent, parse_event
from hubtune.orders import Message
from hubtune.process_group import ProcessGroup
from hubtune.settings import Settings

from .forks import Fork, ForkServer
from .memory import MemoryWatch

_PASSED_NAMES = {"PATH", "HOME", "USER", "LANG", "TZ", "TMPDIR", "VIRTUAL_ENV", "CONDA_PREFIX"}
_PASSED_PREFIXES = (
    *("LC_", "LD_", "PYTHON", "MALLOC_", "OMP_", "MKL_", "KMP_", "ONEDNN_", "OPENBLAS_"),
    *("TF_", "XLA_", "KERAS_", "GRPC_", "CUDA_", "CUDNN_", "NVIDIA_", "NCCL_"),
)
_SECRET_WORDS = {"TOKEN", "SECRET", "PASSWORD", "KEY", "CREDENTIALS"}
_LONGEST_LOG_LINE = 16_384


def trainer_environment(ours: Mapping[str, str], gpu_uuids: Sequence[str]) -> dict[str, str]:
    """A model is a program, so it gets an allow-list with no credentials."""
    passed = {
        name: value
        for name, value in ours.items()
        if (name in _PASSED_NAMES or name.startswith(_PASSED_PREFIXES))
        and _SECRET_WORDS.isdisjoint(name.split("_"))
        and name != "TF_CONFIG"
    }
    # CUDA and NVML number GPUs differently; a UUID means the same to both.
    return passed | {
        "CUDA_VISIBLE_DEVICES": ",".join(gpu_uuids),
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "PYTHONUNBUFFERED": "1",
    }


def waiting_trainer(settings: Settings, *, has_gpus: bool) -> ForkServer | None:
    """A command of the operator's own is run afresh, so that it wraps each trainer."""
    usual = Settings.model_fields["trainer_command"].default
    if not settings.keep_trainer_waiting or settings.trainer_command != usual:
        return None
    # TensorFlow reads this once, on import, and errors of CUDA must reach the job's log.
    log_level = {"TF_CPP_MIN_LOG_LEVEL": "2"} if has_gpus else {}
    return ForkServer(usual, log_level | trainer_environment(os.environ, []))


class TrainerExited(Exception):
    def __init__(self, status: int, *, for_memory: bool = False) -> None:
        self.status = status
        self.for_memory = for_memory
        if for_memory:
            self.info = ErrorInfo(
                code=ErrorCode.OUT_OF_MEMORY,
                message="The host ran out of memory, and its kernel ended the trainer.",
                hint="Give the worker more memory, or run less on it at once.",
            )
        else:
            how = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
            self.info = ErrorInfo(
                code=ErrorCode.TRAINER_FAILED,
                message=f"The trainer {how}.",
                hint="Read the job's log.",
            )
        super().__init__(self.info.message)

    @property
    def from_outside(self) -> bool:
        return -self.status in (signal.SIGKILL, signal.SIGTERM)


class OverMemoryCap(Exception):
    def __init__(self, cap: int) -> None:
        super().__init__(f"more than {cap / 2**20:,.0f} MiB of memory")


class TrainerProcess:
    def __init__(
        self,
        command: Sequence[str],
        gpu_uuids: Sequence[str],
        log: Callable[[str], None],
        *,
        memory_cap: int | None = None,
        inherits: Sequence[int] = (),
        forks: ForkServer | None = None,
    ) -> None:
        self._log = log
        self._logged = threading.Event()
        self._events: queue.SimpleQueue[TrainerEvent | None] = queue.SimpleQueue()
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._group = ProcessGroup()
        environment = trainer_environment(os.environ, gpu_uuids)
        try:
            fork = forks.fork(environment, self._group.id, inherits) if forks else None
            self._process: Fork | subprocess.Popen[bytes] = fork or subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                process_group=self._group.id,
                pass_fds=inherits,
            )
        except OSError:
            self._group.close()
            raise
        self._memory = MemoryWatch(self._process.pid, memory_cap)
        self._threads = [
            threading.Thread(target=pump, args=[stream], daemon=True)
            for pump, stream in (
                (self._write_messages, self._process.stdin),
                (self._read_events, self._process.stdout),
                (self._read_log, self._process.stderr),
            )
        ]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def send(self, message: Message) -> None:
        self._messages.put(message)

    def next_event(self, timeout: float = 0.1) -> TrainerEvent | None:
        """None if nothing came in time. Raises OverMemoryCap, and in the end TrainerExited."""
        if self.running and self._memory.over_cap():
            raise OverMemoryCap(self._memory.cap or 0)
        try:
            event = self._events.get(timeout=timeout)
        except queue.Empty:
            if not self.running:  # Its children may hold the pipe open.
                self._group.kill()
            return None
        if event is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout=2)
            self._group.kill()
            status = self._process.wait()
            for_memory = status == -signal.SIGKILL and self._memory.kernel_has_just_killed()
            raise TrainerExited(status, for_memory=for_memory)
        return event

    def dump_stacks(self) -> None:
        """Have every thread's stack written to the log, if the process can still do that."""
        self._logged.clear()
        self._process.send_signal(signal.SIGUSR1)
        if self._logged.wait(timeout=5):
            time.sleep(0.5)  # For the lines after the first.

    def close(self) -> None:
        """When this returns, the process is gone and its devices are free."""
        self._group.kill()
        self._process.wait()
        self._group.close()
        self._messages.put(None)
        for thread in self._threads:
            thread.join(timeout=1)

    def _write_messages(self, stream: IO[bytes]) -> None:
        with suppress(BrokenPipeError), stream:
            while message := self._messages.get():
                stream.write(message.model_dump_json().encode() + b"\n")
                stream.flush()

    def _read_events(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                try:
                    self._events.put(parse_event(line))
                except ValidationError:
                    self._log(line[:_LONGEST_LOG_LINE].decode(errors="replace").rstrip())
        self._events.put(None)

    def _read_log(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(_LONGEST_LOG_LINE):
                if text := line.decode(errors="replace").rstrip():
                    self._log(text)
                    self._logged.set()
