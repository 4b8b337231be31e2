"""Makes samples of a second size from a given one, for an export with dynamic axes."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.exported import Exported
from opconform.conformance.verify.load.inputs import Input, Sample

Axis = tuple[int, int]  # the place of an input, and one of its axes in the source's layout


def untried_axes(export: Exported, samples: Sequence[Sample]) -> list[Axis]:
    """Returns the dynamic axes that have one size in every sample."""
    shapes = {each.name: each.shape for each in export.declared}
    axes = [
        (place, each.order[k])
        for place, each in enumerate(samples[0].inputs)
        for k, size in enumerate(shapes.get(each.name, ()))
        if size is None
    ]
    if any(len(each.inputs) != len(samples[0].inputs) for each in samples):
        return []
    return [(place, k) for place, k in axes if len({each.inputs[place].array.shape[k] for each in samples}) == 1]


def resized_samples(sample: Sample, axes: Sequence[Axis]) -> Iterator[Sample]:
    """Yields candidates, the best first. The source may not take them all."""
    batch, others = ([each for each in axes if (each[1] == 0) == first] for first in (True, False))
    tried = []
    for some in (list(axes), others, batch):
        for resize in (_smaller, _doubled):
            inputs = [_resized(each, place, some, resize) for place, each in enumerate(sample.inputs)]
            shapes = [list(each.array.shape) for each in inputs]
            if some and shapes not in tried:
                tried.append(shapes)
                label = f"a second size, {' and '.join(map(str, shapes))}"
                yield Sample(inputs, label, resized=True)


def _smaller(size: int) -> int:
    """Keeps the powers of two that divide it, as far as that can be done. A size of 1 grows."""
    return size - (size & -size) or size // 2 or 2 * size


def _doubled(size: int) -> int:
    return 2 * size


def _resized(input: Input, place: int, axes: Sequence[Axis], resize: Callable[[int], int]) -> Input:
    array = input.array
    for axis in (k for own, k in axes if own == place):
        size = resize(array.shape[axis])
        longer = np.concatenate([array, _varied(array)], axis) if size > array.shape[axis] else array
        array = longer.take(range(size), axis)
    return input._replace(array=array)


def _varied(array: Array) -> Array:
    """Equal rows would hide a node that mixes them. Integers may be indices or masks, and are left alone."""
    return np.roll(array, 1, -1) if array.dtype.kind == "f" and array.ndim > 1 else array
