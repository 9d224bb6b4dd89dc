"""The work of `hubtune train`: fetch, validate, train, and keep the export."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from hubtune import events
from hubtune.errors import ErrorCode, JobFailed, Refusal
from hubtune.guards.credentials import spec_without_secrets
from hubtune.orders import Cluster, Inputs, Order, TrainOrder, ValidateOrder
from hubtune.reports import Progress, Resolved
from hubtune.settings import Settings
from hubtune.spec import JobSpec, StrategyName
from hubtune.views import SAVED_MODEL

from ..devices import find_gpus
from ..fetch.inputs import data_limits, fetch_inputs, origin_of
from ..fetch.progress import run_reporting
from ..fetch.snapshots import folder_digest
from ..predictor import unpack_export
from ..process.trainer_process import TrainerExited, TrainerProcess, trainer_cache
from .pods import Pods, Share


@dataclass
class LocalJob:
    spec: JobSpec
    settings: Settings
    strategy: StrategyName
    cluster: Cluster | None
    pods: Pods | None
    scratch: Path
    say: Callable[[str], None]
    show: Callable[[Progress], None]
    log: Callable[[str], None]
    report: dict[str, Any] = field(default_factory=dict)

    def run(self, out: Path | None) -> None:
        """`out` is None on the pods that only assist."""
        spec, examples = self.spec, self.scratch / "examples"
        gpus = self._choose_gpus()
        inputs = fetch_inputs(spec, self.settings, None, self._fetching, confined=False)
        limits = data_limits(self.settings, confined=False)
        validated = self._carry_out(
            ValidateOrder(spec=spec, inputs=inputs, examples_dir=examples, limits=limits), []
        )
        assert isinstance(validated, events.Validated)
        plan = self._with_digests(validated.resolved, inputs, examples)
        self.report["spec"] = spec_without_secrets(spec.model_dump(mode="json"))
        self.report |= validated.model_dump(mode="json", exclude={"type", "inspection"})
        for warning in validated.data.warnings:
            self.say(f"Warning: {warning}")

        gpus_each = len(gpus)
        if self.pods:
            self.show(Progress(phase="waiting for the other pods"))
            fingerprint = hashlib.sha256(plan.model_dump_json().encode()).hexdigest()
            given = len(gpus) if self._computes else None
            share = Share(pod=self.pods.name, fingerprint=fingerprint, gpus=given)
            gpus_each = self.pods.agree(share)
        if not spec.validate_only:
            order = TrainOrder(
                resolved=plan,
                model_dir=inputs.model,
                preprocessor_dir=inputs.preprocessor,
                examples_dir=examples,
                work_dir=self.scratch,
                strategy=self.strategy,
                device_kind="gpu" if gpus else "cpu",
                devices=self._devices_each(gpus_each),
                cluster=self.cluster,
                exports=spec.exports,
                origin=origin_of(spec, validated.data),
                cache=trainer_cache(self.settings),
            )
            if out is None:
                return self._assist(order, gpus)
            finished = self._carry_out(order, gpus)
            assert isinstance(finished, events.Finished)
            if gpus_each:  # The chief of parameter servers has none of its own to report.
                self.report["resolved"]["topology"]["device_kind"] = "gpu"
            self._keep(finished, out)
        if out:
            (out / "result.json").write_text(json.dumps(self.report, indent=2) + "\n")
        return None

    def _with_digests(self, plan: Resolved, inputs: Inputs, examples: Path) -> Resolved:
        folders = {"model": inputs.model, "preprocessor": inputs.preprocessor, "data": examples}
        for name, folder in folders.items():
            if folder:
                digest = run_reporting("Hashing", partial(folder_digest, folder), self._fetching)
                setattr(plan, f"{name}_digest", digest)
        return plan

    @property
    def _computes(self) -> bool:
        return (
            self.cluster is None
            or self.strategy != "parameter_server"
            or self.cluster.roles[0].type == "worker"
        )

    def _choose_gpus(self) -> list[str]:
        count = self.spec.gpus
        if self.cluster:
            return _visible_gpus() if self._computes else []
        gpus = _visible_gpus() if count else []
        if 0 < len(gpus) < count:
            raise Refusal(
                ErrorCode.INVALID_REQUEST,
                f"The job asks for {count} GPUs, and this host has {len(gpus)}.",
                hint="Lower gpus.",
            )
        return gpus[:count]

    def _devices_each(self, gpus_each: int) -> int:
        members, asked = 1, self.spec.gpus
        if self.cluster:
            kinds = ("worker",) if "ps" in self.cluster.tasks else ("chief", "worker")
            members = sum(len(a) for kind, a in self.cluster.tasks.items() if kind in kinds)
        each = gpus_each or max(asked // members, 1)
        if asked and not gpus_each:
            self.say(f"No GPU was found, so this runs on {each * members} logical CPU device(s).")
        if self.cluster and "gpus" in self.spec.model_fields_set and asked != each * members:
            self.say(
                f"The spec says gpus: {asked}, but the pods decide: "
                f"{members} train, with {each} device(s) each."
            )
        return each

    def _assist(self, order: TrainOrder, gpus: list[str]) -> None:
        try:
            self._carry_out(order, gpus)
        except TrainerExited as exited:
            if exited.status:
                raise

    def _carry_out(self, order: Order, gpus: list[str]) -> events.Validated | events.Finished:
        with TrainerProcess(self.settings.trainer_command, gpus, self.log) as trainer:
            trainer.send(order)
            while True:
                self._check()
                match event := trainer.next_event():
                    case events.Validated() | events.Finished():
                        return event
                    case events.Failed():
                        raise JobFailed.from_info(event.error)
                    case events.Planned():
                        self.report["resolved"] = event.resolved.model_dump(mode="json")
                    case events.Warned():
                        self.say(f"Warning: {event.message}")
                    case events.Checkpointed():
                        event.path.unlink()
                    case events.Progressed():
                        self.show(event.progress)

    def _check(self) -> None:
        if self.pods:
            self.pods.check()

    def _fetching(self, detail: str) -> None:
        self._check()
        self.show(Progress(phase="fetching", detail=detail))

    def _keep(self, finished: events.Finished, out: Path) -> None:
        self.report["result"] = finished.result.model_dump(mode="json")
        for name, path in finished.artifacts.items():
            if name == SAVED_MODEL:
                unpack_export(path, self.scratch / "unpacked")
                (self.scratch / "unpacked").rename(out / "saved_model")
            else:
                shutil.move(path, out / name)
        for warning in finished.result.warnings:
            self.say(f"Warning: {warning}")
        self.say(", ".join(f"{n} {v:.4g}" for n, v in finished.result.metrics.items()))


def _visible_gpus() -> list[str]:
    """By UUID, the idle ones first."""
    wanted = None
    if (named := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        wanted = [] if named.strip() in ("-1", "NoDevFiles") else named.replace(",", " ").split()
    gpus = sorted(find_gpus(wanted), key=lambda gpu: gpu.foreign)
    return [gpu.uuid for gpu in gpus if gpu.uuid]
