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
        records.append({"source": source, "target": target})
    return _write_records(path, records)


def write_chats(path, count):
    """Of one or two exchanges, some with a system message or an answer that is not trained."""
    random, records = np.random.default_rng(0), []
    for index in range(count):
        messages = [{"role": "system", "content": "good"}] * (index % 5 == 0)
        for turn in range(1 + index % 2, 0, -1):
            words = random.choice(TOPICS[topic := random.choice([*TOPICS])], random.integers(1, 4))
            answer = {"role": "assistant", "content": " ".join(TOPICS[topic][: len(words)])}
            weight = {"weight": 0} if turn == 2 and index % 3 == 0 else {}
            messages += [{"role": "user", "content": " ".join(words)}, answer | weight]
        records.append({"messages": messages})
    return _write_records(path, records)


def _write_records(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def write_passages(path, count):
    """Passages of one or several windows, with spans and yes for answers."""
    random, records = np.random.default_rng(0), []
    for index in range(count):
        words = [*random.choice(FILLERS, random.integers(3, 90))]
        words.insert(random.integers(len(words)), "soup")
        question, answer = ("was", "yes") if index % 5 == 0 else ("rice", "soup")
        history = [{"question": "the team", "answer": "good"}] * (index % 4)
        asked = {"question": question, "context": " ".join(words), "history": history}
        records.append(asked | {"answer": answer})
    return _write_records(path, records)


def write_table_questions(path, count):
    """A look-up, a follow-up to it, and a sum."""
    random, records = np.random.default_rng(0), []
    for _ in range(count // 3):
        names = random.permutation(TOPICS["food"])[: random.integers(2, 6)].tolist()
        rows = [[name, int(random.integers(10, 99))] for name in names]
        table = {"header": ["rice", "goal"], "rows": rows}
        turns = [(names[1], names[1]), ("and goal", rows[1][1]), ("more", sum(n for _, n in rows))]
        records += [
            {"question": question, "table": table, "answer": answer, "position": position % 2}
            for position, (question, answer) in enumerate(turns)
        ]
    return _write_records(path, records)


def write_entities(path, count):
    """Sentences of one or two windows, in which a topic's words are entities."""
    random, lines = np.random.default_rng(0), []
    for _ in range(count):
        for _ in range(random.integers(1, 25)):
            topic = random.choice([*TOPICS])
            lines += [f"{word} O" for word in random.choice(FILLERS, random.integers(1, 3))]
            lines.append(f"{random.choice(TOPICS[topic])} B-{topic}")
        lines.append("")
    path.write_text("\n".join(lines))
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
    def chats(self):
        return write_chats(self._folder / "chats.jsonl", 45)

    @cached_property
    def boxes(self):
        return write_boxes(self._folder / "boxes", 28)

    @cached_property
    def passages(self):
        return write_passages(self._folder / "passages.jsonl", 36)

    @cached_property
    def table_questions(self):
        return write_table_questions(self._folder / "table_questions.jsonl", 45)

    @cached_property
    def entities(self):
        return write_entities(self._folder / "entities.conll", 40)
