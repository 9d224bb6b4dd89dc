"""A prediction request's instances, as a serving signature takes them."""

import base64
from collections.abc import Callable, Sequence
from typing import Any

from hubtune.errors import ErrorCode, Refusal
from hubtune.wording import quoted

from ..data.image_files import UnreadableImage, decodable_image

HARD_TEXTS = (
    "",
    " ",
    "Привет, 世界! مرحبا 🙂",
    "Café thẻ 카드\u00a0\ufb01ne\u00ad!",
    "word " * 2000,
)
"""Every export must get these right, whatever the data holds."""


def lengthened(texts: Sequence[str], characters: int = 6000) -> str:
    """One that takes several windows. Numbers keep its parts apart, or their answers would tie."""
    parts = (f"{number} {texts[number % len(texts)][:1000]}" for number in range(characters // 50))
    return " ".join(parts)[:characters]


def parse_each(
    instances: Sequence[Any],
    parse: Callable[[Any], Any],
    hint: str = 'Send a text as a string, and an image file as {"b64": "..."}.',
) -> list[Any]:
    parsed = []
    for index, instance in enumerate(instances):
        try:
            parsed.append(parse(instance))
        except (ValueError, UnreadableImage) as error:
            raise Refusal(
                ErrorCode.INVALID_INSTANCE,
                f"Instance {index} cannot be used: {error}.",
                param=f"instances.{index}",
                hint=hint,
            ) from error
    return parsed


def image_instance(instance: Any) -> bytes:
    if not isinstance(instance, dict) or not isinstance(instance.get("b64"), str):
        raise ValueError("the model takes images")
    return decodable_image(base64.b64decode(instance["b64"]))


def text_instance(instance: Any) -> bytes:
    if isinstance(instance, dict) and isinstance(instance.get("b64"), str):
        instance = base64.b64decode(instance["b64"]).decode()
    if not isinstance(instance, str):
        raise ValueError("the model takes texts")
    return instance.encode()


def keyed_instance(instance: Any, names: Sequence[str], optional: Sequence[str] = ()) -> None:
    """A misspelt key would otherwise be left out without a word."""
    if not isinstance(instance, dict) or not instance.keys() >= set(names):
        raise ValueError(f"it must be an object with {' and '.join(names)}")
    if unknown := instance.keys() - {*names, *optional}:
        raise ValueError(f"the model has no use for {quoted(min(unknown))}")
