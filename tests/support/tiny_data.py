"""Small data sets that a tiny model can learn."""

import csv
from functools import cached_property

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


class TinyData:
    def __init__(self, folder):
        self._folder = folder

    @cached_property
    def images(self):
        return write_images(self._folder / "images", 15)

    @cached_property
    def texts(self):
        return write_texts(self._folder / "texts.csv", 15)
