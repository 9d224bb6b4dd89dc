"""What the tests of model formats run inside a process that has TensorFlow."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import tensorflow as tf

from hubtune.trainer.models import sharding
from hubtune.trainer.models.model import Capability, ModelRequest
from hubtune.trainer.models.registry import load_model
from hubtune.trainer.process import main
from hubtune.trainer.tasks.classification import features
from hubtune.trainer.training.devices import ParameterServers
from hubtune.trainer.weights import read_weights, variables_of

TEXTS = ["rain and snow today", "goal!", "", "the soup was unheard-of, very very good"]


def pretrained_weights(folder, preprocessor):
    request = ModelRequest(Path(folder), preprocessor and Path(preprocessor))
    return read_weights(load_model(request).weights)


def serve(folder, instances, are_files):
    inputs = [Path(each).read_bytes() for each in instances] if are_files else instances
    outputs = tf.saved_model.load(folder).signatures["serving_default"](inputs=tf.constant(inputs))
    return {
        "label": [each.decode() for each in outputs["label"].numpy()],
        "scores": outputs["scores"].numpy(),
    }


def beside_a_session(folder, tags, signature_name):
    """Outputs and gradients from the encoder, and from the original graph in a TF1 session."""
    encoder = load_model(ModelRequest(Path(folder)))
    if Capability.IMAGES in encoder.capabilities:
        inputs = np.random.default_rng(0).random([3, *encoder.size, 3], np.float32)
    else:
        inputs = TEXTS
    with tf.GradientTape() as tape:
        batch = tf.constant(inputs)
        outputs = encoder(batch if Capability.IMAGES in encoder.capabilities else {"text": batch})
        loss = tf.reduce_sum(outputs**2)
    gradients = tape.gradient(loss, variables_of(encoder.weights))
    ours = [outputs.numpy(), *(tf.convert_to_tensor(each).numpy() for each in gradients)]
    penalties = [float(each) for each in encoder.regularization_losses()]

    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph, v1.Session() as session:
        meta_graph = v1.saved_model.load(session, tags, folder)
        assets = {
            each.name: str(next(Path(folder, "assets").iterdir()))
            for each in v1.get_collection("asset_filepaths")
        }
        session.run(v1.tables_initializer(), assets)
        signature = meta_graph.signature_def[signature_name]
        [fed] = signature.inputs.values()
        output = signature.outputs.get("default") or signature.outputs["features"]
        outputs = graph.get_tensor_by_name(output.name)
        by_name = {f"backbone/{each.op.name}": each for each in v1.trainable_variables()}
        tuned = [by_name[weight.name] for weight in encoder.weights]
        gradients = map(tf.convert_to_tensor, tf.gradients(tf.reduce_sum(outputs**2), tuned))
        theirs = session.run([outputs, *gradients], {fed.name: inputs, **assets})
    names = ["outputs", *(weight.name for weight in encoder.weights)]
    return {
        "errors": {n: np.abs(a - b).max() for n, a, b in zip(names, ours, theirs, strict=True)},
        "smallest": min(np.abs(each).max() for each in theirs),
        "penalties": penalties,
        "weights": {
            name: np.sum(value**2) for name, value in read_weights(encoder.weights).items()
        },
    }


def trainer_that_logs_its_largest_tensors():
    """Logs the model's largest weight, and the largest tensor of each function sent to a worker."""
    submit, seen = ParameterServers._submit, set()

    def logged(self, function, arguments):
        if function not in seen:
            seen.add(function)
            graph = function.get_concrete_function().graph
            graphs = [graph, *(each.graph for each in graph._functions.values())]
            outputs = [out for each in graphs for op in each.get_operations() for out in op.outputs]
            size = max(each.shape.num_elements() or 0 for each in outputs)
            gathers = any(each.op.type == "ResourceGather" for each in outputs)
            print(f"largest tensor {size}, gathers {gathers}", file=sys.stderr, flush=True)
        return submit(self, function, arguments)

    def load(request):
        encoder = load_model(request)
        weight = max(encoder.weights, key=lambda each: each.size)
        places = [part.device for part in weight.parts]
        print(f"largest weight {weight.size} on {places}", file=sys.stderr, flush=True)
        return encoder

    ParameterServers._submit, features.load_model = logged, load
    main()


def beside_its_sharded_copy(folder, preprocessor):
    """The largest difference in outputs, penalties and gradients once the tables are sharded."""
    sharding.MIN_SHARDED_BYTES = 0
    request = ModelRequest(Path(folder), preprocessor and Path(preprocessor))
    results, parts = [], []
    for servers in ((), ("first", "second")):
        encoder = load_model(replace(request, embedding_devices=servers))
        with tf.GradientTape() as tape:
            outputs = encoder(encoder.tokenize([tf.constant(TEXTS)]))
            loss = tf.reduce_sum(outputs**2) + sum(encoder.regularization_losses())
        by_weight = [list(weight.parts) for weight in encoder.weights]
        gradients = tape.gradient(loss, by_weight, unconnected_gradients="zero")
        whole = [tf.concat([*map(tf.convert_to_tensor, each)], axis=0) for each in gradients]
        results.append([outputs, loss, *whole])
        parts.append(max(map(len, by_weight)))
    return parts, max(np.abs(a - b).max() for a, b in zip(*results, strict=True))
