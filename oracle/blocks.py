"""The plans that turn channels into square blocks of `r` by `r` pixels, and back."""

from collections.abc import Callable

from opconform.oracle.axes import kept
from opconform.oracle.op import require
from opconform.oracle.parameters import Params
from opconform.oracle.plan import AxisStride, Copy, IndexMap
from opconform.oracle.tensor import Shape, row_major_strides


def require_blocks(shape: Shape, block_size: int, least: int) -> Shape:
    """Returns the shape, having checked that it has 4 axes as C1, and that the block is large enough as C2."""
    require(len(shape) == 4, "C1", shape)
    require(block_size >= least, "C2", block_size)
    return shape


def to_pixels(pixels: Shape, r: int, blocks_first: bool, channel_axis: int = -3) -> Copy:
    return Copy(kept(pixels), _in_channels(pixels, r, blocks_first, channel_axis), IndexMap(pixels), once=True)


def to_channels(pixels: Shape, r: int, blocks_first: bool, channel_axis: int = -3) -> Copy:
    return Copy(kept(pixels), IndexMap(pixels), _in_channels(pixels, r, blocks_first, channel_axis), once=True)


def _in_channels(pixels: Shape, r: int, blocks_first: bool, channel_axis: int) -> IndexMap:
    """Maps the pixels into a tensor whose channels are `[r, r, C]` with `blocks_first`, or else `[C, r, r]`."""
    row, column = (axis for axis in (-3, -2, -1) if axis != channel_axis)
    shape, channels = list(pixels), pixels[channel_axis]
    shape[channel_axis] = channels * r * r
    shape[row], shape[column] = pixels[row] // r, pixels[column] // r
    strides = row_major_strides(tuple(shape))
    places, unit = list(map(AxisStride, shape, strides)), strides[channel_axis]
    across = unit * channels if blocks_first else unit
    places[channel_axis] = AxisStride(channels, unit if blocks_first else unit * r * r)
    places[row] = places[row]._replace(block=r, block_stride=across * r)
    places[column] = places[column]._replace(block=r, block_stride=across)
    return IndexMap(tuple(shape), places)


def rounding(axes: tuple[int, ...], parameter: str, power: int = 1) -> Callable[[Shape, Params], Shape]:
    """Returns a `nearest_valid_shape` that makes the sizes of some axes multiples of a power of a parameter."""

    def nearest(shape: Shape, params: Params) -> Shape:
        step = params[parameter] ** power
        chosen = [step > 0 and (k in axes or k - len(shape) in axes) for k in range(len(shape))]
        return tuple(max(n // step, 1) * step if n and rounds else n for n, rounds in zip(shape, chosen, strict=True))

    return nearest
