"""Finds a constant that differs from the source's, by running the stretch again with another in its place."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import distance, unmasked_rms
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import SAME_CHECKPOINT, Stretch, is_close
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, is_real

_MOST_TRIALS = 24
_MOST_FITTED, _FITTING_STEPS = 8, 8
_FEWEST_TO_FIT = 16  # Any error fits fewer elements.


def wrong_scalars(stretch: Stretch) -> Iterator[Fault]:
    for step, other in stretch.matched_steps.items():
        names, theirs = _scalars(stretch.graph, step), _scalars(stretch.source, other)
        ours, right = [stretch.graph.real(x).item() for x in names], [stretch.source.real(x).item() for x in theirs]
        if step.kind == "mul" and ("div" in step.op.lower()) != ("div" in other.op.lower()):
            right = [1 / each for each in right if each]
        if not ours or len(ours) != len(right) or is_close(ours, right, stretch.measure.roundoff):
            continue
        if stretch.passes_with({x: _filled(stretch.graph, x, each) for x, each in zip(names, right, strict=True)}):
            has, needs = (" and ".join(f"{each:.6g}" for each in some) for some in (ours, right))
            if any(each.kind == "shape" for each in stretch.graph.steps_for(names)):
                cause = f"it works out {has} from a shape, where the source has {needs}"
                yield stretch.fault(cause, "check which axis it reads the size of", step, other)
            fault = stretch.fault(f"its constant is {has}, but the source's is {needs}", f"use {needs}", step, other)
            yield replace(fault, source_constants=theirs)


def wrong_constant(stretch: Stretch) -> Iterator[Fault]:
    for step, name, other, theirs in islice(_unequal_constants(stretch), _MOST_TRIALS):
        ours, right = stretch.graph.values[name], stretch.source.values[theirs]
        if not stretch.passes_with({name: right.reshape(ours.shape).astype(ours.dtype)}):
            continue
        is_bias = other.kind in (*WEIGHTED, "add") and right.ndim == 1
        what = "bias differs" if is_bias else "weights differ" if other.kind in WEIGHTED else "constant differs"
        share = distance(ours.ravel(), right.ravel()) / (max(unmasked_rms(ours), unmasked_rms(right)) or 1)
        cause = f"its {what} from the source's, by {share:.2g} of the size"
        makers = stretch.source.on_constants(stretch.source.steps_for([theirs]))
        for spatial in (each for each in makers if each.is_spatial):
            remedy = f"check how the exporter works out the {spatial.op}, and that the weights are the same"
            yield stretch.fault(f"{cause}; the source gets it from {spatial.op}", remedy, step, spatial)
        yield replace(stretch.fault(cause, SAME_CHECKPOINT, step, other), source_constants=[theirs])


def as_fixed_by_tracing(fault: Fault, source: Graph, on_another_sample: Graph) -> Fault | None:
    """Blames a wrong constant on tracing, if the source has another constant on another sample."""
    if [step.op for step in source.steps] != [step.op for step in on_another_sample.steps]:
        return None
    ours, theirs = source.values, on_another_sample.values
    if all(np.array_equal(ours[name], theirs.get(name, ours[name]), equal_nan=True) for name in fault.source_constants):
        return None
    cause = f"{fault.cause} on this sample, since the source works it out from each input"
    remedy = "compute it with tensors, without int(), float() or .item(), so that tracing does not fix it"
    return replace(fault, cause=cause, remedy=remedy)


def wrong_scalar_by_fitting(stretch: Stretch) -> Iterator[Fault]:
    """Fits each scalar in turn, for where one op has become many nodes and the source has no such constant."""
    graph = stretch.graph
    if stretch.got.shape != stretch.expected.shape or stretch.got.size < _FEWEST_TO_FIT or not stretch.theirs:
        return
    scalars = [(step, x) for step in stretch.unmatched_ours for x in _scalars(graph, step) if is_real(graph.values[x])]
    if fits := [(step, x, fit) for step, x in scalars[:_MOST_FITTED] if (fit := _fitted(stretch, x)) is not None]:
        step, name, number = fits[0]
        needs = f"it takes {number:.5g} to give the source's {stretch.source_ops}"
        others = "".join(f"; or else {each.name} takes {fit:.5g}" for each, _, fit in fits[1:])
        yield stretch.fault(
            f"its constant is {graph.real(name).item():.6g}, but {needs}{others}", f"use {number:.5g}", step
        )


def _fitted(stretch: Stretch, name: str) -> float | None:
    """Returns a value of one constant with which the stretch passes, by the secant method on its residual."""
    last, before = stretch.graph.real(name).item(), stretch.got.astype(float)
    number = last * 0.9 or 0.01
    for _ in range(_FITTING_STEPS):
        result = stretch.result_with({name: _filled(stretch.graph, name, number)})
        if result is None or result.shape != before.shape or not np.isfinite(result).all():
            number = (number + last) / 2
            continue
        change = (result - before).ravel()
        if not change.any():
            break
        step = (number - last) * float(change @ (stretch.expected - result).ravel() / (change @ change))
        last, before, number = number, result.astype(float), number + step
        if not np.isfinite(number):
            break
    return last if stretch.is_right(before) else None


def _filled(graph: Graph, name: str, number: float) -> Array:
    return graph.stored(name, np.full(graph.values[name].shape, number))


def _unequal_constants(stretch: Stretch) -> Iterator[tuple[Step, str, Step, str]]:
    """Yields each constant of ours with each of theirs that is as large but differs, and their readers."""
    ours = stretch.graph.real_constants(stretch.ours)
    for (step, name), (other, theirs) in product(ours, stretch.source.real_constants(stretch.theirs)):
        got, right = stretch.graph.values[name].ravel(), stretch.source.values[theirs].ravel()
        if got.size == right.size and not np.array_equal(got, right.astype(got.dtype)):
            yield step, name, other, theirs


def _scalars(graph: Graph, step: Step) -> list[str]:
    names = [name for name in graph.constants(step) if graph.holds_reals(name) and graph.values[name].size == 1]
    return [] if step.kind in WEIGHTED else names
