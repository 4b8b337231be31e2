"""PyTorch, through ATen's ops. Each function is the call as an upstream bug report would show it."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import torch
import torch.nn.functional as F

from opconform.oracle import DTYPES as ALL_DTYPES

Tensor = Any
Ints = list[int]
Pairs = list[Ints]
Scales = list[float] | None

ARRAYS = "torch"
DEVICE = "cpu"
DTYPES = list(ALL_DTYPES)
BUDGET = 0.7
NOTE = "PyTorch has no space-to-batch: those ops are composed from pad, reshape and permute."
UNSUPPORTED_ERRORS = (
    r"not implemented for ('|Half|BFloat16)|Could not run 'aten::|can not be handled with current algorithm"
)

aten = torch.ops.aten


PRECISION: dict[str, Any] = {}
_SUMS, _WEIGHTS = {"accumulate": "storage"}, {"weights": "storage"}
_ON_THE_CPU = {
    "upsample_*linear?d": _WEIGHTS,
    "upsample_bicubic2d": _WEIGHTS,
    "upsample_bi*": {"uint8": {"fixed_point": 14, "intermediates": "storage"}},
    "avg_pool[12]d_backward": _SUMS,
    "adaptive_avg_pool3d": _SUMS,
    "adaptive_*_backward": _SUMS,
    "im2col_backward": _SUMS,
    "col2im": _SUMS,
    "grid_sample2d*": {**_SUMS, "coordinates": "storage"},
}
_BY_ATOMICS = {"float32": {"subnormals": "flush"}, "*": _SUMS}
_ON_CUDA = {
    "upsample_[blt]*_backward": _BY_ATOMICS,
    "upsample_*_aa*": {**_WEIGHTS, "intermediates": "storage"},
    "*avg_pool?d_backward": _BY_ATOMICS,
    "adaptive_avg_pool[12]d": _WEIGHTS,
    "adaptive_max_pool?d_backward": _SUMS,
    "grid_sample2d_backward": {**_BY_ATOMICS, "*": {**_SUMS, "coordinates": "storage"}},
}


def configure(device: str) -> None:
    global BUDGET, DEVICE
    DEVICE = device
    PRECISION.update({"cpu": _ON_THE_CPU, "cuda": _ON_CUDA}.get(device.partition(":")[0], {}))
    # This op takes what lies between strided indices for indices too, and then writes outside its result.
    gapless = [{"index_strides": "contiguous"}, *[{"layout": {"not": {"any": "sliced"}}}] * (device == "cpu")]
    DOMAIN["adaptive_max_pool3d_backward"] = {"either": gapless}
    if device == "cpu":
        BUDGET = 0.45  # so that the default gate, emulation included, takes two cores about a minute
        DOMAIN["*[13]d*"] = {"elements": {"max": 2**26}}  # a giant takes ten seconds or so, so one rank has to do
        # A padding that wraps round in 32 bits passes the shape check, and the kernel then walks billions of windows.
        DOMAIN["col2im*"] = {"padding": {"max": 2**31 - 1}}
        # In half precision a sample may lie past an axis whose last position the dtype rounds up, and its offset may
        # wrap round in 16 bits. The backward writes there. On a very long axis, the forward reads far enough to crash.
        DOMAIN["grid_sample2d"] = _in_half_up_to({"bfloat16": 2048, "float16": 16384})
        DOMAIN["grid_sample2d_backward"] = _in_half_up_to({"bfloat16": 259, "float16": 2051}, plane={"max": 2**15 - 1})


def _in_half_up_to(longest_padded_axis: dict[str, int], **limits: Any) -> dict[str, Any]:
    short: list[dict[str, Any]] = [
        {"dtype": dtype, "spatial": {"max": size}} for dtype, size in longest_padded_axis.items()
    ]
    unpadded: dict[str, Any] = {"padding_mode": "zeros"}
    in_half = [each | limits for each in (unpadded, *short)]
    return {"either": [{"dtype": {"not": list(longest_padded_axis)}}, *in_half]}


def _input_for(gradient: Tensor, shape: Ints) -> Tensor:
    """A stand-in for the forward's input. As in a real model, it has the gradient's memory format."""
    last = gradient.dim() > 3 and not gradient.is_contiguous() and gradient.movedim(1, -1).is_contiguous()
    if last and len(shape) == gradient.dim():
        return gradient.new_empty([shape[0], *shape[2:], shape[1]]).movedim(-1, 1)
    return gradient.new_empty(shape)


def _by_autograd(forward: Callable[..., Tensor], gradient: Tensor, shape: Ints, *params: Any) -> Tensor:
    input = _input_for(gradient, shape).requires_grad_()
    # Autograd may hand back the gradient itself, which is no fault of the op.
    return torch.autograd.grad(forward(input, *params), input, gradient)[0].clone()


def replication_pad1d(input: Tensor, padding: Ints) -> Tensor:
    return aten.replication_pad1d(input, padding)


def replication_pad1d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.replication_pad1d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def replication_pad2d(input: Tensor, padding: Ints) -> Tensor:
    return aten.replication_pad2d(input, padding)


def replication_pad2d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.replication_pad2d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def replication_pad3d(input: Tensor, padding: Ints) -> Tensor:
    return aten.replication_pad3d(input, padding)


def replication_pad3d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.replication_pad3d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def reflection_pad1d(input: Tensor, padding: Ints) -> Tensor:
    return aten.reflection_pad1d(input, padding)


def reflection_pad1d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.reflection_pad1d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def reflection_pad2d(input: Tensor, padding: Ints) -> Tensor:
    return aten.reflection_pad2d(input, padding)


def reflection_pad2d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.reflection_pad2d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def reflection_pad3d(input: Tensor, padding: Ints) -> Tensor:
    return aten.reflection_pad3d(input, padding)


def reflection_pad3d_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return aten.reflection_pad3d_backward(grad_output, _input_for(grad_output, input_shape), padding)


def circular_pad(input: Tensor, padding: Ints) -> Tensor:
    return F.pad(input, padding, mode="circular")


def circular_pad_backward(grad_output: Tensor, input_shape: Ints, padding: Ints) -> Tensor:
    return _by_autograd(circular_pad, grad_output, input_shape, padding)


circular_pad1d = circular_pad2d = circular_pad3d = circular_pad
circular_pad1d_backward = circular_pad2d_backward = circular_pad3d_backward = circular_pad_backward


def constant_pad_nd(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return aten.constant_pad_nd(input, pad, value)


def functional_pad(input: Tensor, pad: Ints, value: complex) -> Tensor:
    return F.pad(input, pad, value=value)


def constant_pad_nd_backward(grad_output: Tensor, input_shape: Ints, pad: Ints, value: complex) -> Tensor:
    return _by_autograd(constant_pad_nd, grad_output, input_shape, pad, value)


def space_to_batch_nd(input: Tensor, block_shape: Ints, paddings: Pairs) -> Tensor:
    m = len(block_shape)
    rest = input.shape[1 + m :]
    padded = torch.constant_pad_nd(input, [0, 0] * len(rest) + [n for pair in paddings[::-1] for n in pair])
    blocks = [size // block for size, block in zip(padded.shape[1:], block_shape, strict=False)]
    split = padded.reshape(len(input), *(n for pair in zip(blocks, block_shape, strict=True) for n in pair), *rest)
    dealt = split.permute(*range(2, 2 * m + 1, 2), 0, *range(1, 2 * m, 2), *range(2 * m + 1, split.dim()))
    return dealt.reshape(prod(block_shape) * len(input), *blocks, *rest)


def batch_to_space_nd(input: Tensor, block_shape: Ints, crops: Pairs) -> Tensor:
    m = len(block_shape)
    batch, rest = len(input) // prod(block_shape), input.shape[1 + m :]
    split = input.reshape(*block_shape, batch, *input.shape[1:])
    woven = split.permute(m, *(n for k in range(m) for n in (m + 1 + k, k)), *range(2 * m + 1, split.dim()))
    whole = woven.reshape(batch, *(n * block for n, block in zip(input.shape[1:], block_shape, strict=False)), *rest)
    return torch.constant_pad_nd(whole, [0, 0] * len(rest) + [-n for pair in crops[::-1] for n in pair])


def space_to_batch(input: Tensor, block_size: int, paddings: Pairs) -> Tensor:
    return space_to_batch_nd(input, [block_size, block_size], paddings)


def batch_to_space(input: Tensor, block_size: int, crops: Pairs) -> Tensor:
    return batch_to_space_nd(input, [block_size, block_size], crops)


def space_to_batch_nd_backward(grad_output: Tensor, input_shape: Ints, block_shape: Ints, paddings: Pairs) -> Tensor:
    return _by_autograd(space_to_batch_nd, grad_output, input_shape, block_shape, paddings)


def batch_to_space_nd_backward(grad_output: Tensor, input_shape: Ints, block_shape: Ints, crops: Pairs) -> Tensor:
    return _by_autograd(batch_to_space_nd, grad_output, input_shape, block_shape, crops)


def space_to_batch_backward(grad_output: Tensor, input_shape: Ints, block_size: int, paddings: Pairs) -> Tensor:
    return _by_autograd(space_to_batch, grad_output, input_shape, block_size, paddings)


def batch_to_space_backward(grad_output: Tensor, input_shape: Ints, block_size: int, crops: Pairs) -> Tensor:
    return _by_autograd(batch_to_space, grad_output, input_shape, block_size, crops)


def upsample_nearest(input: Tensor, output_size: Ints, scales: Scales) -> Tensor:
    return getattr(aten, f"upsample_nearest{len(output_size)}d").default(input, output_size, *(scales or ()))


def upsample_nearest_backward(grad_output: Tensor, input_shape: Ints, output_size: Ints, scales: Scales) -> Tensor:
    backward = getattr(aten, f"upsample_nearest{len(output_size)}d_backward").default
    return backward(grad_output, output_size, input_shape, *(scales or ()))


def upsample_nearest_exact(input: Tensor, output_size: Ints, scales: Scales) -> Tensor:
    return getattr(aten, f"_upsample_nearest_exact{len(output_size)}d").default(input, output_size, *(scales or ()))


def upsample_nearest_exact_backward(
    grad_output: Tensor, input_shape: Ints, output_size: Ints, scales: Scales
) -> Tensor:
    backward = getattr(aten, f"_upsample_nearest_exact{len(output_size)}d_backward").default
    return backward(grad_output, output_size, input_shape, *(scales or ()))


upsample_nearest1d = upsample_nearest2d = upsample_nearest3d = upsample_nearest
upsample_nearest1d_backward = upsample_nearest2d_backward = upsample_nearest3d_backward = upsample_nearest_backward
upsample_nearest_exact1d = upsample_nearest_exact2d = upsample_nearest_exact3d = upsample_nearest_exact
upsample_nearest_exact1d_backward = upsample_nearest_exact2d_backward = upsample_nearest_exact_backward
upsample_nearest_exact3d_backward = upsample_nearest_exact_backward


def _resize(op: Any, input: Tensor, output_size: Ints, align_corners: bool, scales: Scales) -> Tensor:
    return op.default(input, output_size, align_corners, *(scales or ()))


def _resize_backward(
    op: Any, gradient: Tensor, input_shape: Ints, output_size: Ints, align_corners: bool, scales: Scales
) -> Tensor:
    return op.default(gradient, output_size, input_shape, align_corners, *(scales or ()))


def upsample_linear1d(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten.upsample_linear1d, input, **resize)


def upsample_linear1d_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten.upsample_linear1d_backward, grad_output, **resize)


def upsample_bilinear2d(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten.upsample_bilinear2d, input, **resize)


def upsample_bilinear2d_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten.upsample_bilinear2d_backward, grad_output, **resize)


def upsample_trilinear3d(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten.upsample_trilinear3d, input, **resize)


def upsample_trilinear3d_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten.upsample_trilinear3d_backward, grad_output, **resize)


def upsample_bicubic2d(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten.upsample_bicubic2d, input, **resize)


def upsample_bicubic2d_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten.upsample_bicubic2d_backward, grad_output, **resize)


def upsample_bilinear2d_aa(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten._upsample_bilinear2d_aa, input, **resize)


def upsample_bilinear2d_aa_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten._upsample_bilinear2d_aa_backward, grad_output, **resize)


def upsample_bicubic2d_aa(input: Tensor, **resize: Any) -> Tensor:
    return _resize(aten._upsample_bicubic2d_aa, input, **resize)


def upsample_bicubic2d_aa_backward(grad_output: Tensor, **resize: Any) -> Tensor:
    return _resize_backward(aten._upsample_bicubic2d_aa_backward, grad_output, **resize)


def max_pool1d(input: Tensor, **window: Any) -> Any:
    return F.max_pool1d(input, **window, return_indices=True)


def max_pool2d(input: Tensor, **window: Any) -> Any:
    return F.max_pool2d(input, **window, return_indices=True)


def max_pool3d(input: Tensor, **window: Any) -> Any:
    return F.max_pool3d(input, **window, return_indices=True)


def max_pool1d_values(input: Tensor, **window: Any) -> Tensor:
    return F.max_pool1d(input, **window)


def max_pool1d_backward(
    grad_output: Tensor, indices: Tensor, input_shape: Ints, ceil_mode: bool, **window: Any
) -> Tensor:
    """ATen has no such op: it pools one dimension as two."""
    flat = {name: [0 if name == "padding" else 1, *value] for name, value in window.items()}
    shape = [*input_shape[:-1], 1, input_shape[-1]]
    return max_pool2d_backward(
        grad_output.unsqueeze(-2), indices.unsqueeze(-2), shape, ceil_mode=ceil_mode, **flat
    ).squeeze(-2)


def max_pool2d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    input = _input_for(grad_output, input_shape)
    return aten.max_pool2d_with_indices_backward(grad_output, input, **window, indices=indices)


def max_pool3d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    input = _input_for(grad_output, input_shape)
    return aten.max_pool3d_with_indices_backward(grad_output, input, **window, indices=indices)


def max_unpool2d(input: Tensor, indices: Tensor, output_size: Ints) -> Tensor:
    return aten.max_unpool2d(input, indices, output_size)


def max_unpool3d(input: Tensor, indices: Tensor, output_size: Ints) -> Tensor:
    return aten.max_unpool3d(input, indices, output_size, [1, 1, 1], [0, 0, 0])


def max_unpool2d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, output_size: Ints) -> Tensor:
    return _by_autograd(max_unpool2d, grad_output, input_shape, indices, output_size)


def max_unpool3d_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, output_size: Ints) -> Tensor:
    return _by_autograd(max_unpool3d, grad_output, input_shape, indices, output_size)


def avg_pool(input: Tensor, **window: Any) -> Tensor:
    return getattr(aten, f"avg_pool{len(window['stride'])}d")(input, **window)


def avg_pool1d_backward(grad_output: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    return _by_autograd(partial(avg_pool, **window), grad_output, input_shape)


def avg_pool_backward(grad_output: Tensor, input_shape: Ints, **window: Any) -> Tensor:
    backward = getattr(aten, f"avg_pool{len(window['stride'])}d_backward")
    return backward(grad_output, _input_for(grad_output, input_shape), **window)


def adaptive_avg_pool(input: Tensor, output_size: Ints) -> Tensor:
    return getattr(aten, f"adaptive_avg_pool{len(output_size)}d")(input, output_size)


def adaptive_avg_pool_backward(grad_output: Tensor, input_shape: Ints, output_size: Ints) -> Tensor:
    return _by_autograd(adaptive_avg_pool, grad_output, input_shape, output_size)


def adaptive_max_pool(input: Tensor, output_size: Ints) -> Any:
    return getattr(aten, f"adaptive_max_pool{len(output_size)}d")(input, output_size)


def adaptive_max_pool_backward(grad_output: Tensor, indices: Tensor, input_shape: Ints, output_size: Ints) -> Tensor:
    """ATen pools one dimension as two, and takes the output size from the gradient."""
    if len(output_size) == 1:
        shape = [*input_shape[:-1], 1, input_shape[-1]]
        flat = adaptive_max_pool_backward(grad_output.unsqueeze(-2), indices.unsqueeze(-2), shape, [1, *output_size])
        return flat.squeeze(-2)
    backward = getattr(aten, f"adaptive_max_pool{len(output_size)}d_backward")
    return backward(grad_output, _input_for(grad_output, input_shape), indices)


avg_pool1d = avg_pool2d = avg_pool3d = avg_pool
avg_pool2d_backward = avg_pool3d_backward = avg_pool_backward
adaptive_avg_pool1d = adaptive_avg_pool2d = adaptive_avg_pool3d = adaptive_avg_pool
adaptive_avg_pool1d_backward = adaptive_avg_pool2d_backward = adaptive_avg_pool3d_backward = adaptive_avg_pool_backward
adaptive_max_pool1d = adaptive_max_pool2d = adaptive_max_pool3d = adaptive_max_pool
adaptive_max_pool1d_backward = adaptive_max_pool2d_backward = adaptive_max_pool3d_backward = adaptive_max_pool_backward


def im2col(input: Tensor, **params: Any) -> Tensor:
    return aten.im2col(input, **params)


def im2col_backward(grad_output: Tensor, input_shape: Ints, **params: Any) -> Tensor:
    return _by_autograd(partial(im2col, **params), grad_output, input_shape)


def col2im(input: Tensor, **params: Any) -> Tensor:
    return aten.col2im(input, **params)


def col2im_backward(grad_output: Tensor, input_shape: Ints, **params: Any) -> Tensor:
    return _by_autograd(partial(col2im, **params), grad_output, input_shape)


def pixel_shuffle(input: Tensor, **params: Any) -> Tensor:
    return aten.pixel_shuffle(input, **params)


def pixel_shuffle_backward(grad_output: Tensor, input_shape: Ints, **params: Any) -> Tensor:
    return _by_autograd(partial(pixel_shuffle, **params), grad_output, input_shape)


def pixel_unshuffle(input: Tensor, **params: Any) -> Tensor:
    return aten.pixel_unshuffle(input, **params)


def pixel_unshuffle_backward(grad_output: Tensor, input_shape: Ints, **params: Any) -> Tensor:
    return _by_autograd(partial(pixel_unshuffle, **params), grad_output, input_shape)


def channel_shuffle(input: Tensor, **params: Any) -> Tensor:
    return aten.channel_shuffle(input, **params)


def channel_shuffle_backward(grad_output: Tensor, input_shape: Ints, **params: Any) -> Tensor:
    return _by_autograd(partial(channel_shuffle, **params), grad_output, input_shape)


def roll(input: Tensor, **params: Any) -> Tensor:
    return aten.roll(input, **params)


def roll_backward(grad_output: Tensor, input_shape: Ints, **params: Any) -> Tensor:
    return _by_autograd(partial(roll, **params), grad_output, input_shape)


def _sampling(mode: str, padding_mode: str, align_corners: bool) -> tuple[int, int, bool]:
    return (
        ["bilinear", "nearest", "bicubic"].index(mode),
        ["zeros", "border", "reflection"].index(padding_mode),
        align_corners,
    )


def grid_sample2d(input: Tensor, grid: Tensor, **modes: Any) -> Tensor:
    return F.grid_sample(input, grid, **modes)


def grid_sample2d_backward(grad_output: Tensor, input: Tensor, grid: Tensor, **modes: Any) -> Any:
    return aten.grid_sampler_2d_backward(grad_output, input, grid, *_sampling(**modes), [True, True])


ROUTES = {"constant_pad_nd": {"F.pad": functional_pad}, "max_pool1d": {"values only": max_pool1d_values}}
DOMAIN: dict[str, Any] = {
    "*_to_*": {"invalid": False},  # what a composition refuses says nothing of PyTorch
    "adaptive_max*_backward": {"constraint": ["", "C1", "C2"]},  # it is not told the output size
}
