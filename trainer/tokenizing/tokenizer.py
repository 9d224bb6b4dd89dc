"""Texts to the ids that the `tokenizers` library gives, with each token's characters."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf
import tokenizers

from hubtune.errors import ErrorCode, Refusal

from .added_tokens import AddedTokens
from .byte_pair import BytePair
from .characters import Characters, Tokens, depths, places, run_starts
from .decoding import Decoder
from .files import read_tokenizer
from .normalizers import normalizer
from .patterns import Unsupported
from .pre_tokenizers import byte_letters, pre_tokenizer
from .unigram import Unigram
from .wordpiece import WordPiece

CHARACTERS_PER_TOKEN = 32
"""More than any text averages. What lies past this need not be tokenized."""
_SHORTEST_CUT = 1024
_UNSURE_TOKENS = 128
"""At the end of a text that is cut, so many may be of a word that goes on."""
_PAIRS_COMPARED = 4
"""The longer of a pair gets the odd token. Lengths are told apart up to this times the limit."""


class _Subwords(Protocol):
    table: Any

    def __call__(self, text: Characters) -> Tokens: ...


_MODELS: dict[str, Callable[[dict[str, Any]], _Subwords]] = {
    "WordPiece": WordPiece,
    "BPE": BytePair,
    "Unigram": Unigram,
}


class Encoded(NamedTuple):
    """Ragged tensors, with a row for each text."""

    ids: tf.RaggedTensor
    starts: tf.RaggedTensor
    """With `ends`, a slice of the text in Python's characters. An added [CLS] has 0 and 0."""
    ends: tf.RaggedTensor
    types: tf.RaggedTensor
    segments: tf.RaggedTensor
    """0 for the text, 1 for its pair, and -1 for the tokens that are put around them."""


class Part(NamedTuple):
    """A place in the model's input: a whole segment, or else the one token `id`."""

    segment: int | None
    id: int
    type: int


def load_tokenizer(folder: Path) -> "Tokenizer":
    try:
        return Tokenizer(read_tokenizer(folder))
    except FileNotFoundError as error:
        raise Refusal(
            ErrorCode.INVALID_MODEL,
            "The model has no tokenizer: no tokenizer.json, vocab.txt, vocab.json or spiece.model.",
            param="model",
            hint="Save the tokenizer in the model's folder, with its `save_pretrained`.",
        ) from error
    except Unsupported as error:
        raise Refusal(
            ErrorCode.UNSUPPORTED_ARCHITECTURE,
            f"The model's tokenizer is not supported: it has {error}.",
            param="model",
            hint="Choose a model with a WordPiece, byte-pair or Unigram tokenizer.json.",
        ) from error


class Tokenizer:
    def __init__(self, library: tokenizers.Tokenizer) -> None:
        self.library = library
        self.spec = spec = json.loads(library.to_str())
        if (kind := spec["model"]["type"]) not in _MODELS:
            raise Unsupported(f"a {kind} model")
        self._normalize = normalizer(spec["normalizer"])
        self._cut = pre_tokenizer(spec["pre_tokenizer"])
        self._subwords = _MODELS[kind](spec["model"])
        self._vocabulary: dict[str, int] = library.get_vocab()
        added = spec["added_tokens"]
        normalized = library.normalizer.normalize_str if library.normalizer else str
        self._added = AddedTokens({t["content"]: t for t in added if not t["normalized"]})
        self._added_once_normalized = AddedTokens(
            {normalized(t["content"]): t for t in added if t["normalized"]}
        )
        self.kept = [self._subwords.table, self._added.table, self._added_once_normalized.table]
        """An export must track these."""

    @cached_property
    def decode(self) -> Decoder:
        return Decoder(self.library, self.spec)

    @property
    def size(self) -> int:
        return max(self._vocabulary.values()) + 1

    def layout(self, segments: int) -> list[Part]:
        """What the post-processor makes of one text, or of a pair."""
        tried = self.library.encode("a", "a" if segments == 2 else None)
        own = len(self.library.encode("a", add_special_tokens=False))
        parts: list[Part] = []
        seen = 0
        for id_, type_, around in zip(
            tried.ids, tried.type_ids, tried.special_tokens_mask, strict=True
        ):
            if around or seen % own == 0:
                parts.append(Part(None if around else seen // own, id_, type_))
            seen += not around
        return parts

    def around(self) -> tuple[list[int], list[int]]:
        """The ids that go before one text, and after it."""
        layout = self.layout(1)
        middle = [part.segment for part in layout].index(0)
        return [part.id for part in layout[:middle]], [part.id for part in layout[middle + 1 :]]

    def ids(self, texts: tf.Tensor, limit: int) -> tf.RaggedTensor:
        """The first `limit` of each text, with nothing put around them."""
        tokens = _first(self._tokens(texts, limit), limit)
        return _by_row(tokens.ids, tokens.sections, tf.size(texts))

    def whole(self, texts: tf.Tensor) -> Tokens:
        """Every token of every text, with nothing put around them."""
        with tf.device("CPU:0"):
            return self._trimmed(self._every_token(texts, None))

    def encode(self, segments: Sequence[tf.Tensor], limit: int) -> Encoded:
        """A text, or a text and its pair, as the model reads them. The longer is cut first."""
        layout, rows = self.layout(len(segments)), tf.size(segments[0])
        room = max(limit - sum(part.segment is None for part in layout), 0)
        wanted = limit if len(segments) == 1 else _PAIRS_COMPARED * limit
        texts = [self._trimmed(self._tokens(each, wanted)) for each in segments]
        if len(texts) == 2:
            first, second = (tf.math.bincount(t.sections, minlength=rows) for t in texts)
            shorter = tf.minimum(tf.minimum(first, second), room // 2)
            share = tf.where(first > second, room - shorter, shorter)
            rooms = [share, room - share]
        else:
            rooms = [tf.fill([rows], room)]
        fitted = [_first(t, tf.gather(r, t.sections)) for t, r in zip(texts, rooms, strict=True)]

        def columns() -> Iterator[tuple[tf.Tensor, ...]]:
            zeros = tf.zeros([rows], tf.int32)
            for segment, id_, type_ in layout:
                around = Tokens(zeros + id_, zeros, zeros, tf.range(rows))
                *own, of_row = around if segment is None else fitted[segment]
                marks = (type_, -1 if segment is None else segment)
                yield of_row, *own, *(tf.fill(tf.shape(of_row), each) for each in marks)

        of_row, *fields = (tf.concat(each, 0) for each in zip(*columns(), strict=True))
        order = tf.argsort(of_row, stable=True)
        ids = _by_row(tf.gather(fields[0], order), tf.gather(of_row, order), rows)
        return Encoded(ids, *(ids.with_values(tf.gather(each, order)) for each in fields[1:]))

    def _tokens(self, texts: tf.Tensor, limit: int) -> Tokens:
        """At least the first `limit` of each text, of which no more is read than that takes."""
        enough, lengths = limit + _UNSURE_TOKENS, tf.strings.length(texts, unit="UTF8_CHAR")

        def read(_: tf.Tensor, wanted: tf.Tensor, __: Tokens) -> tuple[Any, ...]:
            starts = tf.strings.substr(texts, tf.zeros_like(wanted), wanted, unit="UTF8_CHAR")
            tokens = self._every_token(starts, limit)
            counts = tf.math.bincount(tokens.sections, minlength=tf.size(texts))
            is_short = (counts < enough) & (wanted < lengths)
            return tf.reduce_any(is_short), tf.where(is_short, 4 * wanted, wanted), tokens

        vector, first = tf.TensorShape([None]), tf.fill(tf.shape(texts), 8 * enough)
        with tf.device("CPU:0"):
            *_, tokens = tf.while_loop(
                lambda again, *_: again,
                read,
                (tf.constant(True), first, Tokens(*[first[:0]] * 4)),
                shape_invariants=(tf.TensorShape([]), vector, Tokens(*[vector] * 4)),
            )
        return Tokens(*tokens)

    def _every_token(self, texts: tf.Tensor, limit: int | None) -> Tokens:
        """A huge word is slow, so it ends past `limit` tokens, or else is read in parts."""
        longest_word = max((limit or 0) * max(map(len, self._vocabulary)), _SHORTEST_CUT)

        def subwords(text: Characters) -> Tokens:
            text = self._cut(text)
            if limit is None:
                return self._subwords(text.cut_before(depths(text.word_starts) % longest_word == 0))
            return self._subwords(text.keep(depths(text.word_starts) < longest_word))

        def between_added(text: Characters) -> Tokens:
            return self._added_once_normalized.around(self._normalize(text), subwords)

        return self._added.around(Characters.of(texts), between_added)

    def _trimmed(self, tokens: Tokens) -> Tokens:
        """Some post-processors take the spaces at a token's ends out of its offsets."""
        whole = self.spec["post_processor"] or {}
        trimming = [each for each in whole.get("processors", [whole]) if each.get("trim_offsets")]
        if not trimming:
            return tokens
        blanks, counts = f"{chr(byte_letters()[32])} \t\r\n", np.zeros([self.size, 2], np.int32)
        for token, id_ in self._vocabulary.items():
            counts[id_] = [len(token) - len(cut(blanks)) for cut in (token.lstrip, token.rstrip)]
        leading, trailing = tf.unstack(tf.gather(counts, tokens.ids), axis=1)
        if trimming[0]["add_prefix_space"]:
            is_first = run_starts(tokens.sections) | (tokens.starts == 0)
            leading = tf.where(is_first & (leading == 1), 0, leading)
        starts = tf.minimum(tokens.starts + leading, tokens.ends)
        ends = tf.where(tokens.ends >= trailing, tokens.ends - trailing, tokens.ends)
        return tokens._replace(starts=starts, ends=tf.maximum(ends, starts))


def _first(tokens: Tokens, count: tf.Tensor | int) -> Tokens:
    return tokens.take(places(depths(run_starts(tokens.sections)) < count))


def _by_row(values: tf.Tensor, rows: tf.Tensor, count: tf.Tensor) -> tf.RaggedTensor:
    splits = tf.searchsorted(rows, tf.range(count + 1), out_type=tf.int64)
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)
