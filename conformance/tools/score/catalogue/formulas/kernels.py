"""Each formula op: reads its operands, widens them, computes, and stores. They trust their caller."""

from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from ..steps import Array
from .activations import activation
from .attention import attention
from .norms import norm
from .rowwise import along_rows
from .steps import FormulaSteps

ATTENTION = "scaled_dot_product_attention"


def named(op: str, tensors: tuple[Array, ...]) -> dict[str, Array]:
    """Returns the tensors that are present, by the names that the kernels give them."""
    names = ["x", "key", "value", "mask"] if op.startswith(ATTENTION) else ["x", "weight", "bias"]
    pairs = zip_longest(["gradient", *names] if op.endswith("_backward") else names, tensors)
    return {name: tensor for name, tensor in pairs if tensor is not None}


def run_formula(steps: FormulaSteps, op: str, *tensors: Array, **params: Any) -> Any:
    dtype, forward = tensors[0].dtype, op.removesuffix("_backward")
    steps, wide = replace(steps, storage=dtype), steps.accumulator(dtype)
    loaded = {name: steps.load(tensor, name) for name, tensor in named(op, tensors).items()}
    given = {name: each if each.dtype == bool else each.astype(wide, order="C") for name, each in loaded.items()}
    given |= steps.params(params)
    if forward == ATTENTION:
        results = attention(steps, **given)
    elif forward.endswith("_norm"):
        results = norm(steps, forward, **given)
    elif forward in ("gelu", "silu"):
        results = [activation(steps, forward, **given)]
    else:
        results = [along_rows(steps, forward, **given)]
    return tuple(steps.round(np.asarray(each), dtype) for each in results)
