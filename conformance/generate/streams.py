"""Case `index` of an op: a pure function of the seed, the op and the index.

An index is a stream, a chunk and a number within the chunk. A run takes, from each chunk, the first cases that
lie in the backend's domain. So a narrow backend still gets its full count, and more examples only add cases.
"""

from enum import IntEnum
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.edges import edge_spec, edges
from opconform.conformance.generate.giants import POWERS, giant_case
from opconform.conformance.generate.invalid import constraint_cycle, invalid_case
from opconform.conformance.generate.paths import axis_product_spec, axis_products, long_case, usual_count, usual_spec
from opconform.conformance.generate.patterns import patterns_for
from opconform.conformance.generate.sizes import LARGE, REGULAR
from opconform.conformance.generate.specs import CaseSpec, draw_spec
from opconform.conformance.generate.sweeps import swept_case
from opconform.oracle import DType, Op

GENERATOR = 5  # goes up whenever a seed gives other cases than before; results record it


class Stream(IntEnum):
    REGULAR = 0
    LARGE = 1  # an axis, a product of axes or a parameter past 65,535
    INVALID = 2
    USUAL = 3  # the parameters that models use, in every dtype
    PRODUCTS = 4  # of two axes, past 65,535; from here on, the chunk is the dtype's place among the op's
    EDGES = 5  # empty axes, same-size shortcuts, and the last valid value of each parameter
    INVALID_EDGES = 6
    SWEEP = 7
    LONG = 8  # an axis past 2**24
    GIANT = 9


class Index(NamedTuple):
    stream: int
    chunk: int
    number: int


_WEIGHTS = {"float32": 6, "float16": 2, "bfloat16": 2, "float64": 2}


@cache
def _dtype_cycle(op: Op, stream: int) -> tuple[int, list[DType]]:
    """Returns how many cases start a stream in the first dtype, and the cycle of dtypes that follows.

    Common dtypes come several times, and the cycle has no factor in common with the stream's own period.
    """
    period, plain_rounds = ((len(REGULAR), 0), (len(LARGE), 1), (len(constraint_cycle(op)), 2))[stream]
    cycle = Seeded("dtypes").shuffled([dtype for dtype in op.dtypes for _ in range(_WEIGHTS.get(dtype.name, 1))])
    while any(len(cycle) % factor == period % factor == 0 for factor in range(2, period + 1)):
        cycle.append(op.dtypes[0])
    return plain_rounds * period, cycle


def dtype_at(seed: int, op: Op, index: Index) -> DType:
    """Returns a case's dtype without drawing the case, so that leaving a dtype out costs nothing."""
    if index.stream >= Stream.PRODUCTS:
        return op.dtypes[index.chunk]
    if index.stream == Stream.USUAL:
        return op.dtypes[index.number % len(op.dtypes)]
    plain, cycle = _dtype_cycle(op, index.stream)
    if index.chunk == 0 and index.number < plain:
        return op.dtypes[0]  # the dtype that most kernels have
    return cycle[(seed + index.chunk + index.number) % len(cycle)]


def spec_at(seed: int, op: Op, index: Index) -> CaseSpec | None:
    dtype = dtype_at(seed, op, index)
    draw = Seeded(f"{seed}/{op.name}/{int(index.stream)}/{index.chunk}/{index.number}")
    match index.stream:
        case Stream.REGULAR:
            focus = REGULAR[(seed * 101 + index.chunk * 53 + index.number) % len(REGULAR)]
            return draw_spec(draw, op, dtype, focus._replace(any_rank=False) if index.number < len(REGULAR) else focus)
        case Stream.LARGE:
            return draw_spec(draw, op, dtype, LARGE[index.number % len(LARGE)])
        case Stream.USUAL:
            return usual_spec(draw, op, dtype, _shuffled(seed, usual_count(op), index.number // len(op.dtypes), dtype))
        case Stream.PRODUCTS:
            return axis_product_spec(draw, op, dtype, _shuffled(seed, len(axis_products(op)), index.number, dtype))
        case Stream.EDGES | Stream.INVALID_EDGES:
            listed = edges(op, dtype, valid=index.stream == Stream.EDGES)
            return edge_spec(draw, next(islice(listed, index.number, None)))
        case Stream.SWEEP:
            case = swept_case(op, dtype, index.number)
            return CaseSpec(case, draw.choice(patterns_for(op, dtype)), draw.integer(0, 2**31)) if case else None
        case Stream.LONG:
            return CaseSpec(long_case(draw, op, dtype, index.number))
        case Stream.INVALID:
            constraints = constraint_cycle(op)
            turn, place = divmod(index.number, len(constraints))
            case = invalid_case(draw, op, dtype, constraints[place], turn)
            return CaseSpec(case) if case else None
    return CaseSpec(giant_case(op, dtype, POWERS[index.number], seed))


def _shuffled(seed: int, count: int, number: int, dtype: DType) -> int:
    """Reorders each turn of `count` numbers, so that a backend with a small budget gets a fair part."""
    return number - number % count + _order(seed, count, dtype)[number % count]


@lru_cache(maxsize=256)
def _order(seed: int, count: int, dtype: DType) -> list[int]:
    return Seeded(f"{seed}/order/{dtype}").shuffled(range(count))
