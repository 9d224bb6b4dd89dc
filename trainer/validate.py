"""Check a job's model and data on the CPU, and fill in every automatic setting."""

from hubtune.events import Validated
from hubtune.orders import ValidateOrder
from hubtune.reports import Progress

from .channel import Channel
from .exports.formats import unfit_warnings
from .models.model import ModelRequest
from .models.probe import probe_model
from .tasks.planning import check_asked
from .tasks.registry import TASKS, task_for
from .tasks.task import Inspection


def validate(order: ValidateOrder, channel: Channel) -> None:
    if order.inspection:
        found = Inspection.model_validate(order.inspection)
        check_asked(order.spec, TASKS[found.task], found.model)
    else:
        found = _inspect(order, channel)
    reusable = found.model_dump(mode="json") if found.reusable else None
    resolved = TASKS[found.task].resolve(order, found)
    found.data.warnings += unfit_warnings(order.spec.exports, resolved)
    channel.emit(Validated(resolved=resolved, data=found.data, inspection=reusable))


def _inspect(order: ValidateOrder, channel: Channel) -> Inspection:
    def report(detail: str) -> None:
        channel.progress(Progress(phase="validating", detail=detail))

    asked = order.spec.hyperparameters
    report("Loading the model")
    request = ModelRequest(
        order.inputs.model, order.inputs.preprocessor, asked.image_size, asked.max_length
    )
    model, facts = probe_model(request, for_tuning=asked.fine_tune is not False)
    task = task_for(order, facts.capabilities)
    check_asked(order.spec, task, facts)  # Before the slow part.
    return task.inspect(order, model, facts, report)
