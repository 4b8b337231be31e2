"""Faults of the pads: another mode, a misplaced edge, and the fill's conversion."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import by_role
from opconform.conformance.diagnose.fault_models.model import Predictor, by_plan, defined_in
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle import DTYPES, DType, Op
from opconform.oracle.dtypes import f32
from opconform.oracle.fill import fill
from opconform.oracle.registry import family_of


def _mirrors(op: Op) -> bool:
    """ONNX's Pad is left out, since its modes are models by themselves."""
    return family_of(op) == "pad" and not op.parameter("fill")


def _fills(op: Op) -> bool:
    return family_of(op) == "pad" and not op.is_backward and op.parameter("fill") is not None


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


def _passing_through(convert: Callable[[float], float]) -> list[Predictor]:
    """What an integer overflow gives is up to the processor. The last variant goes by way of a double."""
    lowest, largest = attrgetter("lowest"), attrgetter("largest")
    variants = [_fill_through(convert, overflow) for overflow in (lowest, largest, lambda dtype: 0)]
    return [*variants, _fill_through(lambda value: convert(float(value)), lowest)]


def _rounded_fill(case: Case, dtype: DType, value: complex) -> int | None:
    return dtype.encode(round(value.real)) if dtype.kind in ("int", "uint") and not dtype.quantized else None


_MIRRORS = """
pads-with-zeros: the padding is zeros; in the backward, its gradients are dropped
    i = o - before; inside = 0 <= i < in
replicates: this is replication padding
    i = min(max(o - before, 0), in - 1)
wraps: this is circular padding, over the whole axis
    i = (o - before) % in
"""
_OF_PYTORCH = """
reflects: this is reflection padding
    i = reflect(o - before, in)
mirrors: this is symmetric padding, which mirrors and repeats the edge
    i = symmetric(o - before, in)
crops-before-reflecting: negative pads crop first, and what is left is reflected
    reflected = max(-before, 0) + reflect(min(x, o), max(in + min(before, 0) + min(after, 0), 1)); inside = i < in
edge-off-by-one: the padding repeats the element next to the edge
    clamped = max(in - 2, 0) if x >= in else clamped
    clamped = min(1, in - 1) if x < 0 else clamped
"""
_OF_ONNX = """
reflect-repeats-edge: `reflect` repeats the edge, as NumPy's `symmetric` does
    reflected = symmetric(o - before, in) - crop
pads-before-cropping: an axis is padded whole and then cropped, as in PyTorch, \
so its padding may come from what is cropped
    reflected = reflect(o - before, in) - crop; wrapped = (o - before) % in - crop
"""
_CONVERSIONS: dict[str, tuple[str, Callable[[float], float]]] = {
    "float16": ("a float16", partial(_rounded_to, DTYPES["float16"])),
    "bfloat16": ("a bfloat16", partial(_rounded_to, DTYPES["bfloat16"])),
    "double": ("a double", float),
    "float32": ("a float32", f32),
    "integer": ("an integer", lambda value: math.trunc(value) if math.isfinite(value) else value),
    "int32": ("an int32", lambda value: (value + 2**31) % 2**32 - 2**31 if isinstance(value, int) else value),
}
FAULT_MODELS = Table()
FAULT_MODELS.add_rules(_mirrors, _MIRRORS)
FAULT_MODELS.add_rules(defined_in("torch.edge_pad"), _OF_PYTORCH)
FAULT_MODELS.add_rules(defined_in("onnx.pad"), _OF_ONNX)
add = FAULT_MODELS.adder(_fills)
add("fill-ignored", "the fill is ignored, and 0 used", _fill_is(lambda case, dtype, value: fill(case.primary, 0)))
add(
    "fill-sign-lost",
    "a fill of -0 becomes +0, as when any fill that equals zero is written by clearing the memory",
    _fill_is(lambda case, dtype, value: 0 if value == 0 and dtype.inexact else None),
)
for name, (words, convert) in _CONVERSIONS.items():
    add(f"fill-through-{name}", f"the fill passes through {words}", *_passing_through(convert))
add("fill-rounded", "a fractional fill is rounded, not truncated", _fill_is(_rounded_fill))
_once = _fill_is(lambda case, dtype, value: dtype.encode(value.real) if dtype.kind == "float" else None)
add("fill-rounded-once", "the fill is rounded straight to {dtype}, not through float32", _once)
_saturated = _fill_is(lambda case, dtype, value: 0 if dtype.kind == "uint" and value.real < 0 else None)
add("fill-saturates", "a negative fill is clamped to 0 for an unsigned type, where ATen wraps it", _saturated)
_as_given = _fill_is(lambda case, dtype, value: dtype.encode(value.real) if dtype.quantized else None)
add("fill-not-quantized", "the fill is stored as it is, without the input's scale and zero point", _as_given)
