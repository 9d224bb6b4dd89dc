"""Starting hubtune's other programs, by module name: the CLI imports none of them."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn, Self


def command_for(module: str, *arguments: object) -> list[str]:
    # -P keeps the working folder off the import path.
    return [sys.executable, "-P", "-m", f"hubtune.{module}", *map(str, arguments)]


def become(module: str, *arguments: object) -> NoReturn:
    """Replace this process, so that signals and the exit code are the program's own."""
    os.execv(sys.executable, command_for(module, *arguments))


class ProcessGroup:
    """Children that cannot outlive this process, even when it gets SIGKILL.

    The group's leader waits for the end of a pipe that only this process holds, and then kills
    the group. Being a group of its own, it does not get the terminal's Ctrl-C.
    """

    def __init__(self) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -s KILL 0"],
            stdin=subprocess.PIPE,
            process_group=0,
        )
        self._children: list[subprocess.Popen[bytes]] = []

    def start(self, command: Sequence[str], env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=sys.__stderr__,
            process_group=self._guard.pid,
        )
        self._children.append(child)
        return child

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._guard.communicate()
        for child in self._children:
            child.kill()
            child.wait()
