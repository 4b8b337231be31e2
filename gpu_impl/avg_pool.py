"""The weights of average pooling."""

from dataclasses import replace
from math import prod

import numpy as np

from opconform.gpu_impl.average_tiles import Averages
from opconform.gpu_impl.checks import Ints, PerAxis, check
from opconform.gpu_impl.job import Array
from opconform.gpu_impl.separable import Separable, planners
from opconform.gpu_impl.taps import Weights
from opconform.gpu_impl.windows import Window, adaptive_windows, pool_windows


def average(
    shape: Ints,
    rank: int,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Separable:
    windows = pool_windows(shape, rank, kernel_size, stride, padding, 1, ceil_mode)[-rank:]
    check(divisor_override != 0, "divisor_override must not be 0")
    check(rank < 3 or all(each.taps <= each.inputs for each in windows), "the kernel is larger than the input")

    def along(window: Window, divisor: int | None) -> Weights:
        starts = window.first_input(np.arange(window.outputs))
        ends = np.minimum(starts + window.taps, window.inputs + window.padding)
        first, end = np.maximum(starts, 0), np.minimum(ends, window.inputs)
        counts = divisor or (ends - starts if count_include_pad else end - first)
        return _means(window.inputs, first, end, counts, window.step)

    divisors = [divisor_override and 1] * (rank - 1) + [divisor_override]
    alike = all(each.step == 1 and (divisor_override or count_include_pad or not each.padding) for each in windows)
    averages = Averages(windows, divisor_override or prod(each.taps for each in windows)) if alike else None
    return Separable([each.outputs for each in windows], lambda: list(map(along, windows, divisors)), averages)


def adaptive_average(shape: Ints, rank: int, output_size: PerAxis) -> Separable:
    windows = adaptive_windows(shape, rank, output_size, allow_empty=True)[-rank:]

    def along(window: Window) -> Weights:
        edges = np.arange(window.outputs + 1) * window.inputs
        first, end = edges[:-1] // window.outputs, -(-edges[1:] // window.outputs)
        means = _means(window.inputs, first, end, end - first, window.inputs / window.outputs)
        return replace(means, adaptive=True)

    return Separable([each.outputs for each in windows], lambda: list(map(along, windows)))


def _means(inputs: int, first: Array, end: Array, divisors: Array | int, step: float) -> Weights:
    positions = first[:, None] + np.arange((end - first).max())
    return Weights.of(inputs, positions, (positions < end[:, None]) / np.reshape(divisors, (-1, 1)), step)


forward, backward = planners(average)
adaptive_forward, adaptive_backward = planners(adaptive_average)
