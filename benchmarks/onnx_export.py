"""An ONNX export in an environment without TensorFlow, beside the code of the predict route.

    python -m benchmarks.onnx_export OUT DATA PYTHON

OUT is a folder that `hubtune train` wrote with `exports: [onnx]`. DATA is a CSV file with texts in
its first column, or a folder of class folders. PYTHON is that of an environment with only NumPy,
ONNX Runtime, `tokenizers<1` and Pillow.
"""

import base64
import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import numpy as np

from hubtune.events import parse_event
from hubtune.orders import PredictOrder, PredictRequest

from .trainers import TRAINER

COUNT = 200
RUN = """
import importlib.util, json, sys
from onnx_model import OnnxModel
assert not importlib.util.find_spec("tensorflow")
json.dump(OnnxModel(".").predict(json.load(sys.stdin)), sys.stdout)
"""


def output_of(command, lines, folder=None):
    given = "".join(f"{line}\n" for line in lines).encode()
    return subprocess.run(
        command, input=given, cwd=folder, stdout=subprocess.PIPE, check=True
    ).stdout


def main(out, data, python):
    if data.is_dir():
        instances = random.Random(0).sample(sorted(map(str, data.glob("*/*"))), COUNT)
        posted = [{"b64": base64.b64encode(Path(x).read_bytes()).decode()} for x in instances]
    else:
        with data.open(newline="") as file:
            texts = [row[0] for row in csv.reader(file)][1:]
        instances = posted = random.Random(0).sample(texts, COUNT)
    request = PredictRequest(id="", saved_model_dir=out / "saved_model", instances=posted)
    said = output_of(TRAINER, [each.model_dump_json() for each in (PredictOrder(), request)])
    [served] = [x.predictions for x in map(parse_event, said.splitlines()) if x.type == "predicted"]
    found = json.loads(output_of([python, "-c", RUN], [json.dumps(instances)], out))
    one, other = ([[*each["scores"].values()] for each in side] for side in (served, found))
    print(f"On {COUNT} examples, the largest gap is {np.abs(np.subtract(one, other)).max():.1e}.")


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
