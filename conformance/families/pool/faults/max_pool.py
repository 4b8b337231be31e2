"""Faults of max pooling: which tap wins, which taps there are, and how the winner is numbered."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, is_nan, is_subnormal, numbers, raw, raw_element
from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.core.vectorized import last_true, pick_per_row
from opconform.conformance.diagnose.fault_models.marks import marking
from opconform.conformance.diagnose.fault_models.model import (
    Alteration,
    FaultModel,
    Predictor,
    before_finishing,
    changed_axes,
    remaps,
    window_along,
)
from opconform.conformance.diagnose.fault_models.numeric import flushed, through
from opconform.conformance.families.pool.facts import lowest_windows
from opconform.conformance.families.pool.faults.winners import Choice, Windows, maximal, real_nans, winners
from opconform.conformance.judge.answers import Exact, ExpectedResults, OneOf
from opconform.conformance.judge.expected import expected_copies, expected_selection
from opconform.oracle import DType, Op
from opconform.oracle.axes import Axis
from opconform.oracle.dtypes import INT64
from opconform.oracle.plan import Max


def _rank(case: Case) -> int:
    return len(changed_axes(case))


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
    windows, spatial = Windows.of(case), case.shape[-_rank(case) :]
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
    results, stuck = windows.results(columns), pick_per_row(windows.values, columns) == _floor(case.dtype)
    indices = results["indices"].elements
    flat = np.where(stuck, indices % np.uint64(prod(case.shape[-2:])), indices)
    return results | {"indices": replace(results["indices"], elements=flat)}


def _overhangs(windows: Windows) -> Array:
    result: Array = windows.real.sum(axis=1) < prod(by_role(windows.case, "window"))
    return result


def _overhangs_padding(windows: Windows) -> Array:
    """As `_overhangs`, but not counting what `ceil_mode` adds past the padding."""
    case, touches = windows.case, np.zeros(windows.case.base.output.shape, bool)
    for k, axis in enumerate(changed_axes(case)):
        (size, step, before, after, gap), n = window_along(case, k), case.shape[axis]
        taps = np.arange(touches.shape[axis])[:, None] * step - before + np.arange(size) * gap
        outside = (taps < 0) | ((n <= taps) & (taps < n + after))
        touches |= outside.any(axis=1).reshape(-1, *[1] * (touches.ndim - 1 - axis))
    return touches.ravel()


def _window(case: Case, k: int) -> Sequence[int]:
    size, step, before, _, gap = window_along(case, k)
    return size, step, before, gap


def _taps(taps: Callable[[int, int, int], range]) -> Predictor:
    """`taps(start, size, gap)`, of which those inside the input count."""

    def reads(case: Case, k: int, axis: Axis) -> Callable[[int], Sequence[int]]:
        size, step, pad, gap = _window(case, k)
        return lambda o: taps(o * step - pad, size, gap)

    return remaps(reads)


def _runs_into_next_row(case: Case) -> ExpectedResults | None:
    (size, step, pad, gap), axes, last = _window(case, -1), list(case.base.axes), changed_axes(case)[-1]
    axes[last] = axes[last]._replace(
        reads=lambda o: [i for i in range(o * step - pad, o * step - pad + size * gap, gap) if i >= 0]
    )
    taps, plane = vectorized.taps(replace(case.base, axes=axes)), prod(case.shape[changed_axes(case)[0] :])
    taps = np.where(taps // plane == taps[:, :1] // plane, taps, -1)
    windows = Windows(case, taps, numbers(raw(case.primary), case.dtype)[taps], taps >= 0)
    return windows.results(winners(windows.values, windows.real))


Frame = Callable[[Case, Array, list[Array]], Array]  # from the planes' numbers and the winners' coordinates


def _numbered(frame: Frame) -> Predictor:
    def predict(case: Case) -> ExpectedResults:
        def numbered(sources: Array) -> Array:
            planes, at = np.divmod(sources, prod(_spatial(case)))
            return frame(case, planes, list(np.unravel_index(at, _spatial(case)))).astype(np.int64).view(np.uint64)

        plan = case.base
        assert isinstance(plan, Max)
        results = expected_selection(case, replace(plan, numbering=None, plane=max(plan.inputs, 1)), case.sources)
        indices = results["indices"]
        if isinstance(indices, OneOf) and frame is not _in_window:
            return results | {"indices": replace(indices, candidates=numbered(indices.candidates.view(np.int64)))}
        return results | {"indices": Exact(INT64, plan.output.shape, numbered(case.sources))}

    return predict


def _spatial(case: Case) -> Sequence[int]:
    return case.shape[-_rank(case) :]


def _channels(case: Case) -> int:
    return case.shape[-_rank(case) - 1]


def _flat(coordinates: Sequence[Array], sizes: Sequence[int]) -> Array:
    return np.asarray(sum(each * prod(sizes[k + 1 :]) for k, each in enumerate(coordinates)))


def _in_plane(case: Case, coordinates: Sequence[Array]) -> Array:
    return _flat(coordinates, _spatial(case))


def _in_storage_order(case: Case, coordinates: Sequence[Array]) -> Array:
    step = -1 if case.params.get("storage_order") else 1
    return _flat(coordinates[::step], _spatial(case)[::step])


def _in_sample(within: Callable[[Case, Sequence[Array]], Array]) -> Predictor:
    return _numbered(lambda case, planes, at: planes % _channels(case) * prod(_spatial(case)) + within(case, at))


def _in_padded(case: Case, planes: Array, coordinates: list[Array]) -> Array:
    windows = [window_along(case, k) for k in range(len(coordinates))]
    return _flat(
        [each + window.before for each, window in zip(coordinates, windows, strict=True)],
        [window.before + n + window.after for n, window in zip(_spatial(case), windows, strict=True)],
    )


def _in_window(case: Case, planes: Array, coordinates: list[Array]) -> Array:
    outputs = np.indices(case.base.output.shape).reshape(len(case.shape), -1)[-len(coordinates) :]
    windows = [_window(case, k) for k in range(len(coordinates))]
    taps = [
        (i - (o * step - pad)) // gap for i, o, (_, step, pad, gap) in zip(coordinates, outputs, windows, strict=True)
    ]
    return _flat(taps, by_role(case, "window"))


def _narrow(code: str) -> Predictor:
    return _numbered(lambda case, planes, at: _in_plane(case, at).astype(code))


def _into_own_plane(case: Case, sources: Array) -> Array:
    area = prod(case.result_shape[2:])
    return np.asarray(np.arange(len(sources)) // prod(case.shape[2:]) * area + sources % area)


def _scatters(target: Callable[[Case, Array], Array]) -> Predictor:
    return lambda case: expected_copies(case, case.base, target(case, case.sources))


# These go by a kernel size, which an adaptive pool lacks.
_OF_WINDOWS = {"padding-is-zero", "padding-wins", "dilation-off-grid", "window-shifted", "last-tap-dropped"}
_OF_WINDOWS |= {"window-runs-on", "index-in-window", "index-in-padded"}
# Only PyTorch says which tap wins.
_OF_PYTORCH = {"nan-ignored", "nan-only-first", "first-nan-wins", "nan-overwritten", "last-tie-wins", "plus-zero-wins"}
_OF_PYTORCH |= {"any-zero-wins", "column-major-scan", "index-starts-without-depth", "index-whole-tensor"}


_OF_INDICES = {"index-starts-at-minus-one", "index-starts-at-zero", "index-starts-without-depth", "index-whole-tensor"}
_OF_INDICES |= {"index-per-sample", "index-channels-last", "index-per-plane", "index-in-window", "index-in-padded"}
_OF_INDICES |= {"index-column-major", "index-wraps"}


def _rule(id: str, description: str, *variants: Predictor, per_element: bool = False, local: bool = True) -> FaultModel:
    def applies(op: Op) -> bool:
        if op.combines != "max" or (id in _OF_INDICES and not op.index_result):
            return False
        in_dialect = id != "index-per-plane" if op.dialect == "torch" else id not in _OF_PYTORCH
        return in_dialect and (id not in _OF_WINDOWS or op.parameter("window") is not None)

    predictors = list(map(before_finishing, variants))
    return FaultModel(
        id, description, predictors, applies, per_element=per_element, local=local, about_indices=id in _OF_INDICES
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
        loose=before_finishing(
            _competitor(lambda dtype: 0)
        ),  # without negative values, only the index of a window of zeros shows it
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
    _rule(
        "index-whole-tensor",
        "indices count across the whole tensor",
        _numbered(lambda case, planes, at: planes * prod(_spatial(case)) + _in_plane(case, at)),
        local=False,
    ),
    _rule(
        "index-per-sample",
        "indices count across the channels of a sample",
        _in_sample(_in_plane),
        _in_sample(_in_storage_order),
        local=False,
    ),
    _rule(
        "index-channels-last",
        "indices count in NHWC order, channels included",
        _numbered(lambda case, planes, at: _in_plane(case, at) * _channels(case) + planes % _channels(case)),
        local=False,
    ),
    _rule(
        "index-per-plane",
        "indices count within one plane, as in PyTorch",
        _numbered(lambda case, planes, at: _in_plane(case, at)),
        _numbered(lambda case, planes, at: _in_storage_order(case, at)),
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
        "indices-read-per-plane",
        "indices are read as counting within one plane, as in PyTorch",
        [_scatters(_into_own_plane)],
        lambda op: op.index_operand is not None and op.dialect == "onnx",
        local=False,
    ),
    FaultModel(
        "indices-read-as-global",
        "indices are read as counting across the whole tensor, so every gradient lands in the first plane",
        [_scatters(lambda case, sources: sources % case.base.plane)],
        lambda op: op.index_operand is not None and op.combines != "copy" and op.dialect == "torch",
        local=False,
    ),
    marking("lowest-windows", "only the windows differ that hold nothing but the lowest value", lowest_windows),
]
