"""Finds masking constants such as -1e9, beside which every other element would count for nothing."""

import numpy as np

from opconform.conformance.core.arrays import Array

_LEAST_MASK = 100.0
_GAP_IN_OCTAVES = 4  # between a mask and the largest of the other elements
_HUGE = 1e6
SHALLOWEST_MASK = -9e3  # Older transformers add -10,000.
_CLAMPS = (-65504.0, -1e4)  # what converters to float16 make of a deeper mask


def masked_elements(array: Array) -> Array | None:
    """Marks the finite elements that lie far past all others and look like constants. None if there are none."""
    sizes = np.abs(array)
    if not array.size or np.fmax.reduce(sizes, None) < _LEAST_MASK:
        return None
    finite = np.isfinite(array)
    octaves = np.frexp(sizes[finite & (sizes > 0)])[1]
    occupied = np.flatnonzero(np.bincount(np.maximum(octaves, 0)))
    # The lowest gap comes first, so that masks of several depths are all found.
    for below, above in zip([-_GAP_IN_OCTAVES, *occupied], occupied, strict=False):
        if above - below > _GAP_IN_OCTAVES and 2.0**above > _LEAST_MASK:
            marked = finite & (sizes >= 2.0 ** (above - 1))
            shallow_among_zeros = below < 0 and array[marked].max() > SHALLOWEST_MASK
            if _looks_like_a_mask(array[marked], bool(marked.all())) and not shallow_among_zeros:
                return np.asarray(marked)
    return None


def _looks_like_a_mask(values: Array, are_all: bool) -> bool:
    """Scores may have been added to a mask. But a tensor of nothing but deep values of many sizes is no mask."""
    sizes = np.abs(values)
    level = sizes.min() >= 0.95 * sizes.max() and (values.size > 1 or values.max() < 0)
    return bool(level or sizes.min() >= _HUGE or (values.max() <= SHALLOWEST_MASK and not are_all))


def with_masks_restored(got: Array, right: Array, masked: Array | None) -> Array:
    """Puts the source's mask wherever the export has what float16 makes of it."""
    deep = np.isneginf(right) if masked is None else np.isneginf(right) | (masked & (right < _CLAMPS[0]))
    if not deep.any():
        return got
    clamped = (got <= 0.99 * _CLAMPS[0]) | (np.abs(got - _CLAMPS[1]) <= -0.01 * _CLAMPS[1])
    return np.where(deep & clamped, right, got)
