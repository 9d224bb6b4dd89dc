"""A trainer that starts in milliseconds, for tests of the service. It imports no hubtune code.

Its script is the job's data set, a JSON object:

- `steps`, with a checkpoint after every second one, and `chatter`, a number of lines to log
- `refuse`, or `validating` with a name from `MISDEEDS`, which an instance to predict may also be
- `fault`, of every run: `job`, `host`, `memory` or `crash`
- in a run with no checkpoint: `hold_at` (a step at which it waits for `Stop`), `crash_at`,
  `hang_at`, and `member`, a name from `MISDEEDS` for the members that do not report
- `gates`: a path for a step. After that step it writes `PATH.reached`, waits for the path, and
  writes `PATH.passed`
- `exporting`: a gate before the export, and `export_crashes`
- for sweeps: `pace`, the seconds that a step takes, and `features`, a gate before the first step

A batch's data set is a script too. It has `rows`, stored in parts of two, and may have `refuse`,
`pace`, and `hold_at`: a row at which a run with no parts waits for `Stop`.

A trial scores best at a learning rate of 0.001. Above 1 it diverges at once, at exactly 0.002
after its first rung, and at exactly 0.003 in its export. `lora_rank` is refused.
"""

import faulthandler
import json
import math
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
        "exports": ["saved_model", "onnx", "keras"],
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
    asked = order["spec"]["hyperparameters"]
    if asked.get("lora_rank"):
        error = {"code": "invalid_hyperparameter", "message": "No use for `lora_rank`."}
        return emit("failed", error=error | {"param": "hyperparameters.lora_rank"}, fault="job")
    if order["inspection"]:
        return emit_validated(order, order["inspection"])
    script = Path(order["inputs"]["dataset"]).read_text()
    if misdeed := json.loads(script).get("validating"):
        MISDEEDS[misdeed]()
    if json.loads(script).get("refuse"):
        error = {"code": "too_few_classes", "message": "One class only.", "hint": "Add another."}
        return emit("failed", error=error, fault="job")
    Path(order["examples_dir"]).mkdir()
    Path(order["examples_dir"], "script.json").write_text(script)
    return emit_validated(order, json.loads(script) | {"read": True})


def emit_validated(order, script):
    plan, asked = PLAN, order["spec"]["hyperparameters"]
    if order["spec"]["split_seed"] is not None:  # As every trial has.
        phases = [{"name": "tune", "first_step": 1, "last_step": script.get("steps", 8)}]
        plan = PLAN | {
            "declaration": PLAN["declaration"] | {"settings": ["learning_rate", "dropout"]},
            "learning_rate": asked["learning_rate"] or 0.0004,
            "dropout": asked["dropout"] or 0.1,
            "best_metric": "accuracy",
            "phases": [{"name": "features"}] * ("features" in script) + phases,
        }
    data = {"train": 8, "validation": 2}
    emit("validated", resolved=plan, data=data, inspection=script, reusable=False)


def scores(order, share):
    plan = order["resolved"]
    off = abs(math.log10(plan["learning_rate"]) + 3) + plan["dropout"] / 10
    accuracy = (0.8 + 0.2 * share) / (1 + off)
    return {"accuracy": accuracy, "loss": 1 - accuracy}


def diverges(order):
    rate, is_trial = order["resolved"]["learning_rate"], order["resolved"]["phases"]
    late = {0.002: order["checkpoint"], 0.003: not order["stop_at"]}
    return is_trial and (rate > 1 or late.get(rate))


def reach(order, step):
    metrics, replicates = scores(order, order["stop_at"]), None
    if order["stop_at"] == 1:
        wobble = [math.sin(n * metrics["loss"] * 1000) / 1000 for n in range(20)]
        spread = {name: [value + each for each in wobble] for name, value in metrics.items()}
        replicates = {"examples": "scripted", "count": 100, "metrics": spread}
    emit("reached", share=order["stop_at"], step=step, metrics=metrics, replicates=replicates)
    emit("stopped")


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
    if diverges(order):
        error = {"code": "non_finite_loss", "message": "The loss was not finite."}
        return emit("failed", error=error, fault="job")
    if "features" in script and is_stopped_before(Path(script["features"]).exists):
        return emit("stopped")
    last = math.ceil(steps * (order["stop_at"] or 1))
    for step in range(done + 1, last + 1):
        time.sleep(script.get("pace", 0))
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
        if held or step % 2 == 0 or (order["stop_at"] and step == last):
            (path := work / "checkpoint").with_suffix(f".{step}").write_text(str(step))
            path = path.with_suffix(f".{step}")
            emit("checkpointed", path=path, step=step, phase="tune", metrics={}, best=step == 2)
        if held:
            return emit("stopped")
    if order["stop_at"]:
        return reach(order, last)
    if order["exports_apart"]:
        return emit("training_ended", resolved=order["resolved"], path=work / "trained")
    return publish({"job": order})


def publish(order):
    order = order["job"]
    script = json.loads(Path(order["examples_dir"], "script.json").read_text())
    work, steps = Path(order["work_dir"]), script.get("steps", 8)
    if script.get("export_crashes"):
        os._exit(3)
    if gate := script.get("exporting"):
        Path(f"{gate}.reached").touch()
        if is_stopped_before(Path(gate).exists):
            return emit("stopped")
    (work / "saved_model.pb").write_text(f"{steps} steps")
    with tarfile.open(archive := work / "saved_model.tar.gz", "w:gz") as tar:
        tar.add(work / "saved_model.pb", "saved_model.pb")
    result = {"metrics": {"loss": 0.5}, "best_step": 2}
    if order["resolved"]["phases"]:
        metrics = scores(order, 1)
        result |= {"metrics": metrics, "test_metrics": metrics if order["scores_test"] else None}
    (weights := work / "weights.safetensors").write_text("weights")
    files = [archive, *[weights] * script.get("weights", 0)]
    return emit("finished", result=result, artifacts={each.name: each for each in files})


def export(order):
    """It can make `onnx` of a job whose script has `weights`."""
    if order["format"] != "onnx":
        return emit("failed", error={"code": "export_mismatch", "message": "No."}, fault="job")
    path = Path(order["job"]["work_dir"], "model.onnx")
    path.write_text(Path(order["weights"]).read_text())
    return emit("exported", artifacts={path.name: path})


def read(order):
    script = json.loads(Path(order["dataset"]).read_text())
    if script.get("refuse"):
        return emit("failed", error={"code": "invalid_columns", "message": "No."}, fault="job")
    Path(order["rows_dir"]).mkdir()
    Path(order["rows_dir"], "script.json").write_text(json.dumps(script))
    return emit("batch_read", data={"rows": script["rows"], "header": ["id"]})


def score(order):
    """Each row's prediction is the row from which its run started."""
    script, work = json.loads(Path(order["rows_dir"], "script.json").read_text()), order["work_dir"]
    lines = [line for part in order["parts"] for line in Path(part).read_text().splitlines(True)]
    first = stored = len(lines)
    for row in range(first, script["rows"]):
        time.sleep(script.get("pace", 0))
        if row == script.get("hold_at") and not first and is_stopped_before(lambda: False):
            return emit("stopped")
        lines.append(f"{row},{first}\n")
        total = script["rows"]
        emit("progressed", progress={"phase": "scoring", "step": row + 1, "total_steps": total})
        if row % 2:
            (part := Path(work, f"part-{row}")).write_text("".join(lines[stored:]))
            emit("part_scored", path=part, rows=(stored := len(lines)))
    (path := Path(work, "predictions.csv")).write_text("".join(["id,prediction\n", *lines]))
    return emit("batch_scored", result={"failed": 0, "metrics": {"accuracy": 0.75}}, path=path)


def predict(_):
    for request in map(json.loads, sys.stdin):
        MISDEEDS.get(request["instances"][0], lambda: None)()
        model = Path(request["saved_model_dir"], "saved_model.pb").read_text()
        answers = [{"label": text, "scores": {model: os.getpid()}} for text in request["instances"]]
        emit("predicted", id=request["id"], predictions=answers)


if __name__ == "__main__":
    faulthandler.register(signal.SIGUSR1)
    order = json.loads(sys.stdin.buffer.raw.readline())  # Unbuffered, so that `select` sees `Stop`.
    globals()[order["type"]](order)
