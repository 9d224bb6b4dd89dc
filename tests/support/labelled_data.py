"""Small data sets with several labels or a number for each example."""

import csv
import json
from functools import cached_property

import numpy as np
from PIL import Image

from .tiny_data import COLOURS, FILLERS, TOPICS


def write_rows(path, rows, **options):
    with path.open("w", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def write_tagged_texts(path, count):
    """Each has the words of up to three topics, or of none."""
    random, rows = np.random.default_rng(0), [("text", "labels")]
    for _ in range(count):
        topics = [name for name in TOPICS if random.random() < 0.45]
        words = [word for name in topics for word in random.choice(TOPICS[name][:2], 3)]
        words += [*random.choice(FILLERS, random.integers(3, 6))]
        rows.append((" ".join(random.permutation(words)), "|".join(topics)))
    return write_rows(path, rows)


def write_priced_texts(path, count):
    """The price rises with the share of one word."""
    random, rows = np.random.default_rng(0), [("text", "price")]
    for _ in range(count):
        soups = int(random.integers(9))
        words = ["soup"] * soups + [*random.choice(FILLERS, 11 - soups)]
        price = 1000 + 250 * soups + random.normal(0, 20)
        rows.append((" ".join(random.permutation(words)), f"{price:,.2f}"))
    return write_rows(path, rows)


def write_scored_pairs(path, count):
    """The score is about the number of words that the second text keeps of the first."""
    random, lines = np.random.default_rng(0), []
    for _ in range(count):
        first, second = (TOPICS[name] for name in random.permutation([*TOPICS])[:2])
        first, kept = [*random.permutation(first)[:5]], int(random.integers(5))
        texts = " ".join(first), " ".join([*first[:kept], *random.permutation(second)[kept:5]])
        score = round(kept + random.normal(0, 0.2), 2)
        lines.append(json.dumps({"sentence1": texts[0], "sentence2": texts[1], "score": score}))
    path.write_text("\n".join(lines))
    return path


def write_tinted_images(folder, count, header, answer):
    """`answer` makes a row's last cells from the image's blue, green and red, each 0 to 1."""
    random, rows = np.random.default_rng(0), [("image", *header)]
    (folder / "images").mkdir(parents=True)
    for index in range(count):
        tints = random.integers(2, size=3) * 0.7 + random.random(3) * 0.3
        pixels = random.normal(40 + 170 * tints[::-1], 20, (20, 24, 3))
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / f"images/{index}.png")
        rows.append((f"images/{index}.png", *answer(tints)))
    write_rows(folder / "table.csv", rows)
    return folder


class LabelledData:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir(exist_ok=True)

    @cached_property
    def tagged_texts(self):
        return write_tagged_texts(self._folder / "tagged.csv", 60)

    @cached_property
    def priced_texts(self):
        return write_priced_texts(self._folder / "priced.csv", 60)

    @cached_property
    def scored_pairs(self):
        return write_scored_pairs(self._folder / "pairs.jsonl", 60)

    @cached_property
    def tagged_images(self):
        return write_tinted_images(
            self._folder / "tagged", 45, COLOURS, lambda tints: tints.round().astype(int)
        )

    @cached_property
    def measured_images(self):
        return write_tinted_images(
            self._folder / "measured", 45, ["redness"], lambda tints: [f"{80 * tints[2]:.2f}"]
        )
