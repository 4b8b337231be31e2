"""ONNX's and LiteRT's ops: their worked examples, what they leave open, and what they refuse."""

import math

import numpy as np
import pytest
from support.cases import verdict_on

from opconform import InvalidCase, evaluate

nan, inf = math.nan, math.inf
TRANSFORMATION = "coordinate_transformation_mode"
PAIR = {"ksize": [1, 2], "strides": [1, 1], "padding": "VALID"}


def row(op, values, dtype="float32"):
    """As one row of an image with one channel, in the op's own layout."""
    return np.array(values, dtype).reshape((1, 1, -1, 1) if op.startswith("tf") else (1, 1, -1))


@pytest.mark.parametrize(
    ("op", "dtype", "values", "params", "result"),
    [
        ("onnx_max_pool", "f", [1, 3, 2], {"kernel_shape": [2], "auto_pad": "SAME_UPPER"}, [3, 3, 2]),
        ("onnx_max_pool", "f", [1, 3, 2], {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}, [1, 3, 3]),
        ("onnx_max_pool", "f", [1, 3, 2], {"kernel_shape": [2], "pads": [0, 1], "strides": [2]}, [3, 2]),
        ("onnx_average_pool", "f", [2, 4, 6], {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}, [2, 3, 5]),
        ("onnx_average_pool", "f", [2, 4, 6], {"kernel_shape": [2], "pads": [1, 0], "count_include_pad": 1}, [1, 3, 5]),
        ("onnx_global_average_pool", "f", [2, 4, 9], {}, [5]),
        ("onnx_resize", "f", [0, 4], {"scales": [1, 1, 2]}, [0, 0, 4, 4]),
        ("onnx_resize", "f", [0, 4], {"scales": [1, 1, 2], "mode": "linear"}, [0, 1, 3, 4]),
        ("onnx_resize", "f", [1, 2, 3, 4], {"sizes": [2], "axes": [-1]}, [1, 3]),
        ("onnx_resize", "f", [1, 2, 3, 4], {"sizes": [2], "axes": [-1], "nearest_mode": "round_prefer_ceil"}, [2, 4]),
        ("onnx_resize", "f", [0, 4], {"sizes": [1, 1, 1], "mode": "linear", TRANSFORMATION: "pytorch_half_pixel"}, [0]),
        ("onnx_pad", "f", [1, 2, 3], {"pads": [-1, 2], "axes": [2], "mode": "wrap"}, [2, 3, 2, 3]),
        ("tf_max_pool", "b", [1, 9, 2], PAIR | {"padding": "SAME", "clamp": [3, 6]}, [6, 6, 3]),
        ("tf_avg_pool", "b", [-1, -2, 1, 2], PAIR, [-2, -1, 2]),
        ("tf_resize_nearest", "B", [1, 2, 3], {"size": [1, 2]}, [1, 2]),
        ("tf_resize_nearest", "B", [1, 2, 3], {"size": [1, 2], "align_corners": True}, [1, 3]),
        ("tf_resize_bilinear", "f", [0, 4], {"size": [1, 4]}, [0, 2, 4, 4]),
        ("tf_resize_bilinear", "b", [0, -2], {"size": [1, 4], "half_pixel_centers": True}, [0, -1, -2, -2]),
        (
            "tf_mirror_pad",
            "h",
            [1, 2],
            {"paddings": [[0, 0], [0, 0], [2, 1], [0, 0]], "mode": "SYMMETRIC"},
            [2, 1, 1, 2, 2],
        ),
    ],
)
def test_worked_examples(op, dtype, values, params, result):
    got = evaluate(op, row(op, values, dtype), **params)
    assert (got[0] if isinstance(got, tuple) else got).ravel().tolist() == result


@pytest.mark.parametrize(
    ("op", "dtype", "values", "params", "right", "wrong"),
    [
        ("onnx_max_pool", "f", [nan, 1], {"kernel_shape": [2]}, [[nan], [1], [-inf]], [[0], [inf]]),
        ("onnx_max_pool", "f", [0.0, -0.0], {"kernel_shape": [2]}, [[0.0], [-0.0]], [[1e-45]]),
        ("onnx_max_pool", "f", [-inf, -inf], {"kernel_shape": [2]}, [[-inf]], [[-3.4028235e38]]),
        ("tf_max_pool", "f", [-inf, -inf], PAIR, [[-inf], [-3.4028235e38]], [[0]]),
        ("tf_avg_pool", "b", [1, 2], PAIR, [[2]], [[1]]),
        ("tf_avg_pool", "f", [nan, 2], PAIR | {"clamp": [0, 6]}, [[nan], [0], [6]], [[2]]),
        ("tf_avg_pool", "f", [7, 9], PAIR | {"clamp": [0, 6]}, [[6]], [[8], [0], [5.9999995]]),
        ("onnx_resize", "f", [1] * 10, {"scales": [1, 1, 0.7]}, [[1] * 6, [1] * 7], [[1] * 8]),
        (
            "onnx_resize",
            "B",
            [0, 3],
            {"scales": [1, 1, 2], "mode": "linear"},
            [[0, 1, 2, 3], [0, 0, 2, 3]],
            [[0, 1, 3, 3]],
        ),
        ("onnx_resize", "f", [1, 2], {"sizes": [1, 1, 1]}, [[1]], [[2]]),
        (
            "onnx_resize",
            "f",
            [0] * 7 + [1] * 7,
            {"sizes": [1, 1, 46], TRANSFORMATION: "asymmetric", "nearest_mode": "floor"},
            [[0] * 23 + [1] * 23, [0] * 24 + [1] * 22],
            [[0] * 22 + [1] * 24, [0] * 25 + [1] * 21],
        ),
        (
            "onnx_resize",
            "f",
            [1, 2],
            {"sizes": [3], "axes": [2], "roi": [0, 2], TRANSFORMATION: "tf_crop_and_resize", "extrapolation_value": 9},
            [[1, 2, 9]],
            [[1, 2, 2], [1, 9, 9], [9, 2, 9]],
        ),
        (
            "onnx_average_pool",
            "f",
            [2, 4, 6],
            {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1},
            [[3, 6], [3, 3]],
            [[3, 4], [3]],
        ),
    ],
)
def test_each_reading_is_accepted_and_nothing_else(op, dtype, values, params, right, wrong):
    for result in [*right, *wrong]:
        state = verdict_on(op, row(op, values, dtype), result=row(op, result, dtype), **params)
        assert (state == "failed") == any(result is each for each in wrong), result


@pytest.mark.parametrize(
    ("op", "params", "constraint"),
    [
        ("onnx_resize", {}, "C1"),
        ("onnx_resize", {"scales": [1, 1, 2], "antialias": 1}, "C6"),
        ("onnx_max_pool", {"kernel_shape": [2], "pads": [1, 0], "auto_pad": "VALID"}, "C6"),
        ("tf_resize_nearest", {"size": [1, 1], "align_corners": True, "half_pixel_centers": True}, "C4"),
        ("tf_max_pool", PAIR | {"clamp": [1, 0]}, "C4"),
    ],
)
def test_a_refusal_names_its_constraint(op, params, constraint):
    with pytest.raises(InvalidCase, match=constraint):
        evaluate(op, row(op, [1, 2]), **params)
