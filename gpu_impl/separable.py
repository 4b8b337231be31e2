"""Chooses a kernel for a weighted op, and launches filter.cu: all axes at once, or one by one if windows are huge."""

from collections.abc import Callable, Sequence
from math import gcd, prod
from typing import NamedTuple

from opconform.gpu_impl.average_tiles import Averages, average_in_tiles
from opconform.gpu_impl.checks import Ints, check, check_gradient, integers
from opconform.gpu_impl.filter_tiles import filter_in_tiles
from opconform.gpu_impl.job import (
    TILED_FROM,
    TUNED_FROM,
    Divisor,
    Field,
    Job,
    Launch,
    Operand,
    Steps,
    ceil_div,
    even_share,
    launch,
    number_type,
    zeros,
)
from opconform.gpu_impl.planes import planes_of
from opconform.gpu_impl.taps import Table, Weights, identity, tabulated, tabulated_alike

SOURCE = "filter.cu"
_DTYPES = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "uint8")
_MOST_TAPS = 16
_MOST_TILED_TAPS = 18  # the backward of a bicubic resize by 4, or of a bilinear one by 8, can have more than 16


class Separable(NamedTuple):
    """The spatial sizes of an op's output, and its weights along each of those axes."""

    sizes: Ints
    weights: Callable[[], Sequence[Weights]]
    averages: Averages | None = None  # the same op, if it is that simple


def planners(describe: Callable[..., Separable]) -> tuple[Callable[..., Job], Callable[..., Job]]:
    """The forward and the backward of an op. `describe` takes the input's shape, then the op's parameters."""

    def forward(input: Operand, *params: object) -> Job:
        op = describe(input.shape, *params)
        return _job(input, (*input.shape[: -len(op.sizes)], *op.sizes), op)

    def backward(gradient: Operand, input_shape: Ints, *params: object) -> Job:
        shape = integers("input_shape", input_shape)
        sizes, weights, averages = describe(shape, *params)
        check_gradient(gradient, shape, (*shape[: -len(sizes)], *sizes))
        averages = averages.transposed() if averages else None
        op = Separable(shape[-len(sizes) :], lambda: [each.transposed() for each in weights()], averages)
        return _job(gradient, shape, op)

    return forward, backward


def _job(input: Operand, shape: tuple[int, ...], op: Separable) -> Job:
    check(input.dtype in _DTYPES, f"{input.dtype} cannot be averaged or interpolated")
    rank = len(op.sizes)
    order = input.order(rank)

    def build() -> Launch | Steps:
        if 0 in input.shape:
            return Steps([(zeros(prod(shape) * input.itemsize), (1,))])
        if op.averages and prod(input.shape) >= TUNED_FROM and (made := average_in_tiles(input, op.averages)):
            return made
        matrices, real = op.weights(), _real(input.dtype)
        taps = [each.taps for each in matrices]
        small = max(taps) <= _MOST_TAPS and prod(taps[::2] if rank == 3 else [1]) <= 4 * _MOST_TAPS
        fits = small or (rank < 3 and max(taps) <= _MOST_TILED_TAPS and not matrices[0].adaptive)
        if fits and _suits_tiles(input, shape, matrices) and (made := filter_in_tiles(input, matrices, real)):
            return made
        if small and (min(prod(input.shape), prod(shape) * 16) >= TUNED_FROM or prod(shape) >= TILED_FROM):
            return _at_once(input, tabulated_alike(matrices, real))
        return _axis_by_axis(input, order, [tabulated(each, real) for each in matrices])

    return Job(shape, order, build)


def _suits_tiles(input: Operand, shape: Ints, weights: Sequence[Weights]) -> bool:
    """Shared memory pays where threads cannot load whole packs of channels. Tiles read all of their boxes."""
    if max(prod(input.shape), prod(shape)) < TILED_FROM or any(each.step > each.taps + 1 for each in weights):
        return False
    if all(each.inputs == 1 for each in weights):  # there is nothing to share
        return False
    return input.order(len(weights))[-1] != 1 or input.shape[1] < 8


def _real(dtype: str) -> str:
    return "float64" if dtype == "float64" else "float32"


class Share(NamedTuple):
    """What one thread takes on."""

    sums: int  # lanes times planes
    strip: int  # of rows; it slides if there are several
    groups: int  # of planes, if it does not
    registers: int
    ahead: int = 0  # how many rows ahead it prefetches, if it slides


def _share(d: Table, h: Table, itemsize: int, vectors: bool) -> Share:
    """Larger windows leave registers for fewer sums. Sliding pays where it saves loads, on rows that fill a warp."""
    if vectors:
        slides = h.taps > 4 or h.outputs * h.taps > 1.75 * h.inputs
        sums = 8 if h.taps <= 6 else 4
    else:
        slides = h.taps > 1
        sums = 8 if h.taps * d.taps <= 3 else 4 if h.taps <= 5 else 2
    if not slides or h.outputs * h.taps * (1 + (h.taps > 4)) <= h.inputs:
        return Share(sums, 1, 1 if vectors else 4 if h.taps == 1 else 2, 128 if h.taps > 2 else 64)
    strip = even_share(h.outputs, _longest_strip(h, itemsize))
    return Share(sums, strip, 1, 96 if h.taps * sums <= 32 else 128 if h.taps <= 9 else 168, 2 * vectors)


def _longest_strip(h: Table, itemsize: int) -> int:
    """A strip sums the rows that it shares with the one above again, but long strips leave too few threads."""
    if h.taps <= 2:
        return 8 if itemsize < 4 else 4
    if h.taps > 8 or h.outputs <= 20:
        return 24
    return 8 if h.taps == 3 or h.inputs >= 3 * h.outputs else 12


def _at_once(input: Operand, tables: Sequence[Table]) -> Launch:
    rank = len(tables)
    d, h, w = [identity(_real(input.dtype))] * (3 - rank) + list(tables)
    most_lanes = 16 // input.itemsize
    share = _share(d, h, input.itemsize, planes_of([input], rank, most_lanes).lanes >= 4)
    planes = planes_of([input], rank, min(most_lanes, share.sums))
    together = max(share.sums // planes.lanes, 1)
    together = together if planes.outer >= together else 1
    groups = share.groups if share.strip == 1 else 1
    strides, lengths = planes.strides[0], (w.outputs, ceil_div(h.outputs, share.strip), d.outputs, planes.middle)
    period = planes.inner * w.outputs * h.outputs * d.outputs * planes.middle
    fields: list[Field] = [planes.inner * prod(lengths) * ceil_div(planes.outer, together * groups)]
    fields += [
        Divisor(planes.inner),
        *map(Divisor, lengths),
        *strides[:3],
    ]
    fields += [
        planes.outer,
        groups,
        h.outputs,
        share.strip,
        period,
        *strides.spatial,
        share.ahead * strides.spatial[1] + w.taps // 2 * strides.spatial[2],
        h.inputs - h.taps - share.ahead if share.ahead else -h.taps,
        len(w.data),
        len(w.data + h.data),
    ]
    taps, table = (d.taps * (rank == 3), h.taps, w.taps), w.data + h.data + d.data
    constants = [
        number_type(input.dtype),
        planes.lanes,
        together,
        *taps,
        int(share.strip > 1),
        int(strides.spatial[2] == 1),
    ]
    reach = max(input.reach, period * planes.outer, len(table))
    return launch(SOURCE, "Filter", constants, fields, reach, share.registers)._replace(table=table)


def _axis_by_axis(input: Operand, order: tuple[int, ...], tables: Sequence[Table]) -> Steps:
    """Outer axes shrink first and grow last, since neighbouring threads read them side by side."""
    axes = dict(enumerate(tables, len(input.shape) - len(tables)))
    sequence = sorted(axes, key=lambda k: (1, -k) if axes[k].outputs > axes[k].inputs else (0, k))
    launches, scratch, source, dtype = [], list[int](), 0, input.dtype
    for k in sequence:
        last = k == sequence[-1]
        shape = (*input.shape[:k], axes[k].outputs, *input.shape[k + 1 :])
        result = Operand.dense(dtype if last else _real(dtype), shape, order)
        target = 1 if last else 2 + len(scratch)
        launches.append((_one_axis(input, result, order, k, axes[k]), (source, target)))
        scratch += [prod(shape) * result.itemsize] * (not last)
        input, source = result, target
    return Steps(launches, scratch)


def _one_axis(input: Operand, result: Operand, order: tuple[int, ...], filtered: int, table: Table) -> Launch:
    # Innermost first. Those inside the filtered one are merged where they are dense, so that wider loads fit.
    axes = [(result.shape[k], input.strides[k]) for k in reversed(order)]
    place = order[::-1].index(filtered)
    while place > 1 and axes[1][1] == axes[0][0] * axes[0][1]:
        axes[:2], place = [(axes[0][0] * axes[1][0], axes[0][1])], place - 1
    (inner, step), *outer = axes
    lanes = min(4, 16 // input.itemsize)
    # Wider loads make fewer threads, which a large window leaves too few of as it is.
    packs = place > 0 and step == 1 and prod(result.shape) >= 256 * TUNED_FROM
    if not packs or gcd(lanes, input.misalignment // input.itemsize, inner, *(stride for _, stride in outer)) < lanes:
        lanes = 1
    axes = [(inner // lanes, step), *((length, stride // lanes) for length, stride in outer)]
    fields: list[Field] = [prod(result.shape) // lanes, place, table.taps, table.row_words]
    for length, stride in axes + [(1, 0)] * (5 - len(axes)):
        fields += [Divisor(length), stride]
    constants = [number_type(input.dtype), number_type(result.dtype), lanes]
    return launch(SOURCE, "FilterAxis", constants, fields, input.reach)._replace(table=table.data)
