"""Writes the TF1 models of `TinyModels`, laid out as `hub.Module.export` laid them out."""

import shutil
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import meta_graph_pb2, saved_model_pb2
from tensorflow.python.framework import function

from .model_builders import IMAGE_SIZE, PENALTY, TABLE_ROWS
from .tiny_data import WORDS


def _variable(name, *shape, resource=False, **options):
    start = tf.random_normal_initializer(stddev=0.3, seed=sum(name.encode()))
    options.setdefault("initializer", start)
    return tf.get_variable(name, shape, use_resource=resource, **options)


def _penalty(weight):
    return PENALTY * tf.reduce_sum(weight**2)


def _save_module(folder, build, attachment=None):
    """`build(training)` makes a graph, and returns its signatures' inputs and outputs by name."""
    tf.disable_control_flow_v2()
    folder = Path(folder)
    (folder / "assets").mkdir(parents=True)
    (folder / "tfhub_module.pb").write_bytes(b"\x08\x03")
    saved = saved_model_pb2.SavedModel()
    for tags in (["train"], []):
        with tf.Graph().as_default(), tf.Session() as session:
            signatures = build(bool(tags))
            meta_graph = saved.meta_graphs.add()
            meta_graph.CopyFrom(tf.train.export_meta_graph(strip_default_attrs=True))
            meta_graph.meta_info_def.tags.extend(tags)
            for name, (inputs, outputs) in signatures.items():
                signature = tf.saved_model.predict_signature_def(inputs, outputs)
                meta_graph.signature_def[name].CopyFrom(signature)
            if attachment:
                attachments = meta_graph.collection_def["hub_module_attachments"]
                attachments.bytes_list.value.append(attachment)
            _move_assets(meta_graph, folder)
            session.run(tf.global_variables_initializer())
            prefix = str(folder / "variables/variables")
            tf.train.Saver().save(session, prefix, write_meta_graph=False, write_state=False)
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())


def _move_assets(meta_graph, folder):
    nodes = {f"{node.name}:0": node for node in meta_graph.graph_def.node}
    for tensor in tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS):
        path = nodes[tensor.name].attr["value"].tensor.string_val
        source, path[0] = Path(path[0].decode()), b"SAVEDMODEL-ASSET"
        shutil.move(source, folder / "assets" / source.name)
        asset = meta_graph_pb2.AssetFileDef(filename=source.name, tensor_info={"name": tensor.name})
        meta_graph.collection_def[tf.saved_model.ASSETS_KEY].any_list.value.add().Pack(asset)


def _conv_net(training):
    """As TF-Slim's: reference variables, fused batch norm, and penalties only for training."""
    images = tf.placeholder(tf.float32, [None, None, None, 3])
    regularizer = _penalty if training else None
    kernel = _variable("conv/weights", 3, 3, 3, 6, regularizer=regularizer)
    maps = tf.nn.conv2d(images * 2 - 1, kernel, 2, "SAME")
    ones = tf.ones_initializer()
    scale, offset = _variable("norm/gamma", 6, initializer=ones), _variable("norm/beta", 6)
    mean = _variable("norm/moving_mean", 6, trainable=False)
    variance = _variable("norm/moving_variance", 6, trainable=False, initializer=ones)
    maps = tf.cond(
        tf.placeholder_with_default(training, []),
        lambda: tf.nn.fused_batch_norm(maps, scale, offset)[0],
        lambda: tf.nn.fused_batch_norm(maps, scale, offset, mean, variance, is_training=False)[0],
    )
    dense = _variable("dense/weights", 6, 8, resource=True)
    features = tf.tanh(tf.reduce_mean(tf.nn.relu6(maps), [1, 2]) @ dense)
    return images, features, features @ _variable("logits/weights", 8, 11, regularizer=regularizer)


def tf1_image_module(folder):
    def build(training):
        images, features, logits = _conv_net(training)
        return {
            "default": ({"images": images}, {"default": logits}),
            "image_feature_vector": ({"images": images}, {"default": features, "logits": logits}),
        }

    size = bytes([8, IMAGE_SIZE, 16, IMAGE_SIZE])
    _save_module(folder, build, b"\x0a\x11image_module_info\x12\x06\x0a\x04" + size)


def tf1_saved_model(folder):
    tf.disable_control_flow_v2()
    with tf.Graph().as_default(), tf.Session() as session:
        images, features, _ = _conv_net(training=False)
        images.set_shape([None, IMAGE_SIZE, IMAGE_SIZE, 3])
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, folder, {"images": images}, {"features": features})


def _word_ids(folder):
    path = Path(f"{folder}.tokens.txt")
    path.write_text("\n".join(WORDS))
    lines = tf.lookup.TextFileIndex
    reader = tf.lookup.TextFileInitializer(
        str(path), tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER
    )
    table = tf.lookup.StaticVocabularyTable(reader, num_oov_buckets=1)
    texts = tf.placeholder(tf.string, [None])
    words = tf.string_split(tf.regex_replace(texts, r"\pP", ""), " ")
    # Spread over the table, so that every shard of it is used.
    ids = tf.SparseTensor(words.indices, table.lookup(words.values) * 733, words.dense_shape)
    return texts, tf.sparse_reset_shape(tf.sparse_fill_empty_rows(ids, 1)[0])


def _embed(ids):
    halves = tf.fixed_size_partitioner(2)
    values = np.float32(np.random.default_rng(0).normal(0, 0.3, [2 * TABLE_ROWS, 8]))

    def start(shape, dtype, partition_info):
        return values[partition_info.var_offset[0] :][: shape[0]]

    table = _variable("embeddings", *values.shape, partitioner=halves, initializer=start)
    return tf.nn.embedding_lookup_sparse(table, ids, None, combiner="sqrtn")


def tf1_embedding(folder):
    """Like nnlm: a vocabulary file and a partitioned reference variable."""

    def build(training):
        texts, ids = _word_ids(folder)
        return {"default": ({"default": texts}, {"default": _embed(ids)})}

    _save_module(folder, build)


def tf1_elmo(folder):
    """Like ELMo, trainable weights mix the layers of a recurrent loop. Also nnlm's embedding."""

    def build(training):
        texts, ids = _word_ids(folder)
        dense_ids = tf.sparse_tensor_to_dense(ids, -1)
        mask = tf.cast(dense_ids >= 0, tf.float32)[..., None]
        letters = _variable("bilm/char_embed", 64, 8)
        tokens = tf.gather(letters, dense_ids % 61)
        kernel, bias = _variable("bilm/kernel", 8, 8, resource=True), _variable("bilm/bias", 8)
        states = tf.scan(
            lambda state, token: tf.tanh(state @ kernel + token + bias),
            tf.transpose(tokens, [1, 0, 2]),
        )
        shares = tf.nn.softmax(_variable("aggregation/weights", 2))
        mixed = shares[0] * tokens + shares[1] * tf.transpose(states, [1, 0, 2])
        mixed *= _variable("aggregation/scaling", initializer=tf.ones_initializer())
        pooled = tf.reduce_sum(mixed * mask, 1) / tf.reduce_sum(mask, 1) + _embed(ids)
        dense = _variable("projection", 8, 8, resource=True, regularizer=_penalty)
        outputs = tf.cond(tf.size(texts) > 0, lambda: tf.tanh(pooled @ dense), lambda: pooled)
        return {"default": ({"text": texts}, {"default": outputs, "elmo": mixed})}

    _save_module(folder, build)


def tf1_rare_text_module(folder):
    """First-version operations, a function, nested conds, an early loop and a live asset."""

    def build(training):
        path = Path(f"{folder}.suffix.txt")
        path.write_text(" sun")
        asset = tf.constant(str(path))
        tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, asset)
        texts, suffix = tf.placeholder(tf.string, [None]), tf.read_file(asset)
        words = tf.string_split(tf.map_fn(lambda text: text + suffix, texts))
        table = tf.raw_ops.HashTable(key_dtype=tf.string, value_dtype=tf.int64)
        numbers = np.arange(len(WORDS))
        filler = tf.raw_ops.InitializeTable(table_handle=table, keys=WORDS, values=numbers)
        tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, filler)
        ids = tf.raw_ops.LookupTableFind(
            table_handle=table, keys=words.values, default_value=numbers[0]
        )
        vectors = tf.raw_ops.Gather(params=_variable("embeddings", 64, 8), indices=ids)
        sums = tf.segment_sum(vectors, words.indices[:, 0])
        dense, count = _variable("dense", 8, 8), tf.size(texts)
        squash = function.Defun(tf.float32, func_name="squash")(lambda values: tf.tanh(values))
        outputs = tf.cond(
            count > 0,
            lambda: tf.cond(count > 999, lambda: tf.zeros([1, 8]), lambda: sums @ dense),
            lambda: sums,
        )
        outputs = tf.reshape(squash(outputs), [-1, 8])
        return {"default": ({"text": texts}, {"default": outputs})}

    _save_module(folder, build)


def tf1_numeric_module(folder):
    def build(training):
        numbers = tf.placeholder(tf.float32, [None])
        return {"default": ({"x": numbers}, {"default": numbers * _variable("half") + 2})}

    _save_module(folder, build)
