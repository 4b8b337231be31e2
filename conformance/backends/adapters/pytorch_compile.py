"""PyTorch under torch.compile, with Inductor. Every case compiles afresh, so the budget is small."""

from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import config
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
UNSUPPORTED_ERRORS = rf"{pytorch.UNSUPPORTED_ERRORS}|^Unsupported: "  # where Dynamo would fall back to eager


def configure(device: str) -> None:
    global DEVICE
    DEVICE = device
    # Inductor's pool of compilers works on in the background, which doubles the host time of whatever is being timed.
    config.compile_threads = 1


def compile_for(function: Callable[..., Any], *tensors: Any, **params: Any) -> Any:
    """Dynamo gives up and runs eagerly after a few shapes, unless it is reset."""
    torch._dynamo.reset()

    def call(*each: Any) -> Any:
        return function(*each, **params)

    # A backward may call autograd, which Dynamo cannot trace. So it is recorded as ATen ops first.
    return torch.compile(make_fx(call)(*tensors) if "input_shape" in params else call, fullgraph=True, dynamic=False)


def compiled(function: Callable[..., Any], *tensors: Any, **params: Any) -> Any:
    # The graph cache's key leaves out storage offsets, so one case would be given the code of another.
    with config.patch(fx_graph_cache=False):
        result = compile_for(function, *tensors, **params)(*tensors)
    # As in eager, a backward may hand back the gradient itself. Inductor drops a clone that is inside the graph.
    return result.clone() if "input_shape" in params else result


COMPILER, WRAPPER = compile_for, compiled
globals().update({name: getattr(pytorch, name) for name in OPS if hasattr(pytorch, name)})
