"""Whether two calls mean the same: their plans read the same elements, with weights that overlap within rounding."""

from collections.abc import Sequence
from enum import IntEnum
from functools import reduce

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import taps_of
from opconform.oracle.axes import Axis, Mean, itself
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.plan import NOWHERE, Copy, Either, Linear, Lookup, Max, Plan
from opconform.oracle.precision import DEFAULT_PRECISION, roundoffs
from opconform.oracle.product import Product
from opconform.oracle.sampling import Sampled

_ROUNDOFFS = roundoffs(DEFAULT_PRECISION, FLOAT32, float)


class Likeness(IntEnum):
    DIFFERENT = 0
    OPEN = 1  # the same in one legal reading, such as one way of rounding a coordinate that lies on a boundary
    SAME = 2


def axis_order(case: Case, like: Case) -> list[int]:
    """Returns, for each axis of `like`, the one of `case` that has its meaning."""
    rank = len(case.shape)
    if case.op.channels_last == like.op.channels_last or rank < 3:
        return list(range(rank))
    return [0, rank - 1, *range(1, rank - 1)] if case.op.channels_last else [0, *range(2, rank), 1]


def likeness(one: Case, other: Case, order: Sequence[int] | None = None) -> Likeness:
    """Compares two valid forward calls. `order` has, for each axis of `one`, that of `other`."""
    order = axis_order(other, one) if order is None else order
    each = {_likeness(a, b, order) for a in one.readings for b in other.readings}
    return each.pop() if len(each) == 1 else Likeness.OPEN


def _likeness(one: Case, other: Case, order: Sequence[int]) -> Likeness:
    a, b = one.base, other.base
    shapes = _permuted(other.shape, order), _permuted(other.result_shape, order)
    if one.transposed != other.transposed or (one.shape, one.result_shape) != shapes:
        return Likeness.DIFFERENT
    if a.clamp != b.clamp or _inside_ranges(a) != _inside_ranges(b, order):
        return Likeness.DIFFERENT
    if isinstance(a, Product) or isinstance(b, Product):
        return _same_if(isinstance(a, Product) and isinstance(b, Product) and _same_product(a, b, order))
    if isinstance(a, Sampled) or isinstance(b, Sampled):
        return _same_if(getattr(a, "samplers", None) == getattr(b, "samplers", None))
    if isinstance(a, Lookup) or isinstance(b, Lookup):
        return _same_if(type(a) is type(b) and a.plane == b.plane)
    if not a.outputs or not a.inputs:
        return _same_if(not a.outputs or _fill(one) == _fill(other))
    if any(side.blocked for plan in (a, b) for side in (plan.input, plan.output)):
        return _same_if(isinstance(a, Copy) and isinstance(b, Copy) and _same_sources(one, other, order))
    axes = list(zip(a.axes, [b.axes[k] for k in order], strict=True))
    if isinstance(a, Max) != isinstance(b, Max) and any(len(x.reads(o)) > 1 for x, _ in axes for o in range(x.length)):
        return Likeness.DIFFERENT
    if isinstance(a, Linear) or isinstance(b, Linear):
        return _same_if(_same_weights(axes, (a, b)))
    fills = any(not x.reads(o) for x, _ in axes if x.length for o in (0, x.length - 1)) or _inside_ranges(a)
    if fills and repr(_fill(one)) != repr(_fill(other)):
        return Likeness.DIFFERENT
    either = isinstance(a, Either) or isinstance(b, Either)
    return min((_likeness_of_reads(x, y, either) for x, y in axes), default=Likeness.SAME)


def _same_if(holds: bool) -> Likeness:
    return Likeness.SAME if holds else Likeness.DIFFERENT


def _permuted(shape: Sequence[int], order: Sequence[int]) -> tuple[int, ...]:
    return tuple(shape[k] for k in order) if len(shape) == len(order) else tuple(shape)


def _inside_ranges(plan: Plan, order: Sequence[int] | None = None) -> list[range]:
    """Returns the outputs along each axis that sample inside the input, or nothing if all do."""
    ranges = [each.exactly for each in plan.inside or ()]
    whole = all(len(each) == axis.length for each, axis in zip(ranges, plan.axes, strict=False))
    return [] if whole else [ranges[k] for k in order or range(len(ranges))]


def _fill(case: Case) -> object:
    """Returns the fill as a number, since the two calls may differ in dtype."""
    return case.base.fill if case.dtype.kind == "complex" else float(case.dtype.decode(case.base.fill))


def _same_product(one: Product, other: Product, order: Sequence[int]) -> bool:
    """Compares the loops, and what each tensor reads along them. A loop that runs once moves nothing."""

    def reads(plan: Product, axes: Sequence[int]) -> object:
        loops = {loop: extent for loop, extent in plan.loops.items() if extent != 1}
        tensors = []
        for access in (plan.result, *plan.factors):
            along = [
                (size, index.offset, {loop: step for loop, step in index.steps.items() if loop in loops})
                for size, index in zip(access.shape, access.indices, strict=True)
            ]
            tensors.append([along[k] for k in axes] if len(along) == len(axes) else along)
        return loops, tensors, plan.scale, plan.bias.scale if plan.bias else 1

    are_plain = type(one) is type(other) is Product
    return are_plain and reads(one, range(len(order))) == reads(other, order)


def _same_sources(one: Case, other: Case, order: Sequence[int]) -> bool:
    if list(order) == sorted(order):
        return np.array_equal(one.sources, other.sources)
    positions = np.arange(other.base.inputs).reshape(other.base.input.shape).transpose(order).ravel()
    theirs = other.sources.reshape(other.base.output.shape).transpose(order).ravel()
    return np.array_equal(np.append(positions, NOWHERE)[one.sources], theirs)


def _likeness_of_reads(one: Axis, other: Axis, either: bool) -> Likeness:
    if one.reads is other.reads:
        return Likeness.SAME
    pairs = [(set(one.reads(o)), set(other.reads(o))) for o in range(one.length)]
    if either and any(len(a) > 1 or len(b) > 1 for a, b in pairs):
        return Likeness.OPEN if all(a & b for a, b in pairs) else Likeness.DIFFERENT
    return _same_if(all(a == b for a, b in pairs))


def _same_weights(axes: Sequence[tuple[Axis, Axis]], plans: Sequence[Plan]) -> bool:
    """Compares means by the product of their divisors, since the axes may share that out in any way."""
    changed = [pair for pair in axes if not all(axis.reads is itself for axis in pair)]
    if all(isinstance(axis.weighting, Mean) or axis.reads is itself for pair in changed for axis in pair):
        divisors = [reduce(np.multiply.outer, [_divisors(pair[k]) for pair in changed], np.ones(1)) for k in (0, 1)]
        return np.array_equal(divisors[0], divisors[1]) and all(_likeness_of_reads(*pair, False) for pair in changed)
    if any(isinstance(plan, Either) for plan in plans):  # an output is one of its reads, and not their sum
        changed = [(_first_read(x, plans[0]), _first_read(y, plans[1])) for x, y in changed]
    return all(_weights_overlap(*pair) for pair in changed)


def _divisors(axis: Axis) -> Array:
    mean = axis.weighting
    return np.array([mean.divisor(o) if isinstance(mean, Mean) else 1 for o in range(axis.length)], float)


def _first_read(axis: Axis, plan: Plan) -> Axis:
    return axis._replace(reads=lambda o: axis.reads(o)[:1]) if isinstance(plan, Either) else axis


def _weights_overlap(one: Axis, other: Axis) -> bool:
    both = [taps_of(each, _ROUNDOFFS) for each in (one, other)]
    keys = np.concatenate([taps.outputs * one.size + taps.inputs for taps in both])
    mids = np.concatenate([both[0].weight.mid, -both[1].weight.mid])
    radii = np.concatenate([np.broadcast_to(taps.weight.radius, taps.inputs.shape) for taps in both])
    places = np.unique(keys, return_inverse=True)[1]
    return bool((abs(np.bincount(places, mids)) <= np.bincount(places, radii) + 2.0**-24).all())
