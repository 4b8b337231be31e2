"""Launches avg_pool_tiles.cu."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

from opconform.gpu_impl.common.tiles import (
    MOST_SHARED,
    MOST_THREADS,
    SECTOR,
    block_size_for,
    channels_side_by_side,
    radix_fields,
)
from opconform.gpu_impl.common.windows import Window
from opconform.gpu_impl.runtime.dtypes import number_type
from opconform.gpu_impl.runtime.fields import Bits, Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import TILED_FROM, TUNED_FROM, Launch, Operand, ceil_div, even_share

_CHANNELS = 32  # of a tile, if a pixel's channels divide into those
_MOST_CHANNELS = 24


class Averages(NamedTuple):
    """Windows at a stride of 1 that all have one divisor. What lies outside the input counts as 0."""

    windows: Sequence[Window]
    divisor: int
    divides_first: bool = False

    def transposed(self) -> "Averages":
        windows = [Window(w.outputs, w.inputs, w.taps, 1, w.taps - 1 - w.padding) for w in self.windows]
        return Averages(windows, self.divisor, divides_first=True)


class Tuning(NamedTuple):
    down: int  # a thread's run of windows along a column
    across: int  # and along a row; an odd one spreads a warp over the banks
    kib: int
    threads: int


def average_in_tiles(input: Operand, averages: Averages) -> Launch | None:
    """Returns None if the input is not dense, if other kernels are faster, or if no tile fits."""
    windows, rank = averages.windows, len(averages.windows)
    pixel = channels_side_by_side(input, rank)
    if pixel is None or not _suits_tiles(input, windows, pixel):
        return None
    tuning, planes = _tuning(windows, pixel), prod(input.shape[:-rank]) // pixel
    if rank == 1:  # the signals are the rows of one plane
        windows, planes = [Window(planes, planes), *windows], 1
    h, w = windows
    channels = pixel if pixel <= _MOST_CHANNELS else gcd(pixel, _CHANNELS)
    lanes, staged = gcd(channels, 4), channels * input.itemsize < SECTOR

    # The bytes of shared memory for one column of a band: its sums, and its results.
    summed = tuning.down * channels * 4
    kept = tuning.down * channels * input.itemsize if staged else 0
    most_runs = (tuning.kib * 1024 - (w.taps - 1) * summed) // (tuning.across * (summed + kept))
    runs = even_share(ceil_div(w.outputs, tuning.across), max(most_runs, 1))
    columns = runs * tuning.across
    box = min(columns + w.taps - 1, w.inputs)
    plane_bands, band_bytes = ceil_div(h.outputs, tuning.down), box * summed + columns * kept
    bands = planes * plane_bands
    stack = min(max(tuning.kib * 1024 // band_bytes, 1), bands)
    if stack * band_bytes > MOST_SHARED or (channels < pixel and channels * input.itemsize < 16):
        return None

    tiles = pixel // channels, ceil_div(w.outputs, columns)
    fields: list[Field] = [prod(tiles) * ceil_div(bands, stack), *map(Divisor, (*tiles, plane_bands))]
    fields += [bands, stack, pixel // lanes, Bits.of(1 / averages.divisor), stack * box * summed]
    fields += radix_fields(box, columns, runs)
    fields += [h.inputs, h.outputs, h.padding, w.inputs, w.outputs, w.padding]
    constants = [number_type(input.dtype), channels, lanes, int(averages.divides_first), int(staged)]
    constants += [h.taps, tuning.down, w.taps, tuning.across]
    # A run may reach past the ends of its plane, where nothing is read or written.
    height, width = max(h.inputs, h.outputs), max(w.inputs, w.outputs)
    reach = pixel * ((planes * height + h.taps + tuning.down) * width + w.taps + tuning.across)
    launch = make_launch("pool/avg_pool_tiles.cu", "AverageTiles", constants, fields, reach, 128)
    threads = max(block_size_for(stack * box * channels // lanes, tuning.threads), 128)
    return launch.in_tiles(MOST_THREADS, stack * band_bytes, threads)


def _suits_tiles(input: Operand, windows: Sequence[Window], pixel: int) -> bool:
    # Short windows cost less tap by tap, and so do planes that would fill a part of a band.
    if len(windows) > 2 or input.itemsize not in (2, 4) or any(each.taps > 16 for each in windows):
        return False
    if prod(input.shape) < TILED_FROM:  # any kernel is as quick as its launch, and this one needs no table
        return windows[-1].taps >= 4 and prod(input.shape) >= TUNED_FROM
    if len(windows) == 1:
        return windows[0].taps >= 8 and (pixel >= 8 or windows[0].outputs >= (20 if pixel > 1 else 256))
    fewest = 5 if input.itemsize == 4 else 7 if pixel == 1 else 8
    return windows[-1].taps >= fewest and (pixel >= 8 or windows[0].outputs >= 20)


def _tuning(windows: Sequence[Window], pixel: int) -> Tuning:
    taps = windows[-1].taps
    if len(windows) == 1:
        return Tuning(16, taps | 1, 27, 256)
    if pixel < 8:
        return Tuning(14, 13, 27, 256) if taps < 9 else Tuning(14, taps | 1, 36, 256)
    if taps < 7:
        return Tuning(7, 7, 27, 256)
    if taps == 9:
        return Tuning(10, 9, 36, 128)
    if taps > 9 and pixel % 4:
        return Tuning(8, 13, 45, 128)
    return Tuning(max(windows[0].taps, 7), 7, 45, 128)
