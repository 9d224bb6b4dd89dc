"""A model is a program. Refuse one that could write files or run Python, before any of it loads."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorflow.python.saved_model import loader_impl

from hubtune.errors import ErrorCode, Refusal

_CALL_PYTHON = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_WRITE_FILES = {
    *("WriteFile", "Save", "SaveV2", "SaveSlices", "MergeV2Checkpoints"),
    *("CreateSummaryFileWriter", "CreateSummaryDbWriter"),
    *("DatasetToTFRecord", "ExperimentalDatasetToTFRecord", "SaveDataset", "SaveDatasetV2"),
    *("SnapshotDataset", "SnapshotDatasetV2", "CacheDataset", "CacheDatasetV2", "DistributedSave"),
    *("SqlDataset", "ExperimentalSqlDataset"),
    *("DebugIdentity", "DebugIdentityV2", "DebugIdentityV3", "DebugNanCount"),
    *("DebugNumericSummary", "DatasetFromGraph"),  # The last runs a graph that cannot be read here.
}
_RUN_ON_LOADING = ("InitializeTable", "LookupTableImport")
_KERAS_PROGRAMS = ("Lambda", "__lambda__", "TorchModuleWrapper", "TFSMLayer")


def refuse_unsafe(folder: Path, param: str) -> None:
    if fault := next(_faults(folder), None):
        raise Refusal(
            ErrorCode.UNSAFE_MODEL,
            f"The {param} is not loaded, because {fault}.",
            param=param,
            hint="Choose another, or export it again without that.",
        )


def _faults(folder: Path) -> Iterator[str]:
    for file in sorted(folder.glob("*.json")):
        for name in _keras_programs(file):
            yield f"its {file.name} has a Keras {name.strip('_')}, which runs code of its own"
    if any(folder.glob("saved_model.pb*")):
        for meta_graph in loader_impl.parse_saved_model(str(folder)).meta_graphs:
            for op in _runnable_hazards(meta_graph):
                effect = "calls Python" if op in _CALL_PYTHON else "can write files"
                yield f"it has the operation {op}, which {effect}"


def _keras_programs(file: Path) -> list[str]:
    names = []

    def note(config: dict[str, Any]) -> None:
        if config.get("class_name") in _KERAS_PROGRAMS:
            names.append(config["class_name"])

    with suppress(ValueError):  # Keras cannot read it either.
        json.loads(file.read_bytes(), object_hook=note)
    return names


def _runnable_hazards(meta_graph: Any) -> Iterator[str]:
    """Every model has a saver that writes files, so only what can be called counts."""
    graph = meta_graph.graph_def
    bodies: defaultdict[str, list[Any]] = defaultdict(list)
    for function in graph.library.function:
        bodies[function.signature.name] += function.node_def
    nodes = [*_upstream(graph.node, _entry_points(meta_graph))]
    pending = [*_exposed_functions(meta_graph)]
    while nodes or pending:
        for node in nodes:
            if _is_hazard(node):
                yield node.op
            pending += [node.op, *_names_in(node.attr)]
        nodes = [node for name in set(pending) for node in bodies.pop(name, ())]
        pending = []


def _is_hazard(node: Any) -> bool:
    if node.op == "PrintV2" and "output_stream" in node.attr:
        return bool(node.attr["output_stream"].s.startswith(b"file://"))
    return node.op in _CALL_PYTHON or node.op in _WRITE_FILES


def _entry_points(meta_graph: Any) -> Iterator[str]:
    yield meta_graph.saver_def.restore_op_name
    for signature in meta_graph.signature_def.values():
        for output in signature.outputs.values():
            yield from _tensor_names(output)
    for name, collection in meta_graph.collection_def.items():
        if name != "summaries":
            yield from collection.node_list.value
    yield from (n.name for n in meta_graph.graph_def.node if n.op.startswith(_RUN_ON_LOADING))


def _tensor_names(tensor: Any) -> Iterator[str]:
    yield tensor.name
    yield from (name for _, name in tensor.coo_sparse.ListFields())
    for part in tensor.composite_tensor.components:
        yield from _tensor_names(part)


def _upstream(nodes: Iterable[Any], tensors: Iterable[str]) -> Iterator[Any]:
    by_name = defaultdict(list)
    for node in nodes:
        by_name[node.name].append(node)
    pending = list(tensors)
    while pending:
        for node in by_name.pop(pending.pop().lstrip("^").partition(":")[0], ()):
            pending += node.input
            yield node


def _exposed_functions(meta_graph: Any) -> Iterator[str]:
    """Those that Python can call, and those that TensorFlow may put in another's place."""
    objects, library = meta_graph.object_graph_def, meta_graph.graph_def.library
    yield from objects.concrete_functions
    for node in objects.nodes:
        yield from node.function.concrete_functions
        yield node.bare_concrete_function.concrete_function_name
    yield from (each.gradient_func for each in (*library.gradient, *library.registered_gradients))
    for function in library.function:
        yield from _names_in(function.attr)
        if "api_implements" in function.attr:
            yield function.signature.name


def _names_in(attributes: Mapping[str, Any]) -> Iterator[str]:
    for value in attributes.values():
        kind = value.WhichOneof("value")
        if kind == "s":
            yield value.s.decode(errors="replace")
        for function in [value.func] if kind == "func" else value.list.func:
            yield function.name
            yield from _names_in(function.attr)
