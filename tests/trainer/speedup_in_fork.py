"""Gating, cutting and choosing, on models loaded as a job loads them."""

from pathlib import Path

import numpy as np
import tensorflow as tf

from hubtune.architecture import BranchLatency, LatencyTable
from hubtune.reports import Resolved
from hubtune.trainer.models.branches import KEPT, States, can_be_cut
from hubtune.trainer.models.model import Capability, ModelRequest
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.speedup.choices import Slices
from hubtune.trainer.speedup.distilling import distance, random_projection
from hubtune.trainer.speedup.gating import add_gates
from hubtune.trainer.speedup.importance import rank
from hubtune.trainer.speedup.latency import widths_of
from hubtune.trainer.speedup.plan import with_search
from tests.support.hub_references import IDS, pixels


def gated_and_cut(folder):
    """Every third branch goes whole, and the others lose a random half of their units."""
    random, gated = np.random.default_rng(0), load_model(ModelRequest(Path(folder)))
    ids = tf.ragged.constant(IDS).to_tensor(-1)
    inputs = {"token_ids": tf.maximum(ids, 0), "segment_ids": 0 * ids, "padding_mask": ids >= 0}
    inputs = inputs if Capability.TEXTS in gated.capabilities else pixels()
    masks = {
        KEPT + each.name: np.float32(
            [random.permutation(each.total) < each.total / 2 for _ in range(each.depth)]
        )
        * (number % 3 != 1)
        for number, each in enumerate(gated.branches)
    }
    uncut = gated(inputs).numpy()
    add_gates(gated.branches, [*map(tf.Variable, masks.values())])
    cut = load_model(ModelRequest(Path(folder), masks=masks))
    return {
        "uncut": uncut,
        "gated": gated(inputs).numpy(),
        "cut": cut(inputs).numpy(),
        "branches": len(masks),
        "sizes": [sum(each.size for each in model.weights) for model in (gated, cut)],
        "is_tracked": {id(v) for w in cut.weights for v in w.parts} <= {*map(id, cut.kept)},
        "can_be_cut_again": can_be_cut(cut),
    }


def _line(block, units, total, whole):
    widths = widths_of(total)
    times = [whole * (0.2 + 0.8 * each / total) if each else 0 for each in widths]
    return BranchLatency(block=block, units=units, total=total, widths=widths, milliseconds=times)


def planned(resolved, folder, speedup):
    """With a made-up table: a tiny model's own times are all noise."""
    branches = load_model(ModelRequest(Path(folder))).branches
    lines = [_line(each.block, each.units, each.total, 10 + each.block) for each in branches]
    table = LatencyTable(batch_size=8, fixed_milliseconds=2, branches=lines)
    return with_search(Resolved.model_validate(resolved), speedup, table).model_dump(mode="json")


def random_choices(count):
    """For random tables, scores and limits: each branch's slices, and the time that they take."""
    random, found = np.random.default_rng(0), []
    for _ in range(count):
        totals = random.choice([1, 2, 12, 64, 1536], random.integers(1, 7))
        lines = [_line(0, "heads", total, random.uniform(1, 9)) for total in totals]
        table = LatencyTable(batch_size=1, fixed_milliseconds=3, branches=lines)
        slices, allowed = Slices(table), random.uniform(3, table.uncut_milliseconds * 1.1)
        scores = tf.Variable(np.float32(random.integers(-2, 3, slices.count)))  # With ties.
        with tf.GradientTape() as tape:
            chosen = slices.choose(scores, allowed)
        on = np.split(chosen.on.numpy(), slices.starts[1:])
        found.append(
            {
                "on": [each.tolist() for each in on],
                "allowed": allowed,
                "uncut": table.uncut_milliseconds,
                "said": float(chosen.milliseconds),
                "takes": 3
                + sum(x.milliseconds[int(y.sum())] for x, y in zip(lines, on, strict=True)),
                "dearest": max(np.diff(each.milliseconds).max() for each in lines),
                "gradients": tape.gradient(chosen.milliseconds, scores).numpy(),
            }
        )
    return found


def ranked(sizes):
    """Of units whose gates have gradients of these sizes."""
    units = np.random.default_rng(0).normal(size=(500, len(sizes))) * sizes
    found = rank(np.c_[units.sum(axis=1), units], _line(0, "heads", len(sizes), 1))
    return {"slices": found.slices[0], "scores": found.scores}


def distance_and_its_estimate(examples):
    random = np.random.default_rng(0)
    vectors, change = np.float32(random.normal(1, 1, (2, 1, 5, 6))).repeat(examples, axis=1)
    states = States(tf.constant(vectors), tf.constant([[True] * 4 + [False]] * examples))
    with tf.GradientTape() as tape:
        tape.watch(states.vectors)
        projected = random_projection(states, tf.range(examples), [0], examples)
    moved = np.sum(tape.gradient(projected, states.vectors) * change, axis=(1, 2))
    exact = distance(states._replace(vectors=vectors + change), states)[0]
    return float(exact), float(np.mean(moved**2))
