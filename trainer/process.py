"""The trainer process: read one order, carry it out, say how it ended."""

import faulthandler
import gc
import logging
import os
import signal
import sys
import warnings
from typing import NoReturn

from .channel import Channel


def import_libraries() -> None:
    """Import TensorFlow. This lists no device, so the order can still choose them."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # With no GPU assigned, TensorFlow would log its failure to start CUDA as an error.
    quiet = "2" if os.environ.get("CUDA_VISIBLE_DEVICES") else "3"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", quiet)
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on AMD; 1.5 times as fast.
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # From tensorflow-hub.
    gc.disable()
    from . import dispatch  # noqa: F401

    gc.freeze()  # Each full collection would walk the libraries' objects, and a fork copy them.
    gc.enable()


def main() -> NoReturn:
    channel = Channel.take_standard_streams()
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    log = logging.getLogger("hubtune")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False

    import_libraries()
    from .dispatch import carry_out

    succeeded = carry_out(channel)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0 if succeeded else 1)  # TensorFlow's servers and collectives can hang at shutdown.
