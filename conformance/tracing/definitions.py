"""Traces the function of a user's op."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from opconform.conformance.core.geometry import copy_params
from opconform.conformance.core.own_ops import DefinitionError
from opconform.conformance.core.own_ops.formulas import Traced
from opconform.conformance.tracing.rules.table import NoRule
from opconform.conformance.tracing.tracer import trace
from opconform.oracle import DType, Params, Shape


def trace_definition(
    function: Callable[..., Any], shapes: Mapping[str, Shape], dtype: DType, params: Params, is_fake: bool
) -> Traced:
    with FakeTensorMode(allow_non_fake_inputs=True) if is_fake else nullcontext():
        kind = getattr(torch, dtype.name)
        tensors = {name: torch.full(shape, 0.5, dtype=kind, device="cpu") for name, shape in shapes.items()}
        try:
            found = trace(lambda: function(*tensors.values(), **copy_params(params)), tensors)
        except NoRule as error:
            raise DefinitionError(f"{function.__name__} {error}") from None
    if len(found.results) != 1 or not found.dtypes[0].inexact:
        raise DefinitionError(f"{function.__name__} must return one floating tensor")
    if found.notes.draws:
        raise DefinitionError(f"{function.__name__} draws random numbers; pass them in as a tensor")
    return Traced(found.results[0], found.dtypes[0], found.formats, found.notes.stated)
