"""PyTorch, through ATen's ops. Each family spells its calls as an upstream bug report would show them."""

from typing import Any

import torch

from opconform.conformance.core.families import spellings
from opconform.oracle import DTYPES as ALL_DTYPES

ARRAYS = "torch"
DEVICE = "cpu"
DTYPES = list(ALL_DTYPES)
BUDGET = 0.7
NOTE = "PyTorch has no space-to-batch: those ops are composed from pad, reshape and permute."
UNSUPPORTED_ERRORS = (
    r"not implemented for ('|Half|BFloat16)|Could not run 'aten::|can not be handled with current algorithm"
    r"|No available kernel|No viable backend"
)
_SPELLINGS = spellings("pytorch")
ROUTES = _SPELLINGS["ROUTES"]
DOMAIN: dict[str, Any] = {
    "*_to_*": {"invalid": False},  # what a composition refuses says nothing of PyTorch
    "adaptive_max*_backward": {"constraint": ["", "C1", "C2"]},  # it is not told the output size
    # A number that wraps round in 32 bits passes the checks, and the kernel then hangs or reads outside its tensors.
    "conv*": {name: {"max": 2**31 - 1} for name in ("groups", "padding", "output_padding")},
    # The fused kernels take a key and a value of unequal lengths, and their backward then writes past a gradient.
    "scaled_dot_product_attention_backward": {"constraint": {"not": "C3"}},
}
_SUMS, _WEIGHTS, _PARTS = {"accumulate": "storage"}, {"weights": "storage"}, {"intermediates": "storage"}
# A product may be stored before its bias is added, and a broadcast operand's gradient before the batch is summed.
PRECISION: dict[str, Any] = {"matmul_backward": _PARTS, "linear": _PARTS}
_ON_THE_CPU: dict[str, Any] = {
    # Without oneDNN, these add each tap's columns, and each sample's gradient, to a tensor of the storage dtype.
    "conv?d_backward": _SUMS,
    "conv_transpose*": _SUMS,
    # The bfloat16 instructions of AVX-512 and AMX flush subnormals.
    **{glob: {"bfloat16": {"subnormals": "flush"}} for glob in ("conv*", "linear*", "matmul*")},
    "upsample_*linear?d": _WEIGHTS,
    "upsample_bicubic2d": _WEIGHTS,
    "upsample_bi*": {"uint8": {"fixed_point": 14, "intermediates": "storage"}},
    "avg_pool[12]d_backward": _SUMS,
    "adaptive_avg_pool3d": _SUMS,
    "adaptive_*_backward": _SUMS,
    "im2col_backward": _SUMS,
    "col2im": _SUMS,
    "grid_sample2d*": {**_SUMS, "coordinates": "storage"},
}
_BY_ATOMICS = {"float32": {"subnormals": "flush"}, "*": _SUMS}
_ON_CUDA: dict[str, Any] = {
    # cuDNN chooses among direct kernels, Winograd's and the FFT. Some add by atomics, to a tensor of the storage dtype.
    "conv*": {**_SUMS, "algorithm": "transform", "subnormals": "flush"},
    "upsample_[blt]*_backward": _BY_ATOMICS,
    "upsample_*_aa*": {**_WEIGHTS, "intermediates": "storage"},
    "*avg_pool?d_backward": _BY_ATOMICS,
    "adaptive_avg_pool[12]d": _WEIGHTS,
    "adaptive_max_pool?d_backward": _SUMS,
    "grid_sample2d_backward": {**_BY_ATOMICS, "*": {**_SUMS, "coordinates": "storage"}},
}


def configure(device: str) -> None:
    global BUDGET, DEVICE
    DEVICE = device
    PRECISION.update({"cpu": _ON_THE_CPU, "cuda": _ON_CUDA}.get(device.partition(":")[0], {}))
    # This op takes what lies between strided indices for indices too, and then writes outside its result.
    unsliced = [{"layout": {"not": {"any": "sliced"}}}] if device == "cpu" else []
    DOMAIN["adaptive_max_pool3d_backward"] = {"either": [{"index_strides": "contiguous"}, *unsliced]}
    if device.startswith("cuda"):  # by default, cuBLAS may add up the parts of a split sum in half precision
        torch.backends.cudnn.allow_tf32 = False  # and cuDNN may round float32 operands to TF32
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
        # The fused attention kernels load whole vectors, from wherever a row starts. The device then fails.
        safe: list[dict[str, Any]] = [{"layout": {"not": {"any": ["misaligned", "sliced"]}}}, {"rank": {"not": 4}}]
        DOMAIN["scaled_dot_product_attention*"] = {"either": safe}
        # A kernel that is forced has skipped the checks which would have sent an invalid call elsewhere.
        DOMAIN["scaled_dot*"] = {"either": [{"invalid": False}, {"route": ["", "math"]}]}
    else:  # elsewhere, attention has one fused kernel, which it takes wherever it can
        for op in [op for op in ROUTES if "math" in ROUTES[op]]:
            ROUTES[op] = {"math": ROUTES[op]["math"]}
    if device == "cpu":
        BUDGET = 0.45  # so that the default gate, emulation included, takes two cores a few minutes
        DOMAIN["*[13]d*"] = {"elements": {"max": 2**26}}  # a giant takes ten seconds or so, so one rank has to do
        # A padding that wraps round in 32 bits passes the shape check, and the kernel then walks billions of windows.
        DOMAIN["col2im*"] = {"padding": {"max": 2**31 - 1}}
        # For a strided 1x1 window, oneDNN's gradient of the weight copies channels-last pixels in whole vectors. With
        # fewer channels than a vector has, it writes past its buffer.
        for glob, channels in {"conv?d_backward": "Cg", "conv_transpose?d_backward": "Cog"}.items():
            safe = [
                {"layout": "contiguous"},
                {"stride": 1},
                {"max(weight.shape[2:])": {"min": 2}},
                {channels: {"min": 16}},
            ]
            DOMAIN[glob] = {"either": [*safe, {"dtype": "float64"}, {"invalid": True}]}
        # With AVX-512, a bfloat16 convolution stalls on a vast stride, and takes gigabytes for a vast window.
        others = [{"dtype": {"not": "bfloat16"}}, {"invalid": True}]
        DOMAIN["conv*d*"] = {"either": [*others, {"stride[-1]": {"max": 65535}, "KW": {"max": 65535}}]}
        # It also damages the heap where it strides down one long column in channels-last.
        for glob, image in {"conv[23]d*": "spatial", "conv_transpose[23]d*": "output_spatial"}.items():
            safe = [{"layout": "contiguous"}, {"stride[-2]": 1}, {f"{image}[-1]": {"not": 1}}]
            DOMAIN[glob] = {"either": [*safe, {f"{image}[-2]": {"max": 2047}}, {"invalid": True}]}
        # In half precision a sample may lie past an axis whose last position the dtype rounds up, and its offset may
        # wrap round in 16 bits. The backward writes there. On a very long axis, the forward reads far enough to crash.
        DOMAIN["grid_sample2d"] = _in_half_up_to({"bfloat16": 2048, "float16": 16384})
        DOMAIN["grid_sample2d_backward"] = _in_half_up_to({"bfloat16": 259, "float16": 2051}, plane={"max": 2**15 - 1})


def _in_half_up_to(longest: dict[str, int], **limits: Any) -> dict[str, Any]:
    """Returns a domain in which each half dtype has `limits`, and either pads with zeros or has short enough axes."""
    short: list[dict[str, Any]] = [{"dtype": dtype, "spatial": {"max": size}} for dtype, size in longest.items()]
    in_half = [{**each, **limits} for each in ({"padding_mode": "zeros"}, *short)]
    return {"either": [{"dtype": {"not": list(longest)}}, *in_half]}


globals().update(_SPELLINGS)
