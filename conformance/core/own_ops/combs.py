"""Measures the weights of a linear function with combs of impulses, each of which shows many weights at once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array

MOST_IMPULSES = 2**14
_PERIODS = (7, 31, 127, 509, 2039)  # of the combs that are tried before single impulses
_NOISE = 2.0**-40  # of float64 arithmetic, as a share of the largest weight
_MOST_CANCELLED = 32  # taps of one output; more are taken for the zeros of a matrix, which no kernel has to read
_INEXACT = 0.7318  # a height of impulse at which rounding errors are others than at 1


class Function(NamedTuple):
    """A function from a flat array of float64 to another."""

    run: Callable[[Array], Array]
    inputs: int
    outputs: int


class Weights(NamedTuple):
    """The taps of a function, in the order of its outputs."""

    outputs: Array
    inputs: Array
    values: Array
    hidden: Array  # for each tap, a bound on the size of the terms that cancel within it; 0 if none do


def samples(count: int) -> list[Array]:
    """Returns inputs of both signs and of three sizes, so that a threshold or a clamp shows."""
    random = np.random.default_rng(0)
    return [random.standard_normal(count) * scale for scale in (1, 1e6, -1e-6)]


def measure_weights(function: Function) -> Weights | None:
    """Returns the function's weights, or None if no comb gives weights that explain it."""
    best, taps = None, -1
    for period in _periods(function):
        weights = _weights_by_combs(function, period)
        if not all(_explains(function, weights, x) for x in samples(function.inputs)):
            continue
        if len(weights.values) == taps:
            break  # a longer period found no more, so what is unexplained is the function's own rounding
        best, taps = _with_cancelled_taps(function, weights, period), len(weights.values)
        if all(_explains_each_output(function, best, x) for x in _samples_of_any_size(function.inputs)):
            break
    return best


def _periods(function: Function, least: int = 0) -> Iterator[int]:
    yield from (each for each in _PERIODS if least <= each and 2 * each < function.inputs)
    if function.inputs <= MOST_IMPULSES:
        yield max(function.inputs, 1)


def _response(function: Function, teeth: Array, heights: Array | float) -> Array:
    values = np.zeros(function.inputs)
    values[teeth] = heights
    return function.run(values)


def _weights_by_combs(function: Function, period: int) -> Weights:
    """Measures rightly if no output reads two teeth of a comb. A comb of labels says which tooth it read."""
    found = []
    for first in range(period):
        teeth = np.arange(first, function.inputs, period)
        response = _response(function, teeth, 1)
        real = abs(response) > _NOISE * abs(response).max(initial=0)
        if response[~real].any():  # a small weight scales with the impulse, and a rounding error does not
            real |= abs(_response(function, teeth, _INEXACT) / _INEXACT - response) < 1e-9 * abs(response)
        outputs = np.flatnonzero(real)
        which = np.zeros(len(outputs), np.int64)
        if len(teeth) > 1:
            labels = _response(function, teeth, np.arange(len(teeth)))[outputs] / response[outputs]
            which = np.clip(np.rint(np.nan_to_num(labels)), 0, len(teeth) - 1).astype(np.int64)
        found.append((outputs, first + period * which, response[outputs]))
    outputs, inputs, values = map(np.concatenate, zip(*found, strict=True))
    order = np.lexsort((inputs, outputs))
    return Weights(outputs[order], inputs[order], values[order], np.zeros(len(order)))


def _errors_and_sizes(function: Function, weights: Weights, x: Array) -> tuple[Array, Array]:
    read = x[weights.inputs] if function.inputs else np.zeros(len(weights.outputs))
    sums = np.bincount(weights.outputs, weights.values * read, function.outputs)
    sizes = np.bincount(weights.outputs, (abs(weights.values) + weights.hidden) * abs(read), function.outputs)
    return abs(function.run(x) - sums), sizes


def _explains(function: Function, weights: Weights, x: Array) -> bool:
    """Whether the weights give every output, to within the rounding of the largest."""
    errors, sizes = _errors_and_sizes(function, weights, x)
    # Where every tap cancels, the outputs are nothing but rounding errors of the inputs.
    size = sizes.max(initial=0) if abs(weights.values).max(initial=0) > _NOISE else abs(x).max(initial=0)
    return bool(np.all(errors <= 16 * _NOISE * size))


def _explains_each_output(function: Function, weights: Weights, x: Array) -> bool:
    errors, sizes = _errors_and_sizes(function, weights, x)
    return bool(np.all(errors <= 16 * _NOISE * sizes))


def _samples_of_any_size(count: int) -> Iterator[Array]:
    """Yields inputs in which each output is ruled by one tap, so that a tiny weight that was missed shows."""
    random = np.random.default_rng(0)
    return (2.0 ** random.uniform(-400, 400, count) for _ in range(6))


def _with_cancelled_taps(function: Function, weights: Weights, least_period: int) -> Weights:
    """Adds the taps in which terms cancel, as where a reflected edge gives one input both 2 and -2.

    Such terms leave no weight to measure, but a kernel rounds them. They turn an infinity into NaN.
    """
    try:
        if not np.isnan(function.run(np.full(function.inputs, np.inf))).any():
            return weights
        tried = (_cancelled_taps(function, period) for period in _periods(function, least_period))
        cancelled = next((each for each in tried if each is not None), np.zeros(0, np.int64))
        size = _size_of_terms(function, weights) if len(cancelled) else 0
    except ValueError:  # the function takes only finite values
        return weights
    measured = weights.outputs * function.inputs + weights.inputs
    taps = np.union1d(measured, cancelled)
    values = np.zeros(len(taps))
    values[np.searchsorted(taps, measured)] = weights.values
    outputs, inputs = np.divmod(taps, max(function.inputs, 1))
    return Weights(outputs, inputs, values, np.isin(taps, cancelled) * float(size))


def _cancelled_taps(function: Function, period: int) -> Array | None:
    """Returns each tap as `output * inputs + input`, or None if an output with one reads two teeth of a comb."""
    found, counts = [], np.zeros(function.outputs, np.int64)
    for first in range(min(period, function.inputs)):
        teeth = np.arange(first, function.inputs, period)
        outputs = np.flatnonzero(np.isnan(_response(function, teeth, np.inf)))
        counts[outputs] += 1
        if counts.max() > _MOST_CANCELLED:
            return np.zeros(0, np.int64)
        which = np.zeros(len(outputs), np.int64)
        for bit in range((len(teeth) - 1).bit_length() if len(outputs) else 0):
            has_bit = np.arange(len(teeth)) >> bit & 1 == 1
            ones, zeros = (np.isnan(_response(function, teeth[half], np.nan)[outputs]) for half in (has_bit, ~has_bit))
            if (ones == zeros).any():
                return None
            which += ones.astype(np.int64) << bit
        found.append(outputs * function.inputs + first + period * which)
    return np.concatenate(found)


def _size_of_terms(function: Function, weights: Weights) -> float:
    """Returns the largest sum of an output's weights in size. If all cancel, it is the gain at which they overflow."""
    largest = float(np.bincount(weights.outputs, abs(weights.values)).max(initial=0))
    if largest > _NOISE:
        return largest
    top = np.full(function.inputs, np.finfo(float).max)
    return 2 * next((2.0**k for k in range(40) if np.isfinite(function.run(top / 2**k)).all()), 0.0)
