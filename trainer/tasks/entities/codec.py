"""Texts as windows, and words' tags as entities.

A word's first token has its tag: 0 outside entities, then a beginning and an inside for each type.
"""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from ...data.entities.tags import Entity
from ...data.examples import Split
from ...data.spans import Span
from ...models.model import Tensors
from ...tokenizing.characters import before, run_numbers, run_starts
from ...training.batches import Rows
from ...weights import Arrays
from ..instances import HARD_TEXTS, lengthened
from ..labelling.codec import TOKEN_COLUMNS, Codec, Prediction
from ..labelling.windows import Texts, framing_tokens, in_windows, packed, tokens_of


class Tagged(NamedTuple):
    text: str
    entities: Sequence[Entity] = ()
    words: Sequence[Span] = ()
    """The data's own, if it came as words with tags."""


class EntityCodec(Codec[Tagged]):
    inputs: ClassVar[dict[str, tf.TensorSpec]] = {
        "inputs": tf.TensorSpec([None], tf.string, "inputs")
    }
    columns: ClassVar[dict[str, type[np.generic]]] = {
        **TOKEN_COLUMNS,
        "is_tagged": np.bool_,
        "tag": np.uint16,
    }
    bulk = "input"
    segments = 1

    @staticmethod
    def read(split: Split, rows: Rows) -> list[Tagged]:
        fields = (split.read(name, rows) for name in ("input", "entities", "words"))
        return [
            Tagged(text.decode(), [Entity(*each) for each in json.loads(own)], json.loads(words))
            for text, own, words in zip(*fields, strict=True)
        ]

    @staticmethod
    def extent(example: Tagged) -> tuple[int, ...]:
        return (len(example.text) + 1,)

    @staticmethod
    def values(examples: Sequence[Tagged]) -> dict[str, Any]:
        return {"inputs": [each.text for each in examples]}

    @staticmethod
    def instances(examples: Sequence[Tagged]) -> list[Any]:
        texts = [each.text for each in examples]
        return [*texts, *HARD_TEXTS[:-1], lengthened(texts), lengthened(texts[::-1])]

    def encode(self, inputs: Tensors) -> Tensors:
        tokenizer, texts = self.tokenizer, inputs["inputs"]
        tokens = tokens_of(tokenizer, texts)
        words = run_numbers(tokens.columns["opens_word"] | run_starts(tokens.windows))
        ends = tf.math.unsorted_segment_max(tokens.columns["ends"], words, tf.size(words))
        tokens.columns["ends"] = tf.gather(ends, words)
        room = self.limits.max_length - framing_tokens(tokenizer, 1)
        owners, run = in_windows(tokens, tf.fill(tf.shape(texts), room))
        run.columns["is_tagged"] = run.columns.pop("opens_word") & run.columns.pop("is_central")
        return packed(tokenizer, [[run]], tf.size(owners)) | {"owner": owners}

    def targets(self, examples: Sequence[Tagged], windows: Arrays, tally: Counter[str]) -> Arrays:
        is_tagged, numbers = (
            windows["is_tagged"],
            {name: at for at, name in enumerate(self.classes)},
        )
        starts, ends = windows["starts"][is_tagged], windows["ends"][is_tagged]
        owners = windows["owner"][np.nonzero(is_tagged)[0]]
        edges, tags = np.searchsorted(owners, np.arange(len(examples) + 1)), np.zeros_like(starts)
        for example, first, after in zip(examples, edges, edges[1:], strict=False):
            for start, end, label in example.entities:
                opening = first + np.searchsorted(ends[first:after], start, "right")
                closing = first + np.searchsorted(starts[first:after], end)
                tags[opening:closing] = 2 * numbers[label] + 2
                tags[opening : min(opening + 1, closing)] -= 1
                fits = opening < closing and (starts[opening], ends[closing - 1]) == (start, end)
                tally["inside a word"] += not fits
        placed = np.zeros_like(windows["starts"])
        placed[is_tagged] = tags
        return {"tag": placed}

    def decode(self, inputs: Tensors, windows: Tensors, logits: tf.Tensor) -> Tensors:
        """An inside tag that continues nothing begins an entity, as in CoNLL's scorer."""
        texts, at = inputs["inputs"], tf.where(windows["is_tagged"])
        chances = tf.nn.softmax(tf.gather_nd(logits, at))
        tags, owners = (
            tf.argmax(chances, axis=1, output_type=tf.int32),
            tf.gather(windows["owner"], at[:, 0]),
        )
        types = (tags + 1) // 2
        opens = (tags % 2 == 1) | (types != before(types, 0)) | run_starts(owners)
        opens &= types > 0
        numbers = tf.where(types > 0, run_numbers(opens), -1)  # The segment operations drop -1.
        count = tf.math.count_nonzero(opens, dtype=tf.int32)
        owners, starts = owners[opens], tf.gather_nd(windows["starts"], at)[opens]
        ends = tf.math.unsorted_segment_max(tf.gather_nd(windows["ends"], at), numbers, count)
        found = {
            "labels": tf.gather(tf.constant(self.classes), types[opens] - 1),
            "texts": Texts(texts).slices(owners, starts, ends),
            "starts": starts,
            "ends": ends,
            "scores": tf.math.unsorted_segment_mean(tf.reduce_max(chances, axis=1), numbers, count),
        }
        counts = tf.math.bincount(owners, minlength=tf.size(texts))
        by_text = (
            tf.RaggedTensor.from_row_lengths(each, counts, validate=False)
            for each in found.values()
        )
        return {"count": counts} | {
            n: each.to_tensor() for n, each in zip(found, by_text, strict=True)
        }

    @staticmethod
    def predictions(outputs: Arrays) -> list[Prediction]:
        def entity(row: int, at: int) -> Prediction:
            words = {name: outputs[f"{name}s"][row, at].decode() for name in ("label", "text")}
            return words | {n: outputs[f"{n}s"][row, at].item() for n in ("start", "end", "score")}

        return [
            {"entities": [entity(row, at) for at in range(count)]}
            for row, count in enumerate(outputs["count"])
        ]
