"""`hubtune train`: one job on this machine, with no server, database or broker."""

import argparse
import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import yaml
from pydantic import ValidationError
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from hubtune import events
from hubtune.errors import ErrorCode, HubtuneError, JobFailed, Refusal
from hubtune.orders import Order, TrainOrder, ValidateOrder
from hubtune.settings import Settings
from hubtune.spec import JobSpec
from hubtune.store.predictions import SAVED_MODEL

from .devices import find_gpus
from .fetch.inputs import data_limits, fetch_inputs
from .predictor import unpack_export
from .trainer_process import TrainerExited, TrainerProcess

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


class _LocalJob:
    def __init__(self, spec: JobSpec, out: Path, bar: Progress, log: Callable[[str], None]) -> None:
        self._spec, self._out, self._bar, self._log = spec, out, bar, log
        self._settings = Settings()
        self._task = bar.add_task("starting", total=None)
        self._phase = ""
        self._report: dict[str, object] = {"spec": spec.model_dump(mode="json")}

    def run(self, scratch: Path) -> None:
        spec, settings = self._spec, self._settings
        gpus = _choose_gpus(spec.gpus)
        inputs = fetch_inputs(
            spec, settings, None, lambda text: self._show("fetching", text), confined=False
        )
        examples = scratch / "examples"
        limits = data_limits(settings, confined=False)
        validated = self._carry_out(
            ValidateOrder(spec=spec, inputs=inputs, examples_dir=examples, limits=limits), []
        )
        assert isinstance(validated, events.Validated)
        self._report |= validated.model_dump(mode="json", exclude={"type"})
        for warning in validated.data.warnings:
            console.print(f"Warning: {_printable(warning)}")
        if not spec.validate_only:
            order = TrainOrder(
                resolved=validated.resolved,
                model_dir=inputs.model,
                preprocessor_dir=inputs.preprocessor,
                examples_dir=examples,
                work_dir=scratch,
                device_kind="gpu" if gpus else "cpu",
                devices=spec.gpus or 1,
            )
            finished = self._carry_out(order, gpus)
            assert isinstance(finished, events.Finished)
            self._keep(finished, scratch)
        (self._out / "result.json").write_text(json.dumps(self._report, indent=2) + "\n")

    def _carry_out(self, order: Order, gpus: list[str]) -> events.Validated | events.Finished:
        with TrainerProcess(self._settings.trainer_command, gpus, self._log) as trainer:
            trainer.send(order)
            while True:
                match event := trainer.next_event():
                    case events.Validated() | events.Finished():
                        return event
                    case events.Failed():
                        raise JobFailed.from_info(event.error)
                    case events.Planned():
                        self._report["resolved"] = event.resolved.model_dump(mode="json")
                    case events.Checkpointed():
                        event.path.unlink()
                    case events.Progressed(progress=at):
                        self._show(at.phase, at.detail or "", at.step, at.total_steps)

    def _show(self, phase: str, detail: str, step: int = 0, total: int = 0) -> None:
        if phase != self._phase and not console.is_terminal:
            console.print(phase)
        self._phase = phase
        text = _printable(f"{phase} {detail}")
        self._bar.update(self._task, description=text, completed=step, total=total or None)

    def _keep(self, finished: events.Finished, scratch: Path) -> None:
        self._report["result"] = finished.result.model_dump(mode="json")
        for name, path in finished.artifacts.items():
            if name == SAVED_MODEL:
                unpack_export(path, scratch / "unpacked")
                (scratch / "unpacked").rename(self._out / "saved_model")
            else:
                shutil.move(path, self._out / name)
        console.print(", ".join(f"{n} {v:.4g}" for n, v in finished.result.metrics.items()))


def _choose_gpus(count: int) -> list[str]:
    gpus = find_gpus() if count else []
    if count and not gpus:
        console.print(f"No GPU was found, so this runs on {count} logical CPU device(s).")
    elif count > len(gpus):
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"The job asks for {count} GPUs, and this host has {len(gpus)}.",
            hint="Lower gpus.",
        )
    return [gpu.uuid for gpu in sorted(gpus, key=lambda gpu: gpu.foreign)[:count] if gpu.uuid]


def _read_spec(path: Path) -> JobSpec:
    try:
        load = yaml.safe_load if path.suffix.lower() in (".yaml", ".yml") else json.loads
        spec = JobSpec.model_validate(load(path.read_bytes()))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise Refusal(ErrorCode.INVALID_REQUEST, f"{path}: {'; '.join(faults)}") from error
    except (ValueError, yaml.YAMLError) as error:
        raise Refusal(ErrorCode.INVALID_REQUEST, f"{path} cannot be read: {error}") from error
    if spec.strategy not in ("auto", "mirrored"):
        raise Refusal(
            ErrorCode.INVALID_REQUEST,
            f"`hubtune train` runs one process, so it cannot use strategy {spec.strategy}.",
            hint="Leave strategy out, or submit the job to a server.",
        )
    return spec


def _train(spec: JobSpec, out: Path) -> None:
    if (out / "saved_model").exists():
        raise Refusal(
            ErrorCode.INVALID_REQUEST, f"{out} already holds a model.", hint="Choose another --out."
        )
    out.mkdir(parents=True, exist_ok=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with (
        (out / "train.log").open("w", buffering=1, encoding="utf-8") as log,
        tempfile.TemporaryDirectory(dir=out, prefix=".work-") as scratch,
        Progress(*columns, console=console, transient=True) as bar,
    ):
        _LocalJob(spec, out, bar, lambda line: print(line, file=log)).run(Path(scratch))
    console.print(f"Written to {out}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="hubtune train")
    parser.add_argument("spec", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    try:
        _train(_read_spec(arguments.spec), arguments.out.resolve())
    except TrainerExited as error:
        sys.exit(f"{error} Its log is {arguments.out / 'train.log'}.")
    except (HubtuneError, OSError) as error:
        sys.exit(_printable(str(error)))
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
