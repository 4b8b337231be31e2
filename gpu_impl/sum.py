"""Launches sum.cuh: the backward of a gather that reuses inputs."""

from collections.abc import Sequence
from math import gcd, prod

from opconform.gpu_impl.gather import Axis
from opconform.gpu_impl.job import FLOATS, PARTS, TUNED_FROM, Divisor, Field, Launch, Operand, ceil_div, launch
from opconform.gpu_impl.planes import Planes, planes_of


def sum_readers(source: str, map: str, gradient: Operand, spatial: Sequence[Axis]) -> Launch:
    """Each of `spatial` has the input's size as its `length`, and the gradient's as its `size`."""
    tuned = prod(gradient.shape) >= TUNED_FROM
    planes = planes_of([gradient], len(spatial), min(16 // gradient.itemsize, 8) if tuned else 1)
    strides = planes.strides[0]
    padded = [Axis(1, 1, 0)] * (3 - len(spatial)) + list(spatial)
    axes = [axis._replace(stride=stride) for axis, stride in zip(padded, strides.spatial, strict=True)]
    plane = planes.middle * prod(axis.length for axis in axes) * planes.inner

    most, together, ample = _share(gradient, planes, axes[-1], tuned)
    vector = gcd(2, plane * planes.outer) if ample and together == 1 and gradient.itemsize <= 4 else 1
    group = vector // gcd(plane, vector)
    periods = planes.outer // group
    per_thread = next(n for n in (most, 3, 1) if n <= min(periods, most)) if tuned else 1

    chunks = group * plane // vector
    fields: list[Field] = [
        chunks * ceil_div(periods, per_thread),
        *(Divisor(n) for n in (chunks, planes.inner, planes.middle)),
        strides.outer,
        strides.middle,
        strides.inner,
        group * plane,
        group * strides.outer,
        periods,
    ]
    for axis in axes:
        fields += axis.fields()
    number = PARTS.get(gradient.dtype) or FLOATS[gradient.dtype]
    lanes = planes.lanes * (2 if gradient.dtype in PARTS else 1)
    reach = max(gradient.reach, plane * planes.outer)
    return launch(source, "Sum", [map, number, lanes, vector, per_thread, together], fields, reach)


def _share(gradient: Operand, planes: Planes, width: Axis, tuned: bool) -> tuple[int, int, bool]:
    """A thread's periods, the terms of a row that it loads together, and whether it may own two elements instead.

    More periods share the cost of finding the terms, and cost registers.
    """
    terms = min(max(round(width.size / width.length), 1), 4) if tuned else 1
    if planes.lanes * gradient.itemsize > (4 if planes.lanes > 1 else 8):
        return 2 if terms > 1 else 3, terms, False
    wide = gradient.itemsize * planes.lanes > 2
    copies = terms == 1 and planes.lanes == 1 and width.size >= width.length  # as nearly all of a pad's do
    most = 4 if wide and copies else 8 if wide or terms > 3 else 12
    return most, terms, tuned and planes.outer >= 2 * most and planes.channels == 1
