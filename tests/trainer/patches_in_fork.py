import keras
import tensorflow as tf

from hubtune.trainer import patches


def operations_of_a_slice_update():
    patches.update_slices_without_xla()
    update = tf.function(lambda: keras.ops.slice_update(tf.zeros([3]), [1], tf.ones([1])))
    return [each.type for each in update.get_concrete_function().graph.get_operations()]


def changed_layer():
    model = keras.Sequential([keras.Input((1,)), layer := keras.layers.Identity()])
    patches.replace_call(layer, lambda inputs: inputs + 1)
    patches.fix_config(layer, layer.get_config() | {"name": "fixed"})
    config = keras.saving.serialize_keras_object(layer)["config"]
    return float(model(tf.zeros([1, 1]))[0, 0]), config["name"]
