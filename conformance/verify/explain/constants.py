"""Finds a constant that differs from the source's, by running the stretch again with another in its place."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.matching import distance, rms
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.stretch import SAME_CHECKPOINT, Stretch, is_close
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, is_real

_MOST_TRIALS = 24
_MOST_FITTED, _FITTING_STEPS = 8, 8
_FEWEST_TO_FIT = 16  # Any error fits fewer elements.


def other_constants(stretch: Stretch) -> Fault | None:
    for step, other in stretch.twins:
        names, theirs = _numbers(stretch.graph, step), _numbers(stretch.source, other)
        ours, right = [stretch.graph.real(x).item() for x in names], [stretch.source.real(x).item() for x in theirs]
        if step.kind == "mul" and ("div" in step.op.lower()) != ("div" in other.op.lower()):
            right = [1 / each for each in right if each]
        if not ours or len(ours) != len(right) or is_close(ours, right, stretch.measure.roundoff):
            continue
        if stretch.passes_with({x: _stored(stretch.graph, x, each) for x, each in zip(names, right, strict=True)}):
            has, needs = (" and ".join(f"{each:.6g}" for each in some) for some in (ours, right))
            if any(each.kind == "shape" for each in stretch.graph.steps_for(names)):
                cause = f"it works out {has} from a shape, where the source has {needs}"
                return stretch.fault(cause, "check which axis it reads the size of", step, other)
            fault = stretch.fault(f"its constant is {has}, but the source's is {needs}", f"use {needs}", step, other)
            return replace(fault, source_constants=theirs)
    return None


def mended_by_a_constant(stretch: Stretch) -> Fault | None:
    for step, name, other, theirs in islice(_unequal_constants(stretch), _MOST_TRIALS):
        ours, right = stretch.graph.values[name], stretch.source.values[theirs]
        if not stretch.passes_with({name: right.reshape(ours.shape).astype(ours.dtype)}):
            continue
        is_bias = other.kind in (*WEIGHTED, "add") and right.ndim == 1
        what = "bias differs" if is_bias else "weights differ" if other.kind in WEIGHTED else "constant differs"
        share = distance(ours.ravel(), right.ravel()) / (max(rms(ours), rms(right)) or 1)
        cause = f"its {what} from the source's, by {share:.2g} of the size"
        makers = stretch.source.passive(stretch.source.steps_for([theirs]))
        if spatial := next((each for each in makers if each.call), None):
            remedy = f"check how the exporter works out the {spatial.op}, and that the weights are the same"
            return stretch.fault(f"{cause}; the source gets it from {spatial.op}", remedy, step, spatial)
        return replace(stretch.fault(cause, SAME_CHECKPOINT, step, other), source_constants=[theirs])
    return None


def as_fixed_by_tracing(fault: Fault, source: Graph, on_another_sample: Graph) -> Fault | None:
    """No constant is right if the source has another one on another sample."""
    if [step.op for step in source.steps] != [step.op for step in on_another_sample.steps]:
        return None
    ours, theirs = source.values, on_another_sample.values
    if all(np.array_equal(ours[name], theirs.get(name, ours[name]), equal_nan=True) for name in fault.source_constants):
        return None
    cause = f"{fault.cause} on this sample, since the source works it out from each input"
    remedy = "compute it with tensors, without int(), float() or .item(), so that tracing does not fix it"
    return replace(fault, cause=cause, remedy=remedy)


def mended_by_a_fitted_number(stretch: Stretch) -> Fault | None:
    """Where one op has become many nodes, the source has no constants to compare theirs with."""
    graph = stretch.graph
    if stretch.got.shape != stretch.right.shape or stretch.got.size < _FEWEST_TO_FIT or not stretch.theirs:
        return None
    numbers = [(step, x) for step in stretch.only_ours for x in _numbers(graph, step) if is_real(graph.values[x])]
    fits = [(step, x, fit) for step, x in numbers[:_MOST_FITTED] if (fit := _fitted(stretch, x)) is not None]
    if not fits:
        return None
    step, name, number = fits[0]
    source = " and ".join(dict.fromkeys(each.op for each in stretch.theirs))
    cause = f"its constant is {graph.real(name).item():.6g}, but it takes {number:.5g} to give the source's {source}"
    others = "".join(f"; or else {each.name} takes {fit:.5g}" for each, _, fit in fits[1:])
    return stretch.fault(cause + others, f"use {number:.5g}", step)


def _fitted(stretch: Stretch, name: str) -> float | None:
    """Returns a value of one constant with which the stretch passes, by the secant method on its residual."""
    last, before = stretch.graph.real(name).item(), stretch.got.astype(float)
    number = last * 0.9 or 0.01
    for _ in range(_FITTING_STEPS):
        result = stretch.result_with({name: _stored(stretch.graph, name, number)})
        if result is None or result.shape != before.shape or not np.isfinite(result).all():
            number = (number + last) / 2
            continue
        change = (result - before).ravel()
        if not change.any():
            break
        step = (number - last) * float(change @ (stretch.right - result).ravel() / (change @ change))
        last, before, number = number, result.astype(float), number + step
        if not np.isfinite(number):
            break
    return last if stretch.is_right(before) else None


def _stored(graph: Graph, name: str, number: float) -> Array:
    own, grid = graph.values[name], graph.grids.get(name)
    real = np.full(own.shape, number)
    with np.errstate(over="ignore"):
        return grid.stored(real) if grid and not is_real(own) else real.astype(own.dtype)


def _unequal_constants(stretch: Stretch) -> Iterator[tuple[Step, str, Step, str]]:
    """Each of the export's, with each of the source's that has as many elements. Both come with their readers."""
    ours = stretch.graph.real_constants(stretch.ours)
    for (step, name), (other, theirs) in product(ours, stretch.source.real_constants(stretch.theirs)):
        got, right = stretch.graph.values[name].ravel(), stretch.source.values[theirs].ravel()
        if got.size == right.size and not np.array_equal(got, right.astype(got.dtype)):
            yield step, name, other, theirs


def _numbers(graph: Graph, step: Step) -> list[str]:
    names = [name for name in graph.constants(step) if is_real(graph.values[name]) or name in graph.grids]
    return [name for name in names if graph.values[name].size == 1 and step.kind not in WEIGHTED]
