"""The source's outputs on a sample, with what its graph says of their channels and their parts."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step
from opconform.conformance.verify.outputs.error import Expected

_DEEPEST = 12  # steps back from an output
_MOST_AXES = 5


def expected_outputs(source: Graph, channels_last: bool) -> list[Expected]:
    return [
        Expected(source.values[name], _parts(source, name, _DEEPEST), _channel_axes(source, name, channels_last))
        for name in source.outputs
    ]


def _main_input(graph: Graph, step: Step) -> str | None:
    names = [name for name in step.inputs if name in graph.activations and name in graph.values]
    return max(names, key=lambda name: graph.values[name].size, default=None)


def _channel_axes(graph: Graph, name: str, channels_last: bool) -> Sequence[int]:
    """Returns the axes as long as the channels of the last convolution or product. Tokens and pixels are not those."""
    shape, earlier = graph.values[name].shape, name
    usual = (1, -1) if len(shape) < 4 else (-1,) if channels_last else (1,)
    for _ in range(_DEEPEST):
        step = graph.producers.get(earlier)
        if step and step.kind in WEIGHTED and (result := graph.values[earlier]).ndim > 1:
            channels = result.shape[-1 if channels_last or step.kind == "matmul" else 1]
            return [axis for axis in range(1, len(shape)) if shape[axis] == channels] or usual
        if not step or not (earlier := _main_input(graph, step) or ""):
            break
    return usual


def _parts(graph: Graph, name: str, depth: int) -> Array | None:
    """Numbers each element by the concatenated tensor that it came from. None if there is no concatenation."""
    step, array = graph.producers.get(name), graph.values[name]
    if step is None or not depth or not array.size or step.kind in WEIGHTED:
        return None
    if step.kind == "concatenation" or step.op.lower() in ("stack", "pack"):
        return _joined_parts(graph, step, array, depth)
    before = _main_input(graph, step)
    if before is None or graph.values[before].size != array.size:
        return None
    parts = _parts(graph, before, depth - 1)
    if parts is None or (step.kind != "copy" and parts.shape == array.shape):
        return parts
    # The elements themselves show how a copy has moved them.
    for order in permutations(range(parts.ndim)) if parts.ndim <= _MOST_AXES else ():
        moved = graph.values[before].transpose(order).reshape(array.shape)
        if np.array_equal(moved.astype(array.dtype), array):
            return parts.transpose(order).reshape(array.shape)
    return None


def _joined_parts(graph: Graph, step: Step, array: Array, depth: int) -> Array | None:
    names = [name for name in step.inputs if name in graph.values and graph.values[name].size]
    names = [name for name in names if graph.values[name].ndim >= max(array.ndim - 1, 1)]
    pieces, count = [], 0
    for name in names:
        inner = _parts(graph, name, depth - 1) if len(names) <= _DEEPEST else None
        pieces.append(count + (np.zeros(graph.values[name].shape, np.int32) if inner is None else inner))
        count = int(pieces[-1].max()) + 1
    if len(pieces) < 2:
        return None
    join = np.concatenate if pieces[0].ndim == array.ndim else np.stack
    for axis in range(array.ndim):
        try:
            joined = join([graph.values[name] for name in names], axis)
        except ValueError:  # the shapes do not fit along this axis
            continue
        if joined.shape == array.shape and (joined == array).sum() >= (array == array).sum():
            return join(pieces, axis)
    return None
