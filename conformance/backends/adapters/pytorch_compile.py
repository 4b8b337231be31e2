"""PyTorch under torch.compile, with Inductor. Every case compiles afresh, so the budget is small."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from opconform.conformance.backends.adapters import pytorch
from opconform.oracle import OPS

ARRAYS = "torch"
DEVICE = "cpu"
DTYPES = ["float32", "bfloat16", "float16", "float64", "int32", "int64", "uint8"]
NOTE = "Each case is compiled whole (fullgraph) after a reset of Dynamo, so none runs eagerly."
DOMAIN = {"invalid": False, "elements": {"max": 4096}}
BUDGET = 0.004
TIMEOUT = 120
UNSUPPORTED_ERRORS = pytorch.UNSUPPORTED_ERRORS


def configure(device: str) -> None:
    global DEVICE
    DEVICE = device


def compiled(function: Callable[..., Any], *tensors: Any, input_shape: Any = None, **params: Any) -> Any:
    """Dynamo gives up and runs eagerly after a few shapes, unless it is reset."""
    torch._dynamo.reset()
    if input_shape is None:
        return torch.compile(function, fullgraph=True, dynamic=False)(*tensors, **params)
    # A backward may call autograd, which Dynamo cannot trace. So it is recorded as ATen ops first.
    graph = make_fx(lambda *each: function(*each, input_shape=input_shape, **params))(*tensors)
    return torch.compile(graph, fullgraph=True, dynamic=False)(*tensors)


WRAPPER = compiled
globals().update({name: getattr(pytorch, name) for name in OPS if hasattr(pytorch, name)})
