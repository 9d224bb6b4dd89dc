"""Answer predictions from exported models, keeping the latest few loaded."""

import functools
import traceback

from hubtune.errors import ErrorCode, ErrorInfo, HubtuneError
from hubtune.events import Predicted
from hubtune.orders import PredictOrder, PredictRequest

from .channel import Channel
from .exported import ExportedModel
from .failures import summary_of
from .tasks.registry import TASKS


def serve_predictions(order: PredictOrder, channel: Channel) -> None:
    load = functools.lru_cache(order.warm_models)(ExportedModel)
    for request in channel.messages():
        if not isinstance(request, PredictRequest):
            continue
        answer = Predicted(id=request.id)
        try:
            model = load(request.saved_model_dir)
            answer.predictions = TASKS[model.about.task].predict(model, request.instances)
        except HubtuneError as error:
            answer.error = error.info
        except Exception as error:  # One request's failure must not end the others'.
            traceback.print_exc()
            answer.error = ErrorInfo(
                code=ErrorCode.TRAINER_FAILED, message=f"The model failed: {summary_of(error)}"
            )
        channel.emit(answer)
