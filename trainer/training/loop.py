"""The training loop: steps, validation after each epoch, early stopping and checkpoints."""

import logging
import math
import time
from collections import deque
from typing import NamedTuple

from hubtune.errors import ErrorCode, Refusal
from hubtune.events import Checkpointed, Planned, Reached
from hubtune.fingerprint import code_fingerprint
from hubtune.orders import TrainOrder
from hubtune.reports import Phase, Progress, Replicates, Resolved

from ..channel import Channel, StopRequested
from ..weights import Arrays, read_weights
from . import advice
from .batches import divide_up, phase_batches, prefetched
from .devices import Devices, Pending
from .history import History
from .optimizer import learning_rate
from .pace import Pace
from .protocols import Learner, Objective, Taught, Validation
from .selection import keep_if_better, rank_of
from .state import Checkpoint, Rank, State
from .step import Step

log = logging.getLogger(__name__)

ROUNDING = 1e-5
CUTTING = ("search", "recover")


class _Running(NamedTuple):
    step: int
    loss_scale: float
    fetch: Pending


def _figures(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in metrics.items())


def _step_at(phase: Phase, share: float) -> int:
    return phase.first_step - 1 + math.ceil(share * (phase.last_step - phase.first_step + 1))


class Loop:
    def __init__(
        self,
        order: TrainOrder,
        devices: Devices,
        learner: Learner,
        channel: Channel,
        saved: Checkpoint | None,
    ) -> None:
        self.state = State()
        self._order = order
        self._resolved = order.resolved
        self._devices = devices
        self._learner = learner
        self._channel = channel
        self._scales_loss = order.resolved.precision == "mixed_float16"
        # Hosts that step together must all learn of an overflow before the next step.
        self._lag = 0 if self._scales_loss and not devices.asynchronous else devices.in_flight
        self._best: Arrays = {}
        self._teacher: Arrays = {}
        self._optimizer_state: Arrays = {}
        self._running: deque[_Running] = deque()
        self._history = History()
        self._current: tuple[Objective, Step] | None = None
        self._stop_step = _step_at(order.resolved.phases[-1], order.stop_at or 1)
        if saved:
            self.state, self._best, self._optimizer_state = saved.state, saved.best, saved.optimizer
            self._history = History(saved.history)
            self._teach(saved.teacher)
            if self._best and not devices.least(self.state.code == code_fingerprint()):
                self._score_best_again()
            learner.write(saved.weights)
            log.info("Resuming after step %d.", self.state.step)
        self.state.code, self.state.precision = code_fingerprint(), order.resolved.precision
        self._saved_step, self._saved_at = self.state.step, time.monotonic()

    def _teach(self, teacher: Arrays) -> None:
        if teacher and isinstance(self._learner, Taught):
            self._teacher = teacher
            self._learner.learn_from(teacher)

    def _score_best_again(self) -> None:
        """Another release may have read the examples otherwise, so its figures do not compare."""
        state = self.state
        assert state.best_rank
        self._learner.write(self._best)
        phase = next(each for each in self._resolved.phases if each.name == state.phase)
        found = self._learner.objective(phase, fresh=False).validate()
        self._best |= read_weights(self._learner.fixed)
        if math.isclose(found.metrics["loss"], state.best_metrics["loss"], rel_tol=ROUNDING):
            return
        state.best_rank = rank_of(found, self._resolved, state.best_rank[1])
        state.best_metrics, state.peak, state.best_loss = found.metrics, found.score, found.loss
        state.phase_best_rank, state.stale_epochs = None, 0

    def run(self) -> Checkpoint | Reached:
        """A job that has ended gives what its export needs, without the last weights."""
        state = self.state
        for phase in self._resolved.phases:
            if min(phase.last_step, self._stop_step) > state.step and not state.stopped_early:
                self._run_phase(phase)
        if state.stopped_early:
            self._channel.emit(Planned(resolved=self.as_run()))
        if self._order.stop_at:
            return self._standing(self._order.stop_at)
        self._current = None  # The export needs the optimizer's memory.
        return Checkpoint(state, {}, {}, self._best, self._history.arrays(), self._teacher)

    def _standing(self, share: float) -> Reached:
        """The checkpoint is saved already, so scoring here leaves no trace in the training."""
        state, phase = self.state, self._resolved.phases[-1]
        reached = Reached(share=share, step=state.step, metrics=state.best_metrics)
        if share == 1:
            reached.replicates = self._replicates_of_best()
        elif state.step < phase.last_step and not state.stopped_early:
            objective, step = self._current or self._begin(phase)
            with step.optimizer.averaged():
                reached.metrics = self._checked(objective.validate()).metrics
        return reached

    def _replicates_of_best(self) -> Replicates | None:
        state, phases = self.state, self._resolved.phases
        assert state.best_rank
        phase = next(each for each in phases[max(state.best_rank[1], 0) :] if each.last_step)
        self._learner.write(self._best)
        objective = self._current[0] if self._current and phase == phases[-1] else None
        found = (objective or self._learner.objective(phase, fresh=False)).validate()
        # A detector's best head may have sat on a backbone that has been tuned since.
        are_its = math.isclose(found.metrics["loss"], state.best_metrics["loss"], rel_tol=0.01)
        return found.replicates() if found.replicates and are_its else None

    def as_run(self) -> Resolved:
        """The plan, with its last phase ending where training did."""
        *earlier, last = self._resolved.phases
        phases = [*earlier, last.model_copy(update={"last_step": self.state.step})]
        return self._resolved.model_copy(update={"phases": phases})

    def _begin(self, phase: Phase) -> tuple[Objective, Step]:
        state, self._current = self.state, None  # Frees the last phase's optimizer.
        if phase.name in CUTTING and state.step < phase.first_step:
            # Earlier weights are of another architecture, however good they are.
            self._teach({} if self._teacher else self._best)
            self._best = {}
            state.forget_best()
        objective = self._learner.objective(phase, fresh=state.step == 0)
        step = Step(objective, self._resolved, phase, self._devices)
        if state.step >= phase.first_step:
            step.optimizer.restore(self._optimizer_state)
        else:
            state.phase_best_rank, state.stale_epochs = None, 0
        state.phase, self._optimizer_state, self._current = phase.name, {}, (objective, step)
        return objective, step

    def _run_phase(self, phase: Phase) -> None:
        state, (objective, step) = self.state, self._begin(phase)
        pace = Pace(phase)
        self._report_progress(phase, pace)
        self._channel.raise_if_stopped()
        if state.step == 0 and self._resolved.scores_start:
            self._validate_start(objective)
        if phase.name == "recover" and state.step < phase.first_step:
            self._consider(objective, self._resolved.phases.index(phase))
            log.info("As cut: %s", _figures(state.metrics))

        feed = objective.train
        steps_per_epoch = divide_up(len(feed), phase.batch_size)
        batches = phase_batches(phase, len(feed), feed.lengths, self._resolved.seed, state.step)
        loaded = prefetched(lambda planned: step.load(*planned), batches)
        for (number, rows), batch in pace.waiting_for(loaded):
            scale = state.loss_scale.value if self._scales_loss else 1.0
            with pace.stepping(len(rows)):
                self._running.append(_Running(number, scale, step(number, batch, scale)))
                self._collect(phase, leave=self._lag)
            state.step = number
            self._measure("system", number, pace.reading(number))
            if phase.name != "head":  # The head's steps are too short to hide any loading behind.
                self._channel.warn("input_bound", advice.on_input(pace.waited, pace.seconds))

            epochs, into_epoch = divmod(number - phase.first_step + 1, steps_per_epoch)
            if into_epoch == 0:
                self._collect(phase)
                self._validate(phase, objective, step, epochs)
            ended = number == phase.last_step or state.stopped_early
            if ended and phase != self._resolved.phases[-1]:
                self._learner.write(self._best)  # The next phase starts from it.
                state.metrics = state.best_metrics
            stopping, ended = self._channel.stop_requested, ended or number == self._stop_step
            if ended or stopping or self._checkpoint_due(phase):
                self._collect(phase)
                self._save(objective, step)
            self._report_progress(
                phase, pace, force=ended or stopping or number == phase.first_step
            )
            if stopping:
                raise StopRequested
            if ended:
                return

    def _collect(self, phase: Phase, leave: int = 0) -> None:
        """Record finished steps. Reading a step late keeps the devices from waiting for Python."""
        while len(self._running) > leave:
            number, scale, fetch = self._running.popleft()
            loss, norm = map(float, fetch())
            overflowed = not math.isfinite(norm)
            if not math.isfinite(loss) or (overflowed and scale <= 1):
                raise self._not_finite(number)
            if self._scales_loss:
                self.state.loss_scale.record(scale, overflowed=overflowed)
            rate = learning_rate(phase, number)
            self._measure("train", number, {"loss": loss, "learning_rate": rate})

    def _measure(self, split: str, step: int, figures: dict[str, float]) -> None:
        for name, value in figures.items():
            self._channel.measure(split, name, step, value)
            self._history.add(split, name, step, value)

    def _validate_start(self, objective: Objective) -> None:
        self._consider(objective, phase=-1)
        self.state.metrics_before = self.state.metrics
        self._measure("validation", 0, self.state.metrics)
        log.info("Before training: %s", _figures(self.state.metrics))

    def _checked(self, found: Validation) -> Validation:
        if not math.isfinite(found.metrics["loss"]):
            raise self._not_finite(self.state.step)
        return found

    def _consider(self, objective: Objective, phase: int) -> Rank:
        """Validate the current weights, and keep them if they are the best."""
        found = self._checked(objective.validate())
        self.state.metrics = found.metrics
        rank = rank_of(found, self._resolved, phase)
        if keep_if_better(self.state, found, rank, self._resolved):
            self._best = read_weights([*objective.weights, *self._learner.fixed])
        return rank

    def _validate(self, phase: Phase, objective: Objective, step: Step, epoch: int) -> None:
        state, metric = self.state, self._resolved.best_metric
        with step.optimizer.averaged():
            rank = self._consider(objective, self._resolved.phases.index(phase))
        if state.phase_best_rank is None or rank > state.phase_best_rank:
            state.phase_best_rank, state.stale_epochs = rank, 0
        else:
            state.stale_epochs += 1
        if phase == self._resolved.phases[-1] and state.step < phase.last_step:
            state.stopped_early = 0 < self._resolved.patience <= state.stale_epochs

        self._measure("validation", state.step, state.metrics)
        log.info("%s, epoch %d of %d: %s", phase.name, epoch, phase.epochs, _figures(state.metrics))
        if state.stopped_early:
            log.info(
                "Stopping early: %s has not improved in %d epochs.", metric, state.stale_epochs
            )

    def _checkpoint_due(self, phase: Phase) -> bool:
        every = self._resolved.checkpoint_every_steps
        return (
            (every is not None and self.state.step % every == 0)
            or time.monotonic() - self._saved_at >= self._order.checkpoint_every_seconds
            # An epoch of the head takes moments; one of tuning is worth keeping.
            or (phase.name != "head" and self.state.best_step == self.state.step)
        )

    def _save(self, objective: Objective, step: Step) -> None:
        """Every host holds the same weights, so the chief saves without the others."""
        state = self.state
        if self._channel.reports:
            path = self._order.work_dir / f"checkpoint-{state.step}.safetensors"
            weights = read_weights([*objective.weights, *self._learner.fixed])
            slots = read_weights(step.optimizer.state)
            history = self._history.arrays()
            Checkpoint(state, weights, slots, self._best, history, self._teacher).save(path)
            self._channel.emit(
                Checkpointed(
                    path=path,
                    step=state.step,
                    phase=state.phase,
                    metrics=state.metrics,
                    best=state.best_step > self._saved_step,
                )
            )
        self._saved_step, self._saved_at = state.step, time.monotonic()

    def _report_progress(self, phase: Phase, pace: Pace, *, force: bool = False) -> None:
        total = self._resolved.phases[-1].last_step
        # The head's pace says nothing of tuning's.
        eta = pace.seconds_for(total - self.state.step) if phase.last_step == total else None
        progress = Progress(
            phase=phase.name, step=self.state.step, total_steps=total, eta_seconds=eta
        )
        self._channel.progress(progress, force=force)

    def _not_finite(self, step: int) -> Refusal:
        also = ", or set `precision` to float32" if self._scales_loss else ""
        return Refusal(
            ErrorCode.NON_FINITE_LOSS,
            f"The loss or its gradient was not finite at step {step}.",
            param="hyperparameters.learning_rate",
            hint=f"Lower `learning_rate` or set `clip_norm`{also}.",
        )
