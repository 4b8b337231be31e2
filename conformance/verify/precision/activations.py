"""A quantizer drops a Relu or a Clip whose work a range can do. In float32 it has to be there again."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
from onnx import helper

from opconform.conformance.verify.load.graph import Graph, QuantGrid
from opconform.conformance.verify.load.onnx_file import copied_node
from opconform.conformance.verify.precision.twin import Twin, Unit

_NEVER_NEGATIVE = ("Relu", "Clip", "Sigmoid", "HardSigmoid", "Softmax", "GlobalAveragePool")
_FIRST_OPSET_WITH_BOUNDS = 11


class _Clamp(NamedTuple):
    low: float
    high: float
    size: int  # of its result in the source


def put_activations_back(twin: Twin, recorded: Graph, source: Graph, wrong_guesses: Collection[str]) -> None:
    """Guesses an activation wherever the source has one of that size that holds the range, and notes it."""
    clamps = set(_clamps_of(source))
    for unit in (each for each in twin.switchable if each.op not in _NEVER_NEGATIVE):
        name = unit.writes[0]
        grid = twin.sites[name].grid if name in twin.sites and name not in wrong_guesses else None
        value = recorded.values.get(name, recorded.values.get(name.removesuffix("/real")))
        if grid and value is not None:
            fitting = [each for each in clamps if each.size == value.size and _range_fits_clamp(each, grid)]
            # A range that stops short of a Clip's top may as well be a Relu's.
            reached = [each for each in fitting if each.high <= grid.ends[1] + grid.scale]
            if fitting:
                _append_clamp(twin, unit, min(reached) if reached else max(fitting))


def _clamps_of(source: Graph) -> Iterator[_Clamp]:
    for step in source.steps:
        result = source.values.get(step.outputs[0]) if step.kind in ("relu", "clip") else None
        if result is None:
            continue
        bounds = [source.real(name).item() for name in source.constants(step) if source.values[name].size == 1]
        bounds = bounds or [step.attributes[name] for name in ("min", "max") if name in step.attributes]
        if step.kind == "relu" or bounds == [0]:
            yield _Clamp(0, np.inf, result.size)
        elif len(bounds) == 2 or step.op.lower() == "relu6":
            low, high = bounds or (0, 6)
            yield _Clamp(low, high, result.size)


def _range_fits_clamp(clamp: _Clamp, grid: QuantGrid) -> bool:
    low, high = grid.ends
    return abs(low - clamp.low) <= grid.scale / 2 and high <= clamp.high + grid.scale


def _append_clamp(twin: Twin, unit: Unit, clamp: _Clamp) -> None:
    name, last = unit.writes[0], unit.wide[-1]
    before, own = f"{name}/unclamped", f"{name}/activation"
    if clamp[:2] == (0, np.inf):
        node = helper.make_node("Relu", [before], [name], own)
    elif twin.export.opset < _FIRST_OPSET_WITH_BOUNDS:
        node = helper.make_node("Clip", [before], [name], own, min=float(clamp.low), max=float(clamp.high))
    else:
        bounds = {f"{name}/low": np.array(clamp.low, np.float32), f"{name}/high": np.array(clamp.high, np.float32)}
        twin.constants |= bounds
        node = helper.make_node("Clip", [before, *bounds], [name], own)
    unit.wide = [*unit.wide[:-1], copied_node(last, outputs=[before, *last.output[1:]]), node]
    twin.guessed[own] = name
