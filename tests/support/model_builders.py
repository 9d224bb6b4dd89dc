"""Writes the TF2 SavedModels and KerasHub presets of `TinyModels`."""

from pathlib import Path

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from keras_hub.src.tokenizers.byte_pair_tokenizer import bytes_to_unicode

from .tiny_data import WORDS

IMAGE_SIZE = 16
PENALTY = 0.01
TABLE_ROWS = 10_000  # Enough to be sharded over parameter servers.


def _random(name, *shape, spread=0.3):
    seed = [*name.encode(), *shape]
    return tf.Variable(np.float32(np.random.default_rng(seed).normal(0, spread, shape)), name=name)


def _save_reusable(folder, call, spec, trainable, frozen=(), penalties=(), **extra):
    root = tf.train.Checkpoint(**extra)
    root.__call__ = tf.function(call)
    for training in (False, True):
        root.__call__.get_concrete_function(spec, training)
    root.trainable_variables = list(trainable)
    root.variables = [*trainable, *frozen]
    root.regularization_losses = [tf.function(each, input_signature=[]) for each in penalties]
    tf.saved_model.save(root, folder)


def _vocabulary_table(folder, words):
    path = Path(f"{folder}.vocabulary.txt")
    path.write_text("\n".join(words))
    lines = tf.lookup.TextFileIndex
    reader = tf.lookup.TextFileInitializer(
        str(path), tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER
    )
    return tf.lookup.StaticHashTable(reader, 0), path


def _conv_net():
    kernel, dense, bias = _random("kernel", 3, 3, 3, 6), _random("dense", 6, 8), _random("bias", 8)
    moving_mean = tf.Variable(tf.fill([6], 0.1), trainable=False, name="moving_mean")

    def call(images, training=False):
        maps = tf.nn.conv2d(images, kernel, 2, "SAME")
        if training:
            moving_mean.assign(tf.reduce_mean(maps, [0, 1, 2]))
        return tf.tanh(tf.reduce_mean(tf.tanh(maps - moving_mean), [1, 2]) @ dense + bias)

    return (
        call,
        tf.TensorSpec([None, IMAGE_SIZE, IMAGE_SIZE, 3]),
        [kernel, dense, bias],
        moving_mean,
    )


def image_saved_model(folder):
    call, spec, weights, moving_mean = _conv_net()
    penalties = [lambda: PENALTY * tf.reduce_sum(weights[1] ** 2)]
    _save_reusable(folder, call, spec, weights, [moving_mean], penalties)


def image_classifier(folder):
    """Logits, as a Hub classification model gives, and images of any size."""
    call, _, weights, moving_mean = _conv_net()
    top = _random("top", 8, 11)
    spec = tf.TensorSpec([None, None, None, 3])
    logits = lambda images, training=False: call(images, training) @ top  # noqa: E731
    _save_reusable(folder, logits, spec, [*weights, top], [moving_mean])


def signature_only(folder):
    call, spec, weights, moving_mean = _conv_net()
    serve = tf.function(lambda images: {"features": call(images)}, input_signature=[spec])
    root = tf.train.Checkpoint(weights=[*weights, moving_mean])
    tf.saved_model.save(root, folder, signatures=serve)


def frozen_image_model(folder):
    call, spec, weights, moving_mean = _conv_net()
    _save_reusable(folder, call, spec, [], [*weights, moving_mean])


def model_without_gradients(folder):
    call, spec, weights, moving_mean = _conv_net()

    def guarded(images, training=False):
        return tf.raw_ops.PreventGradient(input=call(images, training), message="inference only")

    _save_reusable(folder, guarded, spec, weights, [moving_mean])


def numeric_model(folder):
    weight = _random("weight", 1)
    _save_reusable(folder, lambda x, training=False: x * weight, tf.TensorSpec([None, 1]), [weight])


def text_saved_model(folder):
    """Like nnlm, with a dense layer on top. Words repeat, so sparse gradients hold duplicates."""
    table, source = _vocabulary_table(folder, ["<unknown>", *WORDS])
    embeddings = _random("embeddings", TABLE_ROWS, 8)
    dense, bias = _random("dense", 8, 8), _random("bias", 8)

    def call(texts, training=False):
        words = tf.strings.split(texts)
        # Spread over the table, so that every shard of it is used.
        vectors = tf.gather(embeddings, table.lookup(words.values) * 367)
        means = tf.math.unsorted_segment_mean(vectors, words.value_rowids(), words.nrows())
        return tf.tanh(means @ dense + bias)

    spec = tf.TensorSpec([None], tf.string)
    penalties = [lambda: PENALTY * tf.reduce_sum(dense**2)]
    _save_reusable(folder, call, spec, [embeddings, dense, bias], (), penalties, table=table)
    source.unlink()


def bert_encoder(folder):
    words, types = _random("words", 64, 8), _random("types", 2, 8)
    dense = _random("dense", 8, 8)

    def call(inputs, training=False):
        tokens = tf.gather(words, inputs["input_word_ids"]) + tf.gather(
            types, inputs["input_type_ids"]
        )
        sequence = tf.tanh(tokens @ dense)
        mask = tf.cast(inputs["input_mask"], tf.float32)[..., None]
        pooled = tf.reduce_sum(sequence * mask, 1) / tf.reduce_sum(mask, 1)
        return {"pooled_output": pooled, "sequence_output": sequence}

    names = ("input_word_ids", "input_mask", "input_type_ids")
    spec = {name: tf.TensorSpec([None, None], tf.int32) for name in names}
    _save_reusable(folder, call, spec, [words, types, dense])


def bert_preprocessor(folder):
    table, source = _vocabulary_table(folder, ["[PAD]", "[CLS]", *WORDS])
    texts = tf.TensorSpec([None], tf.string)

    def tokenize(strings):
        return tf.cast(tf.ragged.map_flat_values(table.lookup, tf.strings.split(strings)), tf.int32)

    def pack(segments, seq_length=24):
        start = tf.ones([segments[0].nrows(), 1], tf.int32)
        ids = tf.concat([start, *segments], axis=1)
        kinds = [tf.zeros_like(each) + index for index, each in enumerate(segments)]
        shape = [ids.nrows(tf.int32), seq_length]
        return {
            "input_word_ids": ids.to_tensor(shape=shape),
            "input_mask": tf.ones_like(ids).to_tensor(shape=shape),
            "input_type_ids": tf.concat([0 * start, *kinds], axis=1).to_tensor(shape=shape),
        }

    root = tf.train.Checkpoint(table=table)
    root.tokenize = tf.function(tokenize, input_signature=[texts])
    root.bert_pack_inputs = tf.function(pack)
    for count in (1, 2):
        segments = [tf.RaggedTensorSpec([None, None], tf.int32)] * count
        root.bert_pack_inputs.get_concrete_function(segments, tf.TensorSpec([], tf.int32))
    root.__call__ = tf.function(lambda strings: pack([tokenize(strings)]), input_signature=[texts])
    tf.saved_model.save(root, folder)
    source.unlink()


def image_preset(folder):
    keras.utils.set_random_seed(0)
    keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        stackwise_num_filters=[64],
        stackwise_num_blocks=[1],
        stackwise_num_strides=[1],
        block_type="basic_block",
    ).save_to_preset(folder)
    keras_hub.layers.ResNetImageConverter(
        image_size=(IMAGE_SIZE, IMAGE_SIZE), scale=1 / 127.5, offset=-1.0
    ).save_to_preset(folder)


def text_preset(folder):
    keras.utils.set_random_seed(0)
    backbone = keras_hub.models.BertBackbone(
        vocabulary_size=TABLE_ROWS,
        num_layers=1,
        num_heads=2,
        hidden_dim=16,
        intermediate_dim=16,
        max_sequence_length=32,
        dropout=0.1,
    )
    backbone.token_embedding.embeddings.assign(_random("words", TABLE_ROWS, 16))
    backbone.save_to_preset(folder)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    for word in WORDS:  # Spread over the table, so that every shard of it is used.
        vocabulary += [word, *(f"[unused{len(vocabulary)}.{index}]" for index in range(300))]
    keras_hub.models.BertTokenizer(vocabulary, lowercase=True).save_to_preset(folder)


def unreplicable_model(folder):
    """No strategy can copy an integer variable that is to be averaged."""
    call, spec, weights, moving_mean = _conv_net()
    count = tf.Variable(0, trainable=False, aggregation=tf.VariableAggregation.MEAN)
    _save_reusable(folder, call, spec, weights, [moving_mean, count])


def keras2_image_model(folder):
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    layers = tf_keras.layers
    penalty = tf_keras.regularizers.L2(PENALTY)
    tf_keras.Sequential(
        [
            layers.Input([IMAGE_SIZE, IMAGE_SIZE, 3]),
            layers.Conv2D(8, 3, 2, use_bias=False, kernel_regularizer=penalty),
            layers.BatchNormalization(),
            layers.Activation("tanh"),
            layers.GlobalAveragePooling2D(),
            layers.Dropout(0.2),
        ]
    ).save(folder)


def _save_keras2_bert(folder, *, as_lists):
    import tf_keras

    tf_keras.utils.set_random_seed(0)
    layers = tf_keras.layers
    names = ("input_word_ids", "input_mask", "input_type_ids")
    inputs = {name: layers.Input([None], dtype=tf.int32, name=name) for name in names}
    words = layers.Embedding(64, 8, "he_normal")(inputs["input_word_ids"])
    tokens = layers.LayerNormalization()(words + layers.Embedding(2, 8)(inputs["input_type_ids"]))
    sequence = layers.Dense(8, "tanh")(layers.Dropout(0.1)(tokens))
    mask = tf.cast(inputs["input_mask"], tf.float32)[..., None]
    pooled = tf.reduce_sum(sequence * mask, 1) / tf.reduce_sum(mask, 1)
    outputs = {"pooled_output": pooled, "sequence_output": sequence}
    if as_lists:
        tf_keras.Model([*inputs.values()], [*outputs.values()]).save(folder)
    else:
        tf_keras.Model(inputs, outputs | {"encoder_outputs": [tokens, sequence]}).save(folder)


def keras2_bert_encoder(folder):
    _save_keras2_bert(folder, as_lists=False)


def keras2_early_bert_encoder(folder):
    _save_keras2_bert(folder, as_lists=True)


def keras2_bert_preprocessor(folder):
    """As Hub's: a Keras model, whose `tokenize` and `bert_pack_inputs` are objects of their own."""
    import tensorflow_text as text
    import tf_keras

    table, source = _vocabulary_table(folder, ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *WORDS])
    table = tf.lookup.StaticVocabularyTable(table._initializer, 1)

    class Tokenizer(tf_keras.layers.Layer):
        def __init__(self):
            super().__init__()
            self.table = table
            self.pieces = text.BertTokenizer(table, lower_case=True)

        def call(self, strings):
            return tf.cast(self.pieces.tokenize(strings), tf.int32)

    def pack(inputs, seq_length=24):
        segments = [each.merge_dims(1, -1) for each in inputs]
        room = seq_length - len(segments) - 1
        ids, kinds = text.combine_segments(text.RoundRobinTrimmer(room).trim(segments), 2, 3)
        ids, mask = text.pad_model_inputs(ids, seq_length)
        kinds, _ = text.pad_model_inputs(kinds, seq_length)
        packed = {"input_word_ids": ids, "input_mask": mask, "input_type_ids": kinds}
        return {
            name: tf.reshape(tf.cast(v, tf.int32), [-1, seq_length]) for name, v in packed.items()
        }

    strings = tf_keras.Input([], dtype=tf.string)
    tokens = Tokenizer()(strings)
    model = tf_keras.Model(strings, tf_keras.layers.Lambda(lambda each: pack([each]))(tokens))
    model.tokenize = tf_keras.Model(strings, tokens)
    packer = tf.train.Checkpoint()
    packer.__call__ = tf.function(pack)
    for count in (1, 2):
        segments = [tf.RaggedTensorSpec([None, None, None], tf.int32)] * count
        packer.__call__.get_concrete_function(segments, tf.TensorSpec([], tf.int32))
    model.bert_pack_inputs = packer
    model.save(folder)
    source.unlink()


def _byte_pairs(special):
    """Every byte, and each of the tiny data's words as one token, with or without its space."""
    merges = {}
    for word in (prefix + word for word in WORDS for prefix in ("\u0120", "")):
        merges |= {f"{word[:end]} {word[end]}": word[: end + 1] for end in range(1, len(word))}
    ordered = sorted(merges, key=lambda merge: not merge.startswith("\u0120"))
    tokens = dict.fromkeys([*special, *bytes_to_unicode()[1], *merges.values()])
    return {"vocabulary": {token: number for number, token in enumerate(tokens)}, "merges": ordered}


def _save_language_model(folder, backbone_class, tokenizer, **config):
    keras.utils.set_random_seed(0)
    size = tokenizer.vocabulary_size()
    backbone = backbone_class(size, num_layers=1, hidden_dim=16, intermediate_dim=16, **config)
    for index, weight in enumerate(backbone.trainable_weights):
        if len(weight.shape) > 1:  # Large enough for every input to matter.
            weight.assign(_random(f"weight{index}", *weight.shape))
    backbone.save_to_preset(folder)
    tokenizer.save_to_preset(folder)


def seq2seq_preset(folder):
    tokenizer = keras_hub.models.BartTokenizer(**_byte_pairs(["<s>", "<pad>", "</s>", "<mask>"]))
    _save_language_model(
        folder, keras_hub.models.BartBackbone, tokenizer, num_heads=2, max_sequence_length=48
    )


def causal_preset(folder):
    tokenizer = keras_hub.models.GPT2Tokenizer(**_byte_pairs(["<|endoftext|>"]))
    _save_language_model(
        folder, keras_hub.models.GPT2Backbone, tokenizer, num_heads=2, max_sequence_length=48
    )


def _pyramid_backbone(block_type="basic_block"):
    keras.utils.set_random_seed(0)
    return keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[3],
        # With fewer, oneDNN's gradient of a strided 1 by 1 convolution corrupts the heap.
        stackwise_num_filters=[64, 16, 16, 16],
        stackwise_num_blocks=[1, 1, 1, 1],
        stackwise_num_strides=[1, 2, 2, 2],
        block_type=block_type,
    )


def pyramid_preset(folder):
    _pyramid_backbone().save_to_preset(folder)


def bottleneck_preset(folder):
    _pyramid_backbone("bottleneck_block").save_to_preset(folder)


def detector_preset(folder):
    backbone = keras_hub.models.RetinaNetBackbone(_pyramid_backbone(), 3, 5, use_p5=False)
    detector = keras_hub.models.RetinaNetObjectDetector(backbone, 5, pre_logits_num_conv_layers=1)
    detector.save_to_preset(folder)


def sealed_detector(folder):
    """As TF Hub's: one image of integers in, and final boxes out."""
    weight = _random("weight", 4)

    def detect(images):
        return {"detection_boxes": tf.cast(images[:, 0, :, :1], tf.float32) * weight}

    serve = tf.function(detect, input_signature=[tf.TensorSpec([1, None, None, 3], tf.uint8)])
    tf.saved_model.save(tf.train.Checkpoint(weight=weight), folder, signatures=serve)
