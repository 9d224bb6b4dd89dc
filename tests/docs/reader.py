"""Does what a reader would with a page: each of its samples in turn, in one folder."""

import os
import subprocess
import sys
from pathlib import Path

# A sample's variables are exported and written down, and what it left running is ended.
_SHELL = """trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
set -a
{code}
env -0 > .variables
"""


def follow(folder, environment, samples):
    """It runs in a fork that has TensorFlow imported.

    A page's Python shares one namespace, and its shell commands share their variables.
    """
    os.chdir(folder)
    sys.path.insert(0, folder)
    os.environ.clear()
    os.environ.update(environment)
    namespace = {"__name__": "__main__"}
    for place, language, code in samples:
        print(f"Running {place}", file=sys.stderr, flush=True)
        if language == "python":
            exec(compile(code, place, "exec"), namespace)
        else:
            command = ["bash", "-euo", "pipefail", "-c", _SHELL.format(code=code)]
            subprocess.run(command, check=True, stdout=sys.stderr, env=environment)
            variables = Path(".variables").read_text().split("\0")[:-1]
            environment = dict(each.split("=", 1) for each in variables)
