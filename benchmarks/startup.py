"""How long `import hubtune` and `hubtune --help` take, beside a Python that does nothing.

python benchmarks/startup.py [--runs N]
"""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path

LIMIT_SECONDS = 0.5

BARE = "python -c pass"
LIMITED = {
    "import hubtune": [sys.executable, "-c", "import hubtune"],
    "hubtune --help": [str(Path(sys.executable).with_name("hubtune")), "--help"],
}
COMMANDS = {
    BARE: [sys.executable, "-c", "pass"],
    **LIMITED,
    "from hubtune import Client": [sys.executable, "-c", "from hubtune import Client"],
}


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    runs = parser.parse_args().runs
    # In turns, so that a busy moment slows every command alike. The first turn fills the caches.
    turns = [{name: seconds_of(each) for name, each in COMMANDS.items()} for _ in range(runs + 1)]
    times = {name: [turn[name] for turn in turns[1:]] for name in COMMANDS}
    medians = {name: statistics.median(each) for name, each in times.items()}
    for name, median in medians.items():
        print(
            f"{name:28} median {median:.3f} s, slowest {max(times[name]):.3f} s, "
            f"{median / medians[BARE]:.1f} times the bare start"
        )
    if slow := [name for name in LIMITED if medians[name] >= LIMIT_SECONDS]:
        sys.exit(f"Over {LIMIT_SECONDS} s: {', '.join(slow)}")


if __name__ == "__main__":
    main()
