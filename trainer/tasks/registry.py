"""The tasks, and which one fits a job."""

from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import TaskName

from ..models.encoder import Kind
from .classification import Classification
from .image_classification import ImageInputs
from .task import Task
from .text_classification import TextInputs

_ALL: tuple[Task, ...] = (
    Classification("image_classification", ImageInputs),
    Classification("text_classification", TextInputs),
)
TASKS = {task.name: task for task in _ALL}


def task_for(asked: TaskName | None, kind: Kind) -> Task:
    fitting = next(task for task in _ALL if task.kind == kind)
    if asked in (None, fitting.name):
        return fitting
    cause = f"the model takes {kind}" if asked in TASKS else "this release does not have it"
    raise Refusal(
        ErrorCode.UNSUPPORTED_TASK,
        f"The task cannot be {asked}: {cause}.",
        param="task",
        hint=f"Leave `task` out to train {fitting.name}, or choose another `model`.",
    )
