"""The embedded broker's transport: kombu's folder of messages, with each written whole."""

import json
import queue
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from kombu.transport import filesystem, virtual

from hubtune.patches import require

require(filesystem.Channel, "_put", "self", "queue", "payload")
require(filesystem.Channel, "_get", "self", "queue")
require(filesystem.Channel, "_queue_bind")


class _WholeFileChannel(filesystem.Channel):  # type: ignore[misc]
    """kombu writes a message in place, so a reader can take it empty, which kills the worker."""

    supports_fanout = False  # Bindings then stay in memory, not in another file written in place.

    def get_table(self, exchange: str) -> Any:
        return virtual.Channel.get_table(self, exchange)

    def _queue_bind(self, *_: Any) -> None:
        pass

    def _put(self, name: str, payload: Any, **_: Any) -> None:
        folder = Path(self.data_folder_out)
        partial = folder / f"{time.time_ns()}_{uuid.uuid4().hex}"
        partial.write_text(json.dumps(payload))
        partial.rename(f"{partial}.{name}.msg")

    def _get(self, name: str) -> Any:
        for message in sorted(Path(self.data_folder_in).iterdir()):
            if message.name.partition(".")[2] == f"{name}.msg":
                with suppress(FileNotFoundError, ValueError):  # Taken, or cut by a power failure.
                    content = message.read_bytes()
                    message.unlink()  # Only one reader succeeds at this.
                    return json.loads(content)
        raise queue.Empty


class WholeFileTransport(filesystem.Transport):  # type: ignore[misc]
    Channel = _WholeFileChannel
