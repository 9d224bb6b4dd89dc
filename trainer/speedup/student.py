"""A task's learner, which goes on after `tune` to search, is cut, and recovers."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import tensorflow as tf

from hubtune.orders import TrainOrder
from hubtune.reports import Phase

from ..channel import Channel
from ..models.branches import KEPT, Cuttable, masks_in
from ..models.registry import load_model
from ..tasks.loading import inference_rows, training_request
from ..tasks.task import EncoderLearner
from ..training.devices import Devices
from ..training.inference import Inference
from ..training.protocols import Objective, RowObjective
from ..weights import Arrays, Weight, read_weights, write_weights
from .choices import Slices
from .gating import add_gates
from .importance import Sample, gate_gradients, rank
from .objectives import Distilling, Scheduled, Searching, score_rate_factor
from .plan import allowed_milliseconds

log = logging.getLogger(__name__)

_OWN = "search/"


class _Supernet:
    """What the search keeps beside the model's weights."""

    def __init__(self, model: Cuttable, slices: int) -> None:
        self.branches = [*model.branches]

        def for_units(prefix: str, dtype: tf.DType) -> list[Weight]:
            return [
                Weight(prefix + each.name, [tf.Variable(tf.ones([each.depth, each.total], dtype))])
                for each in self.branches
            ]

        self.masks = for_units(KEPT, tf.float32)
        self.slice_of_unit = for_units(f"{_OWN}slices/", tf.int64)
        self.scores = Weight(f"{_OWN}scores", [tf.Variable(tf.zeros([slices]))])
        add_gates(self.branches, [each.parts[0] for each in self.masks])


class Student:
    def __init__(
        self, learner: EncoderLearner, order: TrainOrder, devices: Devices, channel: Channel
    ) -> None:
        resolved = order.resolved
        assert resolved.latency
        assert resolved.speedup
        self._learner, self._order, self._devices, self._channel = learner, order, devices, channel
        self._table, self._slices = resolved.latency, Slices(resolved.latency)
        self._allowed = allowed_milliseconds(resolved.latency, resolved.speedup)
        self._own_fixed: Sequence[Weight] = ()

    @property
    def fixed(self) -> Sequence[Weight]:
        return [*self._learner.fixed, *self._own_fixed]

    @property
    def _model(self) -> Cuttable:
        assert isinstance(self._learner.model, Cuttable)
        return self._learner.model

    @cached_property
    def _supernet(self) -> _Supernet:
        """From here on, the model has gates."""
        model = self._model
        with self._devices.scope():
            return _Supernet(model, self._slices.count)

    @cached_property
    def _teacher(self) -> Cuttable:
        teacher = load_model(training_request(self._order, self._devices))
        assert isinstance(teacher, Cuttable)
        return teacher

    def learn_from(self, teacher: Arrays) -> None:
        names = {each.name for each in self._teacher.weights}
        write_weights(self._teacher.weights, {name: teacher[name] for name in names & {*teacher}})

    def write(self, arrays: Arrays) -> None:
        """Arrays from a later phase bring the model to that phase."""
        own = {name: each for name, each in arrays.items() if name.startswith(_OWN)}
        if own:
            self._own_fixed = self._supernet.slice_of_unit
            write_weights([self._supernet.scores, *self._own_fixed], own)
        if (masks := masks_in(arrays)) and not self._model.is_cut:
            write_weights(self._supernet.masks, masks)
            self._cut()
        self._learner.write({name: arrays[name] for name in arrays.keys() - own - masks.keys()})

    def objective(self, phase: Phase, *, fresh: bool) -> Objective:
        if phase.name == "search":
            return self._searching(phase)
        if phase.name != "recover":
            return self._learner.objective(phase, fresh=fresh)
        if not self._model.is_cut:
            self._settle()
            self._cut()
        return Distilling(self._learner.objective(phase, fresh=False), self._teacher)

    def _searching(self, phase: Phase) -> Searching:
        supernet, own = self._supernet, self._learner.objective(phase, fresh=False)
        if not self._own_fixed:
            # The best weights may be a head's, from before the rest was tuned.
            self._learner.write(read_weights(self._teacher.weights))
            self._rank_units(own)
        milliseconds = self._table.uncut_milliseconds, self._allowed
        return Searching(
            Distilling(own, self._teacher),
            Scheduled(
                own.train, phase, milliseconds, self._slices.count, self._order.resolved.seed
            ),
            self._slices,
            replace(supernet.scores, rate_factor=score_rate_factor(phase)),
            [each.parts[0] for each in supernet.slice_of_unit],
            self._settle,
        )

    def _rank_units(self, objective: RowObjective) -> None:
        supernet, seed = self._supernet, self._order.resolved.seed
        sample, found = Sample(objective.train, seed), []
        function = partial(gate_gradients, objective, supernet.branches, seed)
        run = Inference(function, sample.signature, self._devices, inference_rows(self._order))
        for _, gradients in run(sample):
            found.append(np.nan_to_num(np.float64(gradients), posinf=0, neginf=0))
            self._channel.show_life()
            self._channel.raise_if_stopped()
        edges = np.cumsum([1 + each.depth * each.total for each in supernet.branches])[:-1]
        ranked = [*map(rank, np.hsplit(np.concatenate(found), edges), self._table.branches)]
        for weight, each in zip(supernet.slice_of_unit, ranked, strict=True):
            weight.write(each.slices)
        scores = np.concatenate([each.scores for each in ranked])
        supernet.scores.write(np.asarray(scores - np.median(scores), np.float32))
        self._own_fixed = supernet.slice_of_unit
        self._settle()

    def _settle(self) -> None:
        """Set the masks to what the scores choose at the target."""
        supernet = self._supernet
        chosen = self._slices.choose(tf.constant(supernet.scores.read()), self._allowed)
        on = chosen.on.numpy()
        parts = zip(supernet.masks, supernet.slice_of_unit, self._slices.starts, strict=True)
        for mask, slices, start in parts:
            mask.write(on[start + slices.read()])
        kept = (
            f"{each.name.removeprefix(KEPT)} {each.read()[0].sum():g}" for each in supernet.masks
        )
        log.info("At %.4g ms, the scores keep: %s", chosen.milliseconds, ", ".join(kept))

    def _cut(self) -> None:
        self._own_fixed = self._supernet.masks
        masks = read_weights(self._own_fixed)
        with self._devices.scope():
            self._model.cut(masks)
