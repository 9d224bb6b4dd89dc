import json
import subprocess
import sys

from tests.support import scripted_trainer
from tests.support.cluster import environment, scripted_spec


def train(folder, script, **fields):
    (folder / "spec.json").write_text(json.dumps(scripted_spec(folder, script) | fields))
    return subprocess.run(
        [sys.executable, "-m", "hubtune.workers.local", "spec.json", "--out", "out"],
        cwd=folder,
        env=environment(home=folder / "home", trainer_command=scripted_trainer.COMMAND),
        capture_output=True,
        text=True,
    )


def test_the_export_and_the_result_are_written_and_never_overwritten(tmp_path):
    done = train(tmp_path, {"steps": 3}, gpus=0)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "out/result.json").read_text())["result"]["best_step"] == 2
    assert "already holds a model" in train(tmp_path, {"steps": 5}, gpus=0).stderr
    assert (tmp_path / "out/saved_model/saved_model.pb").read_text() == "3 steps"


def test_a_refusal_gives_its_cause_and_hint(tmp_path):
    done = train(tmp_path, {"refuse": True})
    assert done.returncode == 1
    assert done.stderr.endswith("One class only. Add another.\n")
