"""The signature of each op. Ops that differ only in rank or in their map share one definition."""

from collections.abc import Callable
from typing import Any

from opconform.gpu_impl import (
    avg_pool,
    constant_pad,
    edge_pad,
    grid_sample,
    interpolate,
    max_pool,
    max_pool_backward,
    max_unpool,
    shuffle,
    space_batch,
    upsample,
)
from opconform.gpu_impl.checks import Ints, PerAxis, Scales, check
from opconform.gpu_impl.columns import fold, fold_backward, unfold, unfold_backward
from opconform.gpu_impl.dispatch import call
from opconform.gpu_impl.space_batch import Pairs

Array = Any
Function = Callable[..., Any]


def _named(name: str, forward: Function, backward: Function) -> tuple[Function, Function]:
    for function, full_name in ((forward, name), (backward, f"{name}_backward")):
        function.__name__ = function.__qualname__ = full_name
        function.__module__ = "opconform.gpu_impl"
    return forward, backward


def edge_pads(name: str, map: str, rank: int) -> tuple[Function, Function]:
    def forward(input: Array, padding: Ints, *, out: Array = None) -> Array:
        return call(edge_pad.forward, (input,), (map, rank, padding), out)

    def backward(grad_output: Array, input_shape: Ints, padding: Ints, *, out: Array = None) -> Array:
        return call(edge_pad.backward, (grad_output,), (map, rank, input_shape, padding), out)

    return _named(f"{name}_pad{rank}d", forward, backward)


def upsamples(name: str, map: str, rank: int) -> tuple[Function, Function]:
    def forward(input: Array, output_size: PerAxis, scales: Scales = None, *, out: Array = None) -> Array:
        return call(upsample.forward, (input,), (map, rank, output_size, scales), out)

    def backward(
        grad_output: Array, input_shape: Ints, output_size: PerAxis, scales: Scales = None, *, out: Array = None
    ) -> Array:
        return call(upsample.backward, (grad_output,), (map, rank, input_shape, output_size, scales), out)

    return _named(name, forward, backward)


def max_pools(rank: int) -> tuple[Function, Function]:
    def forward(
        input: Array,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        *,
        return_indices: bool = True,
        out: Any = None,
    ) -> Any:
        params = (rank, return_indices, kernel_size, stride, padding, dilation, ceil_mode)
        return call(max_pool.forward, (input,), params, out)

    def backward(
        grad_output: Array,
        indices: Array,
        input_shape: Ints,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        *,
        out: Array = None,
    ) -> Array:
        params = (rank, input_shape, kernel_size, stride, padding, dilation, ceil_mode)
        return call(max_pool_backward.backward, (grad_output, indices), params, out)

    return _named(f"max_pool{rank}d", forward, backward)


def adaptive_max_pools(rank: int) -> tuple[Function, Function]:
    def forward(input: Array, output_size: PerAxis, *, return_indices: bool = True, out: Any = None) -> Any:
        return call(max_pool.forward, (input,), (rank, return_indices, output_size), out)

    def backward(
        grad_output: Array, indices: Array, input_shape: Ints, output_size: PerAxis, *, out: Array = None
    ) -> Array:
        return call(max_pool_backward.backward, (grad_output, indices), (rank, input_shape, output_size), out)

    return _named(f"adaptive_max_pool{rank}d", forward, backward)


def max_unpools(rank: int) -> tuple[Function, Function]:
    def forward(input: Array, indices: Array, output_size: PerAxis, *, out: Array = None) -> Array:
        return call(max_unpool.forward, (input, indices), (rank, output_size), out)

    def backward(
        grad_output: Array, indices: Array, input_shape: Ints, output_size: PerAxis, *, out: Array = None
    ) -> Array:
        return call(max_unpool.backward, (grad_output, indices), (rank, input_shape, output_size), out)

    return _named(f"max_unpool{rank}d", forward, backward)


def avg_pools(rank: int) -> tuple[Function, Function]:
    def forward(
        input: Array,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        out: Array = None,
    ) -> Array:
        params = (rank, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
        return call(avg_pool.forward, (input,), params, out)

    def backward(
        grad_output: Array,
        input_shape: Ints,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        *,
        out: Array = None,
    ) -> Array:
        params = (input_shape, rank, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override)
        return call(avg_pool.backward, (grad_output,), params, out)

    return _named(f"avg_pool{rank}d", forward, backward)


def adaptive_avg_pools(rank: int) -> tuple[Function, Function]:
    def forward(input: Array, output_size: PerAxis, *, out: Array = None) -> Array:
        return call(avg_pool.adaptive_forward, (input,), (rank, output_size), out)

    def backward(grad_output: Array, input_shape: Ints, output_size: PerAxis, *, out: Array = None) -> Array:
        return call(avg_pool.adaptive_backward, (grad_output,), (input_shape, rank, output_size), out)

    return _named(f"adaptive_avg_pool{rank}d", forward, backward)


def interpolations(name: str, rank: int) -> tuple[Function, Function]:
    kind = rank, "cubic" in name, name.endswith("_aa")

    def forward(
        input: Array, output_size: PerAxis, align_corners: bool = False, scales: Scales = None, *, out: Array = None
    ) -> Array:
        return call(interpolate.forward, (input,), (*kind, output_size, align_corners, scales), out)

    def backward(
        grad_output: Array,
        input_shape: Ints,
        output_size: PerAxis,
        align_corners: bool = False,
        scales: Scales = None,
        *,
        out: Array = None,
    ) -> Array:
        return call(interpolate.backward, (grad_output,), (input_shape, *kind, output_size, align_corners, scales), out)

    return _named(name, forward, backward)


def constant_pad_nd(input: Array, pad: Ints, value: complex = 0, *, out: Array = None) -> Array:
    return call(constant_pad.forward, (input,), (pad, value), out)


def constant_pad_nd_backward(
    grad_output: Array, input_shape: Ints, pad: Ints, value: complex = 0, *, out: Array = None
) -> Array:
    return call(constant_pad.backward, (grad_output,), (input_shape, pad), out)


def space_to_batch_nd(input: Array, block_shape: Ints, paddings: Pairs, *, out: Array = None) -> Array:
    return call(space_batch.to_batch, (input,), (block_shape, paddings), out)


def space_to_batch_nd_backward(
    grad_output: Array, input_shape: Ints, block_shape: Ints, paddings: Pairs, *, out: Array = None
) -> Array:
    return call(space_batch.backward, (grad_output,), (True, input_shape, block_shape, paddings), out)


def batch_to_space_nd(input: Array, block_shape: Ints, crops: Pairs, *, out: Array = None) -> Array:
    return call(space_batch.to_space, (input,), (block_shape, crops), out)


def batch_to_space_nd_backward(
    grad_output: Array, input_shape: Ints, block_shape: Ints, crops: Pairs, *, out: Array = None
) -> Array:
    return call(space_batch.backward, (grad_output,), (False, input_shape, block_shape, crops), out)


def space_to_batch(input: Array, block_size: int, paddings: Pairs, *, out: Array = None) -> Array:
    return call(space_batch.square, (input,), (True, block_size, paddings), out)


def space_to_batch_backward(
    grad_output: Array, input_shape: Ints, block_size: int, paddings: Pairs, *, out: Array = None
) -> Array:
    return call(space_batch.square_backward, (grad_output,), (True, input_shape, block_size, paddings), out)


def batch_to_space(input: Array, block_size: int, crops: Pairs, *, out: Array = None) -> Array:
    return call(space_batch.square, (input,), (False, block_size, crops), out)


def batch_to_space_backward(
    grad_output: Array, input_shape: Ints, block_size: int, crops: Pairs, *, out: Array = None
) -> Array:
    return call(space_batch.square_backward, (grad_output,), (False, input_shape, block_size, crops), out)


def pixel_shuffle(input: Array, upscale_factor: int, *, out: Array = None) -> Array:
    return call(shuffle.to_pixels, (input,), (upscale_factor,), out)


def pixel_shuffle_backward(grad_output: Array, input_shape: Ints, upscale_factor: int, *, out: Array = None) -> Array:
    return call(shuffle.to_pixels_backward, (grad_output,), (input_shape, upscale_factor), out)


def pixel_unshuffle(input: Array, downscale_factor: int, *, out: Array = None) -> Array:
    return call(shuffle.to_channels, (input,), (downscale_factor,), out)


def pixel_unshuffle_backward(
    grad_output: Array, input_shape: Ints, downscale_factor: int, *, out: Array = None
) -> Array:
    return call(shuffle.to_channels_backward, (grad_output,), (input_shape, downscale_factor), out)


def channel_shuffle(input: Array, groups: int, *, out: Array = None) -> Array:
    return call(shuffle.deal_channels, (input,), (groups,), out)


def channel_shuffle_backward(grad_output: Array, input_shape: Ints, groups: int, *, out: Array = None) -> Array:
    return call(shuffle.deal_channels_backward, (grad_output,), (input_shape, groups), out)


def roll(input: Array, shifts: Ints, dims: Ints = (), *, out: Array = None) -> Array:
    return call(shuffle.roll, (input,), (shifts, dims), out)


def roll_backward(grad_output: Array, input_shape: Ints, shifts: Ints, dims: Ints = (), *, out: Array = None) -> Array:
    return call(shuffle.roll_backward, (grad_output,), (input_shape, shifts, dims), out)


def im2col(
    input: Array,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
    *,
    out: Array = None,
) -> Array:
    return call(unfold, (input,), (kernel_size, dilation, padding, stride), out)


def im2col_backward(
    grad_output: Array,
    input_shape: Ints,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
    *,
    out: Array = None,
) -> Array:
    return call(unfold_backward, (grad_output,), (input_shape, kernel_size, dilation, padding, stride), out)


def col2im(
    input: Array,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
    *,
    out: Array = None,
) -> Array:
    return call(fold, (input,), (output_size, kernel_size, dilation, padding, stride), out)


def col2im_backward(
    grad_output: Array,
    input_shape: Ints,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
    *,
    out: Array = None,
) -> Array:
    return call(fold_backward, (grad_output,), (input_shape, output_size, kernel_size, dilation, padding, stride), out)


def grid_sample2d(
    input: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    out: Array = None,
) -> Array:
    return call(grid_sample.forward, (input, grid), ((mode, padding_mode, align_corners),), out)


def grid_sample2d_backward(
    grad_output: Array,
    input: Array,
    grid: Array,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    out: tuple[Array, Array] | None = None,
) -> tuple[Array, Array]:
    """The gradient of the input is added up atomically, so its last bit may differ from one run to the next."""
    check(out is None or (isinstance(out, tuple | list) and len(out) == 2), "out must be (grad_input, grad_grid)")
    arrays, params, outs = (grad_output, input, grid), ((mode, padding_mode, align_corners),), out or (None, None)
    return call(grid_sample.input_gradient, arrays, params, outs[0]), call(
        grid_sample.grid_gradient, arrays, params, outs[1]
    )
