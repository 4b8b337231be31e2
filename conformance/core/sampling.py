"""A plan that samples at coordinates, in NumPy. It gives the same sums as weights.py does for the other plans."""

from functools import lru_cache
from math import prod
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import Layers, values_of, weight_layers
from opconform.oracle import Plan, Tensor
from opconform.oracle.ball import Ball
from opconform.oracle.plan import Operands
from opconform.oracle.precision import Roundoffs
from opconform.oracle.sampling import Sampled, Sampler, Slopes


class _Along(NamedTuple):
    """The taps of one axis, with a row for each point."""

    positions: Array
    live: Array
    weight: Ball
    slope: Ball


class _Table(NamedTuple):
    """Every live tap of every point, in the order of the points. These are counted through the whole batch."""

    points: Array
    places: Array  # of the tap in the input, with its channel left out
    row: tuple[Ball, Ball]  # the weight and the slope along H
    column: tuple[Ball, Ball]


def summed(plan: Plan, operands: Operands, u: Roundoffs, layers: Layers) -> Array:
    sampled = plan.sampled if isinstance(plan, Slopes) else plan.base
    assert isinstance(sampled, Sampled)
    assert operands.coordinates is not None
    points, places, row, column = _table(sampled, operands.coordinates, u)
    batch, channels = sampled.input.shape[:2]
    data = _channels_last(operands.data, u)
    if isinstance(plan, Slopes):
        assert operands.primal is not None
        x, g = _channels_last(operands.primal, u)[places], data[points]
        products = layers(x * g, np.maximum(abs(x), abs(g))).sum(axis=2, keepdims=True)
        slopes = np.stack([weight_layers(row[0].times(column[1])), weight_layers(row[1].times(column[0]))], axis=2)
        return _gathered(products * slopes, points, len(data)).reshape(5, -1)
    weights = weight_layers(row[0].times(column[0]))[..., None]
    if plan is sampled:
        totals = _gathered(layers(data)[:, places] * weights, points, plan.outputs // channels)
    else:
        order = np.argsort(places, kind="stable")
        totals = _gathered(layers(data)[:, points[order]] * weights[:, order], places[order], plan.outputs // channels)
    return totals.reshape(5, batch, -1, channels).swapaxes(2, 3).reshape(5, -1)


def at_a_jump(plan: Plan, operands: Operands, u: Roundoffs) -> int:
    """How many elements depend on a tie or a kink that is within rounding."""
    sampled = plan.sampled if isinstance(plan, Slopes) else plan.base
    assert isinstance(sampled, Sampled)
    assert operands.coordinates is not None
    table, which = _table(sampled, operands.coordinates, u), isinstance(plan, Slopes)
    jumps = [np.broadcast_to(each[which].radius >= 0.25, table.points.shape) for each in (table.row, table.column)]
    if which:
        return sum(len(np.unique(table.points[each])) for each in jumps)
    return (
        len(np.unique((table.points if plan is sampled else table.places)[jumps[0] | jumps[1]])) * plan.input.shape[1]
    )


def _channels_last(tensor: Tensor, u: Roundoffs) -> Array:
    batch, channels, *spatial = tensor.shape
    return values_of(tensor, u).reshape(batch, channels, prod(spatial)).swapaxes(1, 2).reshape(-1, channels)


def _gathered(terms: Array, targets: Array, count: int) -> Array:
    """Adds up terms along their second axis. `targets` are in order."""
    totals = np.zeros((5, count, terms.shape[2]), terms.dtype)
    if len(targets):
        starts = np.flatnonzero(np.concatenate([[True], targets[1:] != targets[:-1]]))
        totals[:, targets[starts]] = np.add.reduceat(terms, starts, axis=1)
    return totals


@lru_cache(maxsize=1)  # a backward asks twice
def _table(plan: Sampled, coordinates: Tensor, u: Roundoffs) -> _Table:
    xy = values_of(coordinates, u).reshape(-1, 2)
    rows, columns = _along(plan.samplers[0], xy[:, 1:], u), _along(plan.samplers[1], xy[:, :1], u)
    points, down, across = np.nonzero(rows.live[:, :, None] & columns.live[:, None, :])
    height, width = plan.input.shape[2:]
    samples = points // prod(plan.output.shape[2:])
    places = (samples * height + rows.positions[points, down]) * width + columns.positions[points, across]

    def chosen(along: _Along, taps: Array) -> tuple[Ball, Ball]:
        flat, zero = points * along.live.shape[1] + taps, np.zeros(along.live.shape, xy.dtype)
        weight, slope = (Ball(*((part + zero).take(flat) for part in each)) for each in (along.weight, along.slope))
        return weight, slope

    return _Table(points, places, chosen(rows, down), chosen(columns, across))


def _along(sampler: Sampler, coordinates: Array, u: Roundoffs) -> _Along:
    x, speed = sampler.sample(coordinates, u)
    tap = sampler.tap(x, speed, np.array(sampler.offsets(np.max(x.radius))), u)
    return _Along(tap.position.astype(np.int64), tap.live, tap.weight, tap.slope)


def check_coordinates(case: Case) -> None:
    """Raises InvalidCase for a valid call whose coordinates, if it has any, have no meaning."""
    if isinstance(case.base, Sampled) and (grid := case.operands.coordinates):
        case.base.check(float(np.abs(numbers(raw(grid), grid.dtype)).max(initial=0)))
