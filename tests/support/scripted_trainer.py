"""A trainer that starts in milliseconds, for tests of the service. It imports no hubtune code.

Its script is the job's data set, a JSON object: `steps`; `refuse` (in validating); `hold_at` (a
step at which a fresh run waits for `Stop`); `crash_at` (in a fresh run); `fault` (of every run).
"""

import json
import os
import select
import sys
import tarfile
from pathlib import Path

COMMAND = [sys.executable, "-IS", __file__]

PLAN = {
    **dict.fromkeys(["class_weight", "image_size", "max_length", "checkpoint_every_steps"]),
    **dict.fromkeys(["weight_decay", "ema_decay", "clip_norm", "dropout", "seed", "patience"], 0),
    **dict.fromkeys(["epochs", "head_epochs", "accumulation_steps", "learning_rate"], 1),
    "task": "text_classification",
    "model_format": "scripted",
    "fine_tune": True,
    "batch_size": 4,
    "optimizer": "sgd",
    "augment": False,
    "precision": "float32",
    "best_metric": "loss",
    "phases": [],
}


def emit(type, **fields):
    print(json.dumps({"type": type, **fields}, default=str), flush=True)


def validate(order):
    script = Path(order["inputs"]["dataset"]).read_text()
    if json.loads(script).get("refuse"):
        error = {"code": "too_few_classes", "message": "One class only.", "hint": "Add another."}
        return emit("failed", error=error, fault="job")
    Path(order["examples_dir"]).mkdir()
    Path(order["examples_dir"], "script.json").write_text(script)
    return emit("validated", resolved=PLAN, data={"train": 8, "validation": 2})


def train(order):
    script = json.loads(Path(order["examples_dir"], "script.json").read_text())
    work = Path(order["work_dir"])
    seen = {"pid": os.getpid(), "environment": dict(os.environ), "order": order}
    print("started", json.dumps(seen), file=sys.stderr, flush=True)
    if order["cluster"] and {"type": "worker", "index": 0} not in order["cluster"]["roles"]:
        return None
    if fault := script.get("fault"):
        return emit("failed", error={"code": "trainer_failed", "message": "No."}, fault=fault)
    done = int(Path(order["checkpoint"]).read_text()) if order["checkpoint"] else 0
    steps = script.get("steps", 8)
    for step in range(done + 1, steps + 1):
        emit("measured", points=[{"split": "train", "name": "loss", "step": step, "value": done}])
        emit("progressed", progress={"phase": "tune", "step": step, "total_steps": steps})
        if step == script.get("crash_at") and not done:
            os._exit(3)
        held = step == script.get("hold_at") and not done
        while held and not select.select([sys.stdin], [], [], 0.2)[0]:
            emit("alive")
        if held or step % 2 == 0:
            (path := work / "checkpoint").with_suffix(f".{step}").write_text(str(step))
            path = path.with_suffix(f".{step}")
            emit("checkpointed", path=path, step=step, phase="tune", metrics={}, best=step == 2)
        if held:
            return emit("stopped")
    (work / "saved_model.pb").write_text(f"{steps} steps")
    with tarfile.open(export := work / "saved_model.tar.gz", "w:gz") as tar:
        tar.add(work / "saved_model.pb", "saved_model.pb")
    result = {"metrics": {"loss": 0.5}, "best_step": 2}
    return emit("finished", result=result, artifacts={export.name: export})


def predict(_):
    for request in map(json.loads, sys.stdin):
        model = Path(request["saved_model_dir"], "saved_model.pb").read_text()
        answers = [{"label": text, "scores": {model: os.getpid()}} for text in request["instances"]]
        emit("predicted", id=request["id"], predictions=answers)


if __name__ == "__main__":
    order = json.loads(sys.stdin.buffer.raw.readline())  # Unbuffered, so that `select` sees `Stop`.
    {"validate": validate, "train": train, "predict": predict}[order["type"]](order)
