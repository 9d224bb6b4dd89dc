"""What a checkpoint's chat template puts around one question and its answer."""

from datetime import date
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hubtune.errors import ErrorCode, Refusal

_QUESTION, _ANSWER = "\ue000question\ue000", "\ue000answer\ue000"
_TODAY = date(2024, 7, 26)
"""For templates that tell the date: every attempt, and the export, must have the same prompt."""


class Turn(NamedTuple):
    before: str
    after: str
    """Between the question and the answer."""
    closing: str
    trims: bool
    """The template takes the white space off a question's ends."""


class _Generation(Extension):
    """A block that only marks the assistant's text."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def read_turn(folder: Path, settings: dict[str, Any]) -> Turn | None:
    file, source = folder / "chat_template.jinja", settings.get("chat_template")
    if file.is_file():
        source = file.read_text("utf-8")
    elif isinstance(source, list):
        source = {each["name"]: each["template"] for each in source}.get("default")
    if not source:
        return None
    try:
        return _turn(
            source, {name: each for name, each in settings.items() if name.endswith("_token")}
        )
    except (TemplateError, TypeError, ValueError, OverflowError) as error:
        raise Refusal(
            ErrorCode.INVALID_MODEL,
            f"The model's chat template cannot be used on one question and its answer: {error}",
            param="model",
            hint="Mend or remove the template, in chat_template.jinja or tokenizer_config.json.",
        ) from error


def _turn(source: str, tokens: dict[str, Any]) -> Turn:
    # A template is a stranger's code. These options are the ones that it was written for.
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _Generation]
    )
    known = tokens | {"raise_exception": _raise, "strftime_now": _TODAY.strftime}
    template = sandbox.from_string(source, known | {"tools": None, "documents": None})

    def render(*contents: str) -> str:
        turns = zip(("user", "assistant"), contents, strict=False)
        messages = [{"role": role, "content": content} for role, content in turns]
        return template.render(messages=messages, add_generation_prompt=len(contents) == 1)

    prompt = render(_QUESTION)
    if prompt.count(_QUESTION) != 1:
        raise ValueError("it does not show the question exactly once")
    before, _, after = prompt.partition(_QUESTION)
    closing = render(_QUESTION, _ANSWER).partition(_ANSWER)[2]
    return Turn(before, after, closing, trims=render(f" {_QUESTION}") == prompt)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
