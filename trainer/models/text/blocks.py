"""A transformer's block: attention, then a feed-forward layer, each added to its input."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from ...dropout import dropout
from ..branches import Branch, Units, sliced
from ..parts import Layer, Parts, activation
from .architectures import Architecture
from .positions import Attending, Scorer
from .token_rows import TokenRows


class Layout(NamedTuple):
    """What every block is told of a batch."""

    rows: TokenRows
    scorer: Scorer
    hidden: Any
    """Added to the scores, so that nothing attends to padding."""


class _Sublayer(Branch):
    """Two dense layers. The first may make several things of each unit, side by side."""

    _copies: int
    _unit_width: int

    def __init__(
        self, block: int, architecture: Architecture, dense: Sequence[keras.Layer], norm: Any
    ) -> None:
        self.block, self._architecture = block, architecture
        self._first, self._second = dense
        self.norm: Layer = norm or ops.copy
        self._own_norm = [norm] if norm and architecture.norms_first else []

    @property
    def layers(self) -> Sequence[keras.Layer]:
        return [self._first, self._second, *self._own_norm]

    def narrowed(self, kept: Units) -> Self:
        inner = (kept[0][:, None] * self._unit_width + np.arange(self._unit_width)).ravel()
        each_copy = np.arange(self._copies)[:, None] * self.total * self._unit_width + inner
        other = copy.copy(self)
        other._first = sliced(self._first, writes=each_copy.ravel())
        other._second = sliced(self._second, reads=inner)
        other.total, other.gates = kept.shape[1], None
        return other

    def _output(self, inner: Any) -> Any:
        return self._gate_whole(self._second(self._gate_units(inner)))


class _Attention(_Sublayer):
    units, _copies = "heads", 3

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.total = self._architecture.heads
        self._unit_width = self._first.units // (3 * self.total)
        self._heads: Units | None = None

    def narrowed(self, kept: Units) -> Self:
        other = super().narrowed(kept)
        other._heads = kept[0]
        return other

    def __call__(self, tokens: Any, *context: Any) -> Any:
        rows, scorer, hidden = context
        queries, keys, values = rows.to_heads(self._first(tokens), self.total)
        scores = scorer(Attending(self.block, self._first, self._heads), queries, keys) + hidden
        shares = dropout(ops.softmax(scores), self._architecture.attention_dropout)
        return self._output(rows.of_heads(ops.matmul(shares, values)))


class _FeedForward(_Sublayer):
    units, _unit_width = "neurons", 1

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self._copies = 1 + self._architecture.gated
        self.total = self._first.units // self._copies
        self._activation = activation(self._architecture.activation)

    def __call__(self, tokens: Any, *_: Any) -> Any:
        wide = self._first(tokens)
        if not self._architecture.gated:
            return self._output(self._activation(wide))
        wide, gate = ops.split(wide, 2, axis=-1)
        return self._output(self._activation(wide) * gate)


class Block:
    def __init__(self, parts: Parts, architecture: Architecture, number: int) -> None:
        names, own = architecture.names, f"blocks/{number}"
        stored = f"{names.block}.{number}"

        def dense(name: str, *theirs: str) -> Any:
            return parts.dense(f"{own}/{name}", *(f"{stored}.{each}" for each in theirs))

        def norm(name: str, theirs: str) -> Any:
            return parts.layer_norm(f"{own}/{name}", f"{stored}.{theirs}", architecture.epsilon)

        self._architecture = architecture
        # Where norms come first, the embeddings' own serves the first block.
        is_normed = architecture.norms_first and number == 0
        attention = _Attention(
            number,
            architecture,
            [
                dense("query_key_value", *names.query_key_value),
                dense("attention_output", names.attention_output),
            ],
            None if is_normed else norm("attention_norm", names.attention_norm),
        )
        feed_forward = _FeedForward(
            number,
            architecture,
            [dense("expand", names.expand), dense("contract", names.contract)],
            norm("feed_forward_norm", names.feed_forward_norm),
        )
        self.branches: Sequence[Branch | None] = attention, feed_forward
        self._norms = attention.norm, feed_forward.norm

    def __call__(self, tokens: Any, layout: Layout) -> Any:
        rate, norms_first = self._architecture.dropout, self._architecture.norms_first
        for branch, norm in zip(self.branches, self._norms, strict=True):
            if branch:
                added = branch(norm(tokens) if norms_first else tokens, *layout)
                tokens += layout.rows.dropout(added, rate)
            tokens = tokens if norms_first else norm(tokens)
        return tokens
