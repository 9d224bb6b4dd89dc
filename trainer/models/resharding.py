"""A TF2 SavedModel's function, replayed on new variables so that its tables can be sharded.

A loaded function takes each variable as one handle, and a sharded table has several.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..weights import Weight
from .model import ModelRequest
from .sharding import is_large, shard_rows
from .tf1_graph import CALL_OPS, Graph, Stored


def tables_of(function: Any, weights: Sequence[Weight]) -> list[Weight]:
    """The large weights that a concrete function only gathers rows from."""
    places = {id(outer): inner for outer, inner in function.graph.captures}
    return [
        weight
        for weight in weights
        if (inner := places.get(id(weight.parts[0].handle))) is not None
        and _is_only_gathered(inner)
        and is_large(weight.read())
    ]


def _is_only_gathered(handle: tf.Tensor) -> bool:
    def gathers(consumer: tf.Operation) -> bool:
        if consumer.type not in CALL_OPS:
            return consumer.type == "ResourceGather" and not consumer.get_attr("batch_dims")
        called = consumer.graph._get_function(consumer.get_attr("f").name).graph
        places = zip(consumer.inputs, called.inputs, strict=True)
        return all(_is_only_gathered(inner) for outer, inner in places if outer is handle)

    return all(map(gathers, handle.consumers()))


class Resharded:
    """Copies of a model's variables on the parameter servers, and its functions run on them."""

    def __init__(
        self, weights: Sequence[Weight], tables: Sequence[Weight], request: ModelRequest
    ) -> None:
        self._request = request
        self._stored: dict[int, Stored] = {}
        self.weights = []
        for weight in weights:
            with request.scope():
                value, servers = weight.read(), request.embedding_devices
                parts = shard_rows(value, servers) if weight in tables else [tf.Variable(value)]
            self._stored[id(weight.parts[0].handle)] = Stored(parts, as_handle=True)
            self.weights.append(Weight(weight.name, parts))

    def replay(self, function: Any) -> Callable[..., tf.Tensor]:
        """The same function on the copies. Vocabularies and frozen values stay with the chief."""
        graph = function.graph
        fed = [each.op.name for each in graph.inputs]
        body = Graph(graph.as_graph_def(), [each.name for each in graph.outputs], fed)
        captured = [self._stored.get(id(each), each) for each in function.captured_inputs]

        def run(*inputs: Any) -> tf.Tensor:
            given = dict(zip(fed, [*tf.nest.flatten(inputs), *captured], strict=True))
            [output] = body.replay(given)
            return tf.ensure_shape(output, graph.outputs[0].shape)

        # Replayed operations are on no tape, but a function of them is.
        traced: Callable[..., tf.Tensor] = tf.function(run, autograph=False)
        return traced
