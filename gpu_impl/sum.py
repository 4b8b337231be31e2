"""Launches sum.cuh: the backward of a gather that reuses inputs."""

from collections.abc import Sequence
from math import gcd, prod

from opconform.gpu_impl.gather import Axis
from opconform.gpu_impl.job import FLOATS, TUNED_FROM, Divisor, Field, Launch, Operand, ceil_div, launch
from opconform.gpu_impl.planes import planes_of

_PARTS = {"complex64": "float", "complex128": "double"}


def sum_readers(source: str, map: str, gradient: Operand, spatial: Sequence[Axis]) -> Launch:
    """Each of `spatial` has the input's size as its `length`, and the gradient's as its `size`."""
    tuned = prod(gradient.shape) >= TUNED_FROM
    planes = planes_of([gradient], len(spatial), min(16 // gradient.itemsize, 8) if tuned else 1)
    strides = planes.strides[0]
    padded = [Axis(1, 1, 0)] * (3 - len(spatial)) + list(spatial)
    axes = [axis._replace(stride=stride) for axis, stride in zip(padded, strides.spatial, strict=True)]
    plane = planes.middle * prod(axis.length for axis in axes) * planes.inner

    # A warp's loads spread by the vector times the terms in a row. Keep that to a few cache lines.
    terms = max(round(axes[-1].size / axes[-1].length), 1)
    fitting = 8 // (gradient.itemsize * planes.lanes * terms) if tuned and planes.inner == 1 else 1
    vector = 4 if fitting >= 4 else 2 if fitting >= 2 else 1
    vector = gcd(vector, plane * planes.outer)
    group = vector // gcd(plane, vector)
    periods = planes.outer // group
    per_thread = 1 if periods < 3 or not tuned else 8 if periods >= 6 and planes.lanes == 1 else 3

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
    number = _PARTS.get(gradient.dtype) or FLOATS[gradient.dtype]
    lanes = planes.lanes * (2 if gradient.dtype in _PARTS else 1)
    reach = max(gradient.reach, plane * planes.outer)
    return launch(source, "Sum", [map, number, lanes, vector, per_thread], fields, reach)
