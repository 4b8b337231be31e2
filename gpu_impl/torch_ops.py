"""Registers every op as `torch.ops.opconform.<name>`, with autograd and fake kernels. Import it to use them."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opconform import gpu_impl
from opconform.gpu_impl.runtime.job import Job, Operand

_TYPES = {
    **dict.fromkeys(["input_shape", "output_size", "normalized_shape"], "SymInt[]"),
    **dict.fromkeys(["paddings", "crops"], "int[][]"),
    **dict.fromkeys(["block_size", "upscale_factor", "downscale_factor", "groups", "num_groups"], "int"),
    **dict.fromkeys(["ceil_mode", "count_include_pad", "align_corners", "keepdim", "is_causal", "enable_gqa"], "bool"),
    **dict.fromkeys(["mode", "padding_mode", "approximate"], "str"),
    **dict.fromkeys(["eps", "correction"], "float"),
    "scale": "float?",
    "divisor_override": "int?",
    "scales": "float[]?",
    "value": "Scalar",
}
_WINDOW = ("kernel_size", "stride", "padding", "output_padding", "dilation")


def _type_of(parameter: inspect.Parameter) -> str:
    if parameter.annotation is Any:
        return "Tensor?" if parameter.default is None else "Tensor"
    if parameter.name == "eps" and parameter.default is None:
        return "float?"
    return _TYPES.get(parameter.name, "int" if parameter.annotation is int else "int[]")


def _tensors_of(function: Callable[..., Any]) -> list[str]:
    return [name for name, each in inspect.signature(function).parameters.items() if each.annotation is Any]


def _schema(name: str, function: Callable[..., Any], results: int) -> str:
    parameters, arguments = inspect.signature(function).parameters, []
    rank = next((digit for digit in "13" if f"{digit}d" in name), "2")
    for each in parameters.values():
        if each.kind is not each.KEYWORD_ONLY:
            is_window = each.name in _WINDOW and "stride" in parameters
            kind = f"int[{rank}]" if is_window else _type_of(each)
            default = [] if "nt[" in kind and each.default in (None, ()) else each.default
            arguments.append(f"{kind} {each.name}" + ("" if default is each.empty else f"={default!r}"))
    returned = f"({', '.join(['Tensor'] * results)})" if results > 1 else "Tensor"
    return f"({', '.join(arguments)}) -> {returned}"


def _define(name: str, function: Callable[..., Any], results: int) -> Any:
    def real(*arguments: Any) -> Any:
        return function(*(a.resolve_conj().resolve_neg() if isinstance(a, torch.Tensor) else a for a in arguments))

    def fake(*arguments: Any) -> Any:
        planned = function(*(_operand_of(a) if isinstance(a, torch.Tensor) else a for a in arguments))
        if not isinstance(planned, Job) or planned.further:
            jobs = planned.each_result() if isinstance(planned, Job) else planned
            return tuple(arguments[0].new_empty_strided(job.shape, job.strides) for job in jobs)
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
    # A backward that reads the input takes each tensor but the bias, and gives the gradient of each but the mask.
    names, taken = _tensors_of(function), _tensors_of(differentiated)
    tensors, selects, reads_input = len(names), "max_pool" in name, names[0] in taken
    forward = _define(name, function, 2 if selects else 1)
    backward = _define(f"{name}_backward", differentiated, len({*names} - {"attn_mask"}) if reads_input else 1)
    if selects:
        _define(f"{name}_values", partial(function, return_indices=False), 1)

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.params = inputs[tensors:] if reads_input else (inputs[0].shape, *inputs[tensors:])
        if selects:
            ctx.save_for_backward(output[1])
            ctx.mark_non_differentiable(output[1])
        else:
            ctx.save_for_backward(*inputs[: len(taken) - 1] if reads_input else inputs[1:tensors])

    def differentiate(ctx: Any, gradient: Any, *_: Any) -> tuple[Any, ...]:
        found = backward(gradient, *ctx.saved_tensors, *ctx.params)
        if "attn_mask" in names and any(ctx.needs_input_grad[3:4]):
            raise NotImplementedError("the gradient of attn_mask is not worked out")
        wanted = zip(found if isinstance(found, tuple) else (found,), ctx.needs_input_grad, strict=False)
        gradients = [each if needs else None for each, needs in wanted]  # an absent bias must not get one
        # Autograd takes an empty list for a list of tensors, and wants one back.
        return *gradients, *([] if needs == [] else None for needs in ctx.needs_input_grad[len(gradients) :])

    forward.register_autograd(differentiate, setup_context=remember)


for _name in gpu_impl.__all__:
    if not _name.endswith("_backward"):
        _register(_name)
