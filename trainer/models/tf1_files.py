"""What a TF1 model keeps beside its graph: weights, vocabularies, assets and attachments."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import tensorflow as tf
from google.protobuf import empty_pb2, unknown_fields
from numpy.typing import NDArray
from tensorflow.core.framework import variable_pb2
from tensorflow.python.saved_model import loader_impl

from hubtune.errors import ErrorCode, Refusal

from .tf1_graph import Graph, node_of

MetaGraph: TypeAlias = tf.compat.v1.MetaGraphDef
_TABLE_FILLERS = ("InitializeTableV2", "InitializeTableFromTextFileV2", "LookupTableImportV2")


def read_meta_graphs(folder: Path) -> list[MetaGraph]:
    return list(loader_impl.parse_saved_model(str(folder)).meta_graphs)


def declared_variables(meta_graph: MetaGraph, collection: str) -> dict[str, Any]:
    """The VariableDef of each variable in a collection, by its node."""
    encoded = meta_graph.collection_def[collection].bytes_list.value
    return {node_of(d.variable_name): d for d in map(variable_pb2.VariableDef.FromString, encoded)}


def read_variables(
    folder: Path, meta_graph: MetaGraph, nodes: Sequence[str]
) -> Iterator[tuple[str, NDArray[Any]]]:
    prefix, declared = (
        str(folder / "variables/variables"),
        declared_variables(meta_graph, "variables"),
    )
    dtypes = tf.train.load_checkpoint(prefix).get_variable_to_dtype_map() if nodes else {}
    for node in nodes:
        # The parts of a partitioned variable are slices of one entry.
        part = declared.get(node, variable_pb2.VariableDef()).save_slice_info_def
        key, extent = part.full_name or node, ""
        if part.full_name:
            spans = ":".join(map("{},{}".format, part.var_offset, part.var_shape))
            extent = " ".join([*map(str, part.full_shape), spans])
        if key not in dtypes:
            raise _invalid(f"its checkpoint has no value for the variable {key}")
        with tf.device("CPU:0"):
            [value] = tf.raw_ops.RestoreV2(
                prefix=prefix, tensor_names=[key], shape_and_slices=[extent], dtypes=[dtypes[key]]
            )
        yield node, value.numpy()


def asset_paths(folder: Path, meta_graph: MetaGraph) -> dict[str, str]:
    """The file that each asset's node stands for."""
    paths = {}
    for tensor, path in loader_impl.get_asset_tensors("", meta_graph).items():
        relative = Path(path.decode())
        if relative.is_absolute() or ".." in relative.parts:
            raise _invalid(f"its asset {relative} is outside its folder")
        paths[node_of(tensor)] = str(folder / relative)
    return paths


def read_tables(graph: Graph, assets: Mapping[str, str]) -> dict[str, list[NDArray[Any]]]:
    """The keys and values of each lookup table, so that an export needs none of its files."""
    if not (tables := graph.used_nodes("HashTableV2")):
        return {}
    fillers = [
        name
        for name, node in graph.nodes.items()
        if node.op in _TABLE_FILLERS and graph.nodes[node_of(node.input[0])].op == "HashTableV2"
    ]
    needed = graph.upstream_of([*fillers, *(table.name for table in tables)])
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    with tf.Graph().as_default() as scratch, tf.compat.v1.Session(config=config) as session:
        graph_def = tf.compat.v1.GraphDef(node=[graph.nodes[name] for name in needed])
        graph_def.versions.producer = tf.version.GRAPH_DEF_VERSION
        tf.graph_util.import_graph_def(graph_def, name="")
        session.run(fillers, {f"{name}:0": assets[name] for name in needed & assets.keys()})
        contents = {
            table.name: tf.raw_ops.LookupTableExportV2(
                table_handle=scratch.get_tensor_by_name(f"{table.name}:0"),
                Tkeys=table.attr["key_dtype"].type,
                Tvalues=table.attr["value_dtype"].type,
            )
            for table in tables
        }
        return dict(session.run(contents))


def attached_image_size(meta_graph: MetaGraph) -> tuple[int, int] | None:
    """From `image_module_info`. tensorflow-hub no longer ships its messages, so go by number."""
    for encoded in meta_graph.collection_def["hub_module_attachments"].bytes_list.value:
        attachment = _fields(encoded)  # 1 is the key, 2 the value.
        if attachment.get(1) == b"image_module_info":
            size = _fields(_fields(attachment.get(2, b"")).get(1, b""))  # Height, then width.
            return (size[1], size[2]) if size.keys() >= {1, 2} else None
    return None


def _fields(message: bytes) -> dict[int, Any]:
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return {field.field_number: field.data for field in fields}


def _invalid(why: str) -> Refusal:
    return Refusal(
        ErrorCode.INVALID_MODEL,
        f"The model cannot be loaded: {why}.",
        param="model",
        hint="Check that its files are whole.",
    )
