"""PyTorch under torch.compile, with Inductor. Each shape compiles afresh, so it has a per-shape plan."""

import inspect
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
NOTE = "Each shape is compiled whole (fullgraph) after a reset of Dynamo, so none runs eagerly."
DOMAIN = {"invalid": False, "elements": {"max": 4096}}
# Inductor leaves these to ATen's own kernels, or to autograd's formula, so they are as narrow as in eager.
PRECISION = {**pytorch.PRECISION, "grid_sample2d_backward": {"accumulate": "storage", "coordinates": "storage"}}
SHAPES = 8
TIMEOUT = 120
UNSUPPORTED_ERRORS = rf"{pytorch.UNSUPPORTED_ERRORS}|^Unsupported: "  # where Dynamo would fall back to eager
_latest: dict[str, Any] = {}  # the last shape's code, for the cases with other values that follow


def configure(device: str) -> None:
    global DEVICE
    DEVICE = device
    # Inductor's pool of compilers works on in the background, which doubles the host time of whatever is being timed.
    config.compile_threads = 1


def compile_for(function: Callable[..., Any], *tensors: Any, **params: Any) -> Any:
    """Compiles for one shape, after a reset: Dynamo would give up and run eagerly after a few shapes."""
    torch._dynamo.reset()

    def call(*each: Any) -> Any:
        return function(*each, **params)

    # A backward may call autograd, which Dynamo cannot trace. So it is recorded as ATen ops first.
    is_backward = "grad_output" in inspect.signature(function).parameters
    return torch.compile(make_fx(call)(*tensors) if is_backward else call, fullgraph=True, dynamic=False)


def compiled(function: Callable[..., Any], *tensors: Any, **params: Any) -> Any:
    shape = repr(
        (function, [(x.dtype, x.shape, x.stride(), x.storage_offset()) for x in tensors if x is not None], params)
    )
    # The graph cache's key leaves out storage offsets, so one shape would be given the code of another.
    with config.patch(fx_graph_cache=False):
        if shape not in _latest:
            _latest.clear()
            _latest[shape] = compile_for(function, *tensors, **params)
        result = _latest[shape](*tensors)
    # As in eager, a backward may hand back the gradient itself. Inductor drops a clone that is inside the graph.
    if "grad_output" not in inspect.signature(function).parameters:
        return result
    return tuple(each.clone() for each in result) if isinstance(result, tuple) else result.clone()


COMPILER, WRAPPER = compile_for, compiled
globals().update({name: getattr(pytorch, name) for name in OPS if hasattr(pytorch, name)})
