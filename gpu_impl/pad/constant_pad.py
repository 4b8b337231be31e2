"""Constant pad. Its backward is the same shift, with the pads negated."""

import cmath
import numbers

import ml_dtypes
import numpy as np

from opconform.gpu_impl.common.gather import Axis, gather, identity_axes
from opconform.gpu_impl.runtime.checks import Ints, check, checked_input_shape, integers
from opconform.gpu_impl.runtime.dtypes import FLOATS
from opconform.gpu_impl.runtime.job import Job, Operand


def forward(input: Operand, pad: Ints, value: complex = 0) -> Job:
    pads = integers("pad", pad)
    shape = _padded_shape(input.shape, pads)
    check(isinstance(value, numbers.Complex | np.bool_), "value must be a number")
    number = value.item() if isinstance(value, np.generic) else value
    return _shift(input, shape, pads, _fill_bytes(input.dtype, number) if any(n > 0 for n in pads) else b"")


def backward(grad_output: Operand, input_shape: Ints, pad: Ints, value: complex = 0) -> Job:
    shape = checked_input_shape(grad_output, input_shape, lambda input: forward(input, pad))
    return _shift(grad_output, shape, [-n for n in integers("pad", pad)], b"")


def _padded_shape(shape: Ints, pads: Ints) -> tuple[int, ...]:
    check(len(pads) % 2 == 0 and len(pads) // 2 <= len(shape), "pad must hold a pair for at most each axis")
    padded = list(shape)
    for k in range(len(pads) // 2):
        before, after = pads[2 * k], pads[2 * k + 1]
        check(padded[-1 - k] + min(before, 0) + min(after, 0) >= 0, "the crops exceed their axis")
        padded[-1 - k] += before + after
        check(padded[-1 - k] < 2**63, "a padded size overflows")
    return tuple(padded)


def _shift(input: Operand, shape: tuple[int, ...], pads: Ints, fill: bytes) -> Job:
    axes = identity_axes(input)
    for k in range(len(pads) // 2):
        if pads[2 * k] or pads[2 * k + 1]:
            axes[-1 - k] = Axis(shape[-1 - k], input.shape[-1 - k], input.strides[-1 - k], True, pads[2 * k])
    order = input.order()
    return Job(shape, order, lambda: gather("pad/constant_pad.cu", "Shift", input, [axes[k] for k in order], fill=fill))


def _fill_bytes(dtype: str, value: complex) -> bytes:
    """Returns the bytes of `value` in `dtype`, converted as ATen does."""
    if dtype == "bool":
        return bytes([bool(value)])
    if dtype.startswith("complex"):
        part = "float32" if dtype == "complex64" else "float64"
        return _fill_bytes(part, value.real) + _fill_bytes(part, value.imag)
    out_of_range = f"value {value} does not fit in {dtype}"
    check(not value.imag, out_of_range)
    real = value.real
    if dtype in FLOATS:
        special = real != real or (isinstance(real, float) and cmath.isinf(real) and dtype != "float8_e4m3fn")
        check(special or abs(real) <= float(ml_dtypes.finfo(dtype).max), out_of_range)
        # An integer goes straight to float32: through a double it would round twice.
        exact = np.array(real, "float64" if isinstance(real, float) or not -(2**63) <= real < 2**64 else None)
        return (exact if dtype == "float64" else exact.astype("float32")).astype(dtype).tobytes()
    limits = np.iinfo(dtype)
    wraps = limits.min == 0 and isinstance(real, int)
    check((-limits.max if wraps else limits.min) <= real <= limits.max, out_of_range)
    return bytes((int(real) % 2**limits.bits).to_bytes(limits.bits // 8, "little"))
