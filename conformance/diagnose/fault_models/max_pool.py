"""Faults of max pooling: which tap wins, which taps there are, and how the winner is numbered."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, is_nan, is_subnormal, numbers, raw, raw_element
from opconform.conformance.core.case import Case
from opconform.conformance.core.vectorized import last_true, picked
from opconform.conformance.diagnose.fault_models.model import Alteration, FaultModel, Predictor, family, remaps
from opconform.conformance.diagnose.fault_models.numeric import flushed, through
from opconform.conformance.diagnose.fault_models.windows import Choice, Windows, maximal, real_nans, winners
from opconform.conformance.judge.expected import Exact, ExpectedResults, following
from opconform.oracle import DType, Op
from opconform.oracle.axes import Axis
from opconform.oracle.dtypes import INT64
from opconform.oracle.plan import Max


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
    return np.where(picked(real_nans(values, real), first), first, _skipping_nan(values, real))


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
    ranks = np.ravel_multi_index(np.unravel_index(windows.taps % case.base.plane, spatial), spatial, order="F")
    order = np.argsort(np.asarray(ranks), axis=1, kind="stable")
    values, real = (np.take_along_axis(each, order, 1) for each in (windows.values, windows.real))
    return windows.results(picked(order, winners(values, real)))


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
        best, rival = picked(windows.values, columns), numbers(bits, case.dtype)[0]
        wins = ((best <= rival) if choice is winners else ~(best > rival)) & present(windows)
        results = windows.results(columns)
        output, indices = results["output"], results["indices"]
        results["output"] = replace(
            output, elements=np.where(wins, bits, output.elements), free=wins & (best == 0) & (rival == 0)
        )
        if index is None:
            return results | {"indices": replace(indices, free=wins)}
        return results | {
            "indices": replace(indices, elements=np.where(wins, np.uint64(index % 2**64), indices.elements))
        }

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


def _open_where(id: str, description: str, holds: Callable[[Array, DType], Array]) -> FaultModel:
    def predict(case: Case) -> ExpectedResults:
        windows = Windows.of(case)
        affected = (holds(raw(case.primary), case.dtype)[windows.taps] & windows.real).any(axis=1)
        results = windows.results(winners(windows.values, windows.real))
        return {name: replace(each, free=affected) for name, each in results.items()}

    return replace(_rule(id, description, predict), nameable=False)


def _depth_left_out(case: Case) -> ExpectedResults:
    windows = Windows.of(case)
    columns = winners(windows.values, windows.real)
    results, stuck = windows.results(columns), picked(windows.values, columns) == _floor(case.dtype)
    indices = results["indices"].elements
    flat = np.where(stuck, indices % np.uint64(prod(case.shape[-2:])), indices)
    return results | {"indices": replace(results["indices"], elements=flat)}


def _overhangs(windows: Windows) -> Array:
    result: Array = windows.real.sum(axis=1) < prod(windows.case.params["kernel_size"])
    return result


def _overhangs_padding(windows: Windows) -> Array:
    """As `_overhangs`, but not counting what `ceil_mode` adds past the padding."""
    case, touches = windows.case, np.zeros(windows.case.base.output.shape, bool)
    for k in range(-(case.op.rank or 0), 0):
        size, step, pad, gap = _window(case, k)
        taps = np.arange(touches.shape[k])[:, None] * step - pad + np.arange(size) * gap
        touches |= (
            ((taps < 0) | ((case.shape[k] <= taps) & (taps < case.shape[k] + pad)))
            .any(axis=1)
            .reshape(-1, *[1] * (-1 - k))
        )
    return touches.ravel()


def _window(case: Case, k: int) -> Sequence[int]:
    return [case.params[name][k] for name in ("kernel_size", "stride", "padding", "dilation")]


def _taps(taps: Callable[[int, int, int], range]) -> Predictor:
    """`taps(start, size, gap)`, of which those inside the input count."""

    def reads(case: Case, k: int, axis: Axis) -> Callable[[int], Sequence[int]]:
        size, step, pad, gap = _window(case, k)
        return lambda o: taps(o * step - pad, size, gap)

    return remaps(reads)


def _runs_into_next_row(case: Case) -> ExpectedResults | None:
    (size, step, pad, gap), plan = _window(case, -1), case.base
    inner = plan.axes[-1]._replace(
        reads=lambda o: [i for i in range(o * step - pad, o * step - pad + size * gap, gap) if i >= 0]
    )
    taps = vectorized.taps(replace(plan, axes=[*plan.axes[:-1], inner]))
    taps = np.where(taps // plan.plane == taps[:, :1] // plan.plane, taps, -1)
    windows = Windows(case, taps, numbers(raw(case.primary), case.dtype)[taps], taps >= 0)
    return windows.results(winners(windows.values, windows.real))


def _extra_window(case: Case) -> ExpectedResults | None:
    axes, rank = list(case.base.axes), case.op.rank or 0
    for k in range(-rank, 0):
        size, step, pad, gap = _window(case, k)
        axes[k] = axes[k]._replace(length=-(-(axes[k].size + 2 * pad - gap * (size - 1) - 1) // step) + 1)
    plan = Max.of(axes, plane=case.base.plane)
    if not case.params["ceil_mode"] or plan.output == case.base.output:
        return None
    sources = vectorized.sources(plan, case.operands)
    results: dict[str, Any] = following(case, plan, sources)
    return {name: replace(moves, free=sources < 0) for name, moves in results.items()}


Frame = Callable[[Case, Array, list[Array]], Array]  # from the planes' numbers and the winners' coordinates


def _numbered(frame: Frame) -> Predictor:
    def predict(case: Case) -> ExpectedResults:
        plan, sources = case.base, case.sources
        coordinates = list(np.unravel_index(sources % plan.plane, _spatial(case)))
        indices = frame(case, sources // plan.plane, coordinates).astype(np.int64)
        return following(case, plan, sources) | {"indices": Exact(INT64, plan.output.shape, indices.view(np.uint64))}

    return predict


def _spatial(case: Case) -> Sequence[int]:
    return case.shape[-(case.op.rank or 0) :]


def _channels(case: Case) -> int:
    return case.shape[-(case.op.rank or 0) - 1]


def _flat(coordinates: Sequence[Array], sizes: Sequence[int]) -> Array:
    return np.asarray(sum(each * prod(sizes[k + 1 :]) for k, each in enumerate(coordinates)))


def _in_plane(case: Case, coordinates: Sequence[Array]) -> Array:
    return _flat(coordinates, _spatial(case))


def _in_padded(case: Case, planes: Array, coordinates: list[Array]) -> Array:
    pads = case.params["padding"]
    return _flat(
        [each + pad for each, pad in zip(coordinates, pads, strict=True)],
        [n + 2 * pad for n, pad in zip(_spatial(case), pads, strict=True)],
    )


def _in_window(case: Case, planes: Array, coordinates: list[Array]) -> Array:
    outputs = np.indices(case.base.output.shape).reshape(len(case.shape), -1)[-len(coordinates) :]
    windows = [_window(case, k) for k in range(len(coordinates))]
    taps = [
        (i - (o * step - pad)) // gap for i, o, (_, step, pad, gap) in zip(coordinates, outputs, windows, strict=True)
    ]
    return _flat(taps, case.params["kernel_size"])


def _narrow(code: str) -> Predictor:
    return _numbered(lambda case, planes, at: _in_plane(case, at).astype(code))


def _scatters(target: Callable[[Case, Array], Array]) -> Predictor:
    return lambda case: following(case, case.base, target(case, case.sources))


def _takes_maxima(op: Op) -> bool:
    return op.combines == "max"


_has_windows = family("max_pool", direction="forward")
# These go by a kernel size, which an adaptive pool lacks.
_OF_WINDOWS = {"padding-is-zero", "padding-wins", "dilation-off-grid", "window-shifted", "last-tap-dropped"}
_OF_WINDOWS |= {"window-runs-on", "extra-ceil-window", "index-in-window", "index-in-padded"}


def _rule(id: str, description: str, *variants: Predictor, per_element: bool = False, local: bool = True) -> FaultModel:
    return FaultModel(
        id,
        description,
        variants,
        _has_windows if id in _OF_WINDOWS else _takes_maxima,
        per_element=per_element,
        local=local,
    )


FAULT_MODELS = [
    _rule("nan-ignored", "NaN is ignored", _chooses(_skipping_nan), _competitor(_floor, _has_nan, _skipping_nan)),
    _rule("nan-only-first", "NaN is ignored, unless it is the first tap of its window", _chooses(_leading_nan_sticks)),
    _rule("first-nan-wins", "the first NaN wins, not the last", _chooses(_first_nan)),
    _rule("nan-overwritten", "a NaN is replaced by whatever follows it", _chooses(_nan_restarts)),
    _rule("last-tie-wins", "the last of equal values wins", _chooses(_last_tie)),
    _rule("plus-zero-wins", "+0 beats -0, as in a hardware maximum", _chooses(_plus_zero_wins)),
    _rule(
        "any-zero-wins",
        "either zero may be returned where a window holds both",
        _any_zero(0),
        _any_zero(1),
        per_element=True,
    ),
    _rule("column-major-scan", "windows are scanned column-major, so another of equal values wins", _column_major),
    _open_where("nan-windows", "only windows that hold a NaN differ", is_nan),
    _open_where("subnormal-windows", "only windows that hold a subnormal differ", is_subnormal),
    _rule("takes-minimum", "this is the minimum", _chooses(_minimum)),
    _rule(
        "index-starts-at-minus-one",
        "the index starts at -1, and stays there when nothing beats the lowest value",
        _competitor(_floor, index=-1),
    ),
    _rule(
        "index-starts-at-zero",
        "the index starts at 0, and stays there when nothing beats the lowest value",
        _competitor(_floor, index=0),
    ),
    _rule(
        "index-starts-without-depth",
        "the starting index leaves out the depth, and stays when nothing beats the lowest value",
        _depth_left_out,
    ),
    _rule(
        "starts-at-lowest-finite",
        "the maximum starts at the lowest finite value, not at -inf",
        _competitor(lambda dtype: dtype.lowest, _has_infinity),
        _competitor(lambda dtype: dtype.lowest, _has_infinity, _skipping_nan),
    ),
    replace(
        _rule(
            "starts-at-zero",
            "the maximum starts at 0",
            _competitor(lambda dtype: 0, _has_negatives),
            _competitor(lambda dtype: 0, _has_negatives, _skipping_nan),
        ),
        loose=_competitor(lambda dtype: 0),  # without negative values, only the index of a window of zeros shows it
    ),
    _rule(
        "starts-at-smallest-normal",
        "the maximum starts at the smallest positive normal, as FLT_MIN is",
        _competitor(
            lambda dtype: 2.0 ** (dtype.least_exponent + dtype.precision - 1) if dtype.inexact else 0, _has_negatives
        ),
    ),
    _rule(
        "padding-is-zero",
        "padding counts as 0",
        _competitor(lambda dtype: 0, _overhangs),
        _competitor(lambda dtype: 0, _overhangs_padding),
    ),
    _rule("padding-wins", "padding can win a window that holds only the lowest value", _competitor(_floor, _overhangs)),
    _rule("compares-flushed", "subnormals are flushed to zero in comparisons", _compares(flushed)),
    _rule(
        "compares-narrow",
        "values are compared in a narrower type",
        *(_compares(through(name)) for name in ("float64", "float32", "float16", "bfloat16", "int32")),
    ),
    _rule(
        "compares-bits",
        "values are compared by their bits, or with the wrong signedness",
        _compares_bits("i"),
        _compares_bits("u"),
    ),
    _rule(
        "dilation-off-grid",
        "a dilated window is clamped to the edge, off its grid",
        _taps(lambda start, size, gap: range(max(start, 0), start + (size - 1) * gap + 1, gap)),
    ),
    _rule(
        "window-shifted",
        "a window that overhangs the start is shifted inside, not cut",
        _taps(lambda start, size, gap: range(max(start, 0), max(start, 0) + size * gap, gap)),
    ),
    _rule(
        "last-tap-dropped",
        "the last tap of each axis is left out",
        _taps(lambda start, size, gap: range(start, start + max(size - 1, 1) * gap, gap)),
    ),
    _rule("window-runs-on", "a window that overhangs a row reads on into the next", _runs_into_next_row),
    _rule("extra-ceil-window", "ceil_mode keeps a last window that starts past the input", _extra_window),
    _rule(
        "index-whole-tensor",
        "indices count across the whole tensor",
        _numbered(lambda case, planes, at: planes * case.base.plane + _in_plane(case, at)),
        local=False,
    ),
    _rule(
        "index-per-sample",
        "indices count across the channels of a sample",
        _numbered(lambda case, planes, at: planes % _channels(case) * case.base.plane + _in_plane(case, at)),
        local=False,
    ),
    _rule(
        "index-channels-last",
        "indices count in NHWC order, channels included",
        _numbered(lambda case, planes, at: _in_plane(case, at) * _channels(case) + planes % _channels(case)),
        local=False,
    ),
    _rule("index-in-window", "indices count within the window", _numbered(_in_window)),
    _rule("index-in-padded", "indices count within the padded plane", _numbered(_in_padded)),
    _rule(
        "index-column-major",
        "indices count column-major",
        _numbered(lambda case, planes, at: _flat(at[::-1], _spatial(case)[::-1])),
    ),
    _rule(
        "index-wraps",
        "indices wrap, as they are held in too narrow an integer",
        *map(_narrow, ("i1", "u1", "i2", "u2")),
    ),
    FaultModel(
        "indices-read-as-global",
        "indices are read as counting across the whole tensor, so every gradient lands in the first plane",
        [_scatters(lambda case, sources: sources % case.base.plane)],
        lambda op: op.index_operand is not None and op.combines != "copy",
        local=False,
    ),
]
