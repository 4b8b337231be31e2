"""The windows of a pool along depth, height and width. The axes that a lower rank lacks get trivial ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.runtime.checks import Ints, PerAxis, check, check_planes, per_axis
from opconform.gpu_impl.runtime.job import Array, ceil_div


class Window(NamedTuple):
    inputs: int = 1
    outputs: int = 1
    taps: int = 1  # 0 if the windows are adaptive
    step: int = 1
    padding: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def per_input(self) -> float:
        """Returns how many windows start at each input, on average."""
        return 1 / self.step if self.taps else self.outputs / self.inputs

    @property
    def overlap(self) -> int:
        """Returns the most windows whose spans hold one input."""
        if self.taps:
            return ceil_div(self.span, self.step)
        return ceil_div(self.outputs, self.inputs) + (self.inputs % self.outputs > 0)

    def first_input(self, outputs: Array) -> Array:
        return np.asarray(outputs * self.step - self.padding)

    def last_input(self, outputs: Array) -> Array:
        return np.asarray(self.first_input(outputs) + self.span - 1)

    def first_over(self, inputs: Array) -> Array:
        if self.taps:
            return np.asarray((inputs + self.padding - self.span) // self.step + 1)
        return np.asarray(inputs * self.outputs // self.inputs)

    def last_over(self, inputs: Array) -> Array:
        if self.taps:
            return np.asarray((inputs + self.padding) // self.step)
        return np.asarray(((inputs + 1) * self.outputs - 1) // self.inputs)


def pool_windows(
    shape: Ints, rank: int, kernel: PerAxis, stride: PerAxis | None, padding: PerAxis, dilation: PerAxis, ceil: bool
) -> list[Window]:
    check_planes(shape, rank)
    stride = kernel if stride in (None, (), []) else stride
    given = {"kernel_size": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    columns = [per_axis(name, value or 0, rank) for name, value in given.items()]
    windows = [Window()] * (3 - rank)
    for n, taps, step, pad, gap in zip(shape[-rank:], *columns, strict=True):
        check(taps > 0 and step > 0 and gap > 0, "kernel_size, stride and dilation must be positive")
        check(pad >= 0 and 2 * pad <= taps, "padding must be between 0 and half the kernel size")
        slack = n + 2 * pad - gap * (taps - 1) - 1
        last = min(ceil_div(slack, step), (n + pad - 1) // step) if ceil else slack // step
        check(last >= 0, "the window is larger than the padded input")
        if gap > 1 and gap > n:
            overhanging = range(-pad, min(last * step - pad + 1, 0), step)
            check(all(start % gap < n for start in overhanging), "a dilated window misses the input")
        windows.append(Window(n, last + 1, taps, step, pad, gap))
    return windows


def adaptive_windows(shape: Ints, rank: int, output_size: PerAxis, *, allow_empty: bool = False) -> list[Window]:
    sizes = per_axis("output_size", output_size, rank)
    check_planes(shape, rank, allow_empty=allow_empty)
    check(all(n > 0 for n in shape[-rank:]), "no spatial axis may be empty")
    check(all(size >= 0 for size in sizes), "output_size must not be negative")
    return [Window()] * (3 - rank) + [Window(n, size, 0) for n, size in zip(shape[-rank:], sizes, strict=True)]


def pooled_shape(shape: Ints, rank: int, windows: Sequence[Window]) -> tuple[int, ...]:
    return (*shape[:-rank], *(window.outputs for window in windows[-rank:]))
