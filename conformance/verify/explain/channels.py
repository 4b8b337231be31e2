"""Finds a result that departs from the source's by one offset, or one factor, for each channel."""

from collections.abc import Sequence

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import rms
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import SAME_CHECKPOINT, Stretch
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step

_FEWEST_TO_FIT = 8  # any error fits fewer elements of a channel


def off_by_channel(stretch: Stretch) -> Fault | None:
    """Where an activation hides some elements, the others are fitted."""
    if stretch.got.shape != stretch.right.shape or stretch.got.ndim < 2:
        return None
    axis = -1 if stretch.alignment.export.dialect == "tf" or stretch.main.kind == "matmul" else 1
    got, right = (
        np.moveaxis(each, axis, 0).reshape(each.shape[axis], -1).astype(float) for each in (stretch.got, stretch.right)
    )
    if not (seen := (got != 0) & (right != 0)).any():
        return None
    limit = min(stretch.measure.allowed, stretch.measure.error / 4)  # a fit has to explain most of the error
    counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    ours, theirs = (
        np.where(seen, each - (each * seen).sum(axis=1, keepdims=True) / counts, 0) for each in (got, right)
    )
    if counts.max() < _FEWEST_TO_FIT or rms(theirs) <= limit:
        # There is nothing to fit, so the two biases themselves must account for the error.
        offsets = _bias(stretch.graph, stretch.ours, len(got)) - _bias(stretch.source, stretch.theirs, len(got))
        return _offset(stretch) if offsets.any() and rms(seen * (got - right - offsets)) <= limit else None
    if rms(ours - theirs) <= limit:
        return _offset(stretch)
    slopes = (ours * theirs).sum(axis=1, keepdims=True) / np.maximum(
        np.square(theirs).sum(axis=1, keepdims=True), 1e-300
    )
    return _scaled(stretch, slopes[seen.sum(axis=1) > 1]) if rms(ours - slopes * theirs) <= limit else None


def _bias(graph: Graph, steps: Sequence[Step], channels: int) -> Array:
    """What the steps add to each channel, as a column."""
    added = (graph.values[name] for step, name in graph.real_constants(steps) if step.kind in (*WEIGHTED, "add"))
    return sum((each[:, None] for each in added if each.shape == (channels,)), np.zeros((1, 1)))


def _offset(stretch: Stretch) -> Fault:
    what = "bias" if stretch.main.kind in (*WEIGHTED, "normalization") else "constant"
    return stretch.fault(f"each channel is off by a constant: the {what} differs", SAME_CHECKPOINT)


def _scaled(stretch: Stretch, factors: Array) -> Fault:
    ends = (f"{each:.5g}" for each in (factors.min(initial=np.inf), factors.max(initial=-np.inf)))
    span = " to ".join(dict.fromkeys(ends))
    if any(step.kind == "normalization" or "norm" in step.name.lower() for step in (*stretch.ours, *stretch.theirs)):
        cause = f"each channel is scaled, by {span}: the normalization's statistics, scale or epsilon differ"
        return stretch.fault(cause, f"{SAME_CHECKPOINT}, and check the epsilon")
    return stretch.fault(f"it is the source's result times {span}: a scale differs{stretch.suspects}", SAME_CHECKPOINT)
