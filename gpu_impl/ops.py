"""The signature of each op. Ops that differ only in rank or in their map share one definition."""

from collections.abc import Callable
from typing import Any

from opconform.gpu_impl import constant_pad, edge_pad, max_pool, space_batch, upsample
from opconform.gpu_impl.checks import Ints
from opconform.gpu_impl.dispatch import call
from opconform.gpu_impl.max_pool import PerAxis
from opconform.gpu_impl.space_batch import Pairs
from opconform.gpu_impl.upsample import Scales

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


def upsamples(name: str, map: str) -> tuple[Function, Function]:
    def forward(input: Array, output_size: PerAxis, scales: Scales = None, *, out: Array = None) -> Array:
        return call(upsample.forward, (input,), (map, output_size, scales), out)

    def backward(
        grad_output: Array, input_shape: Ints, output_size: PerAxis, scales: Scales = None, *, out: Array = None
    ) -> Array:
        return call(upsample.backward, (grad_output,), (map, input_shape, output_size, scales), out)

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
        out: tuple[Array, Array] | None = None,
    ) -> Any:
        return call(max_pool.forward, (input,), (rank, kernel_size, stride, padding, dilation, ceil_mode), out)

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
        return call(max_pool.backward, (grad_output, indices), params, out)

    return _named(f"max_pool{rank}d", forward, backward)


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
