"""The log of the API and of a worker: text, or a JSON object on each line."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Literal

from hubtune.guards.credentials import text_without_secrets

current_job: ContextVar[str | None] = ContextVar("current_job", default=None)
"""The job that this thread works on. A single line can name one with `extra={"job_id": ...}`."""


def set_up(program: str, log_format: Literal["text", "json"]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(program, as_json=log_format == "json"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("hubtune").setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def __init__(self, program: str, *, as_json: bool) -> None:
        super().__init__()
        self._program = program
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        # A library's message, or a traceback, may quote a URL whole.
        message = text_without_secrets(super().format(record))
        job_id = getattr(record, "job_id", None) or current_job.get()
        if not self._as_json:
            about = f"Job {job_id}: " if job_id else ""
            moment = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
            return f"{moment} {self._program} {record.levelname} {about}{message}"
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "program": self._program,
            "job_id": job_id,
            "message": message,
        }
        return json.dumps({name: value for name, value in line.items() if value is not None})
