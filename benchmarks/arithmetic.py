"""Writes questions on small tables whose answers are only a text or a number, with no operation.

    python -m benchmarks.arithmetic OUT.jsonl

Train on it with `benchmarks.labelling`. A quarter each are look-ups, counts, sums and averages.
"""

import json
import random
import sys
from pathlib import Path
from statistics import fmean

TABLES = 750
NAMES = ("Ann", "Ben", "Carl", "Dora", "Eve", "Finn", "Gus", "Hal", "Ida", "Jon")
CITIES = ("Rome", "Oslo", "Lima", "Paris", "Cairo", "Delhi")
AMOUNTS = ("goals", "points", "wins", "sales", "votes")


def questions(chance):
    cities, amounts = chance.sample(CITIES, 2), chance.sample(AMOUNTS, 2)
    header = chance.sample(["name", "city", *amounts], 4)
    rows = [
        {"name": name, "city": chance.choice(cities)}
        | {each: chance.randint(10, 99) for each in amounts}
        for name in chance.sample(NAMES, chance.randint(4, 7))
    ]
    one, amount = chance.choice(rows), amounts[0]
    city = one["city"]
    own = [row[amount] for row in rows if row["city"] == city]
    asked = {
        f"How many {amount} does {one['name']} have?": one[amount],
        f"How many people are from {city}?": len(own),
        f"How many {amount} does {city} have in total?": sum(own),
        f"What are the average {amount} in {city}?": round(fmean(own), 2),
    }
    table = {"header": header, "rows": [[row[name] for name in header] for row in rows]}
    return [{"question": text, "table": table, "answer": answer} for text, answer in asked.items()]


if __name__ == "__main__":
    seeded = random.Random(0)
    lines = (json.dumps(each) for _ in range(TABLES) for each in questions(seeded))
    Path(sys.argv[1]).write_text("\n".join(lines))
