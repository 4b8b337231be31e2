"""ONNX Runtime: one node per case, with graph optimisations off."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
import onnx
import onnxruntime

from opconform.conformance.backends.adapters.fill import fill_array
from opconform.conformance.backends.adapters.onnx_graph import *  # noqa: F403 - they are this backend's ops
from opconform.conformance.backends.adapters.onnx_graph import Call, max_pool_without_indices, one_node
from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import unknown

Ints = list[int]

ARRAYS = "numpy"
DTYPES = ["float32", "float16", "float64", "bool", *(f"{kind}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64))]
VERSIONS = {"onnxruntime": onnxruntime.__version__, "onnx": onnx.__version__}
PROVIDER = "CPUExecutionProvider"
HAS_STRIDES = False  # so it has no memory format to keep
BUDGET = 0.4
UNSUPPORTED = {"*_backward": "ONNX has no gradient ops", "*batch*": "ONNX has no space-to-batch"}
UNSUPPORTED_ERRORS = (
    r"NOT_IMPLEMENTED|Type Error: Type '.*' of input parameter|till opset \d+"
    r"|mode only supports|Only support GridSample|input_dims.NumDimensions\(\) == 4"
)
# Of the oracle's constraints, ONNX shares only that a window has to fit.
DOMAIN = {
    "constraint": ["", "C5"],
    "elements": {"max": 2**26},
    "adaptive_*": {"output_size": 1},
    "pixel_shuffle": {"rank": {"max": 4}},
    "upsample_bicubic2d": {"dtype": {"not": "uint8"}},
    **{glob: {"invalid": False} for glob in ("avg_*", "col2im", "onnx_*")},
}
PRECISION = {
    "upsample_bilinear2d": {"uint8": {"store": "truncate"}},
    "onnx_resize": {each: {"fixed_point": 22, "intermediates": "storage"} for each in ("int8", "uint8")},
    "upsample_*_aa": {"uint8": {"fixed_point": 22, "intermediates": "storage"}},
}


def configure(provider: str) -> None:
    global PROVIDER
    if provider not in onnxruntime.get_available_providers():
        raise unknown("execution provider", provider, onnxruntime.get_available_providers())
    PROVIDER = provider


def in_a_session(function: Callable[..., Any], *arrays: Array, **params: Any) -> Any:
    result = function(*arrays, **params)
    return _results(result) if isinstance(result, dict) else result


def _results(call: Call) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if PROVIDER != "CPUExecutionProvider":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    (opset,) = call["model"].opset_import
    if opset.version == 22 and onnxruntime.__version__.startswith("1.20."):  # it has the same operators up to 21
        opset.version = 21
    session = onnxruntime.InferenceSession(call["model"].SerializeToString(), options, providers=[PROVIDER])
    results = session.run(None, call["feeds"])
    return results if len(results) > 1 else results[0]


WRAPPER = in_a_session

# The functions below ask what ONNX Runtime makes of PyTorch's ops, when they are translated as an exporter would.


def _run(kind: str, input: Array, constants: list[Array | None], outputs: int = 1, **attributes: Any) -> list[Array]:
    results = _results(one_node(kind, {"input": input}, *constants, indices=outputs > 1, opset=19, **attributes))
    return results if outputs > 1 else [results]


def _pad(input: Array, pad: Ints, mode: str, fill: Array | None = None) -> Array:
    """ONNX lists every axis's start, then every axis's end, first axis first."""
    full = pad + [0] * (2 * input.ndim - len(pad))
    return _run("Pad", input, [np.array(full[::2][::-1] + full[1::2][::-1], np.int64), fill], mode=mode)[0]


def replication_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "edge")


def reflection_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "reflect")


def circular_pad(input: Array, padding: Ints) -> Array:
    return _pad(input, padding, "wrap")


def constant_pad_nd(input: Array, pad: Ints, value: complex) -> Array:
    return _pad(input, pad, "constant", fill_array(value, input.dtype))


def _resize(
    input: Array, output_size: Ints, scales: list[float] | None, mode: str = "nearest", **attributes: Any
) -> Array:
    if scales is None:
        sizes = np.array([*input.shape[:2], *output_size])
        return _run("Resize", input, [None, None, sizes], mode=mode, **attributes)[0]
    factors = np.array([1, 1, *scales], np.float32)
    if (factors[2:] * np.array(input.shape[2:], np.float32)).astype(int).tolist() != output_size:
        raise NotImplementedError("Resize takes scales or sizes, and these scales imply other sizes")
    return _run("Resize", input, [None, factors], mode=mode, **attributes)[0]


def upsample_nearest(input: Array, output_size: Ints, scales: list[float] | None) -> Array:
    return _resize(input, output_size, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")


def upsample_nearest_exact(input: Array, output_size: Ints, scales: list[float] | None) -> Array:
    return _resize(
        input, output_size, scales, coordinate_transformation_mode="half_pixel", nearest_mode="round_prefer_ceil"
    )


def _interpolate(input: Array, output_size: Ints, align_corners: bool, mode: str, **attributes: Any) -> Array:
    coordinates = "align_corners" if align_corners else "half_pixel"
    return _resize(input, output_size, None, mode, coordinate_transformation_mode=coordinates, **attributes)


def upsample_linear(input: Array, output_size: Ints, align_corners: bool) -> Array:
    return _interpolate(input, output_size, align_corners, "linear")


def upsample_bicubic2d(input: Array, output_size: Ints, align_corners: bool) -> Array:
    return _interpolate(input, output_size, align_corners, "cubic")


def upsample_bilinear2d_aa(input: Array, output_size: Ints) -> Array:
    return _interpolate(input, output_size, False, "linear", antialias=1, exclude_outside=1)


def upsample_bicubic2d_aa(input: Array, output_size: Ints) -> Array:
    return _interpolate(input, output_size, False, "cubic", antialias=1, exclude_outside=1, cubic_coeff_a=-0.5)


def _batched(kind: str, input: Array, rank: int, constants: list[Array | None], **attributes: Any) -> Array:
    unbatched = input.ndim == rank + 1
    output = _run(kind, input[None] if unbatched else input, constants, **attributes)[0]
    return np.asarray(output[0]) if unbatched else output


def avg_pool(
    input: Array, kernel_size: Ints, stride: Ints, padding: Ints, ceil_mode: bool, count_include_pad: bool
) -> Array:
    window = {"kernel_shape": kernel_size, "strides": stride, "pads": padding * 2}
    flags = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
    return _batched("AveragePool", input, len(stride), [], **window, **flags)


def adaptive_avg_pool(input: Array, output_size: Ints) -> Array:
    return _batched("GlobalAveragePool", input, len(output_size), [])


def pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    return _batched("DepthToSpace", input, 2, [], blocksize=upscale_factor, mode="CRD")


def col2im(input: Array, output_size: Ints, kernel_size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> Array:
    window = {"dilations": dilation, "pads": padding * 2, "strides": stride}
    return _batched("Col2Im", input, 1, [np.array(output_size), np.array(kernel_size)], **window)


def grid_sample2d(input: Array, grid: Array, mode: str, padding_mode: str, align_corners: bool) -> Array:
    return _run(
        "GridSample", input, [grid.copy()], mode=mode, padding_mode=padding_mode, align_corners=int(align_corners)
    )[0]


def _pool(
    input: Array, outputs: int, kernel_size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> list[Array]:
    unbatched = input.ndim == len(kernel_size) + 1
    attributes = {"kernel_shape": kernel_size, "strides": stride, "pads": padding * 2, "dilations": dilation}
    results = _run("MaxPool", input[None] if unbatched else input, [], outputs, ceil_mode=int(ceil_mode), **attributes)
    return [result[0] if unbatched else result for result in results]


def max_pool_native(input: Array, **window: Any) -> list[Array]:
    return _pool(input, 2, **window)


def max_pool(input: Array, **window: Any) -> tuple[Array, Array]:
    """ONNX's indices count across the whole tensor."""
    output, indices = _pool(input, 2, **window)
    rank = len(window["kernel_size"])
    planes = np.arange(prod(input.shape[:-rank])).reshape(input.shape[:-rank] + (1,) * rank)
    return output, indices - planes * prod(input.shape[-rank:])


def max_pool_values(input: Array, **window: Any) -> Array:
    return _pool(input, 1, **window)[0]


upsample_nearest1d = upsample_nearest2d = upsample_nearest3d = upsample_nearest
upsample_nearest_exact1d = upsample_nearest_exact2d = upsample_nearest_exact3d = upsample_nearest_exact
upsample_linear1d = upsample_bilinear2d = upsample_trilinear3d = upsample_linear
avg_pool1d = avg_pool2d = avg_pool3d = avg_pool
adaptive_avg_pool1d = adaptive_avg_pool2d = adaptive_avg_pool3d = adaptive_avg_pool
replication_pad1d = replication_pad2d = replication_pad3d = replication_pad
reflection_pad1d = reflection_pad2d = reflection_pad3d = reflection_pad
circular_pad1d = circular_pad2d = circular_pad3d = circular_pad
max_pool1d = max_pool2d = max_pool3d = max_pool
ROUTES: dict[str, Any] = {
    f"max_pool{rank}d": {"values only": max_pool_values, NATIVE: max_pool_native} for rank in (1, 2, 3)
}
ROUTES["onnx_max_pool"] = {"values only": max_pool_without_indices}
