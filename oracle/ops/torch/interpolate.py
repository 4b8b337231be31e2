"""Linear and cubic resizing."""

from fractions import Fraction
from functools import lru_cache

from opconform.oracle.axes import Axis, kept
from opconform.oracle.dtypes import DTYPES, FLOATS
from opconform.oracle.filters import CUBIC, HALF, LINEAR, Filter, Kernel, is_dyadic
from opconform.oracle.op import Definition, Op, constrained
from opconform.oracle.ops.torch.spelling import ALIGN_CORNERS, RESIZE, output_size, require_resize, scales
from opconform.oracle.parameters import Ints, Reals
from opconform.oracle.plan import Linear, Plan
from opconform.oracle.signature import Signature, image
from opconform.oracle.tensor import Tensor


@constrained(**RESIZE)
def upsample_linear(input: Tensor, output_size: Ints, align_corners: bool, scales: Reals) -> Plan:
    """Resizes, up or down, by mixing the two inputs around each sample along each axis.

    Output `o` samples at `(o + 0.5) * step - 0.5`, held within the input. The step is `n / size`, or `1 / scale`
    where `scales` is given. With `align_corners` it samples at `o * (n - 1) / (size - 1)`, or at 0 for a size of 1,
    and `scales` has no effect. Nor has it on an axis whose size stays the same. `[0, 4]` resized to 4 is
    `[0, 1, 3, 4]`. A uint8 result is rounded to the nearest integer.
    """
    return _resized(input, output_size, align_corners, scales, LINEAR)


@constrained(**RESIZE)
def upsample_bicubic(input: Tensor, output_size: Ints, align_corners: bool, scales: Reals) -> Plan:
    """As `upsample_bilinear2d`, from four inputs along each axis, by Keys' cubic with a coefficient of -0.75.

    A sample may lie outside the input, whose outermost elements repeat. A given scale applies even where the size
    stays the same. The result may overshoot, and in uint8 saturates: `[0, 256]` resized to 4 is `[-27, 58, 198, 283]`.
    """
    return _resized(input, output_size, align_corners, scales, CUBIC)


@constrained(**RESIZE)
def upsample_bilinear_aa(input: Tensor, output_size: Ints, align_corners: bool, scales: Reals) -> Plan:
    """Resizes with antialiasing, as Pillow does: where the step is above 1, the tent is that many times wider.

    The step is as for `upsample_bilinear2d`, but the sample is at `(o + 0.5) * step - 0.5` even with `align_corners`.
    Taps outside the input are left out, and the weights of the rest are scaled to add up to 1. An axis whose size
    stays the same is left alone. `[0, 0, 7, 14]` resized to 2 is `[1, 9]`.
    """
    return _resized(input, output_size, align_corners, scales, LINEAR, antialias=True)


@constrained(**RESIZE)
def upsample_bicubic_aa(input: Tensor, output_size: Ints, align_corners: bool, scales: Reals) -> Plan:
    """As `upsample_bilinear2d_aa`, by Keys' cubic with a coefficient of -0.5."""
    return _resized(input, output_size, align_corners, scales, Kernel(Fraction(-1, 2)), antialias=True)


def _resized(input: Tensor, sizes: Ints, corners: bool, scales: Reals, kernel: Kernel, antialias: bool = False) -> Plan:
    require_resize(input.shape, sizes)
    along = zip(input.shape[2:], sizes, scales or (None,) * len(sizes), strict=True)
    return Linear.of(kept(input.shape[:2]) + [_axis(*each, corners, kernel, antialias) for each in along])


@lru_cache(maxsize=4096)
def _axis(n: int, size: int, scale: float | None, corners: bool, kernel: Kernel, antialias: bool) -> Axis:
    if n == size and (antialias or kernel is LINEAR):  # these leave the axis alone
        scale, corners = None, corners and not antialias
    if corners:
        step = Fraction(n - 1, size - 1) if size > 1 else Fraction(0)
        dyadic = is_dyadic(n - 1, size - 1)
    else:
        step = 1 / Fraction(scale) if scale else Fraction(n, size)
        dyadic = is_dyadic(n, size) and step == Fraction(n, size)
    if antialias:
        return Filter(step, (step - 1) * HALF, kernel, "normalize", max(step, Fraction(1)), dyadic).axis(n, size)
    start = Fraction(0) if corners else (step - 1) * HALF
    return Filter(step, start, kernel, "stop" if kernel is LINEAR else "repeat", dyadic=dyadic).axis(n, size)


def _op(name: str, definition: Definition, rank: int) -> Op:
    signature = Signature([image(rank, "N")], [*FLOATS, DTYPES["uint8"]] if rank == 2 else FLOATS)
    return Op(name, definition, signature, [output_size(rank), ALIGN_CORNERS, scales(rank)], "weighted")


OPS = [
    _op("upsample_linear1d", upsample_linear, 1),
    _op("upsample_bilinear2d", upsample_linear, 2),
    _op("upsample_trilinear3d", upsample_linear, 3),
    _op("upsample_bicubic2d", upsample_bicubic, 2),
    _op("upsample_bilinear2d_aa", upsample_bilinear_aa, 2),
    _op("upsample_bicubic2d_aa", upsample_bicubic_aa, 2),
]
