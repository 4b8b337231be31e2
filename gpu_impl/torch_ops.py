"""Registers every op as `torch.ops.opconform.<name>`, with autograd and fake kernels. Import it to use them."""

import inspect
from collections.abc import Callable
from typing import Any

import torch

from opconform import gpu_impl
from opconform.gpu_impl.dispatch import Traced
from opconform.gpu_impl.job import Operand

_TYPES = {
    **dict.fromkeys(["input", "grad_output", "indices"], "Tensor"),
    **dict.fromkeys(["input_shape", "output_size"], "SymInt[]"),
    **dict.fromkeys(["paddings", "crops"], "int[][]"),
    "block_size": "int",
    "ceil_mode": "bool",
    "scales": "float[]?",
    "value": "Scalar",
}
_POOLING = ("kernel_size", "stride", "padding", "dilation")


def _schema(name: str, function: Callable[..., Any]) -> str:
    pooling = name.startswith("max_pool")
    arguments = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "out":
            kind = f"int[{name[8]}]" if pooling and parameter.name in _POOLING else _TYPES.get(parameter.name, "int[]")
            default = "[]" if parameter.name == "stride" else parameter.default
            arguments.append(f"{kind} {parameter.name}" + ("" if default is parameter.empty else f"={default}"))
    returns = "(Tensor, Tensor)" if pooling and not name.endswith("_backward") else "Tensor"
    return f"({', '.join(arguments)}) -> {returns}"


def _define(name: str) -> Any:
    function = getattr(gpu_impl, name)

    def real(first: Any, *rest: Any) -> Any:
        return function(first.resolve_conj().resolve_neg(), *rest)

    def fake(*arguments: Any) -> Any:
        job = function(*(_traced(a) if isinstance(a, torch.Tensor) else a for a in arguments))
        output = arguments[0].new_empty_strided(job.shape, job.strides)
        return (output, torch.empty_like(output, dtype=torch.int64)) if job.indices else output

    op = torch.library.custom_op(
        f"opconform::{name}", real, mutates_args=(), device_types="cuda", schema=_schema(name, function)
    )
    op.register_fake(fake)
    return op


def _traced(tensor: Any) -> Traced:
    return Traced(Operand(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.stride()))


def _register(name: str) -> None:
    forward, backward = _define(name), _define(f"{name}_backward")

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.input_shape, ctx.params = inputs[0].shape, inputs[1:]
        if isinstance(output, tuple):
            ctx.save_for_backward(output[1])
            ctx.mark_non_differentiable(output[1])

    def differentiate(ctx: Any, gradient: Any, *_: Any) -> tuple[Any, ...]:
        grad_input = backward(gradient, *ctx.saved_tensors, ctx.input_shape, *ctx.params)
        # Autograd takes an empty list for a list of tensors, and wants one back.
        return grad_input, *([] if needs == [] else None for needs in ctx.needs_input_grad[1:])

    forward.register_autograd(differentiate, setup_context=remember)


for _name in gpu_impl.__all__:
    if not _name.endswith("_backward"):
        _register(_name)
