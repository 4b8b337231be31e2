"""Finds the smallest case that still fails in the same way. It knows no op: the oracle says what is valid."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import raw
from opconform.conformance.core.case import Case, geometry_parameters
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.values import counting
from opconform.conformance.generate.variations import (
    at_points,
    in_layouts,
    integers,
    reshaped,
    retyped,
    revalued,
    twin,
    with_integer,
    with_size,
)
from opconform.conformance.judge.verdict import Trial
from opconform.conformance.workers.attempts import needs_restart
from opconform.oracle import Op, Params, Shape
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.parameters import REQUIRED
from opconform.oracle.plan import NOWHERE, Selection
from opconform.oracle.tensor import unravel

# Effort is counted, not timed, so that the same failure always shrinks to the same case.
_EFFORT = 1500
_MOST_SECONDS = 40  # only a backend that is far slower than it says gets here
_COSTS = {"crash": 8, "hang": 130}
_COST_OF_PROPOSING = 0.1
_ELEMENTS_PER_EFFORT = 1100


def shrink(
    start: Trial, attempt: Callable[[Case], Trial], same: Callable[[Trial], bool], relative_cost: int, restart_cost: int
) -> Trial:
    best, effort, tried = start, 0.0, set()
    progress, deadline = True, time.monotonic() + _MOST_SECONDS
    while progress:
        progress = False
        for propose in _PROPOSERS:
            candidates = propose(best)
            while effort < _EFFORT and (case := next(candidates, False)) is not False:
                effort += _COST_OF_PROPOSING
                if not isinstance(case, Case) or (key := _key(case)) in tried:
                    continue
                tried.add(key)
                trial = attempt(case)
                effort += _EFFORT if time.monotonic() > deadline else cost_of(trial, relative_cost)
                effort += restart_cost * (trial.verdict.judged and needs_restart(case, trial.outcome))
                if same(trial):
                    best, progress = trial, True
                    candidates = propose(best)
    return best


def cost_of(trial: Trial, relative_cost: int) -> float:
    case, verdict = trial.case, trial.verdict
    if not verdict.judged and not trial.outcome.error_kind:  # it was not tried
        return 0
    call = _COSTS.get(verdict.kind, relative_cost) + min(case.size // _ELEMENTS_PER_EFFORT, 60)
    earlier_calls = 10 + len(case.prior_calls) / 4 if case.prior_calls else 0
    return call + earlier_calls + (3 * _COSTS["hang"] if trial.outcome.killer == "memory-limit" else 0)


def _key(case: Case) -> int:
    return hash(
        (repr(case.params), *case.inputs.values(), *case.layouts.items(), case.repeat, *map(_key, case.prior_calls))
    )


def _simpler_calls(trial: Trial) -> Iterator[Case | None]:
    case = trial.case
    if case.expected or case.notes:
        yield replace(case, expected={}, notes={})
    if case.repeat:
        yield case.with_layouts(case.layouts, case.prior_calls, repeat=False)
    if before := case.prior_calls:
        half = len(before) // 2
        options = [
            (),
            before[half:],
            before[:half],
            *(before[:k] + before[k + 1 :] for k in range(min(len(before), 8))),
        ]
        yield from (case.with_layouts(case.layouts, kept) for kept in options if len(kept) < len(before))
        if not case.violation:
            yield case.with_layouts(case.layouts, (twin(case),))
    for name, layout in case.layouts.items():
        yield in_layouts(case, {other: each for other, each in case.layouts.items() if other != name})
        for kind in (
            ("contiguous", "channels_last", *layout.kinds) if name == "out" else ("channels_last", *layout.kinds)
        ):
            plain = Layout.of_kind(kind, len(layout.order))
            if plain == layout:
                break
            yield in_layouts(case, {**case.layouts, name: plain})
    if case.dtype is not FLOAT32:
        yield retyped(case, FLOAT32)


def _plain_values(trial: Trial) -> Iterator[Case | None]:
    yield revalued(trial.case, counting(trial.case.dtype, trial.case.primary.count))


def _single_slices(trial: Trial) -> Iterator[Case | None]:
    """These shrink a case most, so they come before any effort goes on an axis that shrinks by ones."""
    case, spot = trial.case, _failing_place(trial)
    for axis in (axis for axis, n in enumerate(case.shape) if n > 1):
        yield reshaped(case, with_size(case.shape, axis, 1), case.forward_params, {axis: spot[axis]})


def _fewer_points(trial: Trial) -> Iterator[Case | None]:
    case, name = trial.case, trial.case.op.coordinates_operand
    for axis, n in enumerate(case.inputs[name].shape[1:-1] if name and not case.violation else ()):
        yield from (at_points(case, axis, half) for half in (slice(n // 2), slice(n // 2, n)) if n > 1)


def _scaled_down(trial: Trial) -> Iterator[Case | None]:
    """A wide window or pad, together with the axis that it needs."""
    case, spot = trial.case, _failing_place(trial)

    def scaled(value: Any, share: float) -> Any:
        if isinstance(value, list | tuple):
            return [scaled(each, share) for each in value]
        return round(value * share) if type(value) is int and abs(value) > 8 else value

    for share in (0.03, 0.2, 0.5, 0.8):
        given = case.forward_params
        params = given | {
            each.name: scaled(given[each.name], share) for each in geometry_parameters(case.op) if each.holds_integers
        }
        if params != case.forward_params:
            shape = tuple(scaled(case.shape, share))
            yield reshaped(case, shape, params)
            # The same, with the failing spot first, in the middle and last.
            for place in (0, 0.5, 1):
                starts = {
                    axis: spot[axis] - int(place * (n - 1)) for axis, n in enumerate(shape) if n < case.shape[axis]
                }
                yield reshaped(case, shape, params, starts)


def _smaller_shapes(trial: Trial) -> Iterator[Case | None]:
    case = trial.case
    shape, params, spot = case.shape, case.forward_params, _failing_place(trial)
    for axis in sorted(range(len(shape)), key=lambda axis: -shape[axis]):
        n = shape[axis]
        for size in _lengths_below(n):
            near = min(max(spot[axis] - size // 2, 0), n - size)
            for start in dict.fromkeys((near, 0, n - size) if size in (1, n - 1) or n < 200 else (near,)):
                yield reshaped(case, with_size(shape, axis, size), params, {axis: start})
    if case.op.rank is None:
        for axis in (axis for axis, n in enumerate(shape) if n == 1):
            for fewer in (params, *_without_an_entry(case.op, params)):
                yield reshaped(case, shape[:axis] + shape[axis + 1 :], fewer, dropped=axis)


def _simpler_parameters(trial: Trial) -> Iterator[Case | None]:
    case = trial.case
    params = case.forward_params
    for parameter in case.op.parameters:
        optional = parameter.kind in ("flag", "choice", "number", "real") or parameter.default is None
        if optional and parameter.default is not REQUIRED and params[parameter.name] != parameter.default:
            yield reshaped(case, case.shape, params | {parameter.name: parameter.default})
            if parameter.kind == "number" and params[parameter.name] != 1:
                yield reshaped(case, case.shape, params | {parameter.name: 1})
    if (scales := case.op.parameter("scale")) and scales.length is None and (given := params[scales.name]):
        for k, scale in enumerate(given):
            plainer = takewhile(scale.__ne__, (1.0, 2.0, 0.5))
            yield from (
                reshaped(case, case.shape, params | {scales.name: [*given[:k], x, *given[k + 1 :]]}) for x in plainer
            )
    yield from (
        reshaped(case, case.shape, fewer) for fewer in (*_without_an_entry(case.op, params), *_lowered(case.op, params))
    )


def _both_smaller(trial: Trial) -> Iterator[Case | None]:
    """For where neither the shape nor the parameters can change alone."""
    case = trial.case
    shape, params = case.shape, case.forward_params
    shapes = [
        (with_size(shape, axis, size), {axis: start})
        for axis, n in enumerate(shape)
        for size in {1, n // 2, n - 1, n - 2, n // 3}
        if 0 < size < n
        for start in (0, n - size)
    ]
    lowered = list(_lowered(case.op, params))
    for fewer in lowered:
        yield from (reshaped(case, smaller, fewer, starts) for smaller, starts in shapes)
    for fewer in lowered if case.size > 8 else ():
        yield from (reshaped(case, shape, fewest) for fewest in _lowered(case.op, fewer))


def _simpler_values(trial: Trial) -> Iterator[Case | None]:
    """Restores counting values in ever smaller runs, and makes what has to stay a small number if it can be."""
    case = trial.case
    count = case.primary.count
    elements, plain = raw(case.primary), counting(case.dtype, count)
    odd = np.flatnonzero(elements != plain)
    for pieces in (2, 4, 8, 16, 32):
        for run in np.array_split(odd, min(pieces, len(odd) or 1)):
            mixed = elements.copy()
            mixed[run] = plain[run]
            yield revalued(case, mixed)
    small = [*counting(case.dtype, 2), np.zeros(1, elements.dtype)[0]]
    if case.dtype.kind in ("float", "int"):
        small += [elements.dtype.type(case.dtype.encode(value)) for value in (-1, -2)]
    for value in np.unique(elements[odd]) if len(odd) <= 16 else ():
        for simple in small:
            if simple == value:
                break
            mixed = elements.copy()
            mixed[odd[elements[odd] == value]] = simple
            yield revalued(case, mixed)


def _failing_place(trial: Trial) -> Shape:
    """The place in the input that the first wrong element has to do with."""
    case, wrong = trial.case, trial.verdict.wrong
    if wrong is not None and case.primary.count and not case.giant:
        position = int(wrong[0])
        if case.op.is_backward and trial.verdict.result == case.op.results[0]:
            return unravel(position, case.shape)
        if case.op.is_backward:
            return (unravel(position, case.shape_of(trial.verdict.result))[0], *[0] * (len(case.shape) - 1))
        plan = case.plan
        reads = (
            [plan.source(position, case.operands)]
            if isinstance(plan, Selection)
            else plan.reads(position, case.operands)
        )
        if reads and (middle := reads[len(reads) // 2]) != NOWHERE:
            return unravel(middle, case.shape)
    return (0,) * len(case.shape)


def _lengths_below(n: int) -> list[int]:
    """Nearer and nearer to `n`, with the powers of two where kernels change path."""
    power = 1 << max(n - 1, 1).bit_length() - 1
    steps = [n - (n >> shift) for shift in range(1, n.bit_length(), 1 if n < 5000 else 4)]
    return sorted({size for size in (1, 2, 3, power, power + 1, *steps, n - 4, n - 3, n - 2) if 0 < size < n})


def _lowered(op: Op, params: Params) -> Iterator[Params]:
    """Nearer to zero: every per-axis parameter's entry for one axis at once, then each integer alone."""
    per_axis = [each for each in op.parameters if each.kind == "per_axis"]
    per_axis = [each for each in per_axis if each.role != "size" and params[each.name]]
    for k in range(per_axis[0].length or 0) if len(per_axis) > 1 else ():
        neutral = {each.name: list(params[each.name]) for each in per_axis}
        for each in per_axis:
            neutral[each.name][k] = 0 if each.default == 0 else 1
        if params | neutral != params:
            yield params | neutral
    for path, old in integers(op, params):
        sizes = _lengths_below(abs(old)) if abs(old) > 8 else range(1, abs(old))
        for size in [0, *sizes] if old else ():
            yield with_integer(params, path, size if old > 0 else -size)


def _without_an_entry(op: Op, params: Params) -> Iterator[Params]:
    """For ops of any rank: the parameters with one axis fewer. A lone list of integers holds flat pairs."""
    lists = [
        each
        for each in op.forward_op.parameters
        if each.kind in ("integers", "pairs", "scales", "reals") and each.length is None and params[each.name]
    ]
    width = 1 + (len(lists) == 1 and lists[0].kind == "integers" and lists[0].role == "pad" and not lists[0].halves)
    counts = [len(params[each.name]) // (1 + each.halves) for each in lists]
    for k in range(0, min(counts, default=0), width):
        # Lists that are longer than the shortest also cover the batch and the channels.
        gone = [range(k + count - min(counts), k + count - min(counts) + width) for count in counts]
        yield params | {
            each.name: [entry for at, entry in enumerate(params[each.name]) if at % max(count, 1) not in span]
            for each, count, span in zip(lists, counts, gone, strict=True)
        }


_PROPOSERS = (
    _simpler_calls,
    _plain_values,
    _single_slices,
    _fewer_points,
    _scaled_down,
    _smaller_shapes,
    _simpler_parameters,
    _both_smaller,
    _simpler_values,
)
