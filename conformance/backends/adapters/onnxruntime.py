"""ONNX Runtime: one node per case, with graph optimisations off."""

from collections.abc import Callable
from typing import Any

import onnx
import onnxruntime

from opconform.conformance.backends.frameworks.onnxruntime import run_model, use_provider
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.families import spellings

ARRAYS = "numpy"
DTYPES = ["float32", "float16", "float64", "bool", *(f"{kind}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64))]
VERSIONS = {"onnxruntime": onnxruntime.__version__, "onnx": onnx.__version__}
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.4
UNSUPPORTED = {"*_backward": "ONNX has no gradient ops", "*batch*": "ONNX has no space-to-batch"}
UNSUPPORTED_ERRORS = (
    r"NOT_IMPLEMENTED|Type Error: Type '.*' of input parameter|till opset \d+"
    r"|mode only supports|Only support GridSample|input_dims.NumDimensions\(\) == 4"
    r"|Non per-tensor quantization is not supported|Dilation not supported for AutoPadType"
)
# Of the oracle's constraints, ONNX shares only that a window has to fit.
DOMAIN = {
    "constraint": ["", "C5"],
    "elements": {"max": 2**26},
    "adaptive_*": {"output_size": 1},
    "pixel_shuffle": {"rank": {"max": 4}},
    "upsample_bicubic2d": {"dtype": {"not": "uint8"}},
    **{glob: {"invalid": False} for glob in ("avg_*", "col2im", "onnx_*", "scaled_dot_*")},
}
PRECISION = {
    "linear": {"float16": {"intermediates": "storage"}},  # The bias may be added by a second node.
    "upsample_bilinear2d": {"uint8": {"store": "truncate"}},
    "onnx_resize": {each: {"fixed_point": 22, "intermediates": "storage"} for each in ("int8", "uint8")},
    "upsample_*_aa": {"uint8": {"fixed_point": 22, "intermediates": "storage"}},
    # By ONNX's definitions, `epsilon` and `scale` are float32, and these two round their steps to the operands' dtype.
    **{glob: {"float64": {"intermediates": "float32"}} for glob in ("*_norm", "scaled_dot_*")},
    **{name: {"float16": {"intermediates": "storage"}} for name in ("group_norm", "scaled_dot_product_attention")},
    "group_*": {"float64": {"accumulate": "float32"}},  # Its function casts the input to float32 for the means.
}


def in_a_session(function: Callable[..., Any], *arrays: Array, **params: Any) -> Any:
    result = function(*arrays, **params)
    return run_model(result) if isinstance(result, dict) else result


WRAPPER, configure = in_a_session, use_provider
globals().update(spellings("onnx", "onnxruntime"))
