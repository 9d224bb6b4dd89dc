"""Each process's peak memory while a large table of short sources and targets starts training.

python -m benchmarks.many_rows [--rows 5000000] [--model HANDLE] [--steps 10]
"""

import argparse
import random
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from .pretrained import DISTILGPT2, fetch_model
from .service import service

WORDS = ("crash", "button", "login", "slow", "page", "error", "install", "missing", "build", "test")


def write_table(path, rows):
    choices = random.Random(0).choices
    with path.open("w") as file:
        file.write("body,title\n")
        for number in range(rows):
            words = choices(WORDS, k=8)
            file.write(f"{' '.join(words)} {number},{' '.join(words[:3])}\n")


def note_peaks(peaks):
    """The kernel's own high-water mark, so that no short peak is missed."""
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error, OSError, IndexError):
            program = next((each for each in process.cmdline() if "hubtune." in each), "other")
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks[program, process.pid] = int(status.split("VmHWM:")[1].split()[0]) * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--model", default=DISTILGPT2)
    parser.add_argument("--steps", type=int, default=10)
    asked, peaks = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as name:
        model, table = fetch_model(asked.model, Path(name, "model")), Path(name, "issues.csv")
        write_table(table, asked.rows)
        with service(Path(name), data_roots=f"{model},{table}") as (_, client):
            job, began = client.jobs.create(model.as_uri(), table.as_uri()), time.monotonic()
            while not (job.refresh().progress and job.progress.step >= asked.steps):
                assert not job.state.ended, job.error
                note_peaks(peaks)
                time.sleep(0.5)
            note_peaks(peaks)
            seconds = time.monotonic() - began
            job.cancel()
    print(f"{job.data.train:,} rows, at step {job.progress.step} after {seconds:.0f} s")
    for (program, _), peak in peaks.items():
        print(f"{program}: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
