"""TensorFlow's own kernels, run eagerly. For PyTorch's ops, NumPy transposes on the way in and out."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.families import spellings
from opconform.oracle.dtypes import FLOATS, PLAIN

ARRAYS = "numpy"
DTYPES = [dtype.name for dtype in PLAIN]
VERSIONS = {"tensorflow": tf.__version__}
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.5
TIMEOUT = 30
UNSUPPORTED = {"replication_pad*": "TensorFlow has no edge mode", "circular_pad*": "TensorFlow has no wrap mode"}
UNSUPPORTED_ERRORS = r"Could not find device for node|No registered '\w+' OpKernel|Unimplemented|list of allowed"
UNSUPPORTED_ERRORS += r"|only supports equal length strides"
_PRODUCTS = "tf_*conv*", "tf_fully_connected"
_ALONG_AXES = "*softmax*", "cumsum*", "reduce_*"
# The constraints of space-to-batch are TensorFlow's own. The others are PyTorch's.
DOMAIN = {
    "elements": {"max": 2**26},
    **{glob: {"invalid": False} for glob in ("*pad*", "up*", "*pool*", "roll", "*_backward", "tf_*")},
    # On integers these two mean what LiteRT computes.
    **{name: {"dtype": [each.name for each in FLOATS]} for name in ("tf_avg_pool", "tf_resize_bilinear")},
    **{glob: {"dtype": "float32"} for glob in _PRODUCTS},
    **{glob: {"invalid": False, "rank": {"min": 1}} for glob in _ALONG_AXES},  # A scalar has no axis.
    "reduce_var*": {"correction": 0},
}
PRECISION: dict[str, Any] = {"*avg_pool*": {"accumulate": "storage", "subnormals": "flush"}}
PRECISION |= {glob: {"subnormals": "flush"} for glob in ("*_bi*", *_PRODUCTS)}
# In half precision, each step gives the operands' dtype, and so does each addition of a sum.
PRECISION |= {glob: {"intermediates": "storage", "subnormals": "flush"} for glob in (*_ALONG_AXES, "gelu*", "silu*")}
PRECISION["cumsum*"]["accumulate"] = "storage"
PRECISION |= {name: {"float16": {"accumulate": "storage"}} for name in ("reduce_sum", "reduce_mean", "reduce_var*")}


def _copied(result: Any) -> Array:
    return np.array(result.numpy() if tf.is_tensor(result) else result)


def as_numpy(function: Callable[..., Any], *arrays: Array | None, **params: Any) -> Any:
    result = function(*(None if array is None else array.copy() for array in arrays), **params)
    return [_copied(each) for each in result] if isinstance(result, tuple) else _copied(result)


WRAPPER = as_numpy
globals().update(spellings("tensorflow"))
