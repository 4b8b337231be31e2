"""Each constraint, just inside and just outside."""

import math

import numpy as np
import pytest

from opconform import InvalidCase, evaluate
from opconform.oracle import DTYPES, OPS, Tensor

TOP = 2**63 - 1
POOL = {"ksize": 1, "strides": 1, "padding": "SAME"}
WINDOW = {"kernel_shape": [2], "dilations": [3]}


@pytest.mark.parametrize(
    ("op", "shape", "valid", "invalid"),
    [
        ("constant_pad_nd", [3], {"pad": [TOP - 4, 1]}, {"pad": [TOP - 4, 2]}),
        ("replication_pad1d", [1, 3], {"padding": [TOP - 4, 1]}, {"padding": [TOP - 4, 2]}),
        ("onnx_pad", [3], {"pads": [TOP - 4, 1]}, {"pads": [TOP - 4, 2]}),
        ("onnx_pad", [3], {"pads": [-1, -2]}, {"pads": [-2, -2]}),
        ("onnx_pad", [3], {"pads": [1, -2], "mode": "edge"}, {"pads": [1, -3], "mode": "edge"}),
        ("onnx_pad", [3], {"pads": [-1, 1], "mode": "reflect"}, {"pads": [-1, 2], "mode": "reflect"}),
        ("onnx_pad", [3], {"pads": [-3, 0], "mode": "wrap"}, {"pads": [-3, 1], "mode": "wrap"}),
        ("onnx_pad", [3, 3], {"pads": [0] * 4, "axes": [-2, 1]}, {"pads": [0] * 4, "axes": [1, 2]}),
        ("onnx_resize", [0, 2], {"sizes": [0, 3]}, {"sizes": [1, 3]}),
        ("onnx_max_pool", [1, 1, 3], WINDOW | {"pads": [1, 1]}, WINDOW | {"pads": [-1, 3]}),
        ("onnx_max_pool", [1, 1, 2], WINDOW | {"pads": [2, 0]}, WINDOW | {"pads": [2, 2]}),
        ("onnx_max_pool", [1, 1, 2], {"kernel_shape": [1]}, {"kernel_shape": [1], "pads": [0, 1]}),
        ("tf_max_pool", [1] * 4, POOL | {"clamp": [2, 2]}, POOL | {"clamp": [2, 1]}),
        ("tf_max_pool", [1] * 4, POOL | {"clamp": [0, math.inf]}, POOL | {"clamp": [0, 1.5]}),
        ("tf_max_pool", [1] * 4, POOL | {"clamp": [0, 1e40]}, POOL | {"clamp": [0, math.nan]}),
        ("onnx_resize", [2], {"scales": [2], "cubic_coeff_a": -1}, {"scales": [2], "cubic_coeff_a": math.inf}),
        ("onnx_resize", [2], {"scales": [2], "roi": []}, {"scales": [2], "cubic_coeff_a": "1"}),
        ("onnx_resize", [2], {"scales": [1e-3]}, {"scales": [0]}),
        ("max_pool1d", [1, 2], {"kernel_size": np.int8(1), "stride": []}, {"kernel_size": True}),
        ("max_pool1d", [1, 2], {"kernel_size": [np.int8(1)]}, {"kernel_size": [1.5]}),
        ("tf_pad", [2], {"paddings": [[0, 1]]}, {"paddings": [[0, 1, 1]]}),
    ],
)
def test_a_constraint_holds_just_up_to_its_edge(op, shape, valid, invalid):
    inputs = {"input": Tensor(DTYPES["int8"], tuple(shape), b"")}
    assert OPS[op].plan(inputs, OPS[op].normalize(valid))
    with pytest.raises(InvalidCase):
        OPS[op].plan(inputs, OPS[op].normalize(invalid))


def test_an_index_has_to_lie_within_its_plane():
    call = "max_unpool2d", np.float32([[[1, 2]]])
    assert evaluate(*call, np.int64([[[0, 2]]]), output_size=[1, 3]).tolist() == [[[1, 0, 2]]]
    with pytest.raises(InvalidCase):
        evaluate(*call, np.int64([[[0, 3]]]), output_size=[1, 3])
