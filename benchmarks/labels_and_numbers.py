"""Several labels and numbers, with defaults, beside scikit-learn, SciPy and the trivial answer.

    python -m benchmarks.labels_and_numbers {goemotions,stsb,cell-types,cell-counts} DATA OUT

DATA holds the folders goemotions, stsb and bccd. It runs `hubtune train`, unless OUT already holds
a result. Then it reads the test file by itself, and scores the exported SavedModel on it.

The two jobs on cells use square crops of BCCD's photos, split as BCCD splits the photos. A crop has
a type of cell if half of such a cell's box is in it. Its count adds up the shares of the boxes.
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
from PIL import Image
from scipy import stats
from sklearn import metrics

from .labelling import train
from .pretrained import MINILM, RESNET

CROP_SIDE = 160
CROPS = {"train": 160, "val": 80, "test": 200}
SOUGHT = (None, "WBC", "Platelets")
"""In turn, a crop lies anywhere, or near a cell of a rare type."""


def area(box):
    return np.ptp(box, axis=0).prod()


def boxes_of(annotation):
    for each in ElementTree.parse(annotation).iter("object"):
        sides = [float(each.findtext(f"bndbox/{x}")) for x in ("xmin", "ymin", "xmax", "ymax")]
        if area(box := np.reshape(sides, (2, 2))):
            yield each.findtext("name"), box


def write_crops(bccd, folder, *, counts):
    random = np.random.default_rng(0)
    (folder / "images").mkdir(parents=True)
    for split, count in CROPS.items():
        photos = (bccd / f"ImageSets/Main/{split}.txt").read_text().split()
        rows = [("image", "count" if counts else "labels")]
        for number in range(count):
            photo, name = photos[number % len(photos)], f"images/{split}-{number}.png"
            boxes = [*boxes_of(bccd / f"Annotations/{photo}.xml")]
            sought = [box for kind, box in boxes if kind == SOUGHT[number % len(SOUGHT)]]
            with Image.open(bccd / f"JPEGImages/{photo}.jpg") as image:
                room = np.array(image.size) - CROP_SIDE
                corner = random.integers(room)
                if sought:
                    centre = sought[0].mean(axis=0).astype(int)
                    corner = (centre - random.integers(CROP_SIDE, size=2)).clip(0, room)
                image.crop((*corner, *corner + CROP_SIDE)).save(folder / name)
            shares = [
                (kind, area(box.clip(corner, corner + CROP_SIDE)) / area(box))
                for kind, box in boxes
            ]
            kinds = "|".join(sorted({kind for kind, share in shares if share >= 0.5}))
            rows.append((name, f"{sum(share for _, share in shares):.2f}" if counts else kinds))
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)


def read_test(job, dataset):
    """The inputs, and each one's set of labels or number."""
    if job == "goemotions":
        lines = (dataset / "test.tsv").read_text().splitlines()
        return [
            (text, {*labels.split(",")}) for text, labels, _ in csv.reader(lines, delimiter="\t")
        ]
    with (dataset / ("stsb-en-test.csv" if job == "stsb" else "test.csv")).open() as file:
        if job == "stsb":
            return [([a.strip(), b.strip()], float(score)) for a, b, score in csv.reader(file)]
        read = float if job == "cell-counts" else lambda cell: {*cell.split("|")}
        return [
            ((dataset / name).read_bytes(), read(cell)) for name, cell in [*csv.reader(file)][1:]
        ]


def served(folder, inputs):
    import tensorflow as tf
    import tensorflow_text  # noqa: F401

    model = tf.saved_model.load(folder)
    serve = model.signatures["serving_default"]
    parts = [serve(inputs=tf.constant(inputs[at : at + 32])) for at in range(0, len(inputs), 32)]
    return {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}


def label_metrics(truths, chosen):
    return {f"{x}_f1": metrics.f1_score(truths, chosen, average=x) for x in ("macro", "micro")}


def number_metrics(truths, values):
    errors = {
        "rmse": metrics.root_mean_squared_error(truths, values),
        "mae": metrics.mean_absolute_error(truths, values),
    }
    if not np.ptp(values):
        return errors
    return errors | {x: getattr(stats, f"{x}r")(truths, values)[0] for x in ("pearson", "spearman")}


def compare(job, dataset, out):
    report = json.loads((out / "result.json").read_text())
    inputs, truths = zip(*read_test(job, dataset), strict=True)
    outputs, result = served(out / "saved_model", inputs), report["result"]
    if "value" in outputs:
        theirs = number_metrics(truths, outputs["value"])
        mean = np.full(len(truths), report["data"]["values"]["mean"])
        others = {"The training mean": number_metrics(truths, mean)}
    else:
        truths = np.array([[name in each for name in report["data"]["classes"]] for each in truths])
        theirs = label_metrics(truths, outputs["labels"] != b"")
        others = {
            "With every threshold at a half": label_metrics(truths, outputs["scores"] >= 0.5),
            "Every label for every example": label_metrics(truths, np.ones_like(truths)),
        }
    rows = {
        "Validation, before training": result["metrics_before"],
        "Validation": result["metrics"],
        "Test, as reported": result["test_metrics"],
        "Test, by scikit-learn and SciPy": theirs,
    }
    for title, figures in (rows | others).items():
        if figures:
            print(f"{title}: {', '.join(f'{name} {value:.4f}' for name, value in figures.items())}")
    gap = max(abs(value - result["test_metrics"][name]) for name, value in theirs.items())
    print(f"The reported metrics are within {gap:.1e} of theirs.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=["goemotions", "stsb", "cell-types", "cell-counts"])
    for name in ("data", "out"):
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model, dataset = MINILM, asked.data / asked.job
        if asked.job.startswith("cell-"):
            model, dataset = RESNET, Path(scratch) / "crops"
            write_crops(asked.data / "bccd/BCCD", dataset, counts=asked.job == "cell-counts")
        if not (asked.out / "saved_model").is_dir():
            train(SimpleNamespace(model=model, dataset=dataset, out=asked.out), Path(scratch))
        compare(asked.job, dataset, asked.out)


if __name__ == "__main__":
    main()
