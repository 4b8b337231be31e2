"""Space to batch and batch to space. Results are row-major, since their channels are last already."""

from collections.abc import Sequence
from math import prod

from opconform.gpu_impl.common.gather import Axis, gather, identity_axes
from opconform.gpu_impl.runtime.checks import Ints, check, checked_input_shape, integers
from opconform.gpu_impl.runtime.job import Job, Operand

SOURCE = "rearrange/space_batch.cu"
Pairs = Sequence[Ints]


def to_batch(input: Operand, block_shape: Ints, paddings: Pairs) -> Job:
    blocks, margins = _checked_blocks(input, block_shape, paddings)
    axes = identity_axes(input)
    for k, (block, (before, after)) in enumerate(zip(blocks, margins, strict=True), 1):
        padded = input.shape[k] + before + after
        check(padded % block == 0, "each padded size must divide by its block")
        if block > 1 or before or after:
            axes[k] = Axis(padded // block, input.shape[k], input.strides[k], True, before, block=block)
    shape = (prod(blocks) * input.shape[0], *(axis.length for axis in axes[1:]))
    return Job(shape, tuple(range(len(shape))), lambda: gather(SOURCE, "ToBatch", input, axes, phases=prod(blocks)))


def to_space(input: Operand, block_shape: Ints, crops: Pairs) -> Job:
    blocks, margins = _checked_blocks(input, block_shape, crops)
    check(input.shape[0] % prod(blocks) == 0, "the batch must divide by the product of the blocks")
    batch = input.shape[0] // prod(blocks)
    axes = [Axis(batch, batch, input.strides[0]), *identity_axes(input)[1:]]
    for k, (block, (before, after)) in enumerate(zip(blocks, margins, strict=True), 1):
        length = input.shape[k] * block - before - after
        check(length >= 0, "the crops exceed their axis")
        phase_stride = prod(blocks[k:]) * batch * input.strides[0] if block > 1 else 0
        if block > 1 or before or after:
            axes[k] = Axis(length, input.shape[k], input.strides[k], True, -before, phase_stride, block)
    shape = tuple(axis.length for axis in axes)
    return Job(shape, tuple(range(len(shape))), lambda: gather(SOURCE, "ToSpace", input, axes))


def to_batch_backward(grad_output: Operand, input_shape: Ints, block_shape: Ints, paddings: Pairs) -> Job:
    checked_input_shape(grad_output, input_shape, lambda input: to_batch(input, block_shape, paddings))
    return to_space(grad_output, block_shape, paddings)


def to_space_backward(grad_output: Operand, input_shape: Ints, block_shape: Ints, crops: Pairs) -> Job:
    checked_input_shape(grad_output, input_shape, lambda input: to_space(input, block_shape, crops))
    return to_batch(grad_output, block_shape, crops)


def to_batch_nhwc(input: Operand, block_size: int, paddings: Pairs) -> Job:
    return to_batch(input, _square_block(input.shape, block_size), paddings)


def to_batch_nhwc_backward(grad_output: Operand, input_shape: Ints, block_size: int, paddings: Pairs) -> Job:
    return to_batch_backward(grad_output, input_shape, _square_block(input_shape, block_size), paddings)


def to_space_nhwc(input: Operand, block_size: int, crops: Pairs) -> Job:
    return to_space(input, _square_block(input.shape, block_size), crops)


def to_space_nhwc_backward(grad_output: Operand, input_shape: Ints, block_size: int, crops: Pairs) -> Job:
    return to_space_backward(grad_output, input_shape, _square_block(input_shape, block_size), crops)


def _square_block(shape: Ints, block_size: int) -> Ints:
    check(len(shape) == 4, "the input must be NHWC")
    check(block_size >= 2, "block_size must be at least 2")
    return block_size, block_size


def _checked_blocks(input: Operand, block_shape: Ints, pairs: Pairs) -> tuple[Ints, Pairs]:
    blocks = integers("block_shape", block_shape)
    margins = [integers("each padding or crop", pair, 2) for pair in pairs]
    check(len(margins) == len(blocks), "there must be one padding or crop per block size")
    check(len(input.shape) > len(blocks), "the input must have a batch axis and one axis per block size")
    check(all(block > 0 for block in blocks), "block sizes must be positive")
    check(all(n >= 0 for pair in margins for n in pair), "paddings and crops must not be negative")
    return blocks, margins
