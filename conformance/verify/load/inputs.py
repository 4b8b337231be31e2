"""Gives a model and its export the same inputs, though they may differ in order, layout and dtype."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import permutations, zip_longest
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError, at, unknown
from opconform.conformance.verify.align.matching import layouts
from opconform.conformance.verify.load.exported import Export, InputSpec
from opconform.conformance.verify.load.samples import UnboundSample
from opconform.conformance.verify.load.sources import Source, seeded_inputs
from opconform.oracle import Shape
from opconform.reports.text import listed, plural

_MOST_REORDERED = 5
_RANDOM_SAMPLES = 3


class Input(NamedTuple):
    array: Array  # as the source takes it
    name: str  # in the export; empty if the export does not take it
    order: tuple[int, ...]  # for each of the export's axes, the source's
    key: str = ""  # its name in the source, if it has one

    @property
    def is_transposed(self) -> bool:
        return self.order != tuple(sorted(self.order))


class Sample(NamedTuple):
    inputs: Sequence[Input]  # in the source's order
    label: str
    resized: bool = False  # It was made from another sample, to try another size.


class Slot(NamedTuple):
    """One of the source's inputs, and the export's that gets the same elements."""

    key: str
    declared: InputSpec | None


def samples_for(
    source: Source, export: Export, given: Sequence[UnboundSample], shapes: Sequence[Shape]
) -> list[Sample]:
    """Binds the given samples, or else makes random ones. Given arrays and shapes are in the source's layout."""
    if not given:
        return [_random_sample(source, export, shapes, seed) for seed in range(_RANDOM_SAMPLES)]
    samples = []
    for number, each in enumerate(given, 1):
        label = each.origin or f"sample {number}"
        with at(label) if len(given) > 1 else nullcontext():
            samples.append(Sample(_bind(source, export, each), label))
    return samples


def feeds_for(export: Export, inputs: Sequence[Input]) -> dict[str, Array]:
    """Returns the inputs in the export's layout and dtypes."""
    dtypes, feeds = {each.name: each.dtype for each in export.declared}, {}
    for each in (each for each in inputs if each.name):
        array, grid = each.array.transpose(each.order), export.graph.grids.get(each.name)
        with np.errstate(over="ignore"):
            stored = grid.stored(array) if grid and "float" in array.dtype.name else array
            feeds[each.name] = stored.astype(dtypes[each.name], order="C")
    return feeds


def binding_notes(export: Export, inputs: Sequence[Input]) -> Iterator[str]:
    labels = {each.name: each.label for each in export.declared}
    placed = [(place, each) for place, each in enumerate(inputs) if each.name and each.key != labels[each.name]]
    if placed and len(inputs) > 1:
        pairs = (f"{each.key or f'input {place + 1}'} to {labels[each.name]}" for place, each in placed)
        yield f"Inputs are bound by position, since their names differ: {listed(pairs, 6)}."
    for each in inputs:
        if not each.name:
            yield f"The export does not take the source's input {each.key}."
        elif each.is_transposed:
            yield f"The input {labels[each.name]} is given to the export with its axes in the order {list(each.order)}."


def _bind(source: Source, export: Export, given: UnboundSample) -> list[Input]:
    keys = [each.label for each in source.declared] or list(source.parameters)
    known = {*keys, *(each.label for each in export.declared)}
    named, positional = dict(given.named), []
    for array, hint in zip_longest(given.positional, given.hints):
        if hint in known and hint and hint not in named:
            named[hint] = array
        else:
            positional.append(array)
    if not named and len(export.declared) < len(positional) <= len(keys):
        # An exporter drops the inputs that are not used, and only names can tell which those were.
        if not {each.label for each in export.declared} <= set(keys):
            counts = f"the export takes {plural(len(export.declared), 'input')}, but --input gives {len(positional)}"
            raise UsageError(f"{counts}; if the exporter dropped one, export with the source's names as input_names")
        named, positional = dict(zip(keys, positional, strict=False)), []
    if not source.takes_kwargs and (strange := sorted(named.keys() - known)):
        raise unknown("input", strange[0], sorted(known))
    slots = _slots(source, export, [name for name in named if name in keys or name not in known])
    arrays = []
    for slot in slots:
        names = [name for name in (slot.key, slot.declared and slot.declared.label) if name and name in named]
        if names:
            arrays.append(named.pop(names[0]))
        elif positional:
            arrays.append(positional.pop(0))
        elif given.named:
            raise UsageError(f"--input does not give {slot.declared.label if slot.declared else slot.key}")
    if named:
        raise UsageError(f"--input gives {min(named)}, which is no input of the source or is given twice")
    if positional or len(arrays) < len(slots):
        count = len(given.positional) + len(given.named)
        raise UsageError(f"the export takes {plural(len(export.declared), 'input')}, but --input gives {count}")
    return _inputs(source, export, _reordered_by_shape(source, export, slots, arrays), arrays)


def _slots(source: Source, export: Export, wanted: Sequence[str] = ()) -> list[Slot]:
    """Pairs the two models' inputs, first by name and then in order. `wanted` are names that the user gave."""
    by_name = {each.label: each for each in export.declared}
    if source.declared:
        keys = [each.label for each in source.declared]
    else:
        # A module may have many optional parameters, and gets those that are named and then the first others.
        named = {*by_name, *wanted}
        spare = len(by_name) - len(named.intersection(source.parameters))
        fill = [key for key in source.parameters if key not in named][: max(spare, 0)]
        keys = [key for key in source.parameters if key in named or key in fill]
        others = [name for name in dict.fromkeys([*wanted, *by_name]) if name not in keys]
        missing = max(len(by_name) - len(keys), 0)
        if source.takes_kwargs:
            keys += others[:missing]
        elif source.takes_args:
            keys += [""] * missing
    left = [each for each in export.declared if each.label not in keys]
    unnamed = sum(key not in by_name for key in keys)
    if left and len(left) != unnamed:
        raise UsageError(f"the export takes {plural(len(by_name), 'input')}, but the source takes {len(keys)}")
    return [Slot(key, by_name.get(key) or (left.pop(0) if left else None)) for key in keys]


def _reordered_by_shape(
    source: Source, export: Export, slots: Sequence[Slot], arrays: Sequence[Array]
) -> Sequence[Slot]:
    """Tells inputs apart by shape where names say nothing, since TensorFlow's converter reorders them."""
    declared = [each.declared for each in slots if each.declared]
    if export.dialect != "tf" or not len(declared) == len(slots) <= _MOST_REORDERED:
        return slots

    def fit(order: Sequence[InputSpec]) -> tuple[int, int]:
        shaped = sum(_axis_order(source, export, *pair) is not None for pair in zip(arrays, order, strict=True))
        return sum(slot.key == each.label for slot, each in zip(slots, order, strict=True)), shaped

    return [Slot(slot.key, each) for slot, each in zip(slots, max(permutations(declared), key=fit), strict=True)]


def _inputs(source: Source, export: Export, slots: Sequence[Slot], arrays: Sequence[Array]) -> list[Input]:
    found = []
    for (key, declared), array in zip(slots, arrays, strict=True):
        if array.dtype == np.float64 and not (declared and declared.dtype == np.float64):
            array = array.astype(np.float32)
        if declared is None:
            found.append(Input(array, "", tuple(range(array.ndim)), key))
        elif (order := _axis_order(source, export, array, declared)) is not None:
            found.append(Input(array, declared.name, order, key))
        else:
            wanted = [n or "any" for n in declared.shape]
            raise UsageError(f"the export's input {declared.label} has the shape {wanted}, not {list(array.shape)}")
    return found


def _random_sample(source: Source, export: Export, shapes: Sequence[Shape], seed: int) -> Sample:
    slots = _slots(source, export)
    if len(shapes) not in (0, len(slots)):
        raise UsageError(f"the export takes {plural(len(slots), 'input')}, but --input-shape gives {len(shapes)}")
    declared = [_source_input_spec(source, export, *each) for each in zip_longest(source.declared, slots)]
    arrays = seeded_inputs(declared, shapes, seed)
    inputs = _inputs(source, export, _reordered_by_shape(source, export, slots, arrays), arrays)
    return Sample([_scaled_to_calibrated_range(export, each) for each in inputs], f"random sample {seed + 1}")


def _source_input_spec(source: Source, export: Export, own: InputSpec | None, slot: Slot) -> InputSpec:
    """Returns the source's own account of an input, with the export's sizes for any that it leaves open."""
    if slot.declared is None:
        assert own is not None
        return own
    name, dtype, shape = slot.declared[:3]
    swaps = _is_channels_last(export, shape) and not source.channels_last
    shape = [shape[k] for k in layouts(len(shape))[2]] if swaps else shape
    if own is None:
        real = "float" in dtype.name or name in export.graph.grids
        return InputSpec(slot.declared.label, np.dtype(np.float32) if real else dtype, shape)
    if len(own.shape) != len(shape):
        return own
    return own._replace(shape=[a or b for a, b in zip(own.shape, shape, strict=True)])


def _is_channels_last(export: Export, shape: Sequence[int | None]) -> bool:
    """Guesses from the shape, since some converters to LiteRT keep the source's layout."""
    return export.dialect == "tf" and len(shape) > 2 and (shape[-1] or np.inf) <= (shape[1] or np.inf)


def _axis_order(source: Source, export: Export, array: Array, declared: InputSpec) -> tuple[int, ...] | None:
    orders = layouts(array.ndim)
    if array.ndim > 2 and _is_channels_last(export, declared.shape) and not source.channels_last:
        orders = [orders[1], *orders]
    for order in orders:
        sizes = [array.shape[k] for k in order]
        fits = all(stated in (None, size) for stated, size in zip(declared.shape, sizes, strict=False))
        if fits and len(declared.shape) in (0, len(sizes)):
            return order
    return None


def _scaled_to_calibrated_range(export: Export, input: Input) -> Input:
    graph = export.graph
    copies = [step.outputs[0] for step in graph.consumers.get(input.name, ()) if step.kind == "copy"]
    grid = next((graph.grids[each] for each in (input.name, *copies) if each in graph.grids), None)
    if grid is None or input.array.dtype.kind != "f":
        return input
    low, high = grid.ends
    spread = np.asarray((low + high) / 2 + input.array * (high - low) / 8)
    return input._replace(array=grid.real(grid.stored(spread)).astype(input.array.dtype))
