"""A trainer that starts in milliseconds, for tests of the service. It imports no hubtune code.

Its script is the job's data set, a JSON object:

- `steps`, with a checkpoint after every second one, and `chatter`, a number of lines to log
- `refuse`, or `validating` with a name from `MISDEEDS`, which an instance to predict may also be
- `fault`, of every run: `job`, `host`, `memory` or `crash`
- in a run with no checkpoint: `hold_at` (a step at which it waits for `Stop`), `crash_at`,
  `hang_at`, and `member`, a name from `MISDEEDS` for the members that do not report
- `gates`: a path for a step. After that step it writes `PATH.reached`, waits for the path, and
  writes `PATH.passed`
"""

import faulthandler
import json
import os
import select
import signal
import sys
import tarfile
import time
from pathlib import Path

COMMAND = [sys.executable, "-IS", __file__]

PLAN = {
    **dict.fromkeys(["class_weight", "image_size", "max_length", "checkpoint_every_steps"]),
    **dict.fromkeys(["weight_decay", "ema_decay", "clip_norm", "dropout", "seed", "patience"], 0),
    **dict.fromkeys(["epochs", "head_epochs", "accumulation_steps", "learning_rate"], 1),
    "task": "text_classification",
    "declaration": {
        "roles": ["text", "label"],
        "inputs": [{"name": "text", "type": "text"}],
        "answer": [{"name": "label", "type": "label"}, {"name": "scores", "type": "scores"}],
        "metrics": [
            {"name": "accuracy", "title": "Accuracy", "higher_is_better": True, "is_share": True},
            {"name": "loss", "title": "Loss", "higher_is_better": False, "is_share": False},
        ],
        "class_metrics": [{"name": "f1", "title": "F1"}],
        "settings": [],
    },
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


def hang():
    time.sleep(600)


def dawdle():
    while True:
        emit("alive")
        time.sleep(0.2)


def eat_memory():
    eaten = b"x" * 200 * 2**20
    dawdle()
    return eaten


MISDEEDS = {"hang": hang, "dawdle": dawdle, "eat": eat_memory}


def is_stopped_before(passable):
    while not passable():
        if select.select([sys.stdin], [], [], 0.2)[0]:
            return True
        emit("alive")
    return False


def validate(order):
    script = Path(order["inputs"]["dataset"]).read_text()
    if misdeed := json.loads(script).get("validating"):
        MISDEEDS[misdeed]()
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
        if "member" in script and not order["checkpoint"]:
            MISDEEDS[script["member"]]()
        return None
    print(*range(script.get("chatter", 0)), sep="\n", file=sys.stderr, flush=True)
    if script.get("fault") == "crash":
        os._exit(3)
    if fault := script.get("fault"):
        return emit("failed", error={"code": "trainer_failed", "message": "No."}, fault=fault)
    done = int(Path(order["checkpoint"]).read_text()) if order["checkpoint"] else 0
    steps = script.get("steps", 8)
    for step in range(done + 1, steps + 1):
        emit("measured", points=[{"split": "train", "name": "loss", "step": step, "value": done}])
        emit("progressed", progress={"phase": "tune", "step": step, "total_steps": steps})
        if step == script.get("crash_at") and not done:
            os._exit(3)
        held = step == script.get("hold_at") and not done and is_stopped_before(lambda: False)
        if gate := script.get("gates", {}).get(str(step)):
            Path(f"{gate}.reached").touch()
            held = held or is_stopped_before(Path(gate).exists)
            Path(f"{gate}.passed").touch()
        if step == script.get("hang_at") and not done:
            hang()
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
        MISDEEDS.get(request["instances"][0], lambda: None)()
        model = Path(request["saved_model_dir"], "saved_model.pb").read_text()
        answers = [{"label": text, "scores": {model: os.getpid()}} for text in request["instances"]]
        emit("predicted", id=request["id"], predictions=answers)


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    order = json.loads(sys.stdin.buffer.raw.readline())  # Unbuffered, so that `select` sees `Stop`.
    {"validate": validate, "train": train, "predict": predict}[order["type"]](order)
