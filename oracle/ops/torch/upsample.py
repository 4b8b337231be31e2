"""Nearest-neighbour resizing. Its float32 rounding is part of the op."""

from collections.abc import Callable

from opconform.oracle.axes import Axis, kept
from opconform.oracle.dtypes import PLAIN, f32
from opconform.oracle.op import Op, constrained
from opconform.oracle.ops.torch.spelling import RESIZE, output_size, require_resize, scales
from opconform.oracle.parameters import Ints, Reals
from opconform.oracle.plan import Copy, Plan
from opconform.oracle.signature import Signature, image
from opconform.oracle.tensor import Tensor


@constrained(**RESIZE)
def upsample_nearest(input: Tensor, output_size: Ints, scales: Reals) -> Plan:
    """Resizes the spatial axes, up or down. Output `o` reads `min(floor(f32(f32(o) * a)), n - 1)`.

    The step `a` is `f32(f32(n) / f32(size))`, or `f32(1 / scale)` where `scales` is given. The rounding shows:
    from 26 to 22, output 11 reads 12, where exact arithmetic reads 13.
    """
    return _resized(input, output_size, scales, f32)


@constrained(**RESIZE)
def upsample_nearest_exact(input: Tensor, output_size: Ints, scales: Reals) -> Plan:
    """As `upsample_nearest2d`, from pixel centres: output `o` reads `min(floor(f32((o + 0.5) * a)), n - 1)`.

    A centre that falls between two inputs takes the later one: `[1, 2]` resized to 1 is `[2]`.
    """
    return _resized(input, output_size, scales, lambda o: o + 0.5)


def _resized(input: Tensor, output_size: Ints, scales: Reals, at: Callable[[int], float]) -> Plan:
    def axis(n: int, size: int, scale: float | None) -> Axis:
        step = f32(1 / scale) if scale else f32(f32(n) / f32(size))
        return Axis(n, size, lambda o: (min(int(f32(at(o) * step)), n - 1),))

    require_resize(input.shape, output_size)
    resized = map(axis, input.shape[2:], output_size, scales or (None,) * len(output_size))
    return Copy.of([*kept(input.shape[:2]), *resized])


OPS = [
    Op(f"{each.plan.__name__}{n}d", each, Signature([image(n, "N")], PLAIN), [output_size(n), scales(n)], "copy")
    for each in (upsample_nearest, upsample_nearest_exact)
    for n in (1, 2, 3)
]
