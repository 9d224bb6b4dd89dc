"""Whether a classifier's scores can be trusted, and whether it finds labels that were flipped.

    python -m benchmarks.scores calibration BANKING77 OUT
    python -m benchmarks.scores flips BANKING77 OUT [--cleanlab PYTHON]

`calibration` runs `hubtune train`, unless OUT already holds a result, and scores the SavedModel on
the test file. `flips` trains the head alone. PYTHON is that of an environment with cleanlab.
"""

import argparse
import csv
import random
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from safetensors.numpy import load_file
from scipy.special import softmax
from sklearn.calibration import calibration_curve

from hubtune.spec import JobSpec
from hubtune.trainer.data.examples import Split

from .labelling import train
from .labels_and_numbers import served
from .pretrained import MINILM
from .trainers import TRAINER, events_of, validated_order

FLIPPED_SHARE = 0.03
BINS = 15


def rows_of(path):
    with path.open(newline="") as file:
        return [*csv.reader(file)]


def calibration(asked):
    if not (asked.out / "saved_model").is_dir():
        with tempfile.TemporaryDirectory() as scratch:
            train(SimpleNamespace(model=MINILM, dataset=asked.data, out=asked.out), Path(scratch))
    texts, labels = zip(*rows_of(asked.data / "test.csv")[1:], strict=True)
    outputs = served(asked.out / "saved_model", [text.strip() for text in texts])
    is_right = np.char.decode(outputs["label"].astype(bytes)) == np.array(labels)
    temperature = load_file(asked.out / "weights.safetensors")["head/temperature"]
    as_trained = softmax(np.log(outputs["scores"].astype(float)) * temperature, axis=1)
    print(f"Test accuracy {is_right.mean():.4f}, with a temperature of {temperature:.3f}.")
    for name, scores in (("Calibrated", outputs["scores"]), ("As trained", as_trained)):
        top = scores.max(axis=1)
        right, said = calibration_curve(is_right, top, n_bins=BINS)
        counts = np.histogram(top, np.linspace(0, 1, BINS + 1))[0]
        error, sure = np.average(abs(right - said), weights=counts[counts > 0]), top >= 0.9
        print(
            f"{name}: calibration error {error:.4f}. At 0.9 or more, {sure.mean():.1%} are "
            f"answered and {is_right[sure].mean():.1%} of those are right."
        )


def write_flipped(source, path):
    """Gives the texts whose labels were changed."""
    header, *rows = rows_of(source)
    chance, classes = random.Random(0), {label for _, label in rows}
    flipped = chance.sample(rows, round(FLIPPED_SHARE * len(rows)))
    for row in flipped:
        row[1] = chance.choice(sorted(classes - {row[1]}))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return {text.strip() for text, _ in flipped}


def flips(asked):
    from hubtune.trainer.tasks.classification.suspects import Labelled, find_suspects

    flipped = write_flipped(asked.data / "train.csv", path := asked.out / "flipped.csv")
    spec = JobSpec(model=MINILM, dataset=str(path), hyperparameters={"fine_tune": False})
    order = validated_order(spec, asked.out, asked.out / "work")
    *_, finished = events_of(TRAINER, order)
    with finished.artifacts["suspect_labels.csv"].open(newline="") as file:
        listed = [row["text"] in flipped for row in csv.DictReader(file)]
    print(
        f"Of the first {len(flipped)} suspects, {np.mean(listed[: len(flipped)]):.1%} are flips. "
        f"All {len(listed)} hold {sum(listed) / len(flipped):.1%} of the flips."
    )

    splits = [Split(order.examples_dir / name) for name in ("train", "validation")]
    cached = {len(each): each for each in map(np.load, order.work_dir.glob("features-*"))}
    labelled = [Labelled(cached[len(each)], each.labels) for each in splits]
    began = time.process_time()
    find_suspects(labelled, lambda: None)
    print(f"Finding them takes {time.process_time() - began:.1f} s of processor time.", flush=True)
    if asked.cleanlab:
        features, labels = map(np.concatenate, zip(*labelled, strict=True))
        texts = [text.decode() for each in splits for text in each.read("input", range(len(each)))]
        is_flipped = [each in flipped for each in texts]
        np.savez(shared := asked.out / "features.npz", features, labels, is_flipped)
        peer = Path(__file__).with_name("peers") / "cleanlab_labels.py"
        subprocess.run([asked.cleanlab, peer, shared], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["calibration", "flips"])
    for name in ("data", "out"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--cleanlab")
    asked = parser.parse_args()
    asked.out.mkdir(parents=True, exist_ok=True)
    {"calibration": calibration, "flips": flips}[asked.part](asked)


if __name__ == "__main__":
    main()
