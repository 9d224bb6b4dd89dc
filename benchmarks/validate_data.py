"""Time and peak memory of validating a large data set, at a tenth of its size and in full.

    python benchmarks/validate_data.py --text-model FOLDER --image-model FOLDER

Each model is a local folder: a SavedModel, a KerasHub preset or a Hugging Face snapshot. The data
is generated. Each run is a fresh trainer process, so the figures include its imports and the model.
"""

import argparse
import csv
import io
import os
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

from hubtune.events import Failed, Progressed, Validated, parse_event
from hubtune.orders import Inputs, ValidateOrder
from hubtune.spec import JobSpec

CLASSES = 20


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    longest_silence: float
    """Seconds between two progress events, from the first one to the end."""


def write_texts(folder: Path, rows: int) -> None:
    draw = random.Random(0)
    words = ["".join(draw.choices(ascii_lowercase, k=draw.randint(2, 9))) for _ in range(20_000)]
    words += ["well,", '"quoted"', "Grüße", "two\nlines"] * 50
    with (folder / "texts.csv").open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["text", "label"])
        for row in range(rows):
            text = " ".join(draw.choices(words, k=draw.randint(5, 40)))
            table.writerow([text, f"class_{row % CLASSES}"])


def write_photos(folder: Path, count: int, size: tuple[int, int]) -> None:
    """Grainy pictures, which compress about as badly as photos do."""
    draw = np.random.default_rng(0)
    pictures = []
    for _ in range(CLASSES):
        shapes = Image.fromarray(draw.integers(0, 256, (12, 16, 3), np.uint8)).resize(size)
        grainy = np.asarray(shapes) + draw.normal(0, 10, (size[1], size[0], 3))
        content = io.BytesIO()
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(content, "JPEG", quality=90)
        pictures.append(content.getvalue())
    for number in range(count):
        picture = pictures[number % CLASSES]
        path = folder / f"class_{number % CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        # A comment segment makes every file different without the time to encode it.
        path.write_bytes(picture[:2] + b"\xff\xfe\0\x0a" + b"%08d" % number + picture[2:])


def validate(model: Path, dataset: Path, examples_dir: Path, expected: int) -> Measurement:
    order = ValidateOrder(
        spec=JobSpec(model=str(model), dataset=str(dataset)),
        inputs=Inputs(model=model.absolute(), dataset=dataset),
        examples_dir=examples_dir,
    )
    log = examples_dir.with_suffix(".log")
    command = [sys.executable, "-m", "hubtune.trainer"]
    started, heard, last = time.monotonic(), [], None
    with (
        log.open("wb") as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors
        ) as trainer,
    ):
        assert trainer.stdin is not None
        assert trainer.stdout is not None
        trainer.stdin.write(order.model_dump_json().encode() + b"\n")
        trainer.stdin.flush()
        for line in trainer.stdout:
            if isinstance(event := parse_event(line), Progressed | Validated | Failed):
                heard.append(time.monotonic())
                last = event
        usage = os.wait4(trainer.pid, 0)[2]
    if not isinstance(last, Validated):
        sys.exit(f"Validating failed: {last}\n{log.read_text(errors='replace')[-2000:]}")
    if last.data.train + last.data.validation != expected:
        sys.exit(f"Expected {expected:,} examples, but the report says: {last.data}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Measurement(heard[-1] - started, megabytes, float(np.diff(heard).max(initial=0)))


def compare(noun: str, model: Path, count: int, write: Callable[[Path, int], None]) -> None:
    runs = []
    for size in (count // 10, count):
        with TemporaryDirectory() as scratch:
            dataset = Path(scratch, "data")
            dataset.mkdir()
            write(dataset, size)
            on_disk = sum(path.stat().st_size for path in dataset.rglob("*.*")) / 1e6
            runs.append(run := validate(model, dataset, Path(scratch, "examples"), size))
        print(
            f"{size:>9,} {noun} ({on_disk:,.0f} MB): {run.seconds:.1f} s, peak "
            f"{run.megabytes:,.0f} MB, at most {run.longest_silence:.1f} s between progress events",
            flush=True,
        )
    tenth, full = runs
    print(
        f"Ten times the {noun}: {full.seconds / tenth.seconds:.1f} times the time, "
        f"{full.megabytes / tenth.megabytes:.2f} times the memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--text-model", type=Path)
    parser.add_argument("--image-model", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--photos", type=int, default=10_000)
    parser.add_argument("--photo-size", type=int, nargs=2, default=(640, 480), metavar=("W", "H"))
    options = parser.parse_args()
    if not (options.text_model or options.image_model):
        parser.error("name --text-model, --image-model or both")
    if options.text_model:
        compare("rows", options.text_model, options.rows, write_texts)
    if options.image_model:
        size = tuple(options.photo_size)
        compare(
            "photos",
            options.image_model,
            options.photos,
            lambda folder, count: write_photos(folder, count, size),
        )


if __name__ == "__main__":
    main()
