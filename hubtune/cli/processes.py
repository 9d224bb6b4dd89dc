"""Starting hubtune's other programs, by module name: the CLI imports none of them."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn, Self

from hubtune.process_group import ProcessGroup


def command_for(module: str, *arguments: object) -> list[str]:
    # -P keeps the working folder off the import path.
    return [sys.executable, "-P", "-m", f"hubtune.{module}", *map(str, arguments)]


def become(module: str, *arguments: object) -> NoReturn:
    """Replace this process, so that signals and the exit code are the program's own."""
    os.execv(sys.executable, command_for(module, *arguments))


class Children:
    """Processes that cannot outlive this one, and do not get the terminal's Ctrl-C."""

    def __init__(self) -> None:
        self._group = ProcessGroup()
        self._children: list[subprocess.Popen[bytes]] = []

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,
            process_group=self._group.id,
        )
        self._children.append(child)
        return child

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._group.close()
        for child in self._children:
            child.kill()
            child.wait()
