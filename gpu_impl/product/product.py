"""Launches product.cu for a nest of named loops. A loop that the result lacks is summed over."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

from opconform.gpu_impl.runtime.checks import check
from opconform.gpu_impl.runtime.dtypes import number_type
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import Operand, Steps, ceil_div

SOURCE = "product/product.cu"
_DTYPES = ("float16", "bfloat16", "float32", "float64")
_ROWS, _COLUMNS, _TERMS, _THREADS = 128, 64, 16, 256  # as in product.cu
_USUAL_LOOPS, _MOST_LOOPS = 4, 12  # of one side
_ENOUGH_TILES = 768  # to fill a large GPU twice; asking the GPU would make the bits depend on it
_FEWEST_TERMS = 256  # in one part of a split sum

Strides = Mapping[str, int]  # how far each loop moves through a tensor, in elements


class Access(NamedTuple):
    """A tensor of the call, by its place among the arguments, and the loops that move through it."""

    buffer: int
    strides: Strides


class Window(NamedTuple):
    """A spatial axis of the left tensor, which two loops index: one that the result has, and one that is summed over.

    It is read at `(start + the sum of each loop times its step) / divisor`. A term is left out unless that is a whole
    number within the axis. A divisor other than 1 goes with a summed loop that steps back.
    """

    size: int
    stride: int
    start: int
    steps: Mapping[str, int]
    divisor: int = 1


class Nest(NamedTuple):
    extents: Mapping[str, int]
    result: Strides
    left: Access
    right: Access | None = None  # without it, the left tensor is only summed
    bias: Access | None = None
    windows: Sequence[Window] = ()


class Sides(NamedTuple):
    """The names of the loops on each side of the matrix product, innermost first."""

    batch: list[str]
    rows: list[str]
    columns: list[str]
    terms: list[str]


def checked_operands(*given: Operand | None) -> list[Operand]:
    """Returns the tensors that are present, once they have proved to be of one dtype that can be multiplied."""
    operands = [each for each in given if each is not None]
    check(operands[0].dtype in _DTYPES, f"{operands[0].dtype} tensors cannot be multiplied")
    check(all(each.dtype == operands[0].dtype for each in operands), "the tensors must have the same dtype")
    return operands


def sum_products(operands: Sequence[Operand], nest: Nest) -> Steps:
    """Returns the launches that fill a dense result, which is not empty."""
    left, right = _strides_through_left(nest), nest.right.strides if nest.right else {}
    sides = _sides(nest, left, right)
    batch, rows, columns, terms = counts = [prod(nest.extents[name] for name in side) for side in sides]
    results, tiles = batch * rows * columns, (ceil_div(rows, _ROWS), ceil_div(columns, _COLUMNS))
    most_parts = max(min(_ENOUGH_TILES // (batch * prod(tiles)), terms // _FEWEST_TERMS), 1)
    part_terms = ceil_div(terms or 1, most_parts * _TERMS) * _TERMS
    parts = ceil_div(terms or 1, part_terms)

    def is_nearer(strides: Strides, side: Sequence[str], other: Sequence[str]) -> int:
        return int(_scatter(nest, strides, side) < _scatter(nest, strides, other))

    fields: list[Field] = [batch * prod(tiles) * parts, *map(Divisor, (*tiles, parts))]
    fields += [part_terms, results, int(nest.right is not None), int(nest.bias is not None)]
    fields += [is_nearer(left, sides.terms, sides.rows), is_nearer(right, sides.terms, sides.columns)]
    fields += [is_nearer(nest.result, sides.columns, sides.rows)]
    capacity = _USUAL_LOOPS if max(map(len, sides)) <= _USUAL_LOOPS else _MOST_LOOPS
    windows = [*nest.windows, *[Window(1, 0, 0, {})] * (3 - len(nest.windows))]
    for count, side in zip(counts, sides, strict=True):
        fields += [count, *_loop_fields(nest, windows, side, capacity)]
    reach = max(each.max_offset for each in operands)
    for window in windows:
        window_fields, window_reach = _window_fields(nest, window)
        fields, reach = fields + window_fields, reach + window_reach

    number, sum_size = number_type(operands[0].dtype), max(operands[0].itemsize, 4)
    registers = 80 if sum_size == 4 else 128
    launch = make_launch(SOURCE, "Product", [number, capacity], fields, max(reach, parts * results), registers)
    launch = launch.in_tiles(_THREADS, _shared_bytes(sum_size))
    inputs = [(each or nest.left).buffer for each in (nest.left, nest.right, nest.bias)]
    result, scratch = len(operands), len(operands) + 1
    if parts == 1:
        return Steps([(launch, (*inputs, result))])
    adding = make_launch(SOURCE, "SumParts", [number], [results, parts], parts * results)
    return Steps([(launch, (*inputs, scratch)), (adding, (scratch, result))], [parts * results * sum_size])


def _strides_through_left(nest: Nest) -> Strides:
    spatial = {name: step * window.stride for window in nest.windows for name, step in window.steps.items()}
    return {**nest.left.strides, **spatial}


def _sides(nest: Nest, left: Strides, right: Strides) -> Sides:
    sides = Sides([], [], [], [])
    for name in sorted(nest.extents, key=lambda name: abs(left.get(name, right.get(name, 0)))):
        if nest.extents[name] == 1:
            continue
        if name not in nest.result:
            sides.terms.append(name)
        elif name not in right:
            sides.rows.append(name)
        else:
            (sides.batch if name in left else sides.columns).append(name)
    if max(map(len, sides)) > _MOST_LOOPS:
        raise NotImplementedError(f"a product may have at most {_MOST_LOOPS} axes of one kind that are longer than 1")
    return sides


def _scatter(nest: Nest, strides: Strides, side: Sequence[str]) -> float:
    """Returns a measure of how many sectors threads touch, if they take neighbouring places of this side."""
    if not side:
        return inf
    return (abs(strides.get(side[0], 0)) or 1) / min(nest.extents[side[0]] or 1, _TERMS)


def _loop_fields(nest: Nest, windows: Sequence[Window], side: Sequence[str], capacity: int) -> list[Field]:
    right, bias = (each.strides if each else {} for each in (nest.right, nest.bias))
    fields: list[Field] = []
    for name in [*side, *[""] * (capacity - len(side))]:
        fields += [Divisor(nest.extents.get(name) or 1)]
        fields += [strides.get(name, 0) for strides in (nest.left.strides, right, nest.result, bias)]
        fields += [abs(window.steps.get(name, 0)) for window in windows]
    return fields


def _window_fields(nest: Nest, window: Window) -> tuple[list[Field], int]:
    """Returns the fields of one spatial axis, and a bound on the coordinates and offsets that come of them."""
    farthest = abs(window.start) + sum(
        abs(step) * max(nest.extents[name] - 1, 0) for name, step in window.steps.items()
    )
    divisor = min(window.divisor, farthest + 1)  # any larger one divides only 0 too
    apart = window.size + farthest // divisor + 1
    direction = -1 if any(step < 0 for step in window.steps.values()) else 1
    fields: list[Field] = [Divisor(divisor), window.size, window.stride, window.start, direction, apart]
    return fields, apart * max(divisor, abs(window.stride))


def _shared_bytes(sum_size: int) -> int:
    """Returns the size of the struct Shared, with indices of 64 bits."""
    sums = _TERMS * (_ROWS + 4 + _COLUMNS + 4)
    indices = 4 * (_ROWS + _THREADS) + _COLUMNS + _THREADS + 2 * (_ROWS + _COLUMNS)
    return sums * sum_size + indices * 8
