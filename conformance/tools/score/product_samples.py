"""PyTorch's OpInfo samples for convolutions and matrix products, as cases."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import case_of
from opconform.oracle import OPS, Op
from opconform.oracle.dtypes import FLOATS

# These are special cases of `matmul`, so their samples count as its own.
_AS_MATMUL = ("__rmatmul__", "mm", "bmm", "mv", "dot")


def opinfo_product_cases(ops: Sequence[Op]) -> list[Case]:
    """Returns each sample in the four floating dtypes, contiguous and not, with its backward."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db

    torch.manual_seed(0)
    forwards, cases = {op.forward_op.name for op in ops if op.multiplies}, list[Case]()
    for info, dtype in itertools.product(op_db, FLOATS):
        name = "matmul" if info.name in _AS_MATMUL else info.name.removeprefix("nn.functional.")
        if name in forwards:
            for sample in info.sample_inputs("cpu", getattr(torch, dtype.name)):
                for each in (sample, sample.noncontiguous()):
                    tensors = [each.input, *each.args][:: -1 if info.name == "__rmatmul__" else 1]
                    cases += _forward_and_backward(OPS[name], tensors, dict(each.kwargs))
    return [case for case in cases if case.op in ops]


def _forward_and_backward(op: Op, tensors: list[Any], params: dict[str, Any]) -> Iterator[Case]:
    import torch

    input, weight, *bias = tensors
    if isinstance(params.get("padding"), str):
        reach = (torch.tensor(weight.shape[2:]) - 1) * torch.tensor(params.get("dilation", 1))
        total = reach * (params["padding"] == "same")
        params["padding"] = (total // 2).tolist()
        if (total % 2).any():  # PyTorch pads the odd element first, and then convolves
            ends = [amount for odd in (total % 2).tolist()[::-1] for amount in (0, odd)]
            input = torch.nn.functional.pad(input, ends)
    forward = case_of(op, [input, weight, *bias], params)
    if not forward.violation:
        gradient = torch.randn(forward.result_shape).to(input.dtype)
        yield from (forward, case_of(OPS[f"{op.name}_backward"], [gradient, input, weight], params))
