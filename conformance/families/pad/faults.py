"""Faults of the pads: another mode, a misplaced edge, and the fill's conversion."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.diagnose.fault_models.model import (
    FaultModel,
    Predictor,
    by_plan,
    defined_by,
    defined_in,
    remaps,
)
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle import DTYPES, DType, Op
from opconform.oracle.axes import Axis
from opconform.oracle.dtypes import f32
from opconform.oracle.fill import fill
from opconform.oracle.ops.torch.edge_pad import reflection_pad, replication_pad
from opconform.oracle.registry import family_of

_edges, _is_onnx_pad = defined_in("torch.edge_pad"), defined_in("onnx.pad")


def _mirrors(op: Op) -> bool:
    """ONNX's Pad is left out, since its modes are models by themselves."""
    return family_of(op) == "pad" and not op.parameter("fill")


def _fills(op: Op) -> bool:
    return family_of(op) == "pad" and not op.is_backward and op.parameter("fill") is not None


def _beyond(read: Callable[[int, int], int]) -> Predictor:
    """`read(i, n)` gives the source of a position `i` that lies outside an axis of `n`."""

    def reads(case: Case, k: int, axis: Axis) -> Callable[[int], list[int]]:
        before, n = axis.form.before if axis.form else 0, axis.size
        return lambda o: [o - before if 0 <= o - before < n else read(o - before, n)]

    return remaps(reads)


def _mirrored(i: int, n: int, repeats_edge: bool) -> int:
    period = 2 * n if repeats_edge else max(2 * n - 2, 1)
    return i % period if i % period < n else period - i % period - repeats_edge


def _in_mode(**predictors: Predictor) -> Predictor:
    return lambda case: predictors[mode](case) if (mode := case.params["mode"]) in predictors else None


def _cropped_first(case: Case, k: int, axis: Axis) -> Callable[[int], list[int]]:
    assert axis.form is not None
    before, after, n = axis.form.before, axis.form.after, axis.size
    start = max(-before, 0)
    left = max(n - start - max(-after, 0), 1)
    return lambda o: [start + _mirrored(o - max(before, 0), left, False)]


def _fill_is(bits: Callable[[Case, DType, complex], int | None]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        try:
            other = bits(case, case.dtype, by_role(case, "fill"))
        except ValueError:  # NaN has no integer
            return None
        return None if other in (None, case.base.fill) else by_plan(case, replace(case.base, fill=other or 0))

    return predict


def _fill_through(convert: Callable[[float], float], overflow: Callable[[DType], float]) -> Predictor:
    def bits(case: Case, dtype: DType, value: complex) -> int | None:
        if dtype.kind == "complex" or dtype.quantized:
            return (
                dtype.join(*(dtype.part.encode(convert(part)) for part in (value.real, value.imag)))
                if dtype.inexact
                else None
            )
        number = convert(value.real)
        if dtype.kind == "bool":
            return int(number != 0)
        return dtype.encode(number if dtype.inexact or number <= dtype.largest else overflow(dtype))

    return _fill_is(bits)


def _rounded_to(dtype: DType, value: float) -> float:
    return dtype.decode(dtype.encode(value))


def _passing(id: str, description: str, convert: Callable[[float], float]) -> FaultModel:
    # What an integer overflow gives is up to the processor.
    overflows: list[Callable[[DType], float]] = [
        lambda dtype: dtype.lowest,
        lambda dtype: dtype.largest,
        lambda dtype: 0,
    ]
    by_way_of_a_double = _fill_through(lambda value: convert(float(value)), overflows[0])
    return FaultModel(
        id, description, [*(_fill_through(convert, each) for each in overflows), by_way_of_a_double], _fills
    )


FAULT_MODELS = [
    FaultModel(
        "pads-with-zeros",
        "the padding is zeros; in the backward, its gradients are dropped",
        [_beyond(lambda i, n: -1)],
        _mirrors,
    ),
    FaultModel("replicates", "this is replication padding", [_beyond(lambda i, n: min(max(i, 0), n - 1))], _mirrors),
    FaultModel("reflects", "this is reflection padding", [_beyond(lambda i, n: _mirrored(i, n, False))], _edges),
    FaultModel(
        "mirrors",
        "this is symmetric padding, which mirrors and repeats the edge",
        [_beyond(lambda i, n: _mirrored(i, n, True))],
        _edges,
    ),
    FaultModel("wraps", "this is circular padding, over the whole axis", [_beyond(lambda i, n: i % n)], _mirrors),
    FaultModel(
        "reflect-repeats-edge",
        "`reflect` repeats the edge, as NumPy's `symmetric` does",
        [_in_mode(reflect=_beyond(lambda i, n: _mirrored(i, n, True)))],
        _is_onnx_pad,
    ),
    FaultModel(
        "pads-before-cropping",
        "an axis is padded whole and then cropped, as in PyTorch, so its padding may come from what is cropped",
        [_in_mode(reflect=_beyond(lambda i, n: _mirrored(i, n, False)), wrap=_beyond(lambda i, n: i % n))],
        _is_onnx_pad,
    ),
    FaultModel(
        "crops-before-reflecting",
        "negative pads crop first, and what is left is reflected",
        [remaps(_cropped_first)],
        defined_by(reflection_pad),
    ),
    FaultModel(
        "edge-off-by-one",
        "the padding repeats the element next to the edge",
        [_beyond(lambda i, n: 0 if i < 0 else max(n - 2, 0)), _beyond(lambda i, n: min(1, n - 1) if i < 0 else n - 1)],
        defined_by(replication_pad),
    ),
    FaultModel(
        "fill-ignored",
        "the fill is ignored, and 0 used",
        [_fill_is(lambda case, dtype, value: fill(case.primary, 0))],
        _fills,
    ),
    FaultModel(
        "fill-sign-lost",
        "a fill of -0 becomes +0, as when any fill that equals zero is written by clearing the memory",
        [_fill_is(lambda case, dtype, value: 0 if value == 0 and dtype.inexact else None)],
        _fills,
    ),
    *(
        _passing(f"fill-through-{name}", f"the fill passes through a {name}", partial(_rounded_to, DTYPES[name]))
        for name in ("float16", "bfloat16")
    ),
    _passing("fill-through-double", "the fill passes through a double", float),
    _passing("fill-through-float32", "the fill passes through a float32", f32),
    _passing(
        "fill-through-integer",
        "the fill passes through an integer",
        lambda value: math.trunc(value) if math.isfinite(value) else value,
    ),
    _passing(
        "fill-through-int32",
        "the fill passes through an int32",
        lambda value: (value + 2**31) % 2**32 - 2**31 if isinstance(value, int) else value,
    ),
    FaultModel(
        "fill-rounded",
        "a fractional fill is rounded, not truncated",
        [
            _fill_is(
                lambda case, dtype, value: (
                    dtype.encode(round(value.real)) if dtype.kind in ("int", "uint") and not dtype.quantized else None
                )
            )
        ],
        _fills,
    ),
    FaultModel(
        "fill-rounded-once",
        "the fill is rounded straight to {dtype}, not through float32",
        [_fill_is(lambda case, dtype, value: dtype.encode(value.real) if dtype.kind == "float" else None)],
        _fills,
    ),
    FaultModel(
        "fill-saturates",
        "a negative fill is clamped to 0 for an unsigned type, where ATen wraps it",
        [_fill_is(lambda case, dtype, value: 0 if dtype.kind == "uint" and value.real < 0 else None)],
        _fills,
    ),
    FaultModel(
        "fill-not-quantized",
        "the fill is stored as it is, without the input's scale and zero point",
        [_fill_is(lambda case, dtype, value: dtype.encode(value.real) if dtype.quantized else None)],
        _fills,
    ),
]
