"""Time and the trainer's peak memory with ten times the examples: one epoch of each phase.

python -m benchmarks.growth FLOWERS BANKING77_TRAIN_CSV
"""

import argparse
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psutil

from .pretrained import MINILM, RESNET, fetch_model
from .samples import split_images, split_rows
from .speed import new_service
from .timing import timed_job


def watch_memory(peaks, done):
    while not done.wait(0.2):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "hubtune.trainer" in process.cmdline():
                    peaks.append(process.memory_info().rss)


def measure(model, data):
    peaks, done = [], threading.Event()
    with new_service(model, data) as (client, _):
        threading.Thread(target=watch_memory, args=(peaks, done), daemon=True).start()
        job, timing = timed_job(client, model.as_uri(), data, epochs=1, head_epochs=1)
        done.set()
    return job.data.train, timing.best_weights, max(peaks) / 2**30


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("flowers", type=Path)
    parser.add_argument("banking77", type=Path)
    asked = parser.parse_args()
    splits = {
        RESNET: lambda to, times: split_images(asked.flowers, to, 0.09 * times, 0.01 * times),
        MINILM: lambda to, times: split_rows(asked.banking77, to, 900 * times, 100 * times),
    }
    for handle, split in splits.items():
        with tempfile.TemporaryDirectory() as name:
            model = fetch_model(handle, Path(name))
            small, large = (measure(model, split(Path(name, str(n)), n)) for n in (1, 10))
        for count, seconds, memory in (small, large):
            print(f"{handle}: {count} examples, {seconds:.0f} s, {memory:.2f} GiB")
        print(
            f"  time grew {large[1] / small[1]:.1f} times, memory {large[2] / small[2]:.2f} times"
        )


if __name__ == "__main__":
    main()
