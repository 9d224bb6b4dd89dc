"""Seeded samples of a data set."""

import csv
import random
import shutil


def sample_images(source, folder, per_class):
    for each in sorted(path for path in source.iterdir() if path.is_dir()):
        (folder / each.name).mkdir(parents=True)
        for path in random.Random(0).sample(sorted(each.iterdir()), per_class):
            shutil.copy(path, folder / each.name)
    return folder


def sample_rows(source, path, count):
    with source.open(newline="") as file, path.open("w", newline="") as out:
        header, *rows = csv.reader(file)
        csv.writer(out).writerows([header, *random.Random(0).sample(rows, count)])
    return path
