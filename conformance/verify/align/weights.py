"""Compares the weights of a convolution or a matrix product with the source's, in whatever layout they are."""

from collections.abc import Iterator
from itertools import permutations, product

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import rms
from opconform.conformance.verify.align.noise import BYTE, HALF, SINGLE


def weight_difference(ours: Array, theirs: Array, roundoff: float) -> tuple[str, str] | None:
    """A cause, and any remedy of its own. None if they agree, up to a factor for each channel, as folding gives."""
    limit = 4 * max(roundoff, 16 * SINGLE) if roundoff < BYTE else 0.03
    options = [(_misfit(ours, each), said, each) for said, each in _arrangements(theirs, ours.shape)]
    if not options:
        sizes = f"the shape {list(ours.shape)}, but the source's have {list(theirs.shape)}"
        return None if ours.size == theirs.size else (f"its weights have {sizes}", "")
    misfit, said, nearest = min(options, key=lambda each: (max(each[0], limit), bool(each[1])))
    if misfit <= limit:
        return (
            (f"its weights are the source's, but {said}", "undo that where the weights are converted") if said else None
        )
    misfit, _, nearest = min((each for each in options if not each[1]), key=lambda each: each[0], default=options[0])
    if np.array_equal(ours.astype(np.float16), ours) and misfit < 1e-3:
        return "its weights have been rounded to float16", "keep them in float32, or convert the whole model"
    far = abs(ours - nearest) > 10 * limit * rms(ours)
    changed, others_agree = np.count_nonzero(far), rms((ours - nearest)[~far]) <= limit * rms(ours)
    counted = others_agree and 0 < 2 * changed < ours.size
    some = f"{changed:,} of its {ours.size:,} weights differ" if counted else "its weights differ"
    return f"{some} from the source's, by {misfit:.2g} of their size", ""


def look_alike(ours: Array, theirs: Array) -> bool:
    """A quick test on one channel, which holds in any layout and with a normalization folded in."""

    def profiles(weights: Array) -> list[Array]:
        channels = (np.sort(abs(each.astype(float)), None) for each in (weights[0], weights[..., 0]))
        return [each / each[-1] for each in channels if each.size > 3 and each[0] < each[-1]]

    pairs = product(profiles(ours), profiles(theirs)) if ours.size == theirs.size > 0 else ()
    return any(a.size == b.size and np.allclose(a, b, rtol=0, atol=2 * HALF) for a, b in pairs)


def _arrangements(weights: Array, shape: tuple[int, ...]) -> Iterator[tuple[str, Array]]:
    """Each with what is amiss if the export has it. A kernel's axes may lie anywhere, but not in another order."""
    weights = weights.reshape([n for n in weights.shape if n > 1] or [1])
    wanted = tuple(n for n in shape if n > 1) or (1,)
    for order in permutations(range(weights.ndim)) if weights.ndim <= 5 else ():
        if (array := weights.transpose(order)).shape == wanted:
            usual = _is_a_layout(order)
            yield "" if usual else "with two of their axes swapped", array.reshape(shape)
            for flipped, said in _flips(array.shape) if usual else ():
                yield said, np.flip(array, flipped).reshape(shape)


def _is_a_layout(order: tuple[int, ...]) -> bool:
    """Among OIHW, OHWI, HWIO and the depthwise ones, the two axes of the kernel stay together and in order."""
    if len(order) < 4:
        return True
    usual = [
        (0, 1, 2, 3),
        (0, 2, 3, 1),
        (2, 3, 1, 0),
        (3, 0, 1, 2),
        (3, 2, 0, 1),
        (2, 0, 1, 3),
        (1, 2, 3, 0),
        (0, 3, 1, 2),
    ]
    return len(order) > 4 or order in usual


def _flips(shape: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], str]]:
    for k in range(len(shape)):
        if shape[k] == 3:
            yield (k,), "reversed along an axis of 3, as when BGR is taken for RGB"
        if shape[k : k + 2] == (shape[k],) * 2 and shape[k] < 16:
            yield (k, k + 1), "with each kernel flipped"


def _fitted(ours: Array, theirs: Array) -> Array:
    """With the best factor for each channel, which is the first axis, the second or the last."""
    fits = []
    for axis in {0, 1, ours.ndim - 1}:
        others = tuple(k for k in range(ours.ndim) if k != axis)
        ratios = (ours * theirs).sum(others, float, keepdims=True)
        ratios /= np.maximum(np.square(theirs).sum(others, float, keepdims=True), 1e-300)
        fits.append(theirs * ratios if ours.size > 2 * ours.shape[axis] else theirs)
    return min(fits, key=lambda each: rms(ours - each))


def _misfit(ours: Array, theirs: Array) -> float:
    return rms(ours - _fitted(ours, theirs)) / (rms(ours) or 1)
