"""Finds the weights or the bias of a node that differ, by running it again with the source's in their place."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import distance, rms
from opconform.conformance.verify.align.originals import arranged, folded_parameters, own_parameters
from opconform.conformance.verify.align.weights import weight_difference
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import SAME_CHECKPOINT, Stretch
from opconform.conformance.verify.load.graph import WEIGHTED, Step, is_real

_MOST_ARRANGEMENTS = 6


def mended_by_parameters(stretch: Stretch) -> Fault | None:
    for step, other in stretch.twins:
        if step.kind in WEIGHTED:
            fault = _of_a_weighted_node(stretch, step, other)
        else:
            fault = _of_a_normalization(stretch, step, other) if step.kind == "normalization" else None
        if fault:
            return fault
    return None


def _source_s_parameters(stretch: Stretch, other: Step) -> Iterator[tuple[Array, Array | None, bool]]:
    """Yields the weights, the bias, and whether a normalization is folded into them."""
    normalized = any(each.kind == "normalization" for each in stretch.theirs)
    if normalized and (both := folded_parameters(stretch.source, other)):
        yield *both, True
    if own := own_parameters(stretch.source, other):
        yield *own, False


def _bias_of(stretch: Stretch, step: Step) -> str | None:
    """Returns the name of its own bias, or of the one that an Add gives it."""
    graph = stretch.graph
    adds = [each for each in stretch.ours if each.kind == "add" and step.outputs[0] in each.inputs]
    return next((name for _, name in graph.real_constants([step, *adds]) if graph.values[name].ndim == 1), None)


def _of_a_weighted_node(stretch: Stretch, step: Step, other: Step) -> Fault | None:
    name, bias_name, values = stretch.graph.weights(step), _bias_of(stretch, step), stretch.graph.values
    if name is None or not is_real(values[name]):
        return None
    for weights, bias, folded in _source_s_parameters(stretch, other):
        new_bias = {}
        if bias is not None and bias_name and bias.shape == values[bias_name].shape:
            new_bias = {bias_name: bias.astype(values[bias_name].dtype)}
            if stretch.passes_with(new_bias):
                share = distance(stretch.graph.real(bias_name), bias) / (max(rms(values[bias_name]), rms(bias)) or 1)
                cause = f"its bias differs from the source's, by {share:.2g} of the size"
                return stretch.fault(cause, SAME_CHECKPOINT, step, other)
        elif bias is not None and not bias_name and _lacks_only(stretch, bias):
            cause = "the bias differs: the source adds one, and this node does not"
            return stretch.fault(cause, "give it the source's bias", step, other)
        for right in islice(arranged(weights, values[name].shape), _MOST_ARRANGEMENTS):
            for also in ({}, new_bias) if new_bias else ({},):
                if stretch.passes_with({name: right.astype(values[name].dtype), **also}):
                    cause, remedy = _difference(stretch, stretch.graph.real(name), right, folded)
                    return stretch.fault(cause + ", and its bias differs too" * bool(also), remedy, step, other)
    return None


def _lacks_only(stretch: Stretch, bias: Array) -> bool:
    got = stretch.got
    axes = [k for k in range(got.ndim) if got.shape[k] == bias.size]
    columns = (bias.reshape([-1 if k == axis else 1 for k in range(got.ndim)]) for axis in axes)
    return any(stretch.is_right(got + each) for each in columns)


def _difference(stretch: Stretch, ours: Array, right: Array, folded: bool) -> tuple[str, str]:
    if said := weight_difference(ours, right, stretch.measure.roundoff):
        return said[0], said[1] or SAME_CHECKPOINT
    large = np.abs(right) > rms(right) / 4
    factors = np.percentile(ours[large] / right[large], [1, 99]) if large.any() else ()
    span = " to ".join(dict.fromkeys(f"{each:.4g}" for each in factors))
    whose = "the source's with its normalization folded in" if folded else "the source's"
    return f"its weights are {whose}, but scaled by {span}", SAME_CHECKPOINT


def _of_a_normalization(stretch: Stretch, step: Step, other: Step) -> Fault | None:
    ours = [name for _, name in stretch.graph.real_constants([step])]
    theirs = [stretch.source.values[name] for _, name in stretch.source.real_constants([other])]
    values = stretch.graph.values
    if not ours or [values[name].shape for name in ours] != [each.shape for each in theirs]:
        return None
    if stretch.passes_with({name: each.astype(values[name].dtype) for name, each in zip(ours, theirs, strict=True)}):
        return stretch.fault("its scale, bias or statistics differ from the source's", SAME_CHECKPOINT, step, other)
    return None
