"""Users' known divergences name causes by id, so each id that is stated as a rule has to go on predicting the same."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from opconform.conformance.core.arrays import real_parts
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.registry import FAULT_MODELS
from opconform.conformance.judge.expected import expected
from opconform.oracle import BUILT_IN_OPS
from opconform.oracle.precision import DEFAULT_PRECISION

PINNED = Path(__file__).with_name("listed_rules.json")
WINDOW = {"kernel_size": [3, 2], "stride": 2, "padding": 1}
ONNX_WINDOW = {"kernel_shape": [3, 2], "strides": [2, 3]}
CALLS = [
    ("reflection_pad2d", (1, 4, 5), {"padding": [-2, 4, 2, 1]}),
    ("replication_pad1d", (1, 4), {"padding": [2, 3]}),
    ("circular_pad1d", (1, 5), {"padding": [-1, 2]}),
    ("onnx_pad", (2, 6), {"pads": [1, -3, 0, 2], "mode": "reflect"}),
    ("onnx_pad", (6,), {"pads": [-2, 3], "mode": "wrap"}),
    ("max_pool2d", (2, 2, 7, 5), WINDOW | {"dilation": [2, 1], "ceil_mode": True}),
    ("tf_max_pool", (1, 5, 4, 1), {"ksize": [3, 2], "strides": [2, 2], "padding": "VALID"}),
    ("max_pool1d", (1, 300), {"kernel_size": 100}),
    (
        "onnx_max_pool",
        (2, 2, 6, 7),
        ONNX_WINDOW | {"auto_pad": "SAME_LOWER", "dilations": [2, 2], "storage_order": True},
    ),
    ("onnx_average_pool", (1, 1, 8, 9), ONNX_WINDOW | {"auto_pad": "VALID", "ceil_mode": True}),
    ("onnx_average_pool", (1, 1, 6), {"kernel_shape": [5], "strides": [4], "ceil_mode": True}),
    ("tf_avg_pool", (1, 6, 10, 1), {"ksize": [3, 2], "strides": [2, 5], "padding": "SAME"}),
    ("avg_pool2d", (1, 6, 5), WINDOW | {"ceil_mode": True}),
    ("avg_pool2d", (1, 6, 5), WINDOW | {"count_include_pad": False}),
    ("adaptive_avg_pool2d", (1, 7, 6), {"output_size": [4, 3]}),
    ("adaptive_avg_pool1d", (1, 26), {"output_size": [22]}),
    ("upsample_nearest2d", (1, 1, 20, 26), {"output_size": [48, 22]}),
    ("upsample_nearest2d", (1, 1, 2, 14), {"output_size": [4, 46], "scales": [2.4, 3.3]}),
    ("upsample_nearest_exact2d", (1, 1, 40, 2), {"output_size": [12, 41]}),
    ("upsample_nearest_exact2d", (1, 1, 3, 14), {"output_size": [7, 23]}),
    ("tf_resize_nearest", (1, 6, 26, 1), {"size": [3, 22], "align_corners": True}),
    ("tf_resize_nearest", (1, 26, 7, 1), {"size": [22, 3]}),
    ("tf_resize_nearest", (1, 5, 7, 1), {"size": [3, 4], "half_pixel_centers": True}),
    ("upsample_linear1d", (1, 1, 3), {"output_size": [7]}),
    ("upsample_bilinear2d", (1, 1, 4, 3), {"output_size": [1, 5], "align_corners": True}),
    ("upsample_bicubic2d", (1, 1, 4, 3), {"output_size": [1, 7]}),
    ("upsample_bilinear2d_aa", (1, 1, 7, 3), {"output_size": [3, 5]}),
    ("pixel_shuffle", (8, 2, 1), {"upscale_factor": 2}),
    ("channel_shuffle", (1, 6, 1), {"groups": 2}),
    ("tf_space_to_depth", (1, 2, 4, 2), {"block_size": 2}),
    ("roll", (5,), {"shifts": [2]}),
    ("im2col", (2, 3, 4), {"kernel_size": [2, 3]}),
    ("onnx_col2im", (1, 4, 3), {"image_shape": [5], "block_shape": [2], "dilations": [2]}),
    ("space_to_batch_nd", (2, 3, 6), {"block_shape": [2, 3], "paddings": [[1, 0], [0, 0]]}),
    ("batch_to_space_nd", (12, 2, 2), {"block_shape": [2, 3], "crops": [[1, 0], [0, 1]]}),
]
CASES = [
    case_of(BUILT_IN_OPS[op], [np.float32(np.arange(np.prod(shape)) * 389 % 1009).reshape(shape)], params)
    for op, shape, params in CALLS
]
# As shares of the oracle's own width. They were measured with version 1.0.
WIDTHS = [
    ("edge-taps-zero", "upsample_bilinear2d", {"output_size": [9, 5]}, 1.02),
    ("edge-taps-mirrored", "upsample_bicubic2d", {"output_size": [9, 5]}, 0.95),
    ("extrapolates", "upsample_bilinear2d", {"output_size": [9, 5]}, 2.07),
    ("sample-held-inside", "upsample_bicubic2d", {"output_size": [9, 5]}, 1.00),
    ("half-pixel-with-corners", "upsample_bilinear2d", {"output_size": [9, 5], "align_corners": True}, 0.93),
    ("lone-output-at-zero", "upsample_bilinear2d", {"output_size": [1, 5]}, 0.38),
]


def _in_words(results):
    """Elements that may hold anything are left out. A third is added, so that no value lies on a tie."""
    words = []
    for answer in results.values():
        open_elements = getattr(answer, "marks", getattr(answer, "free", None))
        values = np.where(open_elements, 0, real_parts(answer.typical(), answer.dtype))
        words.append((answer.shape, np.round(values + 1 / 3e3, 1).tolist()))
    return repr(words)


def digest(model):
    """Returns a digest of the wrong results that a model predicts, or None if it predicts none."""
    wrong = [
        sorted({*map(_in_words, model.predictions(case))} - {_in_words(expected(case))})
        for case in CASES
        if model.applies(case.op)
    ]
    return hashlib.sha256(repr(list(filter(None, wrong))).encode()).hexdigest()[:8] if any(wrong) else None


def test_each_listed_rule_predicts_what_its_id_has_always_meant():
    pinned = json.loads(PINNED.read_text())
    assert {id: digest(FAULT_MODELS[id]) for id in pinned} == pinned


@pytest.mark.parametrize(("id", "op", "params", "share"), WIDTHS)
def test_a_model_of_an_interpolation_keeps_the_width_of_its_intervals(id, op, params, share):
    case = case_of(BUILT_IN_OPS[op], [np.float32(np.arange(21) * 389 % 1009).reshape(1, 1, 7, 3)], params)
    ours, right = (
        each["output"].interval(DEFAULT_PRECISION)[1].sum()
        for each in (next(FAULT_MODELS[id].predictions(case)), expected(case))
    )
    assert ours / right == pytest.approx(share, abs=0.02)


def test_a_window_that_runs_on_may_give_anything_for_a_nan_that_onnx_leaves_open():
    input = np.float32([[[[1, 2], [np.nan, 3]]]])
    case = case_of(BUILT_IN_OPS["onnx_max_pool"], [input], {"kernel_shape": [1, 2], "pads": [0, 0, 0, 1]})
    (predicted,) = FAULT_MODELS["window-runs-on"].predictions(case)
    assert predicted["output"].free.tolist() == [False, True, True, False]
