"""Finds the smallest case that still fails in the same way. It knows no op: the oracle says what is valid."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, takewhile

import numpy as np

from opconform.conformance.core.arrays import Array, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.vectorized import window_taps
from opconform.conformance.generate.values import counting
from opconform.conformance.generate.variations import decoy_call, in_layouts, reshaped, retyped, with_elements
from opconform.conformance.judge.verdict import Trial
from opconform.conformance.workers.attempts import needs_restart
from opconform.oracle import Op, Params, Tensor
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
    work = case.size + (0 if case.violation or case.giant else window_taps(case.base) // 8)
    call = _COSTS.get(verdict.kind, relative_cost) + min(work // _ELEMENTS_PER_EFFORT, 60)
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
            yield case.with_layouts(case.layouts, (decoy_call(case),))
    for name, layout in case.layouts.items():
        yield in_layouts(case, {other: each for other, each in case.layouts.items() if other != name})
        for kind in (
            ("contiguous", "channels_last", *layout.kinds) if name == "out" else ("channels_last", *layout.kinds)
        ):
            plain = Layout.of_kind(kind, len(layout.order))
            if plain == layout:
                break
            yield in_layouts(case, {**case.layouts, name: plain})
    for operand in case.op.signature.operands:
        if operand.optional and operand.name in case.inputs:
            yield reshaped(case, case.geometry.without_operand(operand.name))
    if case.dtype is not FLOAT32:
        yield retyped(case, FLOAT32)


def _plain_values(trial: Trial) -> Iterator[Case | None]:
    case = trial.case
    for name in case.data_operands:
        yield with_elements(case, counting(case.inputs[name].dtype, case.inputs[name].count), name)


def _single_slices(trial: Trial) -> Iterator[Case | None]:
    """These shrink a case most, so they come before any effort goes on a dimension that shrinks by ones."""
    geometry, place = trial.case.geometry, _failing_place(trial)
    for dimension in geometry.dimensions:
        if dimension.size > 1:
            yield reshaped(trial.case, geometry.resized(dimension, 1), {dimension.name: place[dimension.name]})


def _scaled_down(trial: Trial) -> Iterator[Case | None]:
    """Shrinks a wide window or pad together with the axis that it needs."""
    case, geometry, place = trial.case, trial.case.geometry, _failing_place(trial)
    wide = [(path, n) for path, n in geometry.integers() if abs(n) > 8]
    if not wide:
        return
    for share in (0.03, 0.2, 0.5, 0.8):
        sizes = {each: round(each.size * share) for each in geometry.dimensions if each.size > 8}
        smaller = geometry.with_sizes(sizes)
        for path, n in wide:
            smaller = smaller.with_integer(path, round(n * share))
        yield reshaped(case, smaller)
        for part in (0, 0.5, 1):  # the failing place comes first, in the middle and last
            yield reshaped(case, smaller, {name: place[name] - int(part * (n - 1)) for (name, _), n in sizes.items()})


def _smaller_shapes(trial: Trial) -> Iterator[Case | None]:
    case, geometry, place = trial.case, trial.case.geometry, _failing_place(trial)
    for dimension in sorted(geometry.dimensions, key=lambda each: -each.size):
        name, n = dimension
        for size in _lengths_below(n):
            near = min(max(place[name] - size // 2, 0), n - size)
            for start in dict.fromkeys((near, 0, n - size) if size in (1, n - 1) or n < 200 else (near,)):
                yield reshaped(case, geometry.resized(dimension, size), {name: start})
    if case.op.rank is None:
        for dimension in (each for each in geometry.dimensions if each.size == 1):
            for fewer in (geometry, *_without_an_entry(geometry)):
                yield reshaped(case, fewer.without_dimension(dimension), dropped=dimension.name)


def _simpler_parameters(trial: Trial) -> Iterator[Case | None]:
    geometry = trial.case.geometry
    plainer = map(geometry.with_params, _plainer_values(geometry.op, geometry.params))
    return (reshaped(trial.case, each) for each in chain(plainer, _without_an_entry(geometry), _lowered(geometry)))


def _plainer_values(op: Op, params: Params) -> Iterator[Params]:
    """Yields changes to one parameter that is no integer: to its default, or else to a plain number."""
    for parameter in op.parameters:
        optional = parameter.kind in ("flag", "choice", "number", "real") or parameter.default is None
        if optional and parameter.default is not REQUIRED and params[parameter.name] != parameter.default:
            yield {parameter.name: parameter.default}
            if parameter.kind == "number" and params[parameter.name] != 1:
                yield {parameter.name: 1}
    if (scales := op.parameter("scale")) and scales.length is None and (given := params[scales.name]):
        for k, scale in enumerate(given):
            for plain in takewhile(scale.__ne__, (1.0, 2.0, 0.5)):
                yield {scales.name: [*given[:k], plain, *given[k + 1 :]]}


def _both_smaller(trial: Trial) -> Iterator[Case | None]:
    """Serves where neither a dimension nor a parameter can change alone."""
    case, lowered = trial.case, list(_lowered(trial.case.geometry))
    for fewer in lowered:
        for dimension in fewer.dimensions:
            name, n = dimension
            for size in (size for size in {1, n // 2, n - 1, n - 2, n // 3} if 0 < size < n):
                yield from (reshaped(case, fewer.resized(dimension, size), {name: start}) for start in (0, n - size))
    if case.size > 8:
        yield from (reshaped(case, fewest) for fewer in lowered for fewest in _lowered(fewer))


def _simpler_values(trial: Trial) -> Iterator[Case | None]:
    case = trial.case
    return (
        with_elements(case, each, name) for name in case.data_operands for each in _simpler_elements(case.inputs[name])
    )


def _simpler_elements(tensor: Tensor) -> Iterator[Array]:
    """Restores counting values in ever smaller runs, and makes what has to stay a small number if it can be."""
    elements, plain = raw(tensor), counting(tensor.dtype, tensor.count)
    odd = np.flatnonzero(elements != plain)
    for pieces in (2, 4, 8, 16, 32):
        for run in np.array_split(odd, min(pieces, len(odd) or 1)):
            mixed = elements.copy()
            mixed[run] = plain[run]
            yield mixed
    small = [*counting(tensor.dtype, 2), np.zeros(1, elements.dtype)[0]]
    if tensor.dtype.kind in ("float", "int"):
        small += [elements.dtype.type(tensor.dtype.encode(value)) for value in (-1, -2)]
    for value in np.unique(elements[odd]) if len(odd) <= 16 else ():
        for simple in small:
            if simple == value:
                break
            mixed = elements.copy()
            mixed[odd[elements[odd] == value]] = simple
            yield mixed


def _failing_place(trial: Trial) -> Mapping[str, int]:
    """Returns the position along each dimension that the first wrong element has to do with."""
    case, wrong, result = trial.case, trial.verdict.wrong, trial.verdict.result
    place = dict.fromkeys((each.name for each in case.geometry.dimensions), 0)
    if wrong is None or not case.primary.count or case.giant:
        return place
    position, found = int(wrong[0]), {}
    if case.op.signature.tensors[result].dimensions:
        found = dict(zip(case.axis_names(result), unravel(position, case.shape_of(result)), strict=True))
    if place.keys() - found.keys():
        plan = case.op.plan_of(result, case.plan)
        reads = (
            [plan.source(position, case.operands)]
            if isinstance(plan, Selection)
            else plan.reads(position, case.operands)
        )
        if reads and (middle := reads[len(reads) // 2]) != NOWHERE:
            place.update(zip(case.axis_names(case.op.tensors[0]), unravel(middle, case.primary.shape), strict=True))
    return place | found


def _lengths_below(n: int) -> list[int]:
    """Returns lengths ever nearer to `n`, the powers of two where kernels change path, and those with the same tail."""
    power = 1 << max(n - 1, 1).bit_length() - 1
    steps = [n - (n >> shift) for shift in range(1, n.bit_length(), 1 if n < 5000 else 4)]
    sizes = {1, 2, 3, power, power + 1, n - power, n // 3, *steps, n - 4, n - 3, n - 2}
    return sorted(size for size in sizes if 0 < size < n)


def _lowered(geometry: Geometry) -> Iterator[Geometry]:
    """Yields parameters that are nearer to zero: all that one axis has at once, and then each integer alone."""
    params = geometry.params
    per_axis = [each for each in geometry.op.parameters if each.kind == "per_axis" and each.role != "size"]
    if len(per_axis) > 1:
        for k in range(per_axis[0].length or 0):
            neutral = geometry
            for each in per_axis:
                neutral = neutral.with_integer((each.name, k), 0 if each.default == 0 else 1)
            if neutral.params != params:
                yield neutral
    for path, old in geometry.integers():
        sizes = [0, *_lengths_below(abs(old))] if abs(old) > 8 else range(abs(old))
        yield from (geometry.with_integer(path, size if old > 0 else -size) for size in sizes)


def _without_an_entry(geometry: Geometry) -> Iterator[Geometry]:
    """Yields the parameters of an op of any rank, for one axis fewer. A lone list of integers holds flat pairs."""
    op, params = geometry.op, geometry.params
    lists = [
        each
        for each in op.parameters
        if each.kind in ("integers", "pairs", "scales", "reals") and each.length is None and params[each.name]
    ]
    width = 1 + (len(lists) == 1 and lists[0].kind == "integers" and lists[0].role == "pad" and not lists[0].halves)
    counts = [len(params[each.name]) // (1 + each.halves) for each in lists]
    for k in range(0, min(counts, default=0), width):
        # Lists that are longer than the shortest also cover the batch and the channels.
        gone = [range(k + count - min(counts), k + count - min(counts) + width) for count in counts]
        yield geometry.with_params(
            {
                each.name: [entry for at, entry in enumerate(params[each.name]) if at % max(count, 1) not in span]
                for each, count, span in zip(lists, counts, gone, strict=True)
            }
        )


_PROPOSERS = (
    _simpler_calls,
    _plain_values,
    _single_slices,
    _scaled_down,
    _smaller_shapes,
    _simpler_parameters,
    _both_smaller,
    _simpler_values,
)
