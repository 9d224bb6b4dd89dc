"""`hubtune train`: one job with no server, on this machine or over the pods in `TF_CONFIG`."""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from pydantic import ValidationError
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from hubtune import reports
from hubtune.errors import ErrorCode, HubtuneError, Refusal
from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.spec_files import read_spec

from ..fetch.eviction import reading
from ..process.trainer_process import TrainerExited
from .job import StandaloneRunner
from .pods import Pods
from .tf_config import read_tf_config, strategy_for

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _say(text: str) -> None:
    console.print(_printable(text))


class _Bar(Progress):
    """Where there is no terminal, it names each phase once."""

    def __init__(self) -> None:
        text = TextColumn("{task.description}", markup=False)
        super().__init__(text, BarColumn(), TimeElapsedColumn(), console=console, transient=True)
        self._only_task = self.add_task("starting", total=None)
        self._phase = ""

    def show(self, at: reports.Progress) -> None:
        if at.phase != self._phase and not console.is_terminal:
            _say(at.phase)
        self._phase = at.phase
        text, total = _printable(f"{at.phase} {at.detail or ''}"), at.total_steps or None
        self.update(self._only_task, description=text, completed=at.step, total=total)


def _read_spec(path: Path) -> JobSpec:
    try:
        return JobSpec.model_validate(read_spec(str(path)))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise Refusal(ErrorCode.INVALID_REQUEST, f"{path}: {'; '.join(faults)}") from error


def _train(spec: JobSpec, folder: Path) -> None:
    settings = Settings()
    cluster = read_tf_config(os.environ.get("TF_CONFIG", ""), settings.peer_timeout_seconds)
    strategy = strategy_for(spec, cluster)
    with ExitStack() as stack:
        bar = _Bar()
        stack.enter_context(bar)
        pods = stack.enter_context(Pods(cluster)) if cluster else None
        if pods:
            _say(f"This is {pods.name}, under {strategy}.")
            pods.meet()
        out = folder if pods is None or pods.leads else None
        log_file = None
        if out:
            _make_room(out)
            log_file = stack.enter_context((out / "train.log").open("w", 1, encoding="utf-8"))

        def log(line: str) -> None:
            if log_file:
                print(line, file=log_file)
            if pods:  # For `kubectl logs`.
                _say(line)

        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=out, prefix=".work-")))
        stack.enter_context(reading(settings.cache_dir))
        job = StandaloneRunner(
            settings, scratch, [], spec, strategy, cluster, pods, _say, bar.show, log
        )
        job.carry_out(out)
    _say(f"Written to {out}" if out else "The leader has finished.")


def _make_room(out: Path) -> None:
    if (out / "saved_model").exists():
        raise Refusal(
            ErrorCode.INVALID_REQUEST, f"{out} already holds a model.", hint="Choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="hubtune train")
    parser.add_argument("spec", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        _train(_read_spec(arguments.spec), arguments.out.resolve())
    except TrainerExited as error:
        sys.exit(f"{error} Its log is {arguments.out / 'train.log'}, or above in a pod.")
    except HubtuneError as error:
        sys.exit(_printable(error.with_code()))
    except OSError as error:
        sys.exit(_printable(str(error)))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
