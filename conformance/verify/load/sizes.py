"""Makes samples of other sizes from the given ones, for an export with dynamic axes.

A size that tracing has fixed may show only on a larger input, or only on a batch of one. An axis that is taken for
another shows only if the two have different sizes.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.inputs import Sample

Axis = tuple[int, int]  # the place of an input, and one of its axes in the source's layout
Sizes = Mapping[Axis, int]

_LARGEST_STEP = 64


def untried_axes(export: Export, samples: Sequence[Sample]) -> dict[Axis, str]:
    """Returns the dynamic axes that have one size in every sample, each with its name in the export if it has one."""
    if any(len(each.inputs) != len(samples[0].inputs) for each in samples):
        return {}
    shapes = {each.name: each.shape for each in export.declared}
    return {
        (place, axis): export.axis_names.get((each.name, k), "")
        for place, each in enumerate(samples[0].inputs)
        for k, (axis, size) in enumerate(zip(each.order, shapes.get(each.name, ()), strict=False))
        if size is None and len({sample.inputs[place].array.shape[axis] for sample in samples}) == 1
    }


def larger_samples(samples: Sequence[Sample], axes: Mapping[Axis, str]) -> Iterator[Sample]:
    """Yields candidates, the best first. The source may need some axes to be equal, or to divide by more."""
    sizes = _sizes(samples[0], axes)
    by_name = _grown_apart(sizes, {axis: name or axis[1] for axis, name in axes.items()})
    by_place = _grown_apart(sizes, {axis: axis[1] for axis in axes})
    together = _grown_apart(sizes, dict.fromkeys(axes, 0))
    doubled = {axis: 2 * size for axis, size in sizes.items()}
    return _candidates(samples, [by_name, by_place, together, doubled], "a larger size")


def smaller_samples(samples: Sequence[Sample], axes: Mapping[Axis, str]) -> Iterator[Sample]:
    """Yields candidates, the best first. A size keeps the powers of two that divide it, as far as that can be done."""
    sizes = _sizes(samples[0], axes)
    cut = {axis: size - (size & -size) or size // 2 or size for axis, size in sizes.items()}
    batch_of_one = cut | {axis: 1 for axis in axes if axis[1] == 0}
    return _candidates(samples, [batch_of_one, cut], "a smaller size")


def _sizes(sample: Sample, axes: Mapping[Axis, str]) -> dict[Axis, int]:
    return {(place, k): sample.inputs[place].array.shape[k] for place, k in axes}


def _grown_apart(sizes: Sizes, groups: Mapping[Axis, Hashable]) -> dict[Axis, int]:
    """A batch grows by one. Each other group of axes grows by one step more than the group before it."""
    others = list(dict.fromkeys(group for axis, group in groups.items() if axis[1] != 0))
    steps = {axis: min(size & -size, _LARGEST_STEP) for axis, size in sizes.items()}  # a power of two that divides it
    growth = {axis: (others.index(groups[axis]) + 1) * steps[axis] if axis[1] else 1 for axis in sizes}
    return {axis: size + growth[axis] for axis, size in sizes.items()}


def _candidates(samples: Sequence[Sample], choices: Sequence[Sizes], label: str) -> Iterator[Sample]:
    """Changes all the axes, and then all but the batch, and then only the batch."""
    first, last = samples[0].inputs, samples[-1].inputs
    tried = [[list(each.array.shape) for each in first]]
    for changes_batch, changes_others in ((True, True), (False, True), (True, False)):
        for sizes in choices:
            inputs = list(first)
            for place, each in enumerate(first):
                own = {k: size for (owner, k), size in sizes.items() if owner == place}
                own = {k: size for k, size in own.items() if (changes_others if k else changes_batch)}
                inputs[place] = each._replace(array=_resized(each.array, last[place].array, own))
            if (shapes := [list(each.array.shape) for each in inputs]) not in tried:
                tried.append(shapes)
                yield Sample(inputs, f"{label}, {' and '.join(dict.fromkeys(map(str, shapes)))}", resized=True)


def _resized(array: Array, other: Array, sizes: Mapping[int, int]) -> Array:
    """Cuts or grows an array. A batch grows by `other`, since a repeat would hide a node that mixes rows."""
    if not array.size:
        return array
    if other.shape != array.shape or np.array_equal(other, array):
        other = _mirrored_and_scaled(array)
    for axis, size in sorted(sizes.items()):
        if axis and np.isin(array, [array.min(), array.max()]).all():
            array = _resized_mask(array, axis, size)
        else:
            longer = np.concatenate([array, _mirrored_and_scaled(array) if axis else other], axis)
            array = longer.take(range(size), axis, mode="wrap")
    return array


def _resized_mask(mask: Array, axis: int, size: int) -> Array:
    """Keeps the padding at one end, and no row all padding, since fused kernels count on both."""
    head = mask.take(range(size), axis, mode="clip")
    if size >= mask.shape[axis] or np.array_equal(head.max(axis), mask.max(axis)):
        return head
    return mask.take(range(-size, 0), axis)


def _mirrored_and_scaled(array: Array) -> Array:
    """Returns other values of the same kind. Whole numbers may be indices or masks, and are left alone."""
    if array.dtype.kind != "f" or np.array_equal(array, array.round()):
        return array
    return np.asarray(np.flip(array, -1) * 0.75, array.dtype)
