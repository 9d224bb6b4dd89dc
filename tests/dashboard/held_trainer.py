"""`held_trainer.py GATE COMMAND...` runs a trainer, and passes its events on.

After the first training loss it holds the rest back, until the file GATE exists.
"""

import subprocess
import sys
import time
from pathlib import Path

gate, *command = sys.argv[1:]
has_measured = False
with subprocess.Popen(command, stdout=subprocess.PIPE) as trainer:
    for event in trainer.stdout:
        while has_measured and not Path(gate).exists():
            print('{"type": "alive"}', flush=True)
            time.sleep(0.1)
        sys.stdout.buffer.write(event)
        sys.stdout.flush()
        has_measured = has_measured or b'"split":"train"' in event
sys.exit(trainer.returncode)
