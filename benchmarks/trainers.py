"""A real trainer with no service around it."""

import subprocess
import sys
from pathlib import Path

from hubtune.events import Failed, Validated, parse_event
from hubtune.orders import Inputs, TrainOrder, ValidateOrder

from .pretrained import fetch_model

TRAINER = [sys.executable, "-P", "-m", "hubtune.trainer"]


def events_of(command, order):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        trainer.stdin.write(order.model_dump_json().encode() + b"\n")
        trainer.stdin.flush()
        for event in map(parse_event, trainer.stdout):
            if isinstance(event, Failed):
                sys.exit(event.error.message)
            yield event


def validated_order(spec, out, work):
    model, examples = fetch_model(spec.model, out), out / "examples"
    examples.mkdir(exist_ok=True)
    inputs = Inputs(model=model, dataset=Path(spec.dataset))
    *_, found = events_of(TRAINER, ValidateOrder(spec=spec, inputs=inputs, examples_dir=examples))
    assert isinstance(found, Validated)
    return TrainOrder(
        resolved=found.resolved, model_dir=model, examples_dir=examples, work_dir=work
    )
