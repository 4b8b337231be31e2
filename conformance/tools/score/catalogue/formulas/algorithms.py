"""Other algorithms than the default. Each is right as it stands, and takes the part that a fault replaces."""

from typing import Any

import numpy as np

from ..steps import Array, Step, same
from .arithmetic import in_blocks, stored
from .steps import FormulaSteps, row_maximum, zero_if_masked

_LANE_LENGTH = 64  # the most elements that one lane of Welford's algorithm takes


def online_normalizer(
    steps: FormulaSteps, rows: Array, block: int = 128, shift_of: Step = zero_if_masked, rescale: Step = np.multiply
) -> tuple[Array, Array]:
    """Returns the maximum and the sum of exponentials from one pass, which rescales the sum as the maximum grows."""
    maximum, total = row_maximum(rows[..., :0]), steps.sum(rows[..., :0])
    for start in range(0, rows.shape[-1], block):
        part = rows[..., start : start + block]
        before, maximum = maximum, np.maximum(maximum, row_maximum(part))
        shift = shift_of(maximum)
        total = rescale(total, steps.exp(before - shift)) + steps.sum(steps.exp(part - shift))
    return maximum, total


def chan_term(delta: Array, first: Array, second: Array) -> Array:
    """Returns what the distance between two parts' means adds to their squares. The others are their counts."""
    return delta * delta * (first * second / (first + second))


def welford(steps: FormulaSteps, rows: Array, between: Step = chan_term) -> tuple[Array, Array]:
    """Runs Welford's update in lanes that take elements in turn, and merges the lanes as a tree."""
    lanes = max(-(-rows.shape[-1] // _LANE_LENGTH), 1)
    count, (mean, squares) = np.zeros(lanes, rows.dtype), np.zeros((2, *rows.shape[:-1], lanes), rows.dtype)
    for start in range(0, rows.shape[-1], lanes):
        x = rows[..., start : start + lanes]
        live = np.s_[..., : x.shape[-1]]
        count[live] += 1
        delta = x - mean[live]
        mean[live] += delta / count[live]
        squares[live] += delta * (x - mean[live])
    while half := lanes // 2:
        a, b = np.s_[..., :half], np.s_[..., lanes - half : lanes]
        delta = mean[b] - mean[a]
        squares[a] += squares[b] + between(delta, count[a], count[b])
        count[a] += count[b]
        mean[a] += delta * (count[b] / count[a])
        lanes -= half
    return mean[..., :1], squares[..., :1]


def one_pass_moments(steps: FormulaSteps, rows: Array, least: float = 0) -> tuple[Array, Array]:
    count = rows.shape[-1]
    mean = steps.divide(steps.sum(rows), count)
    return mean, np.maximum(steps.divide(steps.sum(rows * rows), count) - mean * mean, least) * count


def scale_and_shift(steps: FormulaSteps, rows: Array, mean: Array, rstd: Array, weight: Array, bias: Array) -> Array:
    scale = rstd * weight
    return rows * scale + (bias - mean * scale)


def blocked_scan(rows: Array, dtype: Any, block: int = 32, carries: Step = np.cumsum) -> Array:
    """Scans each block, and then adds the total of the blocks before it."""
    scanned = in_blocks(rows, block).cumsum(-1)
    scanned[:, 1:] += carries(scanned[:, :-1, -1:], 1)
    return scanned.reshape(len(rows), scanned.shape[1] * block)[:, : rows.shape[-1]]


def doubling_scan(rows: Array, dtype: Any) -> Array:
    """Hillis and Steele's scan."""
    rows, reach = rows.copy(), 1
    while reach < rows.shape[-1]:
        rows[:, reach:] = rows[:, reach:] + rows[:, :-reach]
        reach *= 2
    return rows


def blockwise_attention(
    steps: FormulaSteps, scores: Array, value: Array, block: int = 64, rescale: Step = np.multiply, carry: Step = same
) -> tuple[Array, Array]:
    """Returns the output and each row's log-sum-exp. Probabilities are rounded to storage before they meet values."""
    maximum, total = row_maximum(scores[..., :0]), steps.sum(scores[..., :0])
    output = scores[..., :0] @ value[..., :0, :]
    for start in range(0, scores.shape[-1], block):
        part, values = scores[..., start : start + block], value[..., start : start + block, :]
        before, maximum = maximum, np.maximum(maximum, row_maximum(part))
        shift = steps.shift(maximum)
        weights, factor = steps.exp(part - shift), steps.exp(before - shift)
        total = total * factor + steps.sum(weights)
        output = carry(rescale(output, factor) + stored(weights, steps.storage) @ values, steps.storage)
    total = steps.denominator(total)
    return steps.divide(output, total), zero_if_masked(maximum) + np.log(total)


def blockwise(**parts: Any) -> Step:
    return lambda steps, scores, value: blockwise_attention(steps, scores, value, **parts)[0]


def from_stored_output(
    steps: FormulaSteps, scores: Array, value: Array, gradient: Array, of_weights: Array
) -> tuple[Array, Array]:
    """Recomputes the probabilities from the log-sum-exp, and takes each row's delta from the stored output."""
    output, log_sum = blockwise_attention(steps, scores, value)
    delta = steps.row_dot(steps, gradient * stored(output, steps.storage))
    return steps.exp(scores - steps.kept("log-sum-exp", log_sum)), delta


def split_keys(steps: FormulaSteps, scores: Array, value: Array, share: Step = same) -> Array:
    """Attends to four parts of the keys apart, and weighs each by its share of the sum of exponentials."""
    outputs, shares = [], []
    shift = zero_if_masked(row_maximum(scores))
    for part, values in zip(np.array_split(scores, 4, -1), np.array_split(value, 4, -2), strict=True):
        maximum = row_maximum(part)
        weights = steps.exp(part - zero_if_masked(maximum))
        total = steps.sum(weights)
        outputs.append(weights @ values / steps.denominator(total))
        shares.append(share(total * steps.exp(maximum - shift), total))
    return sum(map(np.multiply, outputs, shares)) / steps.denominator(sum(shares))
