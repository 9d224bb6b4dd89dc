"""A request in the shape of OpenAI's chat completions, as instances for a job's model."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from hubtune.chats import Sampling, read_chat
from hubtune.errors import ErrorCode, Refusal
from hubtune.spec import Name, Whole
from hubtune.tables.cells import WrongShape

_IGNORED = ("user", "safety_identifier", "metadata", "prompt_cache_key")
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
    "parallel_tool_calls": (True,),
    "store": (False,),
    "service_tier": ("auto", "default"),
}


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class CompletionRequest(Sampling):
    """Any other parameter is refused, unless it is null or changes nothing."""

    model_config = ConfigDict(extra="allow")

    model: Name = Field(description="A job's id.")
    messages: list[dict[str, Any]] = Field(min_length=1)
    tools: list[dict[str, Any]] | None = None
    tool_choice: Literal["auto", "none"] = "auto"
    max_completion_tokens: int | None = Field(None, strict=True, ge=1, lt=2**31)
    n: Whole = Field(1, ge=1, le=128)
    stop: str | Annotated[list[str], Field(max_length=4)] | None = None
    stream: bool = False
    stream_options: StreamOptions | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {name: value for name, value in body.items() if value is not None}

    @property
    def stops(self) -> list[str]:
        return [*filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or [])]

    @property
    def offered_tools(self) -> list[dict[str, Any]]:
        return self.tools if self.tools and self.tool_choice == "auto" else []

    @property
    def tool_names(self) -> list[Any]:
        functions = (tool.get("function", tool) for tool in self.offered_tools)
        return [each.get("name") for each in functions if isinstance(each, dict)]

    def instances(self) -> list[dict[str, Any]]:
        """One for each choice. Raises `Refusal` for what cannot be honoured."""
        for name, value in (self.model_extra or {}).items():
            if name not in _IGNORED and value not in _NEUTRAL.get(name, ()):
                raise _unsupported(name[:100])
        try:
            chat = read_chat(self.messages, tools=self.offered_tools)
        except WrongShape as error:
            raise Refusal(
                ErrorCode.INVALID_INSTANCE, f"The chat {error}.", param="messages"
            ) from None
        instance = {**chat, **self.model_dump(include={*Sampling.model_fields}, exclude_unset=True)}
        if limits := [*filter(None, (self.max_tokens, self.max_completion_tokens))]:
            instance["max_tokens"] = min(limits)
        if self.seed is None:
            return [instance] * self.n
        # With one seed, the choices would all be the same. It wraps, as a 64-bit number does.
        seeds = ((self.seed + index + 2**63) % 2**64 - 2**63 for index in range(self.n))
        return [instance | {"seed": seed} for seed in seeds]


def _unsupported(name: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_REQUEST,
        f"`{name}` is not supported{' with this value' * (name in _NEUTRAL)}.",
        param=name,
        hint="Leave it out.",
    )
