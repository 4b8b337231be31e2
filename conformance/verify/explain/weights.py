"""Finds the weights or the bias of a node that differ, by running it again with the source's in their place."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import along_axis, axis_orders, distance, unmasked_rms
from opconform.conformance.verify.align.noise import BYTE, SINGLE
from opconform.conformance.verify.align.originals import folded_parameters, own_parameters, transpositions
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import SAME_CHECKPOINT, Stretch
from opconform.conformance.verify.load.graph import WEIGHTED, Step, is_real

_MOST_ARRANGEMENTS = 6
# Between OIHW, OHWI, HWIO and the depthwise layouts, the two axes of the kernel stay together and in order.
_LAYOUTS = {(0, 1, 2, 3), (0, 2, 3, 1), (2, 3, 1, 0), (3, 0, 1, 2)}
_LAYOUTS |= {(3, 2, 0, 1), (2, 0, 1, 3), (1, 2, 3, 0), (0, 3, 1, 2)}


class _Fit(NamedTuple):
    misfit: float
    mistake: str  # how the source's weights were rearranged wrongly, if they were
    weights: Array


def wrong_parameters(stretch: Stretch) -> Iterator[Fault]:
    for step, other in stretch.matched_steps.items():
        if step.kind in WEIGHTED:
            yield from _wrong_weights_or_bias(stretch, step, other)
        elif step.kind == "normalization" and _passes_with_source_constants(stretch, step, other):
            yield stretch.fault("its scale, bias or statistics differ from the source's", SAME_CHECKPOINT, step, other)


def _source_parameters(stretch: Stretch, other: Step) -> Iterator[tuple[Array, Array | None, bool]]:
    """Yields the weights, the bias, and whether a normalization is folded into them."""
    normalized = any(each.kind == "normalization" for each in stretch.theirs)
    if normalized and (both := folded_parameters(stretch.source, other)):
        yield *both, True
    if own := own_parameters(stretch.source, other):
        yield *own, False


def _wrong_weights_or_bias(stretch: Stretch, step: Step, other: Step) -> Iterator[Fault]:
    graph, values = stretch.graph, stretch.graph.values
    if (name := graph.weights(step)) is None or not is_real(values[name]):
        return
    adds = [each for each in stretch.ours if each.kind == "add" and step.outputs[0] in each.inputs]
    bias_name = next((each for _, each in graph.real_constants([step, *adds]) if values[each].ndim == 1), None)
    for weights, bias, folded in _source_parameters(stretch, other):
        new_bias = {}
        if bias is not None and bias_name and bias.shape == values[bias_name].shape:
            new_bias = {bias_name: graph.stored(bias_name, bias)}
            if stretch.passes_with(new_bias):
                size = max(unmasked_rms(values[bias_name]), unmasked_rms(bias)) or 1
                share = distance(graph.real(bias_name), bias) / size
                cause = f"its bias differs from the source's, by {share:.2g} of the size"
                yield stretch.fault(cause, SAME_CHECKPOINT, step, other)
        elif bias is not None and not bias_name and _passes_with_bias_added(stretch, bias):
            cause = "the bias differs: the source adds one, and this node does not"
            yield stretch.fault(cause, "give it the source's bias", step, other)
        for right in islice(transpositions(weights, values[name].shape), _MOST_ARRANGEMENTS):
            new_weights = {name: graph.stored(name, right)}
            enough = stretch.passes_with(new_weights)
            if enough or (new_bias and stretch.passes_with(new_weights | new_bias)):
                cause, remedy = _describe_difference(graph.real(name), right, stretch.measure.roundoff, folded)
                yield stretch.fault(cause if enough else f"{cause}, and its bias differs too", remedy, step, other)


def _passes_with_bias_added(stretch: Stretch, bias: Array) -> bool:
    got = stretch.got
    axes = [k for k in range(got.ndim) if got.shape[k] == bias.size]
    return any(stretch.is_right(got + along_axis(bias, axis, got.ndim)) for axis in axes)


def _passes_with_source_constants(stretch: Stretch, step: Step, other: Step) -> bool:
    ours = [name for _, name in stretch.graph.real_constants([step])]
    theirs = [stretch.source.values[name] for _, name in stretch.source.real_constants([other])]
    if not ours or [stretch.graph.values[name].shape for name in ours] != [each.shape for each in theirs]:
        return False
    return stretch.passes_with({x: stretch.graph.stored(x, each) for x, each in zip(ours, theirs, strict=True)})


def _describe_difference(ours: Array, right: Array, roundoff: float, folded: bool) -> tuple[str, str]:
    """Returns the cause and the remedy, for weights that have the shape of the right ones."""
    limit = 4 * max(roundoff, 16 * SINGLE) if roundoff < BYTE else 0.03
    options = [_Fit(_misfit(ours, each), mistake, each) for mistake, each in _rearrangements(right)]
    best = min(options, key=lambda each: (max(each.misfit, limit), bool(each.mistake)), default=None)
    if best and best.misfit <= limit and best.mistake:
        return f"its weights are the source's, but {best.mistake}", "undo that where the weights are converted"
    if not best or best.misfit <= limit:
        large = np.abs(right) > unmasked_rms(right) / 4
        factors = np.percentile(ours[large] / right[large], [1, 99]) if large.any() else ()
        span = " to ".join(dict.fromkeys(f"{each:.4g}" for each in factors))
        whose = "the source's with its normalization folded in" if folded else "the source's"
        return f"its weights are {whose}, but scaled by {span}", SAME_CHECKPOINT
    misfit, _, nearest = min((each for each in options if not each.mistake), key=lambda each: each.misfit)
    if np.array_equal(ours.astype(np.float16), ours) and misfit < 1e-3:
        return "its weights have been rounded to float16", "keep them in float32, or convert the whole model"
    noise = limit * unmasked_rms(ours)
    far = abs(ours - nearest) > 10 * noise
    few = 0 < 2 * far.sum() < ours.size and unmasked_rms((ours - nearest)[~far]) <= noise
    some = f"{far.sum():,} of its {ours.size:,} weights differ" if few else "its weights differ"
    return f"{some} from the source's, by {misfit:.2g} of their size", SAME_CHECKPOINT


def _rearrangements(weights: Array) -> Iterator[tuple[str, Array]]:
    """Yields each transposition and flip that keeps the shape, with what is amiss if the export has it."""
    squeezed = weights.reshape([n for n in weights.shape if n > 1] or [1])
    for order in axis_orders(squeezed.ndim):
        if (array := squeezed.transpose(order)).shape != squeezed.shape:
            continue
        if len(order) == 4 and order not in _LAYOUTS:
            yield "with two of their axes swapped", array.reshape(weights.shape)
        else:
            yield from ((mistake, np.flip(array, axes).reshape(weights.shape)) for axes, mistake in _flips(array.shape))


def _flips(shape: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], str]]:
    yield (), ""
    for k in range(len(shape)):
        if shape[k] == 3:
            yield (k,), "reversed along an axis of 3, as when BGR is taken for RGB"
        if shape[k : k + 2] == (shape[k],) * 2 and shape[k] < 16:
            yield (k, k + 1), "with each kernel flipped"


def _misfit(ours: Array, theirs: Array) -> float:
    """Returns the relative error left by the best factor for each channel: the first, the second or the last axis."""
    errors = []
    for axis in {0, 1, ours.ndim - 1}:
        others = tuple(k for k in range(ours.ndim) if k != axis)
        ratios = (ours * theirs).sum(others, float, keepdims=True)
        ratios /= np.maximum(np.square(theirs).sum(others, float, keepdims=True), 1e-300)
        errors.append(unmasked_rms(ours - (theirs * ratios if ours.size > 2 * ours.shape[axis] else theirs)))
    return min(errors) / (unmasked_rms(ours) or 1)
