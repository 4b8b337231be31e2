"""PyTorch's OpInfo samples for softmax, reductions, norms, activations and attention, as cases."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import case_of
from opconform.oracle import OPS, Op
from opconform.oracle.dtypes import FLOATS

_OUR_NAMES = {"sum": "reduce_sum", "mean": "reduce_mean", "var": "reduce_var"}
# The names of a sample's positional arguments after its input, if they are not just `dim`.
_POSITIONAL = {
    "layer_norm": ("normalized_shape", "weight", "bias"),
    "rms_norm": ("normalized_shape", "weight"),
    "group_norm": ("num_groups",),
    "reduce_var": ("unbiased",),
    "scaled_dot_product_attention": ("key", "value"),
}


def opinfo_formula_cases(ops: Sequence[Op]) -> list[Case]:
    """Returns each sample in the four floating dtypes, contiguous and not, with its backward."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    torch.manual_seed(0)
    forwards, cases = {op.forward_op.name for op in ops if op.is_formula}, list[Case]()
    for info, dtype in itertools.product(op_db, FLOATS):
        name = _OUR_NAMES.get(info.name, info.name.removeprefix("nn.functional."))
        if name in forwards and info.variant_test_name != "complex":
            for sample in info.sample_inputs("cpu", getattr(torch, dtype.name)):
                for each in (sample, sample.noncontiguous()):
                    positional = dict(zip(_POSITIONAL.get(name, ("dim",)), each.args, strict=False))
                    cases += _forward_and_backward(OPS[name], each.input, positional | each.kwargs)
    return [case for case in cases if case.op in ops]


def _forward_and_backward(op: Op, input: Any, arguments: dict[str, Any]) -> Iterator[Case]:
    """Yields nothing for a sample that asks for dropout or for another dtype, which our ops do not have."""
    import torch

    if arguments.pop("dropout_p", 0) or arguments.pop("dtype", input.dtype) != input.dtype:
        return
    tensors = [input, *(arguments.pop(name, None) for name in op.tensors[1:])]
    params = {name: value for name, value in arguments.items() if value is not None}
    if "unbiased" in params:
        params["correction"] = int(params.pop("unbiased"))
    if op.name in _OUR_NAMES.values():
        dim = params.get("dim", ())
        params["dim"] = [dim] if isinstance(dim, int) else list(dim)
    forward = case_of(op, tensors, params)
    if not forward.violation:
        backward = OPS[f"{op.name}_backward"]
        gradient = torch.randn(forward.result_shape).to(input.dtype)
        yield from (forward, case_of(backward, [gradient, *tensors][: len(backward.tensors)], params))
