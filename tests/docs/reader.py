"""Does what a reader would with a page: each of its samples in turn, in one folder."""

import os
import subprocess
import sys


def follow(folder, environment, samples):
    """It runs in a fork that has TensorFlow imported. A page's Python shares one namespace."""
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    namespace = {"__name__": "__main__"}
    for place, language, code in samples:
        print(f"Running {place}", file=sys.stderr, flush=True)
        if language == "python":
            exec(compile(code, place, "exec"), namespace)
        else:
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, stdout=sys.stderr)
