"""Gives a model and its export the same inputs, though they may differ in order, layout and dtype."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError
from opconform.conformance.verify.align.matching import layouts
from opconform.conformance.verify.load.exported import Declared, Exported
from opconform.conformance.verify.load.graph import Grid
from opconform.conformance.verify.load.sources import Source, seeded_inputs
from opconform.oracle import Shape

_MOST_REORDERED = 5


class Input(NamedTuple):
    array: Array  # as the source takes it
    name: str  # in the export
    order: tuple[int, ...]  # for each of the export's axes, the source's


def inputs_for(source: Source, export: Exported, arrays: Sequence[Array], shapes: Sequence[Shape]) -> list[Input]:
    """In the source's order. Given arrays and shapes are the source's."""
    count = len(export.declared)
    for what, given in (
        ("the source takes", source.declared),
        ("--input gives", arrays),
        ("--input-shape gives", shapes),
    ):
        if len(given) not in (0, count):
            raise UsageError(f"the export takes {count} input{'s' * (count != 1)}, but {what} {len(given)}")
    seeded = not arrays
    arrays = arrays or seeded_inputs(_declared(source, export), shapes)
    found = []
    for array, each in zip(arrays, _in_the_source_s_order(source, export, arrays), strict=True):
        order = _order(source, export, array, each)
        if order is None:
            wanted = [n or "any" for n in each.shape]
            raise UsageError(f"the export's input {_plain(each)} has the shape {wanted}, not {list(array.shape)}")
        if seeded and array.dtype.kind == "f" and (grid := _first_grid(export, each.name)):
            array = grid.real(grid.stored(_spread(array, *grid.ends))).astype(array.dtype)
        found.append(
            Input(array.astype(np.float32) if array.dtype == np.float64 != each.dtype else array, each.name, order)
        )
    return found


def _declared(source: Source, export: Exported) -> list[Declared]:
    """The source's own account of its inputs, with the export's sizes for any that it leaves open."""
    theirs = []
    for name, dtype, shape in export.declared:
        swaps = _is_channels_last(export, shape) and not source.channels_last
        order = layouts(len(shape))[2] if swaps else range(len(shape))
        real = "float" in dtype.name or name in export.graph.grids
        theirs.append(Declared(name, np.dtype(np.float32) if real else dtype, [shape[k] for k in order]))
    if not source.declared:
        return theirs
    return [
        own._replace(shape=[a or b for a, b in zip(own.shape, other.shape, strict=True)])
        if len(own.shape) == len(other.shape)
        else own
        for own, other in zip(source.declared, theirs, strict=True)
    ]


def _is_channels_last(export: Exported, shape: Sequence[int | None]) -> bool:
    """Some converters to LiteRT keep the source's layout."""
    return export.dialect == "tf" and len(shape) > 2 and (shape[-1] or np.inf) <= (shape[1] or np.inf)


def _in_the_source_s_order(source: Source, export: Exported, arrays: Sequence[Array]) -> Sequence[Declared]:
    """TensorFlow's converter reorders the inputs, but keeps their names."""
    if export.dialect != "tf" or len(arrays) > _MOST_REORDERED:
        return export.declared
    names = [each.name for each in source.declared] or [""] * len(arrays)

    def fit(declared: Sequence[Declared]) -> tuple[int, int]:
        shaped = sum(_order(source, export, *pair) is not None for pair in zip(arrays, declared, strict=True))
        return shaped, sum(f"_{name}:" in f"_{each.name}" for name, each in zip(names, declared, strict=True))

    return max(permutations(sorted(export.declared, key=_plain)), key=fit)


def _order(source: Source, export: Exported, array: Array, declared: Declared) -> tuple[int, ...] | None:
    orders = layouts(array.ndim)
    if array.ndim > 2 and _is_channels_last(export, declared.shape) and not source.channels_last:
        orders = [orders[1], *orders]
    for order in orders:
        sizes = [array.shape[k] for k in order]
        if not declared.shape or (len(sizes) == len(declared.shape) and all(map(_takes, declared.shape, sizes))):
            return order
    return None


def _takes(stated: int | None, size: int) -> bool:
    return stated in (None, size)


def _plain(declared: Declared) -> str:
    return declared.name.partition("#")[0]


def _first_grid(export: Exported, name: str) -> Grid | None:
    readers = [step.outputs[0] for step in export.graph.consumers.get(name, ()) if step.kind == "copy"]
    return next((export.graph.grids[each] for each in (name, *readers) if each in export.graph.grids), None)


def _spread(normal: Array, low: float, high: float) -> Array:
    """A quantized model is right only on the range that it was calibrated for."""
    return np.asarray((low + high) / 2 + normal * (high - low) / 8)
