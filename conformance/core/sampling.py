"""A plan that samples at coordinates, in NumPy. It gives the same sums as weights.py does for the other plans."""

from collections.abc import Callable
from functools import lru_cache, reduce
from math import prod
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible, UsageError
from opconform.conformance.core.weights import Layers, values_of, weight_layers
from opconform.oracle import InvalidCase, Plan, Tensor
from opconform.oracle.ball import Ball
from opconform.oracle.plan import Operands
from opconform.oracle.precision import Roundoffs
from opconform.oracle.sampling import Sampled, Sampler, Slopes, Tap


class _Table(NamedTuple):
    """Every live tap of every point, in the order of the points. These are counted through the whole batch."""

    sampled: Sampled
    points: Array
    places: Array  # of the tap in the input, with its channel left out
    weights: list[Ball]  # along each spatial axis
    slopes: list[Ball]


def summed(plan: Plan, operands: Operands, u: Roundoffs, layers: Layers) -> Array:
    """Returns a row for each layer, with a column for each element of the plan's output."""
    sampled, points, places, along, slopes = _table_for(plan, operands, u)
    batch, channels = sampled.input.shape[:2]
    data = _channels_last(operands.data, u)
    if isinstance(plan, Slopes):
        x, g = _channels_last(operands.named[plan.image], u)[places], data[points]
        products = layers(x * g, abs(x) + abs(g)).sum(axis=2, keepdims=True)
        both = np.stack([weight_layers(along[0].times(slopes[1])), weight_layers(slopes[0].times(along[1]))], axis=2)
        return _added_by_target(products * both, points, len(data)).reshape(5, -1)
    weights = weight_layers(reduce(Ball.times, along))[..., None]
    if plan is sampled:
        terms, targets = layers(data)[:, places] * weights, points
    else:
        order = np.argsort(places, kind="stable")
        terms, targets = layers(data)[:, points[order]] * weights[:, order], places[order]
    totals = _added_by_target(terms, targets, plan.outputs // channels)
    return totals.reshape(5, batch, -1, channels).swapaxes(2, 3).reshape(5, -1)


def count_at_jumps(plan: Plan, operands: Operands, u: Roundoffs) -> int:
    """Counts the elements that depend on a tie or a kink that is within rounding."""
    table = _table_for(plan, operands, u)
    factors = table.slopes if isinstance(plan, Slopes) else table.weights
    jumps = [np.broadcast_to(each.radius >= 0.25, table.points.shape) for each in factors]
    if isinstance(plan, Slopes):
        return sum(len(np.unique(table.points[each])) for each in jumps)
    elements = table.points if plan is table.sampled else table.places
    return len(np.unique(elements[np.any(jumps, axis=0)])) * plan.input.shape[1]


def _channels_last(tensor: Tensor, u: Roundoffs) -> Array:
    batch, channels, *spatial = tensor.shape
    return values_of(tensor, u).reshape(batch, channels, prod(spatial)).swapaxes(1, 2).reshape(-1, channels)


def _added_by_target(terms: Array, targets: Array, count: int) -> Array:
    """Adds up terms along their second axis. `targets` are in order."""
    totals = np.zeros((5, count, terms.shape[2]), terms.dtype)
    if len(targets):
        starts = np.flatnonzero(np.concatenate([[True], targets[1:] != targets[:-1]]))
        totals[:, targets[starts]] = np.add.reduceat(terms, starts, axis=1)
    return totals


def _table_for(plan: Plan, operands: Operands, u: Roundoffs) -> _Table:
    sampled = plan.base
    assert isinstance(sampled, Sampled)
    assert operands.coordinates is not None
    return _table(sampled, operands.coordinates, u)


@lru_cache(maxsize=1)  # a backward asks twice
def _table(plan: Sampled, coordinates: Tensor, u: Roundoffs) -> _Table:
    by_axis = values_of(coordinates, u).reshape(-1, len(plan.samplers)).T[::-1, :, None]
    along = [_taps_along(sampler, each, u) for sampler, each in zip(plan.samplers, by_axis, strict=True)]
    live = along[0].live
    for each in along[1:]:
        live = live[..., None] & np.expand_dims(each.live, tuple(range(1, live.ndim)))
    points, *numbers = np.nonzero(live)
    table = _Table(plan, points, points // prod(plan.output.shape[2:]), [], [])
    for size, tap, number in zip(plan.input.shape[2:], along, numbers, strict=True):
        flat, zero = points * tap.live.shape[1] + number, np.zeros(tap.live.shape, by_axis.dtype)
        table.places[:] = table.places * size + tap.position.astype(np.int64).take(flat)
        table.weights.append(Ball(*((part + zero).take(flat) for part in tap.weight)))
        table.slopes.append(Ball(*((part + zero).take(flat) for part in tap.slope)))
    return table


def _taps_along(sampler: Sampler, coordinates: Array, u: Roundoffs) -> Tap:
    """Returns the taps of one axis, with a row for each point."""
    x, speed = sampler.sample(coordinates, u)
    return sampler.tap(x, speed, np.array(sampler.offsets(np.max(x.radius))), u)


def check_coordinates(case: Case) -> None:
    """Raises InvalidCase for a valid call whose coordinates, if it has any, have no meaning."""
    if isinstance(case.base, Sampled) and (grid := case.operands.coordinates):
        case.base.check(float(np.abs(numbers(raw(grid), grid.dtype)).max(initial=0)))


def expressed(make_case: Callable[[], Case]) -> Case:
    """Returns the case of a model's node. Raises Inexpressible if it cannot be made, or is not valid."""
    try:
        case = make_case()
        if case.violation:
            raise case.violation
        check_coordinates(case)
    except (InvalidCase, UsageError) as error:
        raise Inexpressible(str(error)) from None
    return case
