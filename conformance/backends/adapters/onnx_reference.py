"""ONNX's own reference evaluator, which is NumPy."""

from collections.abc import Callable
from typing import Any

import onnx
from onnx.reference import ReferenceEvaluator

from opconform.conformance.backends.frameworks.onnx import Call
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.families import spellings
from opconform.oracle.dtypes import PLAIN

ARRAYS = "numpy"
DTYPES = [dtype.name for dtype in PLAIN]
VERSIONS = {"onnx": onnx.__version__}
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.25
TIMEOUT = 30
# ONNX does not ask an engine to refuse anything, and the evaluator loops over elements in Python.
DOMAIN = {"invalid": False, "elements": {"max": 2000}, "onnx_grid_sample": {"elements": {"max": 300}}}
_NARROW = dict.fromkeys(("accumulate", "coordinates", "weights", "intermediates"), "storage")
_IN_FLOAT32 = dict.fromkeys(("weights", "coordinates"), "float32")
PRECISION = {
    "onnx_*average_pool": {"accumulate": "storage"},
    "onnx_col2im": {"accumulate": "storage"},
    # NumPy stores each product before it scales that, adds the bias to it, or adds it to its neighbours.
    **{name: {"intermediates": "storage"} for name in ("onnx_conv", "onnx_gemm")},
    "onnx_conv_transpose": {"intermediates": "storage", "accumulate": "storage"},
    "onnx_grid_sample": {"float16": _NARROW, "bfloat16": _NARROW, "float64": _IN_FLOAT32},
    "onnx_resize": {"float64": {"coordinates": "float32"}},
    # NumPy computes in the operands' dtype, but for the first stage of a norm, which ONNX defines in float32.
    **{glob: {"intermediates": "storage"} for glob in ("gelu", "silu", "scaled_dot_*")},
    **{glob: {"accumulate": "storage"} for glob in ("softmax", "cumsum", "reduce_*")},
    "*_norm": {"*": {"intermediates": "storage"}, "float64": {"accumulate": "float32"}},
    "scaled_dot_product_attention": {"float64": {"intermediates": "float32"}},  # The scale is a float32.
}


def evaluated(function: Callable[..., Call], *arrays: Array, **params: Any) -> Any:
    call = function(*arrays, **params)
    results = ReferenceEvaluator(call["model"]).run(None, call["feeds"])
    return results if len(results) > 1 else results[0]


WRAPPER = evaluated
globals().update(spellings("onnx"))
# It treats constants and inputs alike.
ROUTES: dict[str, Any] = {op: each for op, each in globals()["ROUTES"].items() if "weights as inputs" not in each}
