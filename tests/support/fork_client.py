"""Stands in for a trainer process: `fork_client.py SOCKET [MODULE:FUNCTION ARGUMENT...]`.

The fork server runs the real thing on this process's streams, and kills it if this process dies.
"""

import json
import os
import signal
import socket
import sys

path, *target = sys.argv[1:]
connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
connection.connect(path)
request = {"target": target, "environment": dict(os.environ), "client": os.getpid()}
socket.send_fds(connection, [json.dumps(request).encode()], [0, 1, 2])
pid = int(connection.recv(32))
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
    signal.signal(number, lambda number, _: os.kill(pid, number))
status = int(connection.recv(32) or -signal.SIGKILL)
if status == -signal.SIGKILL:
    os.kill(os.getpid(), signal.SIGKILL)
sys.exit(status if status >= 0 else 128 - status)
