"""The rearranging ops in PyTorch."""

from functools import partial
from math import prod
from typing import Any

import torch

from opconform.conformance.backends.frameworks import Ints, Pairs
from opconform.conformance.backends.frameworks.pytorch import Tensor, by_autograd

aten = torch.ops.aten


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


def im2col(input: Tensor, **params: Any) -> Tensor:
    return aten.im2col(input, **params)


def col2im(input: Tensor, **params: Any) -> Tensor:
    return aten.col2im(input, **params)


def pixel_shuffle(input: Tensor, **params: Any) -> Tensor:
    return aten.pixel_shuffle(input, **params)


def pixel_unshuffle(input: Tensor, **params: Any) -> Tensor:
    return aten.pixel_unshuffle(input, **params)


def channel_shuffle(input: Tensor, **params: Any) -> Tensor:
    return aten.channel_shuffle(input, **params)


def roll(input: Tensor, **params: Any) -> Tensor:
    return aten.roll(input, **params)


space_to_batch_nd_backward = partial(by_autograd, space_to_batch_nd)
batch_to_space_nd_backward = partial(by_autograd, batch_to_space_nd)
space_to_batch_backward = partial(by_autograd, space_to_batch)
batch_to_space_backward = partial(by_autograd, batch_to_space)
im2col_backward = partial(by_autograd, im2col)
col2im_backward = partial(by_autograd, col2im)
pixel_shuffle_backward = partial(by_autograd, pixel_shuffle)
pixel_unshuffle_backward = partial(by_autograd, pixel_unshuffle)
channel_shuffle_backward = partial(by_autograd, channel_shuffle)
roll_backward = partial(by_autograd, roll)
