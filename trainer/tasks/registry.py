"""The tasks, and which one fits a job."""

from hubtune.errors import ErrorCode, Refusal
from hubtune.orders import ValidateOrder

from ..data.glance import Glance
from ..models.model import Capability
from .answering.task import QuestionAnswering
from .classification.task import (
    ImageClassification,
    ImageRegression,
    TextClassification,
    TextRegression,
)
from .detection.task import ObjectDetection
from .entities.task import TokenClassification
from .generation.task import TextToText
from .table_answering.task import TableQuestionAnswering
from .task import Task

TASKS: dict[str, Task] = {}


def register(*tasks: Task) -> None:
    """Where neither the data nor `columns` tells tasks apart, the earlier one runs."""
    TASKS.update((task.name, task) for task in tasks)


register(ImageClassification(), TextClassification(), TextToText(), ObjectDetection())
register(QuestionAnswering(), TableQuestionAnswering(), TokenClassification())
register(ImageRegression(), TextRegression())


def task_for(order: ValidateOrder, offered: Capability) -> Task:
    task = TASKS[order.spec.task] if order.spec.task else _inferred(order, offered)
    if missing := task.needs & ~offered:
        raise _unfit(task, missing, offered, order)
    return task


def _inferred(order: ValidateOrder, offered: Capability) -> Task:
    # A task that the data asks for is chosen even if the model cannot do it, so as to say why.
    fed = [task for task in TASKS.values() if task.needs & Capability.INPUTS in offered]
    # But a language model can learn to write the answers that an encoder would pick out.
    asked = [task for task in fed if offered & Capability.GENERATION in task.needs]
    data = Glance(order)
    if recognised := [task for task in asked if task.recognises(data)]:
        if len(recognised) == 1:
            return recognised[0]
        raise Refusal(
            ErrorCode.UNSUPPORTED_TASK,
            "Several tasks fit the model and the data.",
            param="task",
            hint=f"Set `task` to {' or '.join(task.name for task in recognised)}.",
        )
    able = [task for task in fed if task.needs in offered]
    roles = order.spec.columns.model_dump(exclude_none=True).keys()
    return next((task for task in able if roles <= set(task.declaration.roles)), able[0])


def _unfit(task: Task, missing: Capability, offered: Capability, order: ValidateOrder) -> Refusal:
    other_task = "Leave `task` out" if order.spec.task else "To learn something else, set `task`"
    hint = f"Set `model` to one such as {task.example_model}. {other_task}."
    if missing & (Capability.INPUTS | Capability.VECTOR | Capability.GENERATION):
        message = f"The task cannot be {task.name}: the model {offered.purpose}."
        return Refusal(ErrorCode.UNSUPPORTED_TASK, message, param="task", hint=hint)
    message = f"The task {task.name} needs {missing.in_words}, which this model does not give."
    return Refusal(ErrorCode.UNSUPPORTED_ARCHITECTURE, message, param="model", hint=hint)
