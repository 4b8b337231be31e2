"""Launches sum.cuh: the backward of a gather that reuses inputs."""

from collections.abc import Sequence
from math import gcd, prod

from opconform.gpu_impl.common.gather import Axis
from opconform.gpu_impl.common.planes import Planes, planes_of
from opconform.gpu_impl.runtime.dtypes import COMPLEX_PARTS, FLOATS
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import TUNED_FROM, Launch, Operand, ceil_div


def sum_readers(source: str, mapper: str, gradient: Operand, spatial: Sequence[Axis]) -> Launch:
    """Returns the launch. Each spatial axis has the input's size as its `length`, and the gradient's as its `size`."""
    tuned = prod(gradient.shape) >= TUNED_FROM
    planes = planes_of([gradient], len(spatial), min(16 // gradient.itemsize, 8) if tuned else 1)
    strides = planes.strides[0]
    padded = [Axis(1, 1, 0)] * (3 - len(spatial)) + list(spatial)
    axes = [axis._replace(stride=stride) for axis, stride in zip(padded, strides.spatial, strict=True)]
    plane = planes.middle * prod(axis.length for axis in axes) * planes.inner

    most, together, may_pair = _tuning(gradient, planes, axes[-1], tuned)
    vector = gcd(2, plane * planes.outer) if may_pair and together == 1 and gradient.itemsize <= 4 else 1
    group = vector // gcd(plane, vector)
    periods = planes.outer // group
    per_thread = next(n for n in (most, 3, 1) if n <= min(periods, most)) if tuned else 1

    chunks = group * plane // vector
    fields: list[Field] = [chunks * ceil_div(periods, per_thread), *map(Divisor, (chunks, planes.inner, planes.middle))]
    fields += [strides.outer, strides.middle, strides.inner, group * plane, group * strides.outer, periods]
    for axis in axes:
        fields += axis.fields()
    number = COMPLEX_PARTS.get(gradient.dtype) or FLOATS[gradient.dtype]
    lanes = planes.lanes * (2 if gradient.dtype in COMPLEX_PARTS else 1)
    reach = max(gradient.max_offset, plane * planes.outer)
    return make_launch(source, "Sum", [mapper, number, lanes, vector, per_thread, together], fields, reach)


def _tuning(gradient: Operand, planes: Planes, width: Axis, tuned: bool) -> tuple[int, int, bool]:
    """Returns a thread's periods, the terms of a row that it loads together, and whether it may own two elements.

    More periods share the cost of finding the terms, and cost registers.
    """
    terms = min(max(round(width.size / width.length), 1), 4) if tuned else 1
    if planes.lanes * gradient.itemsize > (4 if planes.lanes > 1 else 8):
        return 2 if terms > 1 else 3, terms, False
    wide = gradient.itemsize * planes.lanes > 2
    copies = terms == 1 and planes.lanes == 1 and width.size >= width.length  # as nearly all of a pad's do
    most = 4 if wide and copies else 8 if wide or terms > 3 else 12
    return most, terms, tuned and planes.outer >= 2 * most and planes.channels == 1
