"""Registers every op as `torch.ops.opconform.<name>`, with autograd and fake kernels. Import it to use them."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opconform import gpu_impl
from opconform.gpu_impl.runtime.job import Job, Operand

_TENSORS = ("input", "grad_output", "indices", "grid", "weight", "other", "bias")
_TYPES = {
    **dict.fromkeys(_TENSORS, "Tensor"),
    **dict.fromkeys(["input_shape", "output_size"], "SymInt[]"),
    **dict.fromkeys(["paddings", "crops"], "int[][]"),
    **dict.fromkeys(["block_size", "upscale_factor", "downscale_factor", "groups"], "int"),
    **dict.fromkeys(["ceil_mode", "count_include_pad", "align_corners"], "bool"),
    **dict.fromkeys(["mode", "padding_mode"], "str"),
    "bias": "Tensor?",
    "divisor_override": "int?",
    "scales": "float[]?",
    "value": "Scalar",
}
_WINDOW = ("kernel_size", "stride", "padding", "output_padding", "dilation")


def _schema(name: str, function: Callable[..., Any], results: int) -> str:
    parameters, arguments = inspect.signature(function).parameters, []
    rank = next((digit for digit in "13" if f"{digit}d" in name), "2")
    for each in parameters.values():
        if each.kind is not each.KEYWORD_ONLY:
            is_window = each.name in _WINDOW and "stride" in parameters
            kind = f"int[{rank}]" if is_window else _TYPES.get(each.name, "int[]")
            default = [] if kind.startswith("int[") and each.default in (None, ()) else each.default
            arguments.append(f"{kind} {each.name}" + ("" if default is each.empty else f"={default!r}"))
    returned = f"({', '.join(['Tensor'] * results)})" if results > 1 else "Tensor"
    return f"({', '.join(arguments)}) -> {returned}"


def _define(name: str, function: Callable[..., Any], results: int) -> Any:
    def real(*arguments: Any) -> Any:
        return function(*(a.resolve_conj().resolve_neg() if isinstance(a, torch.Tensor) else a for a in arguments))

    def fake(*arguments: Any) -> Any:
        planned = function(*(_operand_of(a) if isinstance(a, torch.Tensor) else a for a in arguments))
        if not isinstance(planned, Job):
            return tuple(arguments[0].new_empty_strided(job.shape, job.strides) for job in planned)
        output = arguments[0].new_empty_strided(planned.shape, planned.strides)
        return (output, torch.empty_like(output, dtype=torch.int64)) if planned.indices else output

    schema = _schema(name, function, results)
    op = torch.library.custom_op(f"opconform::{name}", real, mutates_args=(), device_types="cuda", schema=schema)
    op.register_fake(fake)
    return op


def _operand_of(tensor: Any) -> Operand:
    return Operand(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), tensor.stride())


def _register(name: str) -> None:
    function, differentiated = getattr(gpu_impl, name), getattr(gpu_impl, f"{name}_backward")
    tensors = sum(each in _TENSORS for each in inspect.signature(function).parameters)
    # A backward that reads the input takes the first two tensors, and gives the gradient of each, and of a bias.
    selects, reads_input = "max_pool" in name, "input" in inspect.signature(differentiated).parameters
    forward = _define(name, function, 2 if selects else 1)
    backward = _define(f"{name}_backward", differentiated, tensors if reads_input else 1)
    if selects:
        _define(f"{name}_values", partial(function, return_indices=False), 1)

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.params = inputs[tensors:] if reads_input else (inputs[0].shape, *inputs[tensors:])
        if selects:
            ctx.save_for_backward(output[1])
            ctx.mark_non_differentiable(output[1])
        else:
            ctx.save_for_backward(*inputs[:2] if reads_input else inputs[1:tensors])

    def differentiate(ctx: Any, gradient: Any, *_: Any) -> tuple[Any, ...]:
        found = backward(gradient, *ctx.saved_tensors, *ctx.params)
        wanted = zip(found if reads_input else (found,), ctx.needs_input_grad, strict=False)
        gradients = [each if needs else None for each, needs in wanted]  # an absent bias must not get one
        # Autograd takes an empty list for a list of tensors, and wants one back.
        return *gradients, *([] if needs == [] else None for needs in ctx.needs_input_grad[len(gradients) :])

    forward.register_autograd(differentiate, setup_context=remember)


for _name in gpu_impl.__all__:
    if not _name.endswith("_backward"):
        _register(_name)
