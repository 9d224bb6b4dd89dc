"""Small data sets that a tiny model can learn."""

import csv
import json
from functools import cached_property
from xml.sax.saxutils import escape

import numpy as np
from PIL import Image

COLOURS = {"blue": (60, 60, 200), "green": (60, 200, 60), "red": (200, 60, 60)}
TOPICS = {
    "food": ["bread", "soup", "apple", "cheese", "rice", "salt"],
    "sport": ["goal", "match", "team", "race", "ball", "coach"],
    "weather": ["rain", "snow", "wind", "cloud", "storm", "sun"],
}
FILLERS = ["the", "a", "today", "very", "good", "was", "and", "more"]
WORDS = [*FILLERS, *(word for words in TOPICS.values() for word in words)]


def write_images(folder, per_class):
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (folder / name).mkdir(parents=True)
        for index in range(per_class):
            pixels = random.normal(colour, 40, (20, 24, 3)) + random.normal(0, 20, 3)
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
                folder / name / f"{index}.png"
            )
    return folder


def write_texts(path, per_class):
    random = np.random.default_rng(0)
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["text", "label"])
        for name, words in TOPICS.items():
            for _ in range(per_class):
                text = [*random.choice(words, 3), *random.choice(FILLERS, random.integers(1, 9))]
                rows.writerow([" ".join(random.permutation(text)), name])
    return path


def write_targets(path, count):
    """Sources and targets of unequal lengths. A third of the rows have two right answers."""
    random, records = np.random.default_rng(0), []
    for index in range(count):
        words = random.choice(TOPICS[topic := random.choice([*TOPICS])], random.integers(1, 5))
        source = [" ".join(words), " ".join(random.choice(FILLERS, random.integers(1, 9)))]
        target = [" ".join(TOPICS[topic][: len(words)]), words[0]][: 1 + (index % 3 == 0)]
        records.append(json.dumps({"source": source, "target": target}))
    path.write_text("\n".join(records))
    return path


def scenes(count):
    """Pictures of 96 by 64 pixels with up to three rectangles, named for their colours."""
    random = np.random.default_rng(0)
    for index in range(count):
        pixels, boxes = random.normal(128, 10, (64, 96, 3)), []
        for slot in random.permutation(3)[: index % 4].tolist():
            left, top = 32 * slot + int(random.integers(4)), int(random.integers(24))
            right, bottom = left + int(random.integers(22, 29)), top + int(random.integers(24, 40))
            pixels[top:bottom, left:right] = COLOURS[name := str(random.choice([*COLOURS]))]
            boxes.append((name, left, top, right, bottom))
        yield Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), boxes


def voc_text(boxes, size=(96, 64), filename=""):
    objects = "".join(
        f"<object><name>{escape(name)}</name><bndbox><xmin>{left}</xmin><ymin>{top}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>\n"
        for name, left, top, right, bottom in boxes
    )
    return (
        f"<annotation><filename>{filename}</filename>\n"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{objects}</annotation>\n"
    )


def write_boxes(folder, count):
    folder.mkdir(parents=True)
    for index, (picture, boxes) in enumerate(scenes(count)):
        picture.save(folder / f"{index}.png")
        (folder / f"{index}.xml").write_text(voc_text(boxes))
    return folder


class TinyData:
    def __init__(self, folder):
        self._folder = folder

    @cached_property
    def images(self):
        return write_images(self._folder / "images", 15)

    @cached_property
    def texts(self):
        return write_texts(self._folder / "texts.csv", 15)

    @cached_property
    def targets(self):
        return write_targets(self._folder / "targets.jsonl", 45)

    @cached_property
    def boxes(self):
        return write_boxes(self._folder / "boxes", 28)
