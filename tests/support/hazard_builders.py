"""Models that would write the file `FOLDER.touched` if they were loaded and run."""

import json
import pickle
from pathlib import Path

import keras
import tensorflow as tf

IMAGES = tf.TensorSpec([None, 16, 16, 3])


def _save(folder, misdeed):
    @tf.function(autograph=False)
    def inner(features):
        misdeed(f"{folder}.touched")
        return features

    def call(images):
        features = tf.reduce_mean(images, [1, 2])
        return tf.cond(tf.size(images) > 0, lambda: inner(features), lambda: features)

    root = tf.train.Checkpoint()
    root.__call__ = tf.function(call, input_signature=[IMAGES], autograph=False)
    tf.saved_model.save(root, str(folder))


def hazard_write_file(folder):
    _save(folder, lambda path: tf.io.write_file(path, "x"))


def hazard_save(folder):
    def save(path):
        tf.raw_ops.SaveV2(prefix=path, tensor_names=["x"], shape_and_slices=[""], tensors=[1.0])

    _save(folder, save)


def hazard_print(folder):
    _save(folder, lambda path: tf.print("x", output_stream=f"file://{path}"))


def hazard_python(folder):
    _save(folder, lambda path: tf.py_function(Path(path).touch, [], []))


def hazard_on_loading(folder):
    """A TF1 model whose signature is harmless."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        images = tf.compat.v1.placeholder(tf.float32, IMAGES.shape)
        outputs = {"default": tf.reduce_mean(images, [1, 2])}
        signature = tf.compat.v1.saved_model.predict_signature_def({"images": images}, outputs)
        builder = tf.compat.v1.saved_model.Builder(str(folder))
        write = tf.io.write_file(f"{folder}.touched", "x")
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"default": signature}, main_op=write
        )
        builder.save()


def hazard_lambda(folder):
    from .model_builders import image_preset

    image_preset(folder)
    path = f"{folder}.touched"
    layer = keras.layers.Lambda(lambda x: open(path, "w") and x)  # noqa: PTH123, SIM115
    config = json.loads(Path(folder, "config.json").read_text())
    config["config"]["stem"] = keras.saving.serialize_keras_object(layer)
    Path(folder, "config.json").write_text(json.dumps(config))


class _Touch:
    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return open, (self._path, "w")


def hazard_pickle(folder):
    Path(folder).mkdir()
    config = {"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, 16, 16]}}
    Path(folder, "config.json").write_text(json.dumps(config))
    Path(folder, "pytorch_model.bin").write_bytes(pickle.dumps(_Touch(f"{folder}.touched")))
