"""Check a job's model and data on the CPU, and fill in every automatic setting."""

from hubtune.events import Validated
from hubtune.orders import ValidateOrder
from hubtune.reports import Progress

from .channel import Channel
from .exports.formats import unfit_warnings
from .models.encoder import ModelRequest
from .models.probe import probe_model
from .tasks.registry import task_for


def validate(order: ValidateOrder, channel: Channel) -> None:
    def report(detail: str) -> None:
        channel.progress(Progress(phase="validating", detail=detail))

    asked = order.spec.hyperparameters
    report("Loading the model")
    request = ModelRequest(
        order.inputs.model, order.inputs.preprocessor, asked.image_size, asked.max_length
    )
    model = probe_model(request, for_tuning=asked.fine_tune is not False)
    task = task_for(order.spec.task, model.encoder.kind)
    resolved, data = task.validate(order, model, report)
    data.warnings += unfit_warnings(order.spec.exports, resolved)
    channel.emit(Validated(resolved=resolved, data=data))
