"""What the launchers of max pooling and of its backward share: the geometry of geometry.cuh."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.common.planes import Planes, Strides, planes_of
from opconform.gpu_impl.common.windows import Window
from opconform.gpu_impl.runtime.checks import Ints
from opconform.gpu_impl.runtime.dtypes import number_type
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import TUNED_FROM, Launch, Operand


class Pooling(NamedTuple):
    """A call as geometry.cuh sees it."""

    operands: Sequence[Operand]
    planes: Planes
    windows: Sequence[Window]
    weights: Ints  # what a step along each axis adds to an index


def pooling_of(operands: Sequence[Operand], rank: int, windows: Sequence[Window], lanes: int) -> Pooling:
    planes, (d, h, w) = planes_of(operands, rank, lanes), windows
    if rank > 1 or planes.middle > 1:
        return Pooling(operands, planes, windows, [h.inputs * w.inputs, w.inputs, 1])
    # Signals are pooled as the rows of one plane, so that a thread can take several.
    strides = [Strides(0, 0, each.inner, [0, each.outer, each.spatial[2]]) for each in planes.strides]
    signals = Window(planes.outer, planes.outer)
    return Pooling(operands, planes._replace(outer=1, strides=strides), [d, signals, w], [0, 0, 1])


def most_lanes(operand: Operand) -> int:
    return min(4, 16 // operand.itemsize) if prod(operand.shape) >= TUNED_FROM // 8 else 1


def pool_launch(
    template: str,
    constants: Sequence[object],
    pooling: Pooling,
    threads: Ints,
    registers: int = 64,
    *,
    more: Ints = (),
    reach: int = 0,
) -> Launch:
    operands, planes, windows, weights = pooling
    values, indices = planes.strides[0], planes.strides[-1]
    count = planes.outer * planes.middle * planes.inner
    fields: list[Field] = [count * prod(threads), Divisor(planes.inner), Divisor(planes.middle)]
    fields += [*values[:3], *indices[:3]]
    for k, window in enumerate(windows):
        fields += map(Divisor, (threads[k], window.step, window.inputs or 1, window.outputs or 1))
        fields += [window.inputs, window.outputs, window.taps]
        fields += [window.padding, window.dilation, values.spatial[k], indices.spatial[k], weights[k]]
    reach = max(
        reach,
        count * prod(max(window.inputs, window.outputs) for window in windows),
        *(window.taps * window.dilation or window.inputs * window.outputs for window in windows),
        *(operand.max_offset for operand in operands),
    )
    source = "pool/max_pool.cu" if len(operands) == 1 else "pool/max_pool_backward.cu"
    fields += [Divisor(windows[2].inputs), *more]
    return make_launch(source, template, [number_type(operands[0].dtype), *constants], fields, reach, registers)
