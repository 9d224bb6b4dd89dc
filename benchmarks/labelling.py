"""Question answering and entities, with defaults, beside transformers and the official scorers.

    python -m benchmarks.labelling train MODEL DATASET OUT
    python -m benchmarks.labelling compare MODEL FILE --torch PYTHON [--scorer SCRIPT]

`train` runs `hubtune train`, and gives its scores, time and peak memory. `compare` takes a handle,
which it exports untuned, or an OUT folder. FILE is SQuAD's or CoQA's JSON, or CoNLL's columns.
SCRIPT is CoQA's evaluate-v1.0.py, or SQuAD 2.0's scorer as Hugging Face's `evaluate` has it, in
metrics/squad_v2/compute_score.py.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import psutil

from hubtune.orders import Inputs, TrainOrder, ValidateOrder
from hubtune.spec import JobSpec
from hubtune.trainer.process import import_libraries

from .pretrained import fetch_model

PEER = Path(__file__).with_name("peers") / "transformers_labels.py"


def train(asked, folder):
    spec = {"model": asked.model, "dataset": str(asked.dataset), "gpus": 0}
    (folder / "job.json").write_text(json.dumps(spec))
    command = [Path(sys.executable).with_name("hubtune"), "train", folder / "job.json"]
    started, peak = time.monotonic(), 0
    process = psutil.Popen([*command, "--out", asked.out])
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak, *(each.memory_info().rss for each in [process, *process.children(True)])
            )
        time.sleep(1)
    print(f"{(time.monotonic() - started) / 60:.1f} minutes, at most {peak / 2**30:.1f} GiB")


def untuned_export(task, order):
    """With the checkpoint's own types of entity, if it has any."""
    from hubtune.trainer.data.examples import write_classes
    from hubtune.trainer.models.model import ModelRequest
    from hubtune.trainer.models.probe import probe_model

    model, work = order.inputs.model, order.examples_dir.parent
    found = task.inspect(order, *probe_model(ModelRequest(model), for_tuning=False), lambda _: None)
    tags = json.loads((model / "config.json").read_text()).get("id2label", {}).values()
    write_classes(order.examples_dir, [tag[2:] for tag in tags if tag[:2] == "B-"] or ["span"])
    places = {"model_dir": model, "examples_dir": order.examples_dir, "work_dir": work}
    task.export(TrainOrder(resolved=task.resolve(order, found), **places), {}).save(work / "export")
    return work / "export"


def print_worth_of_history(ask, questions):
    from hubtune.trainer.tasks.answering.scores import scores_of

    def f1s(some):
        pairs = zip(ask(some), some, strict=True)
        return np.array([scores_of(own.prediction["answer"], e.answer)[0] for own, e in pairs])

    told, alone = f1s(questions), f1s([each._replace(history=[]) for each in questions])
    later = np.array([bool(each.history) for each in questions])
    error = (told - alone)[later].std(ddof=1) / np.sqrt(later.sum())
    print(
        f"F1 without earlier turns: {alone.mean():.4f}. On the {later.sum()} questions that have "
        f"any: {told[later].mean():.4f} with, {alone[later].mean():.4f} without, "
        f"and the difference has a standard error of {error:.4f}",
        flush=True,
    )


def compare(asked, folder):
    import_libraries()
    from hubtune.trainer.data.examples import Split, SplitWriter
    from hubtune.trainer.data.glance import Glance
    from hubtune.trainer.exported import ExportedModel
    from hubtune.trainer.tasks.labelling.asking import served
    from hubtune.trainer.tasks.registry import QuestionAnswering, TokenClassification

    is_tuned = Path(asked.model).is_dir()
    model = Path(asked.model) if is_tuned else fetch_model(asked.model, asked.cache or folder)
    spec, inputs = JobSpec(model="m", dataset="d"), Inputs(model=model, dataset=asked.file)
    order = ValidateOrder(spec=spec, inputs=inputs, examples_dir=folder / "examples")
    tasks = QuestionAnswering(), TokenClassification()
    [task] = [each for each in tasks if each.recognises(Glance(order))]
    kind, (codec, _, score) = task.kind(order, lambda _: None), task.labelling
    with SplitWriter(folder / "all", [*kind.fields, "origin"]) as writer:
        for example in islice(kind.open()[0][1], asked.first):
            writer.add({**example.values, "origin": b""}, 0)
    saved = ExportedModel(model / "saved_model" if is_tuned else untuned_export(task, order))
    known = {}

    def ask(examples):
        new = [each for each in examples if json.dumps(each) not in known]
        known.update(
            zip(map(json.dumps, new), served(codec, saved)(new) if new else (), strict=True)
        )
        return [known[json.dumps(each)] for each in examples]

    print("hubtune:", score(ask, Split(folder / "all"), []).metrics, flush=True)
    rows = [[json.loads(example), each.prediction] for example, each in known.items()]
    (folder / "ours.json").write_text(json.dumps(rows))
    if isinstance(task, QuestionAnswering) and any(example[2] for example, _ in rows):
        print_worth_of_history(ask, codec.read(split := Split(folder / "all"), range(len(split))))
    theirs = None if is_tuned else model
    if asked.published:
        theirs = fetch_model(asked.published, asked.cache or folder)
    more = [
        *(["--scorer", asked.scorer] if asked.scorer else ()),
        *(["--model", theirs] if theirs else ()),
    ]
    subprocess.run([asked.torch, PEER, asked.file, folder / "ours.json", *more], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for function, names in ((train, ("dataset", "out")), (compare, ("file",))):
        command = commands.add_parser(function.__name__)
        command.set_defaults(run=function)
        command.add_argument("model")
        for name in names:
            command.add_argument(name, type=lambda path: Path(path).resolve())
    command.add_argument("--torch", required=True)
    command.add_argument("--scorer", help="the evaluation script of SQuAD 2.0, or of CoQA")
    command.add_argument("--published", help="a handle for transformers to run, beside an OUT")
    command.add_argument("--first", type=int, help="how many sentences to take")
    command.add_argument("--cache", type=Path, help="a folder that keeps the downloads")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asked.run(asked, Path(folder))


if __name__ == "__main__":
    main()
