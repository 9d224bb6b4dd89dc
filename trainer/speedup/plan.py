"""What `speedup` adds to a job's plan, and when it is refused."""

import math

from hubtune.architecture import LatencyTable
from hubtune.reports import Resolved
from hubtune.spec import Hyperparameters

from ..models.probe import ModelFacts
from ..tasks.planning import invalid, will_tune

HEADROOM = 1.1
"""On the gain that is asked for, as a sum over a table only estimates the whole."""
RATE_FACTOR = 2.5
"""On the rate of tuning. A cut model has more to relearn, and a teacher to keep it steady."""


def check_cuttable(asked: Hyperparameters, model: ModelFacts) -> None:
    if asked.speedup and not model.cuttable:
        raise invalid(
            "speedup",
            "`speedup` finds no blocks in this model that it can cut, or they were cut already.",
            "Use an hf:// text encoder such as BERT or MiniLM, a ResNet or a ConvNeXt. "
            "Or leave `speedup` out.",
        )
    if asked.speedup and not will_tune(asked, model):
        why = model.untunable_because or "`fine_tune` is false"
        raise invalid(
            "speedup",
            f"A cut model must be tuned to recover, but this one is frozen: {why}.",
            "Leave out `fine_tune` or `speedup`.",
        )


def allowed_milliseconds(table: LatencyTable, speedup: float) -> float:
    return table.uncut_milliseconds / (1 + (speedup - 1) * HEADROOM)


def most_speedup(table: LatencyTable) -> float:
    """With only the narrowest first block left, rounded down to what a user would type."""
    first_block = sum(each.milliseconds[1] for each in table.branches if each.block == 0)
    ratio = table.uncut_milliseconds / (table.fixed_milliseconds + first_block)
    return math.floor(100 * (1 + (ratio - 1) / HEADROOM)) / 100


def with_search(resolved: Resolved, speedup: float, table: LatencyTable) -> Resolved:
    if speedup > (most := most_speedup(table)):
        fixed = table.fixed_milliseconds / table.uncut_milliseconds
        raise invalid(
            "speedup",
            f"No cut makes this model {speedup:g} times as fast. The most is {most:g} times, "
            f"because {fixed:.0%} of its time goes to work that stays, such as reading its inputs.",
            f"Set `speedup` below {most:g}, or start from a smaller model.",
        )
    phases = [*resolved.phases]
    tune = phases[-1]
    steps_per_epoch = (tune.last_step - tune.first_step + 1) // tune.epochs
    for name, epochs in (("search", math.ceil(tune.epochs / 2)), ("recover", tune.epochs)):
        after = phases[-1].last_step
        own = {
            "name": name,
            "first_step": after + 1,
            "last_step": after + epochs * steps_per_epoch,
            "epochs": epochs,
            "learning_rate": tune.learning_rate * RATE_FACTOR,
        }
        phases.append(tune.model_copy(update=own))
    return resolved.model_copy(update={"speedup": speedup, "latency": table, "phases": phases})
