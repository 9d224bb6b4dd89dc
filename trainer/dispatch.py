"""Which code carries out which order."""

import traceback

from hubtune.errors import HubtuneError
from hubtune.events import Stopped
from hubtune.orders import PredictOrder, TrainOrder, ValidateOrder

from .channel import Channel, StopRequested
from .failures import describe_failure
from .predict import serve_predictions
from .train import train
from .validate import validate


def carry_out(channel: Channel) -> bool:
    order = next(channel.messages(), None)
    try:
        match order:
            case ValidateOrder():
                validate(order, channel)
            case TrainOrder():
                train(order, channel)
            case PredictOrder():
                serve_predictions(order, channel)
            case _:
                return False
    except StopRequested:
        channel.emit(Stopped())
    except Exception as error:
        if not isinstance(error, HubtuneError):
            traceback.print_exc()
        channel.emit(describe_failure(error, order))
        return False
    return True
