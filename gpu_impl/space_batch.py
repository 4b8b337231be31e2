"""Space to batch and batch to space. Results are row-major, since their channels are last already."""

from collections.abc import Sequence
from math import prod

from opconform.gpu_impl.checks import Ints, check, check_gradient, integers
from opconform.gpu_impl.gather import Axis, gather, kept_axes
from opconform.gpu_impl.job import Job, Operand

SOURCE = "space_batch.cu"
Pairs = Sequence[Ints]


def to_batch(input: Operand, block_shape: Ints, paddings: Pairs) -> Job:
    blocks, margins = _checked(input, block_shape, paddings)
    axes = kept_axes(input)
    for k, (block, (before, after)) in enumerate(zip(blocks, margins, strict=True), 1):
        padded = input.shape[k] + before + after
        check(padded % block == 0, "each padded size must divide by its block")
        if block > 1 or before or after:
            axes[k] = Axis(padded // block, input.shape[k], input.strides[k], True, before, block=block)
    shape = (prod(blocks) * input.shape[0], *(axis.length for axis in axes[1:]))
    return Job(shape, tuple(range(len(shape))), lambda: gather(SOURCE, "ToBatch", input, axes, phases=prod(blocks)))


def to_space(input: Operand, block_shape: Ints, crops: Pairs) -> Job:
    blocks, margins = _checked(input, block_shape, crops)
    check(input.shape[0] % prod(blocks) == 0, "the batch must divide by the product of the blocks")
    batch = input.shape[0] // prod(blocks)
    axes = [Axis(batch, batch, input.strides[0]), *kept_axes(input)[1:]]
    for k, (block, (before, after)) in enumerate(zip(blocks, margins, strict=True), 1):
        length = input.shape[k] * block - before - after
        check(length >= 0, "the crops exceed their axis")
        phase_stride = prod(blocks[k:]) * batch * input.strides[0] if block > 1 else 0
        if block > 1 or before or after:
            axes[k] = Axis(length, input.shape[k], input.strides[k], True, -before, phase_stride, block)
    shape = tuple(axis.length for axis in axes)
    return Job(shape, tuple(range(len(shape))), lambda: gather(SOURCE, "ToSpace", input, axes))


def square(input: Operand, toward_batch: bool, block_size: int, margins: Pairs) -> Job:
    return (to_batch if toward_batch else to_space)(input, _square(input.shape, block_size), margins)


def backward(gradient: Operand, toward_batch: bool, input_shape: Ints, block_shape: Ints, margins: Pairs) -> Job:
    shape = integers("input_shape", input_shape)
    there, back = (to_batch, to_space) if toward_batch else (to_space, to_batch)
    output = there(Operand(gradient.dtype, shape, (0,) * len(shape)), block_shape, margins)
    check_gradient(gradient, shape, output.shape)
    return back(gradient, block_shape, margins)


def square_backward(gradient: Operand, toward_batch: bool, input_shape: Ints, block_size: int, margins: Pairs) -> Job:
    return backward(gradient, toward_batch, input_shape, _square(input_shape, block_size), margins)


def _square(shape: Ints, block_size: int) -> Ints:
    check(len(shape) == 4, "the input must be NHWC")
    check(block_size >= 2, "block_size must be at least 2")
    return block_size, block_size


def _checked(input: Operand, block_shape: Ints, pairs: Pairs) -> tuple[Ints, Pairs]:
    blocks = integers("block_shape", block_shape)
    margins = [integers("each padding or crop", pair, 2) for pair in pairs]
    check(len(margins) == len(blocks), "there must be one padding or crop per block size")
    check(len(input.shape) > len(blocks), "the input must have a batch axis and one axis per block size")
    check(all(block > 0 for block in blocks), "block sizes must be positive")
    check(all(n >= 0 for pair in margins for n in pair), "paddings and crops must not be negative")
    return blocks, margins
