"""Reads an ONNX file into one plain form, and reads and copies its nodes."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from opconform.conformance.core.errors import UsageError
from opconform.conformance.verify.load.graph import Values

_MOST_BYTES = 2**31 - 2**24  # of a protocol buffer


def read_model(path: Path) -> Any:
    """Returns a model with external data loaded, functions inlined, weights dense and its nodes in order."""
    model = onnx.load(path, format="protobuf")
    graph = model.graph
    if not graph.node or not graph.output:
        raise UsageError("it holds no graph")
    dense_bytes = sum(4 * np.prod(each.dims, dtype=float) for each in graph.sparse_initializer)
    if sum(each.ByteSize() for each in graph.initializer) + dense_bytes > _MOST_BYTES:
        raise UsageError("its weights are past the limit of 2 GiB")
    graph.initializer.extend(_dense(each, path.parent) for each in graph.sparse_initializer)
    del graph.sparse_initializer[:]
    _sort_nodes(graph)
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _dense(sparse: Any, folder: Path) -> Any:
    values, indices = (onnx.numpy_helper.to_array(each, str(folder)) for each in (sparse.values, sparse.indices))
    array = np.zeros(tuple(sparse.dims), values.dtype)
    if indices.ndim == 1:
        array.flat[indices] = values
    else:
        array[tuple(indices.T)] = values
    return onnx.numpy_helper.from_array(array, sparse.values.name)


def _sort_nodes(graph: Any) -> None:
    """ONNX Runtime takes nodes in any order, and its float16 converter leaves the casts at the end."""
    nodes, known = list(graph.node), {each.name for each in (*graph.input, *graph.initializer)}
    missing = [set(names_read_by(node)) - known for node in nodes]
    readers = defaultdict(list)
    for place, names in enumerate(missing):
        for name in names:
            readers[name].append(place)
    ready, order = [place for place, names in enumerate(missing) if not names], []
    while ready:
        order.append(place := heapq.heappop(ready))
        for name in nodes[place].output:
            for reader in readers.pop(name, ()):
                missing[reader].remove(name)
                if not missing[reader]:
                    heapq.heappush(ready, reader)
    for node, names in zip(nodes, missing, strict=True):
        if names:
            raise UsageError(f"the node {node.name or node.op_type} reads {min(names)}, which no earlier node gives")
    if order != sorted(order):
        del graph.node[:]
        graph.node.extend(nodes[place] for place in order)


def subgraphs(node: Any) -> Iterator[Any]:
    for each in node.attribute:
        yield from [each.g] if each.type == onnx.AttributeProto.GRAPH else each.graphs


def inner_nodes(node: Any) -> Iterator[Any]:
    """Yields the nodes of its subgraphs, at every depth."""
    for graph in subgraphs(node):
        for inner in graph.node:
            yield inner
            yield from inner_nodes(inner)


def names_read_by(node: Any) -> Iterator[str]:
    """Yields its inputs, and then what its subgraphs read from around them."""
    yield from filter(None, node.input)
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own |= {name for inner in graph.node for name in inner.output}
        yield from (name for inner in graph.node for name in names_read_by(inner) if name not in own)


def copied_node(node: Any, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None) -> Any:
    new = onnx.NodeProto()
    new.CopyFrom(node)
    new.input[:] = node.input if inputs is None else list(inputs)
    new.output[:] = node.output if outputs is None else list(outputs)
    return new


def node_with_attributes(node: Any, changes: Mapping[str, Any]) -> Any:
    """Returns a changed copy. None removes an attribute, and an `auto_pad` removes the changed `pads`."""
    if "pads" in changes and changes.get("auto_pad", "NOTSET") != "NOTSET":
        changes = {**changes, "pads": None}
    new = copied_node(node)
    del new.attribute[:]
    new.attribute.extend(each for each in node.attribute if each.name not in changes)
    new.attribute.extend(onnx.helper.make_attribute(*each) for each in changes.items() if each[1] is not None)
    return new


def value_infos(arrays: Values) -> list[Any]:
    describe, type_of = onnx.helper.make_tensor_value_info, onnx.helper.np_dtype_to_tensor_dtype
    return [describe(name, type_of(each.dtype), each.shape) for name, each in arrays.items()]
