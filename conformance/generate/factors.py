"""The values of a product's operands. They are sized to its sums, so that every term and every bit can show."""

from collections.abc import Sequence
from math import inf, isqrt, nan, sqrt

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.patterns import Noise, Pattern
from opconform.conformance.generate.values import in_pattern
from opconform.conformance.judge.quantized import spread
from opconform.oracle import DTYPES, Tensor
from opconform.oracle.product import Product
from opconform.oracle.quantized import QuantizedProduct

_EXACT_SUM = 2**22  # float32 holds every partial sum up to this, even if a tensor core aligns and truncates them
_USUAL_RESULT = 45  # steps of a quantized output from its zero point, at which few results saturate
_WORDS = DTYPES["uint32"]


def longest_sum(case: Case) -> int:
    """Returns the most terms that an element of any result may have."""
    plans = (case.op.plan_of(name, case.plan) for name in case.op.results)
    return max(max(plan.terms_per_element for plan in plans if isinstance(plan, Product)), 1)


def factors_in_pattern(case: Case, pattern: Pattern, draw: Seeded) -> dict[str, Tensor]:
    if isinstance(case.plan, QuantizedProduct):
        return _quantized(case, case.plan, pattern, draw)
    if pattern == Pattern.INTEGERS:
        return _small_integers(case, draw)
    if pattern == Pattern.WIDE_INTEGERS:
        return _wide_integers(case, draw)
    if pattern == Pattern.SPECIALS and case.dtype.inexact:
        return _with_specials(case, draw)
    if pattern in (Pattern.SIGNS, Pattern.SAME_SIGN, Pattern.ORDINARY):
        return {name: in_pattern(each, pattern, draw) for name, each in case.inputs.items()}
    inputs = {name: in_pattern(each, Pattern.ORDINARY, draw) for name, each in case.inputs.items()}
    if pattern == Pattern.IMPULSES:  # with so few terms the interval is sharp, however long the sums are
        return _thinned(case, inputs, min(draw.choice((1, 2, 4)) / longest_sum(case), 0.5), draw)
    carrier = draw.choice(list(inputs))
    return inputs | {carrier: in_pattern(inputs[carrier], pattern, draw)}


def _small_integers(case: Case, draw: Seeded) -> dict[str, Tensor]:
    """Draws integers so small, and if need be so sparse, that the result's dtype holds every partial sum."""
    dtype = case.op.dtype_of(case.op.results[0], case.dtype)
    each_term = (2**dtype.precision if dtype.inexact else dtype.largest) / 2 / longest_sum(case)
    most = min(max(isqrt(int(each_term)), 1), 7)
    inputs = {name: _holding(each, _integers(draw, each.count, most)) for name, each in case.inputs.items()}
    return _thinned(case, inputs, each_term, draw) if each_term < 1 else inputs


def _wide_integers(case: Case, draw: Seeded) -> dict[str, Tensor]:
    """Draws integers whose sums are exact in float32, and not if an operand or a partial sum is held in fewer bits."""
    dtype, terms = case.dtype, longest_sum(case)
    each_term = min((2**50 if dtype.size == 8 else _EXACT_SUM) / terms, dtype.largest / 2 / sqrt(terms))
    wide = int(min(max(each_term, 1), 2**dtype.precision, 2**30))
    narrow = int(min(max(each_term / wide, 1), 2**dtype.precision))
    factors = [name for name in case.inputs if case.op.roles[name] == "data"]
    # Any two factors are multiplied in some result of a backward, so only one may be wide.
    limits = dict.fromkeys(factors, narrow) | {draw.choice(factors): wide}
    return {
        name: _holding(each, _integers(draw, each.count, limits.get(name, wide))) for name, each in case.inputs.items()
    }


def _with_specials(case: Case, draw: Seeded) -> dict[str, Tensor]:
    """Puts a few infinities and NaNs among small integers and zeros, so that most results stay finite.

    Some lie at the ends of rows, where the next row's kernel would read them if it ran over.
    """
    values = {
        name: np.where(_fractions(draw, each.count) > 0.3, _integers(draw, each.count, 3), 0.0)
        for name, each in case.inputs.items()
    }
    for name in {draw.choice(list(values)): 0, draw.choice(case.op.tensors[:2]): 0}:
        count, row = len(values[name]), (case.inputs[name].shape or (1,))[-1]
        for _ in range(draw.integer(1, 3) if count else 0):
            at = draw.integer(0, count - 1)
            at = draw.choice((at, at - at % row, at - at % row, at - at % row + row - 1, 0))
            values[name][at] = draw.choice((nan, nan, inf, -inf))
    return {name: _holding(case.inputs[name], each) for name, each in values.items()}


def _quantized(case: Case, plan: QuantizedProduct, pattern: Pattern, draw: Seeded) -> dict[str, Tensor]:
    """Draws values around the zero points. Unless they are extreme, they are sized so that few results saturate."""
    terms = longest_sum(case)
    usual_sum = _USUAL_RESULT / float(np.median(plan.rescaling.multipliers.values)) if plan.rescaling else 2**24
    each_term = usual_sum / (terms if pattern == Pattern.SAME_SIGN else sqrt(terms) / 3)
    most = {Pattern.TIES: 2, Pattern.INTEGERS: 15}.get(pattern, 255)
    second = int(min(max(sqrt(each_term), 1), most))
    limits = [int(min(max(each_term / second, 1), most)), second]
    inputs: dict[str, Tensor] = {}
    for access, zeros, limit in zip(plan.factors, plan.zero_points, limits, strict=True):
        tensor = case.inputs[access.tensor]
        steps = _integers(draw, tensor.count, limit)
        if pattern == Pattern.EXTREMES:
            steps = steps * 255
        elif pattern == Pattern.SAME_SIGN:
            steps = abs(steps) * draw.choice((1, -1))
        elif each_term < 1 and not inputs:
            steps *= _fractions(draw, tensor.count) < max(each_term**2, 1 / terms)
        inputs[access.tensor] = _stepped_from(
            spread(zeros, tensor.shape), steps, tensor, is_symmetric(case, access.tensor)
        )
    largest_bias = int(min(max(usual_sum / 2, 2), 2**24))
    biases = {name: each for name, each in case.inputs.items() if name not in inputs}
    return inputs | {name: _holding(each, _integers(draw, each.count, largest_bias)) for name, each in biases.items()}


def is_symmetric(case: Case, name: str) -> bool:
    """Whether an operand has no zero point of its own. LiteRT keeps such weights from -127 to 127."""
    return case.op.dialect == "tf" and name != case.op.tensors[0]


def _stepped_from(zero_points: Array, steps: Array, tensor: Tensor, symmetric: bool) -> Tensor:
    """Adds steps to the zero points. One that would leave the dtype's range by a little goes the other way."""
    low, high = tensor.dtype.lowest + symmetric, tensor.dtype.largest
    fits = (low <= zero_points + steps) & (zero_points + steps <= high)
    return _holding(tensor, np.clip(zero_points + np.where(fits, steps, -steps), low, high))


def _thinned(case: Case, inputs: dict[str, Tensor], share: float, draw: Seeded) -> dict[str, Tensor]:
    """Keeps a share of one factor's elements: those of a gradient, or else of the larger factor."""
    factors: Sequence[str] = case.op.tensors[: 1 if case.op.is_backward else 2]
    name = max(factors, key=lambda name: inputs[name].count)
    kept = _fractions(draw, inputs[name].count) < max(share, 1.5 / (inputs[name].count + 1))
    return inputs | {name: with_raw(inputs[name], raw(inputs[name]) * kept)}


def _fractions(draw: Seeded, count: int) -> Array:
    return Noise(draw, _WORDS, count).bits() / 2**32


def _integers(draw: Seeded, count: int, most: int) -> Array:
    """Draws integers of either sign, from 1 to `most` in size, as float64."""
    words = Noise(draw, _WORDS, count).bits()
    return np.asarray((1 + (words >> 1) % most) * (1.0 - 2 * (words & 1)))


def _holding(tensor: Tensor, values: Array) -> Tensor:
    return with_raw(tensor, raw(cast(from_numpy(values.astype(np.float64)), tensor.dtype)))
