"""TF1 `hub.Module` models and plain TF1 SavedModels, for images and for text."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..weights import Weight
from .model import (
    ImageEncoder,
    Model,
    ModelRequest,
    Tensors,
    TextEncoder,
    image_size_for,
    no_task_fits,
    pool,
)
from .sharding import is_large, shard_rows
from .signatures import as_pixels, describe_inputs, pick_output, takes_images, takes_texts
from .tf1_files import (
    MetaGraph,
    asset_paths,
    attached_image_size,
    declared_variables,
    read_meta_graphs,
    read_tables,
    read_variables,
)
from .tf1_graph import VARIABLE_OPS, Graph, Stored, node_of

# A classification module's default signature gives logits; its features make a better start.
SIGNATURE_NAMES = ("image_feature_vector", "default", "serving_default")
NAMES_IN_A_WARNING = 8
_PARSERS = ("ParseExample", "ParseExampleV2", "DecodeJpeg", "DecodePng", "DecodeImage")


def recognises(folder: Path) -> bool:
    if not (folder / "saved_model.pb").is_file():
        return False
    return not any(each.HasField("object_graph_def") for each in read_meta_graphs(folder))


def load(request: ModelRequest) -> Model:
    # The graph for training updates batch-norm statistics and draws its own dropout, so the graph
    # for inference is the one that is tuned. It has the fewest tags: none, or "serve".
    meta_graphs = sorted(
        read_meta_graphs(request.folder),
        key=lambda each: (_is_for_training(each), len(each.meta_info_def.tags)),
    )
    signatures = meta_graphs[0].signature_def
    names = [name for name in (*SIGNATURE_NAMES, *sorted(signatures)) if name in signatures]
    inputs = [[*map(_spec, signatures[name].inputs.values())] for name in names]
    for name, specs in zip(names, inputs, strict=True):
        if len(specs) == 1 and takes_texts(specs[0]):
            return _TextModule(request, meta_graphs, signatures[name])
        if len(specs) == 1 and takes_images(specs[0]):
            return _ImageModule(request, meta_graphs, signatures[name])
    raise no_task_fits(describe_inputs(inputs[:1]))


def _is_for_training(meta_graph: MetaGraph) -> bool:
    return "train" in meta_graph.meta_info_def.tags


def _spec(tensor_info: Any) -> tf.TensorSpec:
    dtype = tf.as_dtype(tensor_info.dtype or tf.variant).base_dtype  # A composite has none.
    return tf.TensorSpec(tf.TensorShape(tensor_info.tensor_shape), dtype, tensor_info.name or None)


class _Module(Model):
    format = "tf1"

    def __init__(
        self, request: ModelRequest, meta_graphs: Sequence[MetaGraph], signature: Any
    ) -> None:
        super().__init__()
        meta_graph = meta_graphs[0]
        [self._input] = map(_spec, signature.inputs.values())
        output = pick_output({name: _spec(each) for name, each in signature.outputs.items()})
        fed = node_of(self._input.name)
        graph = Graph(meta_graph.graph_def, [output.name], [fed])
        if graph.used_nodes(*_PARSERS):
            raise no_task_fits("encoded records or files")
        self._variables: dict[str, Stored] = {}
        self._make_variables(request, meta_graph, graph)
        paths = asset_paths(request.folder, meta_graph)
        contents = read_tables(graph, paths)
        with request.scope():  # Under parameter servers, each worker then has its own copy.
            tables = {name: _table(*each) for name, each in contents.items()}
        assets = {name: tf.saved_model.Asset(paths[name]) for name in graph.used & paths.keys()}
        self.kept += [*tables.values(), *assets.values()]

        def run(inputs: tf.Tensor) -> tf.Tensor:
            given = {
                **self._variables,
                **{name: table.resource_handle for name, table in tables.items()},
                **{name: tf.identity(asset) for name, asset in assets.items()},
                fed: inputs,
            }
            [outputs] = graph.replay(given)
            return pool(tf.ensure_shape(outputs, output.shape))

        # Replayed operations are on no tape, but a function of them is.
        self._run = tf.function(run, autograph=False)
        self._penalties = self._find_penalties(
            next(filter(_is_for_training, meta_graphs), meta_graph)
        )

    def regularization_losses(self) -> list[tf.Tensor]:
        return self._penalties()

    def _make_variables(self, request: ModelRequest, meta_graph: MetaGraph, graph: Graph) -> None:
        nodes = [node.name for node in graph.used_nodes(*VARIABLE_OPS)]
        trainable = declared_variables(meta_graph, "trainable_variables")
        servers, looked_up = request.embedding_devices, graph.looked_up()
        for name, value in read_variables(request.folder, meta_graph, nodes):
            tuned = name in trainable and name not in graph.before_loops
            tuned = tuned and value.dtype == "float32"
            with request.scope():
                if tuned and len(servers) > 1 and name in looked_up and is_large(value):
                    parts = shard_rows(value, servers)
                else:
                    parts = [tf.Variable(value, trainable=tuned)]
            self._variables[name] = Stored(parts, graph.nodes[name].op == "VarHandleOp")
            self.kept += parts
            if tuned:
                self.weights.append(Weight(f"backbone/{name}", parts))
        if frozen := [name for name in nodes if name in trainable and name in graph.before_loops]:
            self.warnings.append(
                f"No gradient passes a TF1 loop, so the weights in or before one stay frozen: "
                f"{_list_names(frozen)}."
            )

    def _find_penalties(self, meta_graph: MetaGraph) -> Callable[[], list[tf.Tensor]]:
        """Those on tuned weights alone. Others need an input, or a layer that is not used."""
        declared = meta_graph.collection_def["regularization_losses"].node_list.value
        if not declared:
            return list
        tuned = {name for name, each in self._variables.items() if each.parts[0].trainable}
        everything = Graph(meta_graph.graph_def, declared)

        def is_on_tuned_weights(loss: str) -> bool:
            nodes = [everything.nodes[name] for name in everything.upstream_of([loss])]
            sources = {node.name for node in nodes if node.op in (*VARIABLE_OPS, "Placeholder")}
            return bool(sources) and sources <= tuned

        graph = Graph(meta_graph.graph_def, [*filter(is_on_tuned_weights, declared)])
        penalties: Callable[[], list[tf.Tensor]] = tf.function(
            lambda: graph.replay(self._variables), autograph=False
        )
        return penalties


def _table(keys: Any, values: Any) -> tf.lookup.StaticHashTable:
    with tf.device("CPU:0"):
        pairs = tf.lookup.KeyValueTensorInitializer(tf.constant(keys), tf.constant(values))
        # Each lookup in the graph brings its own default.
        return tf.lookup.StaticHashTable(pairs, tf.zeros([], pairs.value_dtype))


def _list_names(names: Collection[str]) -> str:
    shown, more = sorted(names)[:NAMES_IN_A_WARNING], len(names) - NAMES_IN_A_WARNING
    return ", ".join(shown) + (f" and {more} more" if more > 0 else "")


class _ImageModule(_Module, ImageEncoder):
    def __init__(
        self, request: ModelRequest, meta_graphs: Sequence[MetaGraph], signature: Any
    ) -> None:
        super().__init__(request, meta_graphs, signature)
        shape = self._input.shape[1:3].as_list()
        attached = None in shape and not request.image_size and attached_image_size(meta_graphs[0])
        self.size = attached or image_size_for(shape, request.image_size)

    def __call__(self, images: tf.Tensor) -> tf.Tensor:
        return self._run(as_pixels(images, self._input.dtype))


class _TextModule(_Module, TextEncoder):
    def __call__(self, inputs: Tensors) -> tf.Tensor:
        return self._run(inputs["text"][:, None] if self._input.shape.rank == 2 else inputs["text"])
