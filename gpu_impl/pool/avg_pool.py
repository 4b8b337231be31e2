"""Average pooling, as weights along each axis."""

from collections.abc import Sequence
from math import prod

import numpy as np

from opconform.gpu_impl.common.windows import Window, adaptive_windows, pool_windows, pooled_shape
from opconform.gpu_impl.formula.program import DTYPES, Program
from opconform.gpu_impl.formula.runs import Tensors
from opconform.gpu_impl.formula.sweep import TOTAL, Formula, Sweep
from opconform.gpu_impl.pool.avg_pool_tiles import Averages, average_in_tiles
from opconform.gpu_impl.runtime.checks import Ints, PerAxis, check, checked_input_shape
from opconform.gpu_impl.runtime.job import TILED_FROM, Array, Job, Operand, Steps
from opconform.gpu_impl.weighted.taps import Weights, kept_for_reuse
from opconform.gpu_impl.weighted.weighted_sum import weighted_sum, weighted_sum_backward


def forward(
    rank: int,
    input: Operand,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Job:
    windows = pool_windows(input.shape, rank, kernel_size, stride, padding, 1, ceil_mode)[-rank:]
    check(divisor_override != 0, "divisor_override must not be 0")
    check(rank < 3 or all(each.taps <= each.inputs for each in windows), "the kernel is larger than the input")
    pool = windows, count_include_pad, divisor_override
    job = weighted_sum(input, pooled_shape(input.shape, rank, windows), rank, lambda: _weights(*pool))
    return _sliding_if_possible(job, input, _sliding_averages(*pool))


def backward(
    rank: int,
    grad_output: Operand,
    input_shape: Ints,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Job:
    params = kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    shape = checked_input_shape(grad_output, input_shape, lambda input: forward(rank, input, *params))
    windows = pool_windows(shape, rank, kernel_size, stride, padding, 1, ceil_mode)[-rank:]
    pool = windows, count_include_pad, divisor_override
    job, averages = weighted_sum_backward(grad_output, shape, rank, lambda: _weights(*pool)), _sliding_averages(*pool)
    return _sliding_if_possible(job, grad_output, averages.transposed() if averages else None)


def adaptive(rank: int, input: Operand, output_size: PerAxis) -> Job:
    windows = adaptive_windows(input.shape, rank, output_size, allow_empty=True)[-rank:]
    job = weighted_sum(input, pooled_shape(input.shape, rank, windows), rank, lambda: _adaptive_weights(windows))
    return job._replace(launch=lambda: _whole_planes(input, job, windows) or job.launch())


def adaptive_backward(rank: int, grad_output: Operand, input_shape: Ints, output_size: PerAxis) -> Job:
    shape = checked_input_shape(grad_output, input_shape, lambda input: adaptive(rank, input, output_size))
    windows = adaptive_windows(shape, rank, output_size, allow_empty=True)[-rank:]
    job = weighted_sum_backward(grad_output, shape, rank, lambda: _adaptive_weights(windows))
    return job._replace(launch=lambda: _whole_planes(grad_output, job, windows) or job.launch())


def _whole_planes(source: Operand, job: Job, windows: Sequence[Window]) -> Steps | None:
    """Returns a plain mean or its backward, if each plane has one window and the planes are many or large."""
    area, planes = prod(each.inputs for each in windows), job.shape[: -len(windows)]
    if any(each.outputs != 1 for each in windows) or area * prod(planes) < TILED_FROM or source.dtype not in DTYPES:
        return None
    is_backward = source.shape[len(planes) :] != tuple(each.inputs for each in windows)
    if (
        is_backward and job.order[-1] != len(job.shape) - 1 and job.shape[1] * source.itemsize % 16
    ):  # a sweep would store lane by lane
        return None
    program = Program([source], [Operand.dense(source.dtype, job.shape, job.order)])
    shape, axes = (*planes, *(each.inputs for each in windows)), range(len(job.shape))
    given, output = (each.spread(shape, axes) for each in (*program.inputs, *program.results))
    if is_backward:
        Sweep(program, Formula("TotalGradient", factor=1 / area), Tensors(weight=given, output=output)).add()
    else:
        Sweep(program, TOTAL._replace(factor=area), Tensors(given, output=output), axes[len(planes) :]).add()
    return program.steps()


def _sliding_averages(windows: Sequence[Window], counts_padding: bool, divisor: int | None) -> Averages | None:
    """Returns None unless the windows have a stride of 1 and all have the same divisor."""
    alike = all(each.step == 1 and (divisor or counts_padding or not each.padding) for each in windows)
    return Averages(windows, divisor or prod(each.taps for each in windows)) if alike else None


def _sliding_if_possible(job: Job, input: Operand, averages: Averages | None) -> Job:
    return job._replace(launch=lambda: average_in_tiles(input, averages) or job.launch()) if averages else job


def _weights(windows: Sequence[Window], counts_padding: bool, divisor: int | None) -> list[Weights]:
    # The last axis takes all of a divisor.
    divisors = [1 if divisor else None] * (len(windows) - 1) + [divisor]
    return [_pool_weights(window, bool(counts_padding), each) for window, each in zip(windows, divisors, strict=True)]


@kept_for_reuse
def _pool_weights(window: Window, counts_padding: bool, divisor: int | None) -> Weights:
    starts = window.first_input(np.arange(window.outputs))
    ends = np.minimum(starts + window.taps, window.inputs + window.padding)
    first, end = np.maximum(starts, 0), np.minimum(ends, window.inputs)
    counts = divisor or (ends - starts if counts_padding else end - first)
    return Weights.of(window.inputs, *_means(first, end, counts), window.step)


def _adaptive_weights(windows: Sequence[Window]) -> list[Weights]:
    return [_adaptive_axis_weights(each.inputs, each.outputs) for each in windows]


@kept_for_reuse
def _adaptive_axis_weights(inputs: int, outputs: int) -> Weights:
    edges = np.arange(outputs + 1) * inputs
    first, end = edges[:-1] // outputs, -(-edges[1:] // outputs)
    return Weights.of(inputs, *_means(first, end, end - first), inputs / outputs, adaptive=True)


def _means(first: Array, end: Array, divisors: Array | int) -> tuple[Array, Array]:
    """Returns the positions and the weights of each output's taps."""
    positions = first[:, None] + np.arange((end - first).max())
    return positions, (positions < end[:, None]) / np.reshape(divisors, (-1, 1))
