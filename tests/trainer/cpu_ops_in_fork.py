"""A CPU's cheaper forms beside Keras's own layers and optimizer."""

from pathlib import Path
from types import SimpleNamespace

import keras
import numpy as np
import tensorflow as tf

from hubtune.trainer import cpu_ops
from hubtune.trainer.dropout import keyed_dropout
from hubtune.trainer.models.model import ModelRequest
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.training.devices import one_device
from hubtune.trainer.training.optimizer import EPSILON, SMALLEST_VOCABULARY, Optimizer
from hubtune.trainer.weights import Weight, read_weights, variables_of

RANDOM = np.random.default_rng(0)


def _normal(*shape):
    return np.float32(RANDOM.normal(size=shape))


def _gap(call, inputs, variables=(), joined=False):
    """Of outputs and gradients, as a share of their largest; and whether the graph changed."""

    def outcome(inputs):
        with tf.GradientTape() as tape:
            tape.watch([inputs, *variables])
            outputs = call(inputs)
            loss = tf.reduce_sum(tf.sin(outputs / 50))
        gradients = tape.gradient(loss, [inputs, *variables])
        dense = [tf.convert_to_tensor(each) for each in gradients if each is not None]
        if joined:
            dense = [tf.concat([tf.reshape(each, [-1]) for each in dense], 0)]
        return [outputs, *dense]

    spec = tf.TensorSpec([*[None] * (inputs.ndim - 1), inputs.shape[-1]], inputs.dtype)
    plain, cheap = (
        tf.function(each, autograph=False).get_concrete_function(spec)
        for each in (outcome, cpu_ops.for_cpu()(outcome))
    )
    pairs = zip(plain(inputs), cheap(inputs), strict=True)
    kinds = ([op.type for op in each.graph.get_operations()] for each in (plain, cheap))
    return max(np.abs(a - b).max() / np.abs(a).max() for a, b in pairs), next(kinds) != next(kinds)


def gaps():
    found, layers = {"gelu": _gap(cpu_ops.gelu, 3 * _normal(9, 8))}, keras.layers
    for layer, take_over, inputs in (
        (layers.Dense(5), cpu_ops.take_over_dense, _normal(9, 8)),
        (layers.LayerNormalization(), cpu_ops.take_over_norm, 2 + _normal(9, 8)),
        (layers.Embedding(7, 5), cpu_ops.take_over_lookup, np.int32([[1, 6, 1]])),
    ):
        layer(inputs)
        layer.set_weights([_normal(*each.shape) for each in layer.weights])
        take_over(layer)
        found[layer.name] = _gap(layer, inputs, [each.value for each in layer.weights])
    kernel = tf.Variable(_normal(3, 3, 128, 130))
    for padding, size in (("same", (7, 10)), ("same", (1, 2)), ("valid", (6, 9))):
        layer = layers.Conv2D(130, 3, padding=padding)
        found[f"{padding} {size}"] = _gap(
            lambda maps, layer=layer: cpu_ops.convolve(layer, maps, kernel),
            _normal(2, *size, 128),
            [kernel],
        )
    return found


def real_tokens_beside_padded(folder):
    """The gap in an encoder with dropout on, and how many rows its first dense layer got."""
    model = load_model(ModelRequest(Path(folder), None, None, None))
    mask = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0], [0, 1, 1, 0, 1]], bool)
    first, rows = model.branches[0].layers[0], []
    dense = first.call

    def noting(tokens, **_):
        rows.append(tf.shape(tokens)[0])
        return dense(tokens)

    def vectors(ids, mask=mask):
        inputs = {"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": tf.constant(mask)}
        with keyed_dropout(0, 1, 2, 3):
            return 50 * model.token_vectors(inputs) * mask[..., None]

    ids = np.int32(RANDOM.integers(5, 20, mask.shape))
    # One scale for all, as some gradients are nothing but rounding.
    gap, _ = _gap(vectors, ids, variables_of(model.weights), joined=True)
    first.call = noting
    with cpu_ops.for_cpu():
        count = tf.function(lambda ids: (vectors(ids), rows[0])[1])(ids)
        assert not tf.function(lambda ids: vectors(ids, mask & False))(ids).numpy().any()
    return gap, int(count)


def vocabulary_beside_keras():
    """The largest gap from dense Adam, with a restart midway; and the last step's rows."""
    start = _normal(SMALLEST_VOCABULARY, 4)
    ours, theirs = tf.Variable(start), keras.Variable(start)
    adam = keras.optimizers.Adam(0.1, epsilon=EPSILON)
    resolved, phase = (
        SimpleNamespace(optimizer="adam", ema_decay=0, xla=True),
        SimpleNamespace(weight_decay=0),
    )
    state = {}
    for count, rows in enumerate(([0, 9, 9, 4000], [0, 5, 77], [0, 9], [0, 4095]), 1):
        if count % 2:
            weights = [Weight("backbone/words/embeddings", [ours])]
            optimizer = Optimizer(weights, resolved, phase, one_device())
            optimizer.restore(state)
        values = _normal(len(rows), 4) * (np.array(rows)[:, None] > 0)  # As padding has none.
        gradient = tf.IndexedSlices(tf.constant(values), tf.constant(rows), tf.shape(start))
        used = optimizer.on_used_rows(0, gradient)
        optimizer.apply([used], tf.constant(0.1), tf.constant(float(count)))
        adam.apply([tf.convert_to_tensor(gradient)], [theirs])
        state = read_weights(optimizer.state)
    return np.abs(ours.numpy() - theirs.numpy()).max(), used.indices.numpy().tolist()
