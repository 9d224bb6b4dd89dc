"""Which code carries out which order."""

import time
import traceback

from hubtune.errors import ErrorCode, HubtuneError
from hubtune.events import Stopped
from hubtune.orders import (
    ExportOrder,
    PredictOrder,
    PublishOrder,
    ReadOrder,
    ScoreOrder,
    TrainOrder,
    ValidateOrder,
)

from .channel import Channel, StopRequested
from .failures import describe_failure
from .later_export import export_later
from .predict import serve_predictions
from .scoring.reading import read_batch
from .scoring.scoring import score_batch
from .train import export_apart, train
from .validate import validate

PEER_GRACE_SECONDS = 2
"""A peer that failed knows the cause, so its report should be the one that ends the attempt."""


def carry_out(channel: Channel) -> bool:
    order = next(channel.messages(), None)
    try:
        match order:
            case ValidateOrder():
                validate(order, channel)
            case TrainOrder():
                train(order, channel)
            case PublishOrder():
                export_apart(order, channel)
            case ExportOrder():
                export_later(order, channel)
            case ReadOrder():
                read_batch(order, channel)
            case ScoreOrder():
                score_batch(order, channel)
            case PredictOrder():
                serve_predictions(order, channel)
            case _:
                return False
    except StopRequested:
        channel.emit(Stopped())
    except Exception as error:
        if not isinstance(error, HubtuneError):
            traceback.print_exc()
        failure = describe_failure(error, order.job if isinstance(order, PublishOrder) else order)
        if failure.error.code == ErrorCode.PEER_LOST:
            time.sleep(PEER_GRACE_SECONDS)
        channel.emit(failure)
        return False
    return True
