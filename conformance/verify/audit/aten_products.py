"""Reads ATen's convolutions and matrix products as calls of our ops."""

from collections.abc import Mapping, Sequence
from typing import Any

from opconform.conformance.verify.load.aten import AtenCall, arguments_of, op_name
from opconform.oracle import BUILT_IN_OPS


def product_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> AtenCall | None:
    name = op_name(function)
    if name in ("mm", "bmm", "mv", "dot"):
        return AtenCall(BUILT_IN_OPS["matmul"], list(args[:2]), {})
    if name not in ("addmm", "convolution", "convolution_backward"):
        return None
    given = arguments_of(function, args, kwargs)
    if name == "addmm":
        is_linear = given["alpha"] == given["beta"] == 1 and given["self"].shape == given["mat2"].shape[1:]
        tensors = [given["mat1"], given["mat2"].detach().t(), given["self"]]
        return AtenCall(BUILT_IN_OPS["linear"], tensors, {}) if is_linear else None
    rank, kind = given["weight"].dim() - 2, "conv_transpose" if given["transposed"] else "conv"
    op = BUILT_IN_OPS.get(f"{kind}{rank}d{name.removeprefix('convolution')}")
    per_axis = {key: (list(given[key]) * rank)[:rank] for key in ("stride", "padding", "dilation", "output_padding")}
    return AtenCall.of(op, given | per_axis) if op else None
