"""The trainer process: read one order, carry it out, say how it ended."""

import faulthandler
import gc
import logging
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import NoReturn

from hubtune.fingerprint import code_fingerprint

from .channel import Channel

_NOTICE = re.compile(rb"I\d{4} |WARNING: All log messages before absl::InitializeLog")


@contextmanager
def _without_notices() -> Iterator[None]:
    """TensorFlow writes some as it loads, before it reads its log level. The rest is passed on."""
    with TemporaryFile() as held, os.fdopen(os.dup(2), "wb") as real:
        os.dup2(held.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(real.fileno(), 2)
            held.seek(0)
            real.writelines(line for line in held if not _NOTICE.match(line))


def import_libraries() -> None:
    """Import TensorFlow. This lists no device, so the order can still choose them."""
    os.environ["KERAS_BACKEND"] = "tensorflow"
    # With no GPU assigned, TensorFlow would log its failure to start CUDA as an error.
    quiet = "2" if os.environ.get("CUDA_VISIBLE_DEVICES") else "3"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", quiet)
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Off by default on AMD; 1.5 times as fast.
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # From tensorflow-hub.
    gc.disable()
    with _without_notices():
        from . import dispatch  # noqa: F401

    code_fingerprint()  # Of the code as it was imported, and once for all forks.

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
