"""The examples that the specifications of the products give."""

import numpy as np
import pytest

import opconform


@pytest.mark.parametrize(
    ("op", "tensors", "params", "output"),
    [
        ("conv1d", ([[1, 2, 3]], [[[1, 10]]]), {}, [[21, 32]]),
        (
            "conv1d",
            ([[1], [2]], [[[3]], [[4]], [[5]], [[6]]], [10, 20, 30, 40]),
            {"groups": 2},
            [[13], [24], [40], [52]],
        ),
        ("conv_transpose1d", ([[1, 2]], [[[1, 10]]]), {}, [[1, 12, 20]]),
        ("conv_transpose1d", ([[1, 2]], [[[3]]], [5]), {"stride": 2, "output_padding": 1}, [[8, 5, 11, 5]]),
        ("linear", ([1, 2], [[3, 4], [5, 6]], [10, 20]), {}, [21, 37]),
        ("onnx_conv", ([[[1, 2, 3]]], [[[1, 10]]]), {"auto_pad": "SAME_UPPER"}, [[[21, 32, 3]]]),
        ("onnx_conv_transpose", ([[[1, 2]]], [[[1, 10]]]), {"auto_pad": "SAME_UPPER"}, [[[1, 12]]]),
        ("onnx_gemm", ([[1, 2]], [[3], [4]], [10]), {"alpha": 2}, [[32]]),
    ],
)
def test_a_floating_example(op, tensors, params, output):
    assert opconform.evaluate(op, *map(np.float32, tensors), **params).tolist() == output


def test_litert_rounds_a_convolution_twice():
    sums, one = np.int8([5, 2, -2, -6]).reshape(1, 1, 4, 1), np.ones((1, 1, 1, 1), np.int8)
    assert opconform.evaluate("tf_conv2d", sums, one, padding="VALID", output_scale=4).ravel().tolist() == [
        2,
        1,
        -1,
        -2,
    ]


def test_the_padding_of_a_quantized_convolution_stands_for_the_zero_point():
    input, weight = np.uint8([[[12]]]), np.int8([[[5, 7]]])
    output = opconform.evaluate("onnx_conv_integer", input, weight, pads=[1, 0], x_zero_point=10, w_zero_point=1)
    assert (output.dtype, output.tolist()) == (np.int32, [[[12]]])
