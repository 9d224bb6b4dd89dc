"""The names and shapes under which other runtimes expect a text's tokens, or a picture."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf
from tokenizers import Tokenizer

from hubtune.reports import Resizing

from ...models.model import Tensors
from ...models.text.encoder import CheckpointText
from ...resizing import MOST_PIXELS_IN_TWO_PASSES

_TOKENS = {
    "input_ids": ("token_ids", tf.int32),
    "attention_mask": ("padding_mask", tf.bool),
    "token_type_ids": ("segment_ids", tf.int32),
}


def token_specs(more: Iterable[str] = ()) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None, None], tf.int64, name) for name in (*_TOKENS, *more)]


def as_tokenized(inputs: Tensors) -> Tensors:
    return {ours: tf.cast(inputs[theirs], dtype) for theirs, (ours, dtype) in _TOKENS.items()}


def tokenizer_of(model: CheckpointText, max_length: int, **truncation: Any) -> Tokenizer:
    """It cuts a text as training did, and pads a batch to its longest."""
    tokenizer: Tokenizer = Tokenizer.from_str(model.tokenizer.library.to_str())
    tokenizer.enable_truncation(max_length, **truncation)
    known = [each for each in ("[PAD]", "<pad>") if tokenizer.token_to_id(each) is not None]
    pad = known[0] if known else str(tokenizer.id_to_token(0))
    tokenizer.enable_padding(pad_id=tokenizer.token_to_id(pad), pad_token=pad)
    return tokenizer


def image_specs(size: tuple[int, int]) -> list[tf.TensorSpec]:
    return [tf.TensorSpec([None, *size, 3], tf.float32, "images")]


def about_images(size: tuple[int, int], how: Resizing) -> dict[str, Any]:
    limit = MOST_PIXELS_IN_TWO_PASSES
    return {"size": size, "resizing": how.model_dump(), "most_pixels_in_two_passes": limit}
