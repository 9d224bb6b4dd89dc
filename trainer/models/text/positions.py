"""How attention scores take the distance between two tokens into account."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from numpy.typing import NDArray

from ... import cpu_ops
from ..checkpoint import unsupported_option
from ..parts import Layer, Parts
from .architectures import Architecture

MASKED = -1e4
"""It weighs nothing after a softmax, and float16 holds twice as much."""


class Attending(NamedTuple):
    block: int
    project: Layer
    """To queries, keys and values."""
    heads: NDArray[np.int64] | None
    """Those that are left, in a model that was cut."""


Scorer = Callable[[Attending, Any, Any], Any]
"""From a block's queries and keys to scaled scores."""


def distance_buckets(buckets: int, farthest: int, *, two_sided: bool) -> NDArray[np.int32]:
    """T5's, for a key from `farthest` before its query to as far after it."""
    ahead = np.arange(-farthest, farthest + 1)
    each_side = buckets // 2 if two_sided else buckets
    distances, exact = np.abs(ahead) if two_sided else np.maximum(-ahead, 0), each_side // 2
    # In float32, as it was in training: some distances lie right on a bucket's edge.
    growth = np.log(np.float32(np.maximum(distances, 1) / exact))
    far = exact + (growth / math.log(farthest / exact) * (each_side - exact)).astype(np.int32)
    near_or_far = np.where(distances < exact, distances, np.minimum(far, each_side - 1))
    return np.asarray(near_or_far + two_sided * each_side * (ahead > 0), np.int32)


def by_distance(table: NDArray[np.int32], ahead: Any) -> Any:
    """The table's middle entry is for a distance of 0, and its ends for all that lie beyond."""
    farthest = len(table) // 2
    return ops.take(table, ops.clip(ahead, -farthest, farthest) + farthest)


def _ahead(places: Any) -> Any:
    return places[None, :] - places[:, None]


def _products(queries: Any, keys: Any, terms: int = 1) -> Any:
    scale = (terms * queries.shape[-1]) ** -0.5
    return cpu_ops.times_transposed(queries * scale, keys)


class Positions:
    """By itself, for a model that has only a table of positions."""

    def __init__(self, parts: Parts, architecture: Architecture) -> None:
        pass

    def scorer(self, places: Any) -> Scorer:
        """For a batch whose tokens are at these places."""
        return lambda _, queries, keys: _products(queries, keys)


class _BucketBias(Positions):
    """MPNet's: a learnt number for each head and range of distances."""

    def __init__(self, parts: Parts, architecture: Architecture) -> None:
        self._biases = parts.embedding("distances", "encoder.relative_attention_bias")

    def scorer(self, places: Any) -> Scorer:
        buckets = by_distance(distance_buckets(32, 128, two_sided=True), _ahead(places))
        biases = ops.transpose(self._biases(buckets), (2, 0, 1))

        def score(by: Attending, queries: Any, keys: Any) -> Any:
            own = biases if by.heads is None else ops.take(biases, by.heads, axis=0)
            return _products(queries, keys) + own

        return score


class _Disentangled(Positions):
    """DeBERTa's: each distance has a vector, which queries and keys are both matched with."""

    def __init__(self, parts: Parts, architecture: Architecture) -> None:
        config = parts.checkpoint.config
        span = config["position_buckets"]
        self._vectors = parts.embedding("distances", "encoder.rel_embeddings")
        self._norm: Layer = ops.copy
        if "layer_norm" in config.get("norm_rel_ebd", ""):
            self._norm = parts.layer_norm(
                "distance_norm", "encoder.LayerNorm", architecture.epsilon
            )
        farthest = max(config.get("max_relative_positions", -1), 0) or architecture.longest
        behind, exact = np.arange(2 * farthest, -2 * farthest - 1, -1), span // 2
        growth = np.log(np.float32(np.maximum(np.abs(behind), exact) / exact))
        far = np.ceil(growth / np.log(np.float32((farthest - 1) / exact)) * (exact - 1)) + exact
        buckets = np.where(np.abs(behind) <= exact, behind, far * np.sign(behind))
        self._rows = np.clip(buckets + span, 0, 2 * span - 1).astype(np.int32)
        self._count = 2 * span

    def scorer(self, places: Any) -> Scorer:
        count = self._count
        # Tied to the input, so that a Keras model saves these layers and not their outputs.
        vectors = self._norm(self._vectors(ops.min(places) + np.arange(count, dtype=np.int32)))
        rows = by_distance(self._rows, _ahead(places))

        def picked(products: Any, at: Any) -> Any:
            flat = ops.reshape(products, (-1, products.shape[1], ops.shape(places)[0] * count))
            return ops.take(flat, at * count + rows, axis=2)

        def score(by: Attending, queries: Any, keys: Any) -> Any:
            _, heads, _, width = queries.shape
            projected = ops.reshape(by.project(vectors), (count, 3, heads, width))
            projected = ops.transpose(projected, (1, 2, 0, 3))
            return (
                _products(queries, keys, 3)
                + picked(_products(queries, projected[1], 3), places[:, None])
                + picked(_products(keys, projected[0], 3), places[None, :])
            )

        return score


class _Rotary(Positions):
    """ModernBERT's: queries and keys turn with their places, and most blocks see only a window."""

    def __init__(self, parts: Parts, architecture: Architecture) -> None:
        config = parts.checkpoint.config
        every = config.get("global_attn_every_n_layers", 3)
        self._kinds = config.get("layer_types") or [
            "sliding_attention" if number % every else "full_attention"
            for number in range(architecture.blocks)
        ]
        widest = config.get("global_rope_theta", 160_000.0)
        self._bases = {
            "full_attention": widest,
            "sliding_attention": config.get("local_rope_theta", 10_000.0) or widest,
        }
        for kind, rope in (config.get("rope_parameters") or {}).items():
            if rope.get("rope_type", "default") != "default":
                raise unsupported_option(f"{rope['rope_type']} rotary positions")
            self._bases[kind] = rope["rope_theta"]
        self._reach = config.get("local_attention", 128) // 2
        self._width = config["hidden_size"] // architecture.heads

    def scorer(self, places: Any) -> Scorer:
        half, turns = self._width // 2, {}
        for kind, base in self._bases.items():
            rates = 1 / np.float32(base) ** (np.arange(half, dtype=np.float32) / half)
            angles = ops.cast(places, "float32")[:, None] * rates
            turns[kind] = ops.cos(angles), ops.sin(angles)
        out_of_reach = ops.abs(_ahead(places)) > self._reach

        def score(by: Attending, queries: Any, keys: Any) -> Any:
            kind = self._kinds[by.block]
            cos, sin = (ops.cast(each, queries.dtype) for each in turns[kind])

            def turned(vectors: Any) -> Any:
                x, y = ops.split(vectors, 2, axis=-1)
                return ops.concatenate([x * cos - y * sin, y * cos + x * sin], axis=-1)

            scores = _products(turned(queries), turned(keys))
            if kind == "full_attention":
                return scores
            return scores + ops.cast(out_of_reach, scores.dtype) * MASKED

        return score


POSITIONS: dict[str | None, type[Positions]] = {
    None: Positions,
    "bucket_bias": _BucketBias,
    "disentangled": _Disentangled,
    "rotary": _Rotary,
}
