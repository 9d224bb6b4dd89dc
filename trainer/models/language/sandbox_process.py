"""The process that runs chat templates. It imports nothing of hubtune, so that it starts quickly.

Jinja's sandbox keeps a template from files and from Python, but not from `9 ** 9 ** 9`. Only the
kernel can end that. It reads a template and its variables from each line, and answers in a line.
"""

import functools
import json
import resource
import signal
import sys
from datetime import date
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

CPU_SECONDS = 2
MEMORY_BYTES = 2**29
MOST_BYTES = 2**23
_TODAY = date(2024, 7, 26)
"""For templates that tell the date: every attempt, and the export, must have the same prompt."""


class _Generation(Extension):
    """A block that only marks the assistant's text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, indent: Any = None, **options: Any) -> str:
    """Jinja's own sorts the keys, and escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, **options)


@functools.cache
def _compiled(source: str) -> Template:
    """With the options of transformers, which templates are written for."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
    )
    sandbox.filters["tojson"] = _to_json
    return sandbox.from_string(source, {"raise_exception": _raise, "strftime_now": _TODAY.strftime})


def _answer(source: str, variables: dict[str, Any]) -> dict[str, str]:
    try:
        text = _compiled(source).render(variables)
        if len(text.encode()) > MOST_BYTES:
            return {"limit": f"it wrote more than {MOST_BYTES // 2**20} MiB"}
    except MemoryError:
        return {"limit": f"it needed more than {MEMORY_BYTES // 2**20} MiB of memory"}
    except Exception as error:
        return {"error": str(error)[:300] or type(error).__name__}
    return {"text": text}


def main() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # It ends when its input does.
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # Nothing handles it, so it kills.
        print(json.dumps(_answer(*json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
