"""A task's network as an ONNX graph, whose batch and length are free."""

from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx import helper, numpy_helper

from ...patches import keep_onnx_reshapes
from ..export import Portable

OPSET = 17

keep_onnx_reshapes()
# Freezing the graph complains of the tokenizer's tables, which the network does not use.
tf.get_logger().addFilter(lambda record: "table_initializer" not in record.getMessage())


def converted(portable: Portable) -> onnx.ModelProto:
    names = [each.name for each in portable.inputs]
    function = tf.function(
        lambda *inputs: portable.network(dict(zip(names, inputs, strict=True))), autograph=False
    )
    model: onnx.ModelProto = tf2onnx.convert.from_function(
        function, portable.inputs, OPSET, custom_op_handlers={"Erfc": (_through_erf, [])}
    )[0]
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    for each in [each for each in graph.input if each.name not in used]:
        graph.input.remove(each)
    for name, value in portable.defaults.items():
        graph.initializer.append(numpy_helper.from_array(value, name))
    for each in graph.input:
        if each.name not in portable.defaults:
            _name_free_sides(each, "rows" if portable.about.get("embeds_apart") else "batch")
    for each in graph.output:
        each.type.tensor_type.shape.dim[0].dim_param = "batch"
    # The converter names TensorFlow's own set of operations, even where none is left.
    del model.opset_import[:]
    model.opset_import.append(helper.make_opsetid("", OPSET))
    onnx.checker.check_model(model)
    return model


def _name_free_sides(value: onnx.ValueInfoProto, first: str) -> None:
    for side, name in zip(value.type.tensor_type.shape.dim, (first, "length"), strict=False):
        if not side.dim_value:
            side.dim_param = name


def _through_erf(graph: Any, node: Any, name: str, _: Any) -> None:
    """TensorFlow's GELU uses the complement of the error function, which ONNX lacks."""
    one = graph.make_const(f"{name}/one", np.array(1, np.float32))
    erf = graph.make_node("Erf", [node.input[0]])
    node.type, node.domain = "Sub", ""
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
