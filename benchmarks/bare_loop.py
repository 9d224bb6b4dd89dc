"""A job's own step, on its own batches, already in memory. Prints examples a second.

python -m benchmarks.bare_loop MODEL_FOLDER EXAMPLES_FOLDER RESOLVED_JSON
"""

import io
import sys
import tempfile
import time

from hubtune.orders import TrainOrder
from hubtune.reports import Resolved
from hubtune.trainer.channel import Channel
from hubtune.trainer.process import import_libraries


def measure(order):
    from hubtune.trainer.tasks.registry import TASKS
    from hubtune.trainer.training.batches import phase_batches
    from hubtune.trainer.training.devices import open_devices
    from hubtune.trainer.training.step import Step

    resolved, phase, task = order.resolved, order.resolved.phases[-1], TASKS[order.resolved.task]
    devices = open_devices(order, may_use_lanes=task.may_use_lanes)
    learner = task.learner(order, devices, Channel(io.BytesIO(), io.BytesIO()))
    objective = learner.objective(phase, fresh=True)
    step, feed = Step(objective, resolved, phase, devices), objective.train
    plan = phase_batches(phase, len(feed), feed.lengths, resolved.seed, 0)
    first, *batches, _ = [(number, step.load(number, rows)) for number, rows in plan]
    step(*first, 1.0)()
    began = time.perf_counter()
    for batch in batches:
        fetch = step(*batch, 1.0)
    fetch()
    return len(batches) * phase.batch_size / (time.perf_counter() - began)


if __name__ == "__main__":
    import_libraries()
    model, examples, resolved = sys.argv[1:]
    with tempfile.TemporaryDirectory() as work:
        folders = {"model_dir": model, "examples_dir": examples, "work_dir": work}
        print(measure(TrainOrder(resolved=Resolved.model_validate_json(resolved), **folders)))
