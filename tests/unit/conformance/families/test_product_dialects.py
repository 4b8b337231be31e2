"""A product in another dialect's words."""

import numpy as np
import pytest

from opconform import evaluate
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.interop import case_of
from opconform.conformance.formats.respelling import respelt
from opconform.oracle import OPS

IMAGE, KERNEL = (1, 2, 4, 5), (2, 2, 3, 3)


@pytest.mark.parametrize(
    ("op", "shapes", "params", "dialect", "other"),
    [
        ("conv2d", [IMAGE, (2, 1, 2, 3), (2,)], {"stride": 2, "padding": [0, 1], "groups": 2}, "onnx", "onnx_conv"),
        ("conv2d", [IMAGE, KERNEL, (2,)], {"padding": 1}, "tf", "tf_conv2d"),
        ("conv2d", [IMAGE, KERNEL], {"padding": 1, "stride": 2}, "tf", None),
        ("onnx_conv", [IMAGE, KERNEL], {"auto_pad": "SAME_UPPER"}, "torch", "conv2d"),
        ("onnx_conv", [IMAGE, KERNEL], {"pads": [0, 0, 1, 1]}, "torch", None),
        (
            "onnx_conv_transpose",
            [IMAGE, KERNEL],
            {"strides": [2, 2], "pads": [1, 1, 0, 0]},
            "torch",
            "conv_transpose2d",
        ),
        ("conv_transpose2d", [IMAGE, KERNEL], {"stride": 3, "output_padding": 2}, "onnx", "onnx_conv_transpose"),
        ("onnx_gemm", [(3, 3), (3, 3), (3,)], {"transB": True}, "torch", "linear"),
        ("onnx_gemm", [(3, 3), (3, 3)], {}, "torch", "matmul"),
        ("onnx_gemm", [(3, 3), (3, 3), (3,)], {}, "torch", None),
        ("onnx_gemm", [(3, 3), (3, 3), (3,)], {"transB": True, "beta": 2}, "torch", None),
        ("matmul", [(2, 3, 3), (3, 3)], {}, "onnx", "onnx_matmul"),
        ("linear", [(2, 3, 3), (3, 3), (3,)], {}, "tf", "tf_fully_connected"),
    ],
)
def test_a_respelt_product_gives_the_same_result(op, shapes, params, dialect, other):
    random = np.random.default_rng(0)
    arrays = [random.integers(-9, 9, shape).astype("f") for shape in shapes]
    found = respelt(case_of(OPS[op], arrays, params), dialect)
    assert (found and found.case.op.name) == other
    if found:
        result = evaluate(other, *map(to_numpy, found.case.inputs.values()), **found.case.params)
        result = np.moveaxis(result, -1, 1) if found.case.op.channels_last else result
        assert np.array_equal(result, evaluate(op, *arrays, **params))
