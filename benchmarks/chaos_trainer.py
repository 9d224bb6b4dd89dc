"""The chaos run's trainer: it notes which other trainers are alive, then trains at a slow pace.

Each holds a lock on a file named after its member. The kernel drops a lock only when its process
is gone, so this sees what the database cannot.
"""

import fcntl
import json
import os
import runpy
import sys
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

STEP_SECONDS = 0.05  # Time to be interrupted in, at no cost in CPU.


def alive(folder):
    """The process id of each live trainer, by its member's id."""
    found = {}
    for path in Path(folder).glob("*.lock"):
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                member, pid, _ = path.name.split(".")
                found[member] = int(pid)
    return found


def sightings(folder):
    """For each trainer that ever started: its member, and those alive beside it then."""
    path = Path(folder, "sightings")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def sign_in(folder, member):
    """Returns the descriptor that holds the lock."""
    lock = os.open(Path(folder, f"{member}.{os.getpid()}.lock"), os.O_CREAT | os.O_WRONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    with Path(folder, "sightings").open("a") as log:
        log.write(json.dumps([member, sorted(set(alive(folder)) - {member})]) + "\n")
    return lock


def _read_order(folder):
    """Sign in, and put the order back for the trainer to read."""
    source = os.fdopen(os.dup(0), "rb", buffering=0)
    line = source.readline()
    order = json.loads(line)
    if order["type"] in ("train", "score"):
        sign_in(folder, Path(order["work_dir"]).name)
    elif order["type"] in ("validate", "read", "publish"):  # It uses no device, but may be hit too.
        sign_in(folder, f"validator-{uuid.uuid4().hex}")
    reader, writer = os.pipe()
    os.dup2(reader, 0)

    def pass_on(message):
        with suppress(OSError):
            while message:
                os.write(writer, message)
                message = source.readline()
        os.close(writer)

    threading.Thread(target=pass_on, args=[line], daemon=True).start()


def real(folder):
    from hubtune.trainer.channel import Channel
    from hubtune.trainer.process import main

    report = Channel.progress

    def paced(*arguments, **options):
        time.sleep(STEP_SECONDS)
        report(*arguments, **options)

    Channel.progress = paced
    _read_order(folder)
    main()


def scripted(folder, script):
    def paced(*arguments, **options):
        time.sleep(STEP_SECONDS / 2)
        print(*arguments, **options)

    _read_order(folder)
    runpy.run_path(script, {"print": paced}, "__main__")


if __name__ == "__main__":
    scripted(*sys.argv[1:])
