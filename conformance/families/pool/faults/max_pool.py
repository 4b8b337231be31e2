"""Faults of max pooling that depend on the values: which tap wins, and what it has to beat."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, is_nan, is_subnormal, numbers, raw, raw_element
from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.core.geometry import spatial_axes
from opconform.conformance.core.vectorized import last_true, pick_per_row
from opconform.conformance.diagnose.fault_models.marks import marking
from opconform.conformance.diagnose.fault_models.model import Alteration, Predictor, before_finishing
from opconform.conformance.diagnose.fault_models.numeric import flushed, through
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.families.pool.facts import lowest_windows
from opconform.conformance.families.pool.faults.winners import Choice, Windows, maximal, real_nans, winners
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.expected import expected_copies
from opconform.oracle import DType, Op
from opconform.oracle.axes import Window


def _chooses(choice: Choice) -> Predictor:
    def predict(case: Case) -> ExpectedResults:
        windows = Windows.of(case)
        return windows.results(choice(windows.values, windows.real))

    return predict


def _skipping_nan(values: Array, real: Array) -> Array:
    best = maximal(values, real)
    return np.asarray(np.where(best.any(axis=1), best.argmax(axis=1), real.argmax(axis=1)))


def _leading_nan_sticks(values: Array, real: Array) -> Array:
    first = real.argmax(axis=1)
    return np.where(pick_per_row(real_nans(values, real), first), first, _skipping_nan(values, real))


def _first_nan(values: Array, real: Array) -> Array:
    nans = real_nans(values, real)
    return np.where(nans.any(axis=1), nans.argmax(axis=1), winners(values, real))


def _nan_restarts(values: Array, real: Array) -> Array:
    nans = real_nans(values, real)
    after = real & (np.arange(real.shape[1]) > np.where(nans.any(axis=1), last_true(nans), -1)[:, None])
    return np.where(after.any(axis=1), maximal(values, after).argmax(axis=1), last_true(nans))


def _last_tie(values: Array, real: Array) -> Array:
    return np.where(real_nans(values, real).any(axis=1), winners(values, real), last_true(maximal(values, real)))


def _plus_zero_wins(values: Array, real: Array) -> Array:
    if values.dtype.kind == "f":
        values = np.where((values == 0) & np.signbit(values), -5e-324, values.astype(np.float64))
    return winners(values, real)


def _minimum(values: Array, real: Array) -> Array:
    return winners(-values if values.dtype.kind == "f" else ~values, real)


def _column_major(case: Case) -> ExpectedResults:
    windows, spatial = Windows.of(case), case.shape[-(case.op.rank or 0) :]
    ranks = np.ravel_multi_index(np.unravel_index(windows.taps % prod(spatial), spatial), spatial, order="F")
    order = np.argsort(np.asarray(ranks), axis=1, kind="stable")
    values, real = (np.take_along_axis(each, order, 1) for each in (windows.values, windows.real))
    return windows.results(pick_per_row(order, winners(values, real)))


def _compares(change: Alteration) -> Predictor:
    """The comparison sees other values than the ones that are returned."""

    def predict(case: Case) -> ExpectedResults | None:
        changed = change(raw(case.primary), case.dtype)
        if changed is None or changed.tobytes() == case.primary.data:
            return None
        windows = Windows.of(case, changed)
        return windows.results(winners(windows.values, windows.real))

    return predict


def _compares_bits(code: str) -> Predictor:
    def predict(case: Case) -> ExpectedResults:
        windows = Windows.of(case)
        return windows.results(winners(raw(case.primary).view(f"{code}{case.dtype.size}")[windows.taps], windows.real))

    return predict


def _running_into_next_row(case: Case) -> ExpectedResults:
    """This is no rule, since stored entries rely on its silence about the ties and NaNs that ONNX leaves open."""
    axes = list(case.base.axes)
    spatial = spatial_axes(case.op, len(axes))
    window = axes[spatial[-1]].form
    assert isinstance(window, Window)

    def reads(o: int) -> list[int]:
        start = o * window.stride - window.before
        return [i for i in range(start, start + window.span, window.dilation) if i >= 0]

    axes[spatial[-1]] = axes[spatial[-1]]._replace(reads=reads)
    taps, plane = vectorized.taps(replace(case.base, axes=axes)), prod(case.shape[spatial[0] :])
    taps = np.where(taps // plane == taps[:, :1] // plane, taps, -1)
    windows = Windows(case, taps, numbers(raw(case.primary), case.dtype)[taps], taps >= 0)
    return windows.results(winners(windows.values, windows.real))


def _floor(dtype: DType) -> float:
    return -np.inf if dtype.has_infinity else dtype.lowest


def _competitor(
    value: Callable[[DType], float],
    present: Callable[[Windows], Array | bool] = lambda _: True,
    choice: Choice = winners,
    index: int | None = None,
) -> Predictor:
    """A value that is not in the input competes with each window's winner, and takes ties."""

    def predict(case: Case) -> ExpectedResults:
        windows, bits = Windows.of(case), raw_element(case.dtype.encode(value(case.dtype)), case.dtype)
        columns = choice(windows.values, windows.real)
        best, rival = pick_per_row(windows.values, columns), numbers(bits, case.dtype)[0]
        wins = ((best <= rival) if choice is winners else ~(best > rival)) & present(windows)
        results = windows.results(columns)
        output, indices = results["output"], results.get("indices")
        free = wins & (best == 0) & (rival == 0)
        if getattr(case.base, "any_winner", False):  # the op leaves ties and NaN open, and so does this
            free |= _has_nan(windows) | (output.free & ~wins)
        results["output"] = replace(output, elements=np.where(wins, bits, output.elements), free=free)
        if indices is None:
            return results
        if index is None:
            return results | {"indices": replace(indices, free=wins if indices.free is None else wins | indices.free)}
        stuck = np.where(wins, np.uint64(index % 2**64), indices.elements)
        free = None if indices.free is None else (indices.free & ~wins) | _has_nan(windows)
        return results | {"indices": replace(indices, elements=stuck, free=free)}

    return predict


def _has_nan(windows: Windows) -> Array:
    return np.asarray(real_nans(windows.values, windows.real).any(axis=1))


def _has_negatives(windows: Windows) -> bool:
    return windows.case.dtype.lowest < 0


def _has_infinity(windows: Windows) -> bool:
    return windows.case.dtype.has_infinity


def _any_zero(sign: int) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        windows = Windows.of(case)
        results = windows.results(winners(windows.values, windows.real))
        zeros = windows.real & (windows.values == 0)
        both = (zeros & np.signbit(windows.values)).any(axis=1) & (zeros & ~np.signbit(windows.values)).any(axis=1)
        output = results["output"]
        tied = both & (numbers(output.elements, case.dtype) == 0)
        zero = raw_element(sign * case.dtype.sign_bit, case.dtype)
        return results | {"output": replace(output, elements=np.where(tied, zero, output.elements))}

    return predict


def _open_where(holds: Callable[[Array, DType], Array]) -> Predictor:
    def predict(case: Case) -> ExpectedResults:
        windows = Windows.of(case)
        affected = (holds(raw(case.primary), case.dtype)[windows.taps] & windows.real).any(axis=1)
        results = windows.results(winners(windows.values, windows.real))
        return {name: replace(each, free=affected) for name, each in results.items()}

    return predict


def _depth_left_out(case: Case) -> ExpectedResults:
    windows = Windows.of(case)
    columns = winners(windows.values, windows.real)
    results, stuck = windows.results(columns), pick_per_row(windows.values, columns) == _floor(case.dtype)
    indices = results["indices"].elements
    flat = np.where(stuck, indices % np.uint64(prod(case.shape[-2:])), indices)
    return results | {"indices": replace(results["indices"], elements=flat)}


def _overhangs(windows: Windows) -> Array:
    return np.asarray(windows.real.sum(axis=1) < prod(by_role(windows.case, "window")))


def _overhangs_padding(windows: Windows) -> Array:
    """Marks the windows with a tap in the padding. What `ceil_mode` adds past the padding does not count."""
    marks = [
        [isinstance(axis.form, Window) and len(axis.reads(o)) < axis.form.padded_taps(axis.size, o) for o in range(n)]
        for axis, n in zip(windows.case.base.axes, windows.case.base.output.shape, strict=True)
    ]
    return reduce(np.logical_or.outer, map(np.array, marks)).ravel().astype(bool)


def _into_own_plane(case: Case, sources: Array) -> Array:
    area = prod(case.result_shape[2:])
    return np.asarray(np.arange(len(sources)) // prod(case.shape[2:]) * area + sources % area)


def _scatters(target: Callable[[Case, Array], Array]) -> Predictor:
    return lambda case: expected_copies(case, case.base, target(case, case.sources))


def _zero(dtype: DType) -> float:
    return 0


def _smallest_normal(dtype: DType) -> float:
    return 2.0 ** (dtype.least_exponent + dtype.precision - 1) if dtype.inexact else 0


def _starting_at(value: Callable[[DType], float], present: Callable[[Windows], bool]) -> list[Predictor]:
    return [_competitor(value, present), _competitor(value, present, _skipping_nan)]


def _adder(applies: Callable[[Op], object], **defaults: Any) -> Callable[..., None]:
    """Returns a function that adds the models of some max pools. Each predicts what comes before a clamp."""
    add = FAULT_MODELS.adder(lambda op: op.combines == "max" and bool(applies(op)), **defaults)
    return lambda id, said, *variants, **fields: add(id, said, *map(before_finishing, variants), **fields)


FAULT_MODELS = Table()
add = _adder(lambda op: op.dialect == "torch")  # only PyTorch says which tap wins
add("nan-ignored", "NaN is ignored", _chooses(_skipping_nan), _competitor(_floor, _has_nan, _skipping_nan))
add("nan-only-first", "NaN is ignored, unless it is the first tap of its window", _chooses(_leading_nan_sticks))
add("first-nan-wins", "the first NaN wins, not the last", _chooses(_first_nan))
add("nan-overwritten", "a NaN is replaced by whatever follows it", _chooses(_nan_restarts))
add("last-tie-wins", "the last of equal values wins", _chooses(_last_tie))
add("plus-zero-wins", "+0 beats -0, as in a hardware maximum", _chooses(_plus_zero_wins))
add("any-zero-wins", "either zero may be returned where a window holds both", *map(_any_zero, (0, 1)), per_element=True)
add("column-major-scan", "windows are scanned column-major, so another of equal values wins", _column_major)
_STAYS = "stays {}when nothing beats the lowest value"
add = _adder(lambda op: op.index_result, about_indices=True)
add(
    "index-starts-at-minus-one", f"the index starts at -1, and {_STAYS.format('there ')}", _competitor(_floor, index=-1)
)
add("index-starts-at-zero", f"the index starts at 0, and {_STAYS.format('there ')}", _competitor(_floor, index=0))
add = _adder(lambda op: op.dialect == "torch", about_indices=True)
add("index-starts-without-depth", f"the starting index leaves out the depth, and {_STAYS.format('')}", _depth_left_out)
add = _adder(lambda op: True)
add("nan-windows", "only windows that hold a NaN differ", _open_where(is_nan), nameable=False)
add("subnormal-windows", "only windows that hold a subnormal differ", _open_where(is_subnormal), nameable=False)
add("takes-minimum", "this is the minimum", _chooses(_minimum))
_at_lowest = _starting_at(lambda dtype: dtype.lowest, _has_infinity)
add("starts-at-lowest-finite", "the maximum starts at the lowest finite value, not at -inf", *_at_lowest)
# Without negative values, only the index of a window of zeros shows this.
_in_any_dtype = before_finishing(_competitor(_zero))
add("starts-at-zero", "the maximum starts at 0", *_starting_at(_zero, _has_negatives), loose=_in_any_dtype)
_at_flt_min = _competitor(_smallest_normal, _has_negatives)
add("starts-at-smallest-normal", "the maximum starts at the smallest positive normal, as FLT_MIN is", _at_flt_min)
add("compares-flushed", "subnormals are flushed to zero in comparisons", _compares(flushed))
_narrower = map(through, ("float64", "float32", "float16", "bfloat16", "int32"))
add("compares-narrow", "values are compared in a narrower type", *map(_compares, _narrower))
add("compares-bits", "values are compared by their bits, or with the wrong signedness", *map(_compares_bits, "iu"))
add = _adder(lambda op: op.parameter("window"))
add("padding-is-zero", "padding counts as 0", _competitor(_zero, _overhangs), _competitor(_zero, _overhangs_padding))
add("padding-wins", "padding can win a window that holds only the lowest value", _competitor(_floor, _overhangs))
add("window-runs-on", "a window that overhangs a row reads on into the next", _running_into_next_row)
add = FAULT_MODELS.adder(lambda op: op.index_operand is not None and op.dialect == "onnx", local=False)
add(
    "indices-read-per-plane", "indices are read as counting within one plane, as in PyTorch", _scatters(_into_own_plane)
)
FAULT_MODELS.add(
    "indices-read-as-global",
    "indices are read as counting across the whole tensor, so every gradient lands in the first plane",
    _scatters(lambda case, sources: sources % case.base.plane),
    applies=lambda op: op.index_operand is not None and op.combines != "copy" and op.dialect == "torch",
    local=False,
)
FAULT_MODELS.append(
    marking("lowest-windows", "only the windows differ that hold nothing but the lowest value", lowest_windows)
)
