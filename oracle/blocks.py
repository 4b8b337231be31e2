"""Between square blocks of pixels and channels."""

from opconform.oracle.axes import kept
from opconform.oracle.plan import AxisStride, Copy, IndexMap
from opconform.oracle.tensor import Shape, row_major_strides


def to_pixels(pixels: Shape, r: int, blocks_first: bool, channel_axis: int = -3) -> Copy:
    return Copy(kept(pixels), _in_channels(pixels, r, blocks_first, channel_axis), IndexMap(pixels), once=True)


def to_channels(pixels: Shape, r: int, blocks_first: bool, channel_axis: int = -3) -> Copy:
    return Copy(kept(pixels), IndexMap(pixels), _in_channels(pixels, r, blocks_first, channel_axis), once=True)


def _in_channels(pixels: Shape, r: int, blocks_first: bool, channel_axis: int) -> IndexMap:
    """The tensor whose channels are `[r, r, C]` with `blocks_first`, and otherwise `[C, r, r]`."""
    row, column = (axis for axis in (-3, -2, -1) if axis != channel_axis)
    shape, channels = list(pixels), pixels[channel_axis]
    shape[channel_axis], shape[row], shape[column] = channels * r * r, pixels[row] // r, pixels[column] // r
    strides = row_major_strides(tuple(shape))
    places, unit = list(map(AxisStride, shape, strides)), strides[channel_axis]
    across = unit * channels if blocks_first else unit
    places[channel_axis] = AxisStride(channels, unit if blocks_first else unit * r * r)
    places[row] = places[row]._replace(block=r, block_stride=across * r)
    places[column] = places[column]._replace(block=r, block_stride=across)
    return IndexMap(tuple(shape), places)


def rounded_to_multiple(shape: Shape, axes: tuple[int, ...], step: int) -> Shape:
    """With some sizes, counted from the last, rounded to a multiple of a step."""
    chosen = [step > 0 and k - len(shape) in axes for k in range(len(shape))]
    return tuple(max(n // step, n > 0) * step if each else n for n, each in zip(shape, chosen, strict=True))
