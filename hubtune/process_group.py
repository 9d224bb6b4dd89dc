"""A process group that ends with this process, also after `kill -9`."""

import os
import signal
import subprocess
from contextlib import suppress

# It leads the group, and kills it when our pipe closes. PDEATHSIG would fire when the spawning
# thread ends, not the process.
_LEADER = ("/bin/sh", "-c", "trap '' HUP INT TERM; read _; kill -9 0")


class ProcessGroup:
    def __init__(self) -> None:
        self._leader = subprocess.Popen(_LEADER, stdin=subprocess.PIPE, env={}, process_group=0)
        self.id = self._leader.pid

    def kill(self) -> None:
        if self._leader.returncode is None:  # Until it is reaped, nothing else can take its id.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.id, signal.SIGKILL)

    def close(self) -> None:
        self._leader.communicate()
