"""The tasks, and which one fits a job."""

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import ValidateOrder

from ..models.model import Kind
from .classification.image_inputs import ImageInputs
from .classification.task import Classification
from .classification.text_inputs import TextInputs
from .detection.task import ObjectDetection
from .generation.task import TextToText
from .task import Task

_ALL: tuple[Task, ...] = (
    ObjectDetection(),
    Classification("image_classification", ImageInputs, "hf://timm/resnet18.a1_in1k"),
    Classification(
        "text_classification", TextInputs, "hf://sentence-transformers/all-MiniLM-L6-v2"
    ),
    TextToText(),
)
TASKS = {task.name: task for task in _ALL}

_WHAT_IT_DOES = {"image": "takes images", "text": "embeds text", "language": "writes text"}


def task_for(order: ValidateOrder, kind: Kind) -> Task:
    if order.spec.task is None:
        return next(task for task in _ALL if task.kind == kind and task.recognises(order))
    asked = TASKS[order.spec.task]
    if asked.kind != kind:
        raise Refusal(
            ErrorCode.UNSUPPORTED_TASK,
            f"The task cannot be {asked.name}: the model {_WHAT_IT_DOES[kind]}.",
            param="task",
            hint=f"Leave `task` out, or set `model` to one such as {asked.example_model}.",
        )
    return asked
