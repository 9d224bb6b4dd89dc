"""A TF1 graph, replayed node by node into the function that is being traced.

`hub.load` makes variables that no strategy can copy, and reference variables that cannot be
trained. Replayed, the graph reads ordinary variables instead, and TensorFlow 2 differentiates it.
"""

import copy
import functools
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.saved_model import function_deserialization

VARIABLE_OPS = ("Variable", "VariableV2", "VarHandleOp")
CALL_OPS = ("PartitionedCall", "StatefulPartitionedCall")
_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_READS = ("Identity", "ReadVariableOp", "PlaceholderWithDefault")
_MODERN_OPS = {
    **{f"Ref{op}": op for op in ("Enter", "Exit", "Identity", "Merge", "NextIteration", "Switch")},
    **{op: f"{op}V2" for op in ("HashTable", "InitializeTable", "InitializeTableFromTextFile")},
    **{op: f"{op}V2" for op in ("LookupTableFind", "LookupTableSize")},
}
_LOOPS = "^loops"
"""Stands for all loops as one node. No real node can have this name."""


@dataclass(frozen=True)
class Stored:
    """A variable that is not yet read, so that a lookup can fetch only its rows."""

    parts: Sequence[tf.Variable]
    as_handle: bool = False

    def tensor(self) -> tf.Tensor:
        if self.as_handle:
            return self.parts[0].handle
        return self._guard(tf.concat([part.read_value() for part in self.parts], axis=0))

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        if len(self.parts) == 1:
            return self._guard(tf.gather(self.parts[0], ids))
        return tf.nn.embedding_lookup(list(self.parts), ids)

    @property
    def shape(self) -> list[int]:
        first = self.parts[0].shape.as_list()
        return first and [sum(part.shape[0] for part in self.parts), *first[1:]]

    def _guard(self, value: tf.Tensor) -> tf.Tensor:
        return value if self.parts[0].trainable else tf.stop_gradient(value)


Values = MutableMapping[str, Any]
"""By node: its outputs, each a tensor or `Stored`, indexed by port."""


def node_of(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]


def port_of(tensor: str) -> int:
    return int(tensor.partition(":")[2] or 0)


def _data_inputs(node: tf.compat.v1.NodeDef) -> list[str]:
    return [each for each in node.input if not each.startswith("^")]


def _reach(start: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        new = set(neighbours(pending.pop())) - found
        found |= new
        pending += new
    return found


def _tensor(value: Any) -> tf.Tensor:
    return value.tensor() if isinstance(value, Stored) else value


class Graph:
    """What `outputs` need, given the nodes named in `fed`.

    Outside loops, control edges are dropped: they hold assertions and updates of statistics.
    """

    def __init__(
        self, graph_def: tf.compat.v1.GraphDef, outputs: Sequence[str], fed: Sequence[str] = ()
    ) -> None:
        graph_def = copy.deepcopy(graph_def)
        self.nodes = {node.name: node for node in graph_def.node}
        self._outputs, self._fed = outputs, fed
        self._functions = function_deserialization.load_function_def_library(graph_def.library)
        self._functions_by_op = {each.name.decode(): each for each in self._functions.values()}
        for node in graph_def.node:
            if node.op in _MODERN_OPS:
                node.op = _MODERN_OPS[node.op]
                node.attr.pop("_output_shapes", None)  # A table's handle had another shape.
            node.device = ""
            node.attr.pop("_class", None)
            if self._functions:
                function_deserialization.fix_node_def(node, self._functions, "")
        self._needs = functools.cache(self._find_needs)
        self._loops = self._find_loops()
        self._loop_inputs = sorted(
            {
                each
                for name in self._loops
                for each in _data_inputs(self.nodes[name])
                if node_of(each) not in self._loops
            }
        )
        self.used = self.upstream_of(outputs) | self._loops
        self.before_loops = self.upstream_of(self._loop_inputs)
        """No gradient can reach these through a loop."""

    def upstream_of(self, tensors: Iterable[str]) -> set[str]:
        def sources(name: str) -> Iterable[str]:
            if name in self._fed:
                return ()
            inputs = self._loop_inputs if name in self._loops else self.nodes[name].input
            return [*map(node_of, inputs)]

        return _reach(map(node_of, tensors), sources)

    def used_nodes(self, *ops: str) -> list[tf.compat.v1.NodeDef]:
        return [node for name, node in self.nodes.items() if name in self.used and node.op in ops]

    def looked_up(self) -> set[str]:
        """The nodes whose rows are gathered."""

        def behind(name: str) -> list[str]:
            node = self.nodes[name]
            return [node_of(node.input[0])] if node.op in (*_READS, "Switch") else []

        return _reach([node_of(node.input[0]) for node in self.used_nodes(*_GATHERS)], behind)

    def replay(self, given: Mapping[str, Any]) -> list[tf.Tensor]:
        """`given` has a value for each fed node, variable, table and asset."""
        for function in self._functions.values():
            function.add_to_graph()
        values: Values = {name: [value] for name, value in given.items()}
        return [_tensor(self._evaluate(output, values)) for output in self._outputs]

    def _evaluate(self, tensor: str, values: Values) -> Any:
        pending = [node_of(tensor)]  # Not recursion: some networks are thousands of nodes deep.
        while pending:
            name = pending[-1]
            if name in values:
                pending.pop()
            elif missing := [each for each in self._needs(name) if each not in values]:
                pending += missing
            else:
                values[name] = self._replay_node(name, values)
        return values[node_of(tensor)][port_of(tensor)]

    def _find_needs(self, name: str) -> list[str]:
        if name == _LOOPS:
            return [*map(node_of, self._loop_inputs)]
        if name in self._loops:
            return [_LOOPS]
        node = self.nodes[name]
        if node.op == "Merge":
            return [node_of(switch) for each in node.input for switch in self._switches(each)]
        return [*map(node_of, _data_inputs(node))]

    def _replay_node(self, name: str, values: Values) -> Any:
        if name == _LOOPS:
            return self._run_loops([self._evaluate(each, values) for each in self._loop_inputs])
        if name in self._loops:
            return values[_LOOPS][name]
        node = self.nodes[name]
        if node.op == "Merge":
            return [self._choose_branch(node, values)]
        inputs = [self._evaluate(each, values) for each in _data_inputs(node)]
        if node.op == "Switch":
            return [inputs[0]] * 2
        if inputs and isinstance(stored := inputs[0], Stored):
            if node.op in _READS:
                return [replace(stored, as_handle=False) if node.op == "ReadVariableOp" else stored]
            if node.op in ("Shape", "VariableShape"):
                dtype = node.attr["out_type"].type if "out_type" in node.attr else tf.int32
                return [tf.constant(stored.shape, tf.as_dtype(dtype))]
            axis = tf.get_static_value(inputs[2]) if node.op == "GatherV2" else 0
            batched = "batch_dims" in node.attr and node.attr["batch_dims"].i
            if node.op in _GATHERS and axis == 0 and not batched:
                return [stored.rows(_tensor(inputs[1]))]
        return self._call(node, inputs)

    def _call(self, node: tf.compat.v1.NodeDef, inputs: list[Any]) -> Any:
        name = node.attr["f"].func.name if node.op in CALL_OPS else node.op
        # Inlined: as a bare node it has no gradient, and could not be given a sharded table.
        if function := self._functions_by_op.get(name):
            body, fed = function.graph, [each.op.name for each in function.graph.inputs]
            inlined = Graph(body.as_graph_def(), [each.name for each in body.outputs], fed)
            return inlined.replay(dict(zip(fed, inputs, strict=True)))
        attributes = {key: value for key, value in node.attr.items() if not key.startswith("_")}
        graph = tf.compat.v1.get_default_graph()
        return graph.create_op(
            node.op, [*map(_tensor, inputs)], name=node.name, attrs=attributes
        ).outputs

    def _switches(self, tensor: str) -> list[str]:
        """The outputs of Switch nodes through which values enter this tensor's branch."""

        def sources(each: str) -> list[str]:
            node = self.nodes[node_of(each)]
            if node.name in self._loops:
                return self._loop_inputs
            if node.op == "Switch":
                return []
            if node.op == "Merge":  # An inner cond: go on from what enters it.
                return [one for name in self._needs(node.name) for one in self.nodes[name].input]
            return _data_inputs(node) or node.input[-1:]  # A constant hangs on a control edge.

        found = _reach([tensor], sources)
        return sorted(each for each in found if self.nodes[node_of(each)].op == "Switch")

    def _choose_branch(self, merge: tf.compat.v1.NodeDef, values: Values) -> tf.Tensor:
        """A TF1 cond as a TF2 one, which has gradients without TF1's contexts."""

        def branch(tensor: str) -> Callable[[], tf.Tensor]:
            return lambda: _tensor(self._evaluate(tensor, ChainMap({}, values)))

        switch = self._switches(merge.input[0])[0]
        if_false, if_true = _data_inputs(merge)[:: -1 if port_of(switch) else 1]
        condition = _tensor(self._evaluate(self.nodes[node_of(switch)].input[1], values))
        return tf.__internal__.smart_cond.smart_cond(condition, branch(if_true), branch(if_false))

    def _find_loops(self) -> set[str]:
        """The nodes in loops and between them, with the tensor arrays that loops read and fill."""

        def sources(name: str) -> list[str]:
            return [] if name in self._fed else [*map(node_of, self.nodes[name].input)]

        used = _reach(map(node_of, self._outputs), sources)
        consumers = defaultdict(list)
        for name in used:
            for source in sources(name):
                consumers[source].append(name)
        edges = [
            name
            for name in used
            if (op := self.nodes[name].op) in ("Enter", "Exit") or op.startswith("TensorArray")
        ]
        return _reach(edges, sources) & _reach(edges, consumers.__getitem__)

    def _run_loops(self, inputs: Sequence[Any]) -> dict[str, dict[int, tf.Tensor]]:
        """As a function of their own behind a gradient stop: even frozen, they crash a gradient."""
        outside = [self.nodes[name] for name in self.used - self._loops]
        read = {*self._outputs, *(each for node in outside for each in _data_inputs(node))}
        wanted = sorted(each for each in read if node_of(each) in self._loops)
        graph_def = tf.compat.v1.GraphDef()
        graph_def.versions.producer = tf.version.GRAPH_DEF_VERSION
        for name in sorted(self._loops):
            node = graph_def.node.add()
            node.CopyFrom(self.nodes[name])
            node.input[:] = [
                each for each in node.input if each[0] != "^" or node_of(each) in self._loops
            ]

        def run(*tensors: tf.Tensor) -> Any:
            for function in self._functions.values():
                function.add_to_graph()
            mapping = {
                f"{node_of(name)}:{port_of(name)}": tensor
                for name, tensor in zip(self._loop_inputs, tensors, strict=True)
            }
            names = [f"{node_of(each)}:{port_of(each)}" for each in wanted]
            return tf.graph_util.import_graph_def(graph_def, mapping, names)

        with record.stop_recording():
            tensors = [*map(_tensor, inputs)]
            specs = [tf.TensorSpec(each.shape, each.dtype) for each in tensors]
            # Not tf.function, whose automatic control edges would cross into the loops.
            results = tf.compat.v1.wrap_function(run, specs)(*tensors)
        outputs: dict[str, dict[int, tf.Tensor]] = defaultdict(dict)
        for name, result in zip(wanted, results, strict=True):
            outputs[node_of(name)][port_of(name)] = tf.stop_gradient(result)
        return outputs
