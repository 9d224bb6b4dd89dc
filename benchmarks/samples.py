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


def split_images(source, folder, train_share, validation_share):
    for each in sorted(path for path in source.iterdir() if path.is_dir()):
        paths = sorted(each.iterdir())
        random.Random(0).shuffle(paths)
        train, validation = (round(len(paths) * share) for share in (train_share, validation_share))
        for split, chosen in (("train", paths[:train]), ("validation", paths[-validation:])):
            (folder / split / each.name).mkdir(parents=True)
            for path in chosen:
                shutil.copy(path, folder / split / each.name)
    return folder


def split_rows(source, folder, train, validation):
    """Validation gets only labels that training has."""
    with source.open(newline="") as file:
        header, *rows = csv.reader(file)
    random.Random(0).shuffle(rows)
    labels = {row[-1] for row in rows[:train]}
    held_out = [row for row in rows[train:] if row[-1] in labels][:validation]
    folder.mkdir()
    for split, chosen in (("train", rows[:train]), ("validation", held_out)):
        with (folder / f"{split}.csv").open("w", newline="") as out:
            csv.writer(out).writerows([header, *chosen])
    return folder
