"""What each position of an axis reads, against NumPy and against plain enumeration."""

from itertools import product
from math import ceil

import numpy as np
import pytest

from opconform.oracle.axes import Window, adaptive, continued, has_no_empty_window, shifted, windows


def _reads(axis):
    return [list(axis.reads(position)) for position in range(axis.length)]


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_padding_continues_what_a_crop_leaves_as_numpy_does(mode):
    for before, after in product(range(-2, 4), repeat=2):
        left = np.arange(max(-before, 0), 6 - max(-after, 0))
        padded = np.pad(left, (max(before, 0), max(after, 0)), mode)
        assert _reads(continued(6, before, after, mode)) == padded[:, None].tolist(), (before, after)


def test_constant_padding_reads_nothing():
    assert _reads(shifted(3, 2, -1)) == [[], [], [0], [1]]


def test_a_window_reads_its_taps_that_lie_inside():
    for size, kernel, stride, pad, dilation in product(range(1, 6), (1, 2, 3), (1, 2, 3), range(3), (1, 2, 4)):
        window = Window(kernel, stride, pad, pad, dilation)
        starts = range(-pad, size + pad - dilation * (kernel - 1), stride)
        inside = [[i for j in range(kernel) if 0 <= (i := start + j * dilation) < size] for start in starts]
        if inside:
            axis = windows(size, window.count(size), window)
            assert (_reads(axis), has_no_empty_window(axis)) == (inside, all(inside)), (size, window)


@pytest.mark.parametrize(("size", "window", "count"), [(5, Window(2, 2, 0, 0), 3), (5, Window(2, 2, 1, 1), 3)])
def test_ceil_mode_adds_a_window_unless_it_would_start_past_the_input(size, window, count):
    assert window.count(size, ceil_mode=True) == count


def test_same_padding_gives_a_window_for_each_stride_and_puts_the_odd_one_last():
    for size, kernel, stride in product(range(1, 9), range(1, 5), range(1, 4)):
        window = Window(kernel, stride, 0, 0).same(size)
        assert window.count(size) == ceil(size / stride)
        assert window.after - window.before in (0, 1)


def test_adaptive_windows_overlap_where_they_do_not_divide_the_axis():
    assert _reads(adaptive(4, 2)) == [[0, 1], [2, 3]]
    assert _reads(adaptive(5, 3)) == [[0, 1], [1, 2, 3], [3, 4]]
