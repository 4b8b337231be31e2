"""Plans an op whose weights are a product of one for each axis, and chooses its kernel."""

from collections.abc import Callable, Sequence
from math import prod

from opconform.gpu_impl.runtime.checks import Ints, check
from opconform.gpu_impl.runtime.copy import zero_fill
from opconform.gpu_impl.runtime.job import TILED_FROM, TUNED_FROM, Job, Launch, Operand, Steps
from opconform.gpu_impl.weighted.filter import filter_all_axes, filter_axis_by_axis
from opconform.gpu_impl.weighted.filter_tiles import filter_in_tiles
from opconform.gpu_impl.weighted.taps import Weights, sum_dtype, tabulate, tabulate_alike

_DTYPES = ("float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "uint8")
_MOST_TAPS = 16
_MOST_RESIZING_TAPS = 18  # the backward of a bicubic resize by 4, or of a bilinear one by 8, can have more than 16


AxisWeights = Callable[[], Sequence[Weights]]  # deferred, since tracing needs the shape alone


def weighted_sum(input: Operand, shape: tuple[int, ...], rank: int, weights: AxisWeights) -> Job:
    check(input.dtype in _DTYPES, f"{input.dtype} cannot be averaged or interpolated")
    return Job(shape, input.order(rank), lambda: _choose_kernel(input, shape, weights))


def weighted_sum_backward(gradient: Operand, shape: tuple[int, ...], rank: int, weights: AxisWeights) -> Job:
    return weighted_sum(gradient, shape, rank, lambda: [each.transposed() for each in weights()])


def _choose_kernel(input: Operand, shape: tuple[int, ...], axis_weights: AxisWeights) -> Launch | Steps:
    if 0 in input.shape:
        return Steps([(zero_fill(prod(shape) * input.itemsize), (1,))])
    weights, real = axis_weights(), sum_dtype(input.dtype)
    rank, taps = len(weights), [each.taps for each in weights]
    small_windows = max(taps) <= _MOST_TAPS and (rank < 3 or taps[0] * taps[2] <= 4 * _MOST_TAPS)
    fits = small_windows or (rank < 3 and max(taps) <= _MOST_RESIZING_TAPS and not weights[0].adaptive)
    if fits and _suits_tiles(input, shape, weights) and (launch := filter_in_tiles(input, weights, real)):
        return launch
    large = min(prod(input.shape), prod(shape) * 16) >= TUNED_FROM or prod(shape) >= TILED_FROM
    has_long_pixels = input.order(rank)[-1] == 1 and input.shape[1] >= 32
    if (small_windows or (fits and has_long_pixels)) and large and min(max(taps), weights[-1].step) <= 8:
        return filter_all_axes(input, tabulate_alike(weights, real))
    return filter_axis_by_axis(input, [tabulate(each, real) for each in weights])


def _suits_tiles(input: Operand, shape: Ints, weights: Sequence[Weights]) -> bool:
    # Shared memory pays where threads cannot load whole packs of channels. Tiles read all of their boxes.
    if max(prod(input.shape), prod(shape)) < TILED_FROM or any(each.step > each.taps + 1 for each in weights):
        return False
    if all(each.inputs == 1 or each.taps == each.step == 2 for each in weights):  # there is nothing to share
        return False
    if input.order(len(weights))[-1] != 1:
        return True
    channels = input.shape[1]
    return channels < 8 or (channels < 32 and channels % 2 == 1 and weights[-1].taps > 5 and weights[-1].step > 1.2)
