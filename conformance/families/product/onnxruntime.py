"""Products as an exporter translates them for ONNX Runtime."""

from typing import Any

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.onnxruntime import run_batched, run_node
from opconform.conformance.core.arrays import Array


def _window(weight: Array, stride: Ints, padding: Ints, dilation: Ints, groups: int) -> dict[str, Any]:
    taps = list(weight.shape[2:])
    return {"kernel_shape": taps, "strides": stride, "pads": padding * 2, "dilations": dilation, "group": groups}


def conv(input: Array, weight: Array, bias: Array | None, **window: Any) -> Any:
    return run_batched("Conv", input, weight.ndim - 2, weight, bias, **_window(weight, **window))


def conv_transpose(input: Array, weight: Array, bias: Array | None, output_padding: Ints, **window: Any) -> Any:
    attributes = _window(weight, **window) | {"output_padding": output_padding if any(output_padding) else None}
    return run_batched("ConvTranspose", input, weight.ndim - 2, weight, bias, **attributes)


def matmul(input: Array, other: Array) -> Any:
    return run_node("MatMul", input, other)


def linear(input: Array, weight: Array, bias: Array | None) -> Any:
    """Gemm takes only matrices, so another rank needs two nodes."""
    if input.ndim == 2:
        return run_node("Gemm", input, weight, bias, transB=True)
    product = run_node("MatMul", input, weight.T)
    return product if bias is None else run_node("Add", product, bias)
