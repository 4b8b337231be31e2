"""PyTorch's ops that move or select elements: worked examples, refusals, and the laws that relate them."""

import math

import numpy as np
import pytest
from hypothesis import given

import opconform
from opconform import evaluate
from opconform.oracle import OPS

nan, inf = math.nan, math.inf


@pytest.mark.parametrize(
    ("op", "values", "params", "expected"),
    [
        ("replication_pad1d", [[1, 2, 3]], {"padding": [-4, 3]}, [[3, 3]]),
        ("reflection_pad1d", [[1, 2, 3]], {"padding": [2, 1]}, [[3, 2, 1, 2, 3, 2]]),
        ("circular_pad1d", [[1, 2, 3, 4]], {"padding": [-1, 2]}, [[2, 3, 4, 2, 3]]),
        ("constant_pad_nd", [1, 2, 3], {"pad": [-1, 2], "value": 9}, [2, 3, 9, 9]),
        ("constant_pad_nd", [1, 2], {"pad": [-1, -1]}, []),
        ("space_to_batch_nd", [[1, 2, 3]], {"block_shape": [2], "paddings": [[0, 1]]}, [[1, 3], [2, 0]]),
        ("batch_to_space_nd", [[1, 3], [2, 0]], {"block_shape": [2], "crops": [[0, 1]]}, [[1, 2, 3]]),
        ("upsample_nearest_exact2d", [[[[1, 2]]]], {"output_size": [1, 1]}, [[[[2]]]]),
        ("replication_pad1d_backward", [[1, 2, 4, 8]], {"input_shape": [1, 2], "padding": [2, 0]}, [[7, 8]]),
    ],
)
def test_worked_examples(op, values, params, expected):
    assert evaluate(op, np.float32(values), **params).tolist() == expected


@pytest.mark.parametrize(
    ("window", "index"),
    [([1, 3, 3], 1), ([-0.0, 0.0], 0), ([0.0, -0.0], 0), ([nan, 5, nan, 7], 2), ([-inf, -inf], 0), ([1e-45, 3e-45], 1)],
)
def test_which_tap_wins(window, index):
    x = np.float32([window])
    output, indices = evaluate("max_pool1d", x, kernel_size=len(window))
    assert (indices.item(), output.tobytes()) == (index, x[0, index].tobytes())


def test_nearest_rounds_in_float32():
    assert evaluate("upsample_nearest2d", np.arange(26).reshape(1, 1, 1, 26), output_size=[1, 22])[0, 0, 0, 11] == 12


@pytest.mark.parametrize(
    ("op", "shape", "params", "constraint"),
    [
        ("replication_pad2d", [1, 0, 2, 2], {"padding": [0] * 4}, "C2"),
        ("replication_pad1d", [1, 3], {"padding": [2**63 - 1] * 2}, "C4"),
        ("constant_pad_nd", [2], {"pad": [-3, 4]}, "C2"),
        ("constant_pad_nd", [2], {"pad": [1, 0], "value": 1e39}, "C3"),
        ("max_pool2d", [1, 2, 1, 1], {"kernel_size": [1, 2], "stride": 1, "padding": [0, 1], "dilation": [1, 2]}, "C6"),
        ("replication_pad1d_backward", [1, 3], {"input_shape": [1, 3], "padding": [1, 0]}, "G1"),
    ],
)
def test_a_refusal_names_its_constraint(op, shape, params, constraint):
    with pytest.raises(opconform.InvalidCase, match=constraint) as raised:
        evaluate(op, np.zeros(shape, "float32"), **params)
    assert OPS[op].constraints[constraint].text in str(raised.value)


@given(opconform.strategies.calls("space_to_batch_nd"))
def test_batch_to_space_undoes_space_to_batch(call):
    dealt = evaluate(call.op, *call.tensors, **call.params)
    back = evaluate("batch_to_space_nd", dealt, block_shape=call.params["block_shape"], crops=call.params["paddings"])
    assert (back.shape, back.tobytes()) == (call.tensors[0].shape, call.tensors[0].tobytes())


@given(opconform.strategies.calls("*_pad?d"))
def test_cropping_undoes_padding(call):
    padding = [max(n, 0) for n in call.params["padding"]]
    back = evaluate("constant_pad_nd", evaluate(call.op, *call.tensors, padding=padding), pad=[-n for n in padding])
    assert back.tobytes() == call.tensors[0].tobytes()
