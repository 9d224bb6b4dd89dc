"""The one transformer encoder. It is written in Keras operations, so it also runs symbolically.

Between blocks a batch is a matrix with a row for each token: a dense layer's gradient is then one
matrix product, not one for each text.
"""

from typing import Any

import numpy as np
from keras import ops
from numpy.typing import NDArray

from ... import cpu_ops
from ..checkpoint import Checkpoint
from ..model import Tensors
from ..parts import Layer, Parts
from .architectures import Architecture
from .blocks import Block, Layout
from .positions import MASKED, POSITIONS
from .token_rows import RealTokenRows, TokenRows


def table_embeddings(checkpoint: Checkpoint) -> list[NDArray[np.float32]]:
    """TAPAS's: segment, column, row, previous answer, rank, inverse rank and relation."""
    return [checkpoint[f"embeddings.token_type_embeddings_{each}.weight"] for each in range(7)]


class Transformer:
    def __init__(self, parts: Parts, architecture: Architecture) -> None:
        checkpoint, names, epsilon = parts.checkpoint, architecture.names, architecture.epsilon
        self._dropout = architecture.dropout
        self._words = parts.embedding("words", names.words)
        cpu_ops.take_over_lookup(self._words)
        self.embedding_width: int = self._words.output_dim
        stored = "embeddings.token_type_embeddings"
        segments = len(checkpoint[f"{stored}.weight"]) if f"{stored}.weight" in checkpoint else 0
        self._places = self._types = None
        if architecture.has_position_table:
            # Every token has the only segment.
            only = parts.absorb(f"{stored}.weight") if segments == 1 else 0.0
            table, first = "embeddings.position_embeddings", architecture.reserved_positions
            self._places = parts.embedding("positions", table, first, only)
        if architecture.reads_tables:  # Outside a table, a token has the first row of the others.
            outside = np.sum([each[0] for each in table_embeddings(checkpoint)[1:]], axis=0)
            self._types = parts.embedding("segments", f"{stored}_0", plus=outside)
        elif segments > architecture.has_position_table:
            self._types = parts.embedding("segments", stored)
        self._first: list[Layer] = [
            parts.layer_norm("embedding_norm", names.embedding_norm, epsilon)
        ]
        if "embeddings_project.weight" in checkpoint:
            self._first.append(parts.dense("embedding_projection", "embeddings_project"))
        self._positions = POSITIONS[architecture.relative](parts, architecture)
        self.blocks = [Block(parts, architecture, each) for each in range(architecture.blocks)]
        self._last = (
            parts.layer_norm("last_norm", "final_norm", epsilon)
            if architecture.norms_first
            else None
        )

    def __call__(self, inputs: Tensors) -> Any:
        """A vector for each token."""
        tokens, layout = self.embed(inputs)
        for block in self.blocks:
            tokens = block(tokens, layout)
        if self._last:
            tokens = self._last(tokens)
        return layout.rows.to_batch(tokens)

    def embed(self, inputs: Tensors) -> tuple[Any, Layout]:
        """What the first block takes. Any `added` vectors join the embeddings."""
        ids, mask, segments = inputs["token_ids"], inputs["padding_mask"], inputs["segment_ids"]
        added, positions = inputs.get("added"), inputs.get("positions")
        places = ops.cumsum(ops.ones_like(ids[0])) - 1
        vectors = self._words(ids)
        if self._places:
            vectors += self._places(places if positions is None else positions)
        if added is not None:
            vectors += ops.cast(added, vectors.dtype)
        if self._types:
            vectors += self._types(ops.minimum(segments, self._types.input_dim - 1))
        # A gate may differ by text, and so needs as many rows of each.
        is_gated = any(each and each.gates for block in self.blocks for each in block.branches)
        rows = RealTokenRows(mask) if cpu_ops.is_on() and not is_gated else TokenRows(mask)
        tokens = rows.of_batch(vectors)
        for layer in self._first:
            tokens = layer(tokens)
        tokens = rows.dropout(tokens, self._dropout)
        hidden = ops.cast(ops.logical_not(mask), tokens.dtype)[:, None, None, :] * MASKED
        return tokens, Layout(rows, self._positions.scorer(places), hidden)
