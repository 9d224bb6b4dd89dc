"""The one transformer encoder. It is written in Keras operations, so it also runs symbolically.

Between blocks a batch is a matrix with a row for each token: a dense layer's gradient is then one
matrix product, not one for each text.
"""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from ...dropout import dropout
from ..checkpoint import Checkpoint
from ..parts import Layer, Parts, activation
from .architectures import Architecture
from .positions import MASKED, POSITIONS, Scorer


def table_embeddings(checkpoint: Checkpoint) -> list[NDArray[np.float32]]:
    """TAPAS's: segment, column, row, previous answer, rank, inverse rank and relation."""
    return [checkpoint[f"embeddings.token_type_embeddings_{each}.weight"] for each in range(7)]


def _segment_table(checkpoint: Checkpoint, architecture: Architecture) -> NDArray[np.float32]:
    if architecture.reads_tables:  # Outside a table, a token has the first row of the others.
        segments, *others = table_embeddings(checkpoint)
        return np.asarray(segments + sum(each[0] for each in others))
    stored = "embeddings.token_type_embeddings.weight"
    return checkpoint[stored] if stored in checkpoint else np.zeros(0, np.float32)


class Transformer:
    def __init__(self, parts: Parts, architecture: Architecture) -> None:
        checkpoint, names, epsilon = parts.checkpoint, architecture.names, architecture.epsilon
        self._dropout = architecture.dropout
        self._words = parts.embedding("words", checkpoint[f"{names.words}.weight"])
        self.embedding_width: int = self._words.output_dim
        segments = _segment_table(checkpoint, architecture)
        self._places = self._types = None
        if architecture.has_position_table:
            table = checkpoint["embeddings.position_embeddings.weight"]
            table = table[architecture.reserved_positions :]
            if len(segments) == 1:  # Every token has it.
                table, segments = table + segments, segments[:0]
            self._places = parts.embedding("positions", table)
        if len(segments):
            self._types = parts.embedding("segments", segments)
        self._first: list[Layer] = [
            parts.layer_norm("embedding_norm", names.embedding_norm, epsilon)
        ]
        if "embeddings_project.weight" in checkpoint:
            self._first.append(parts.dense("embedding_projection", "embeddings_project"))
        self._positions = POSITIONS[architecture.relative](parts, architecture)
        self._blocks = [_Block(parts, architecture, each) for each in range(architecture.blocks)]
        self._last = (
            parts.layer_norm("last_norm", "final_norm", epsilon)
            if architecture.norms_first
            else None
        )

    def __call__(
        self, ids: Any, mask: Any, segments: Any, added: Any = None, positions: Any = None
    ) -> Any:
        """A vector for each token. `added` joins its embeddings."""
        length = ops.shape(ids)[1]
        places = ops.cumsum(ops.ones_like(ids[0])) - 1
        vectors = self._words(ids)
        if self._places:
            vectors += self._places(places if positions is None else positions)
        if added is not None:
            vectors += ops.cast(added, vectors.dtype)
        if self._types:
            vectors += self._types(ops.minimum(segments, self._types.input_dim - 1))
        tokens = ops.reshape(vectors, (-1, vectors.shape[-1]))
        for layer in self._first:
            tokens = layer(tokens)
        tokens = dropout(tokens, self._dropout)
        hidden = ops.cast(ops.logical_not(mask), tokens.dtype)[:, None, None, :] * MASKED
        scorer = self._positions.scorer(places)
        for block in self._blocks:
            tokens = block(tokens, length, scorer, hidden)
        if self._last:
            tokens = self._last(tokens)
        return ops.reshape(tokens, (-1, length, tokens.shape[-1]))


class _Block:
    def __init__(self, parts: Parts, architecture: Architecture, number: int) -> None:
        names, own = architecture.names, f"blocks/{number}"
        stored = f"{names.block}.{number}"

        def dense(name: str, *theirs: str) -> Any:
            return parts.dense(f"{own}/{name}", *(f"{stored}.{each}" for each in theirs))

        def norm(name: str, theirs: str) -> Any:
            return parts.layer_norm(f"{own}/{name}", f"{stored}.{theirs}", architecture.epsilon)

        self._architecture, self._number = architecture, number
        self._query_key_value = dense("query_key_value", *names.query_key_value)
        self._attention_output = dense("attention_output", names.attention_output)
        # Where norms come first, the embeddings' own serves the first block.
        is_normed = architecture.norms_first and number == 0
        self._attention_norm = (
            ops.copy if is_normed else norm("attention_norm", names.attention_norm)
        )
        self._expand, self._contract = (
            dense("expand", names.expand),
            dense("contract", names.contract),
        )
        self._feed_forward_norm = norm("feed_forward_norm", names.feed_forward_norm)
        self._activation = activation(architecture.activation)

    def __call__(self, tokens: Any, length: Any, scorer: Scorer, hidden: Any) -> Any:
        tokens = self._residual(
            tokens, lambda x: self._attend(x, length, scorer, hidden), self._attention_norm
        )
        return self._residual(tokens, self._feed_forward, self._feed_forward_norm)

    def _residual(self, tokens: Any, layer: Layer, norm: Layer) -> Any:
        if self._architecture.norms_first:
            return tokens + dropout(layer(norm(tokens)), self._architecture.dropout)
        return norm(tokens + dropout(layer(tokens), self._architecture.dropout))

    def _attend(self, tokens: Any, length: Any, scorer: Scorer, hidden: Any) -> Any:
        heads, width = self._architecture.heads, self._query_key_value.units // 3
        queries, keys, values = (
            ops.transpose(ops.reshape(each, (-1, length, heads, width // heads)), (0, 2, 1, 3))
            for each in ops.split(self._query_key_value(tokens), 3, axis=-1)
        )
        scores = scorer(self._number, self._query_key_value, queries, keys) + hidden
        shares = dropout(ops.softmax(scores), self._architecture.attention_dropout)
        mixed = ops.transpose(ops.matmul(shares, values), (0, 2, 1, 3))
        return self._attention_output(ops.reshape(mixed, (-1, width)))

    def _feed_forward(self, tokens: Any) -> Any:
        wide = self._expand(tokens)
        if not self._architecture.gated:
            return self._contract(self._activation(wide))
        wide, gate = ops.split(wide, 2, axis=-1)
        return self._contract(self._activation(wide) * gate)
