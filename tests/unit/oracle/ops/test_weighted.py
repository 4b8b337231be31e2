"""Worked examples of the ops that weigh their inputs, and of those that rearrange them."""

import math

import numpy as np
import pytest

from opconform import InvalidCase, assert_conforms, evaluate

nan, inf = math.nan, math.inf
ROW = {"output_size": [1, 4]}


@pytest.mark.parametrize(
    ("op", "values", "params", "result"),
    [
        ("avg_pool1d", [[2, 4, 6, 8]], {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}, [2, 6, 4]),
        (
            "avg_pool1d",
            [[2, 4, 6, 8]],
            {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True, "count_include_pad": False},
            [3, 6, 8],
        ),
        ("avg_pool2d", [[[1, 2], [3, 4]]], {"kernel_size": 2, "divisor_override": -2}, [-5]),
        ("adaptive_avg_pool1d", [[1, 2, 3, 4, 8]], {"output_size": 2}, [2, 5]),
        ("upsample_linear1d", [[[0, 4]]], {"output_size": 4}, [0, 1, 3, 4]),
        ("upsample_linear1d", [[[0, 4]]], {"output_size": 5, "align_corners": True}, [0, 1, 2, 3, 4]),
        ("upsample_linear1d", [[[3, 4]]], {"output_size": 1, "align_corners": True}, [3]),
        ("upsample_linear1d", [[[0, 4]]], {"output_size": 2, "scales": [1.2]}, [0, 4]),
        ("upsample_bicubic2d", [[[[0, 256]]]], ROW, [-27, 58, 198, 283]),
        ("upsample_bilinear2d_aa", [[[[0, 0, 7, 14]]]], {"output_size": [1, 2]}, [1, 9]),
        ("im2col", [[[1, 2, 3]]], {"kernel_size": [1, 2]}, [1, 2, 2, 3]),
        ("col2im", [[1, 2], [2, 3]], {"output_size": [1, 3], "kernel_size": [1, 2]}, [1, 4, 3]),
        ("pixel_shuffle", [[[1]], [[2]], [[3]], [[4]]], {"upscale_factor": 2}, [1, 2, 3, 4]),
        ("channel_shuffle", [[[n] for n in range(6)]], {"groups": 2}, [0, 3, 1, 4, 2, 5]),
        ("roll", [[1, 2], [3, 4]], {"shifts": 1}, [4, 1, 2, 3]),
        ("roll", [1, 2, 3], {"shifts": [5, -1], "dims": [0, -1]}, [3, 1, 2]),
    ],
)
def test_worked_examples(op, values, params, result):
    assert evaluate(op, np.float32(values), **params).ravel().tolist() == result


@pytest.mark.parametrize(
    ("x", "params", "result"),
    [
        (-0.5, {"mode": "nearest"}, 1),  # halfway between elements 0 and 1
        (0.0, {"mode": "nearest"}, 4),  # and between 1 and 2
        (1.0, {}, 4),
        (1.0, {"padding_mode": "border"}, 8),
        (1.5, {"padding_mode": "reflection"}, 6),
        (3.0, {"padding_mode": "reflection", "align_corners": True}, 1),
    ],
)
def test_sampling_at_a_grid(x, params, result):
    assert (
        evaluate("grid_sample2d", np.float32([[[[1, 2, 4, 8]]]]), np.float32([[[[x, 0]]]]), **params).item() == result
    )


def test_either_of_two_unpooled_elements_may_stay_and_no_other():
    call = "max_unpool2d", np.float32([[[7, 9]]]), np.int64([[[1, 1]]])
    for survivor in (7, 9):
        assert_conforms(*call, result=np.float32([[[0, survivor]]]), output_size=[1, 2])
    for wrong in ([0, 16], [0, 0], [7, 9]):
        with pytest.raises(AssertionError):
            assert_conforms(*call, result=np.float32([[wrong]]), output_size=[1, 2])


def test_a_coordinate_may_lie_far_outside_but_must_be_finite():
    image = np.float32([[[[1, 2]]]])
    assert evaluate("grid_sample2d", image, np.float32([[[[1e30, 0]]]]), padding_mode="border").item() == 2
    with pytest.raises(InvalidCase, match="finite"):
        evaluate("grid_sample2d", image, np.float32([[[[nan, 0]]]]))
