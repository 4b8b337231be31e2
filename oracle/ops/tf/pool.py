"""Max and average pooling."""

from functools import lru_cache

from opconform.oracle.axes import Axis, Window, averaged, kept
from opconform.oracle.integers import Rounded
from opconform.oracle.op import constrained, forward_only
from opconform.oracle.ops.tf.spelling import (
    CLAMP,
    CLAMP_FITS,
    IMAGE,
    NHWC,
    NUMBERS,
    PADDING,
    clamp_bounds,
    require_nhwc,
    same_or_valid,
)
from opconform.oracle.parameters import Ints, Parameter, Reals
from opconform.oracle.plan import Linear, Max, Plan
from opconform.oracle.signature import Signature
from opconform.oracle.tensor import Shape, Tensor
from opconform.oracle.windows import SOME_WINDOW, require_window

_CONSTRAINTS = {
    **NHWC,
    "C3": "Each kernel size and stride is at least 1.",
    "C4": CLAMP_FITS,
    "C5": SOME_WINDOW,
}


@constrained(**_CONSTRAINTS)
def tf_max_pool(input: Tensor, ksize: Ints, strides: Ints, padding: str, clamp: Reals) -> Plan:
    """The maximum of each window, held within `clamp`, which is a fused activation's `[low, high]`.

    `VALID` pads nothing. `SAME` pads just enough for `ceil(n / stride)` windows, with an odd pad at the end, and the
    padding never wins. A row `[1, 3, 2]` with a kernel of 2 and `SAME` is `[3, 3, 2]`.

    TensorFlow does not speak of NaN or of the two zeros, so those are as open as in `onnx_max_pool`. Its maximum
    starts at the lowest finite value, which may therefore stand for `-inf`.
    """
    axes, bounds = _windows(input.shape, ksize, strides, padding), clamp_bounds(input.dtype, clamp)
    return Max.of(axes, plane=max(input.count, 1), clamp=bounds, any_winner=True, finite_floor=True)


@constrained(**_CONSTRAINTS)
def tf_avg_pool(input: Tensor, ksize: Ints, strides: Ints, padding: str, clamp: Reals) -> Plan:
    """The mean of each window of `tf_max_pool`, held within `clamp`. The padding is never counted.

    An integer mean is rounded to the nearest, and a tie away from zero: `[-1, -2]` gives -2, and `[1, 2]` gives 2.
    """
    axes = [_averaged(axis) if axis.form else axis for axis in _windows(input.shape, ksize, strides, padding)]
    return (Linear if input.dtype.inexact else Rounded).of(axes, clamp=clamp_bounds(input.dtype, clamp))


def _windows(shape: Shape, ksize: Ints, strides: Ints, padding: str) -> list[Axis]:
    require_nhwc(shape)
    windows = [require_window(Window(kernel, stride, 0, 0)) for kernel, stride in zip(ksize, strides, strict=True)]
    return [*kept(shape[:1]), *map(same_or_valid, shape[1:3], windows, [padding] * 2), *kept(shape[3:])]


_averaged = lru_cache(maxsize=4096)(averaged)


_PARAMETERS = (
    Parameter("ksize", "per_axis", "window", 2, values=range(1, 6)),
    Parameter("strides", "per_axis", "stride", 2, values=range(1, 4)),
    PADDING,
    CLAMP,
)
_SIGNATURE = Signature([IMAGE], NUMBERS)
OPS = [
    forward_only(tf_max_pool, _SIGNATURE, _PARAMETERS, "max"),
    forward_only(tf_avg_pool, _SIGNATURE, _PARAMETERS, "weighted"),
]
