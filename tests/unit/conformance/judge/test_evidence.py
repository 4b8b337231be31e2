"""A lone result passes only if a wrong one would have been caught."""

import json

import numpy as np
import pytest
from hypothesis import given, settings

import opconform
from opconform.conformance.cli import main


def _lone_calls(seed):
    """Calls whose results some excuse leaves open, each with its declared precision and its noise."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return random.standard_normal(shape).astype("f")

    wild = normal(1, 1, 8, 8)
    wild[0, 0, *random.integers(0, 8, 2)] = np.inf
    overhanging = {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": True, "count_include_pad": True}
    return [
        ("adaptive_avg_pool2d", [normal(1, 2, 384, 384)], {"output_size": 1}, {}, 0),
        ("adaptive_avg_pool1d", [normal(1, 4, 600)], {"output_size": 1}, {"accumulate": "bfloat16"}, 0),
        ("upsample_linear1d", [normal(1, 1, 300)], {"output_size": 200}, {"coordinates": "bfloat16"}, 0),
        ("upsample_linear1d", [normal(1, 1, 3000)], {"output_size": 20}, {"coordinates": "bfloat16"}, 0),
        ("avg_pool2d", [wild], {"kernel_size": 2}, {}, 0),
        ("avg_pool2d", [wild], {"kernel_size": 2}, {"non_finite": "plane"}, 0),
        ("avg_pool2d", [np.abs(normal(1, 1, 4, 4)) % 1 * 1e38 + np.float32(2e38)], {"kernel_size": 2}, {}, 0),
        ("onnx_average_pool", [normal(1, 1, 5, 5)], overhanging, {}, 0),
        ("max_pool2d", [normal(1, 1, 4, 4) * 1e-8], {"kernel_size": 2}, {}, 1e-6),
        ("grid_sample2d_backward", [normal(1, 1, 2, 2), normal(1, 1, 3, 3), normal(1, 2, 2, 2) / 2], {}, {}, 1e-6),
    ]


@pytest.mark.parametrize("seed", [11, 12])
def test_no_excuse_hides_a_spoiler_from_a_lone_verdict(tmp_path_factory, seed):
    """A dump cannot show a stray write or a changed input, so those are for a run alone."""
    folder = tmp_path_factory.mktemp("dumps")
    for op, tensors, params, precision, noise in _lone_calls(seed):
        right = opconform.evaluate(op, *tensors, **params)
        first = right[0] if isinstance(right, tuple) else right
        spoiled = [first] if op.endswith("backward") else [np.zeros_like(first), np.full_like(first, np.nan), -first]
        for result in spoiled:
            with pytest.raises(AssertionError):
                opconform.assert_conforms(op, *tensors, result=result, precision=precision, **params)
            for name, array in zip(("output", "first", "input", "grid"), (result, *tensors), strict=False):
                np.save(folder / name, array)
            words = ["compare", "--op", op, "--params", json.dumps(params), "--precision", json.dumps(precision)]
            words += ["--input", f"{folder}/first.npy", "--output", f"{folder}/output.npy", "--noise", str(noise)]
            words += [f"--tensor={name}={folder}/{name}.npy" for name in ("input", "grid")[: len(tensors) - 1]]
            assert main(words) in (1, 5), (op, precision)


@pytest.mark.parametrize(
    "input",
    [np.zeros((1, 2, 4)), np.full((1, 2, 4), np.nan), np.zeros((0, 2, 4)), np.tile([1.0, -1], (1, 2, 2))],
    ids=["zeros", "NaN", "empty", "cancelling"],
)
def test_a_right_zero_nan_or_empty_result_is_no_obstacle(input):
    input = input.astype("f")
    result = input.reshape(len(input), 2, 2, 2).mean(-1)
    opconform.assert_conforms("avg_pool1d", input, result=result, kernel_size=2)
    if input.size:
        with pytest.raises(AssertionError, match="wrong"):
            opconform.assert_conforms("avg_pool1d", input, result=np.ones_like(result), kernel_size=2)


def test_a_lone_result_says_why_it_is_inconclusive():
    input = np.random.default_rng(0).standard_normal((1, 2, 512, 512)).astype("f")
    with pytest.raises(AssertionError, match=r"INCONCLUSIVE.* 2 of 2 elements of output"):
        opconform.assert_conforms("adaptive_avg_pool2d", input, result=input.mean((2, 3), keepdims=True), output_size=1)
    positive = np.abs(input)
    opconform.assert_conforms(
        "adaptive_avg_pool2d", positive, result=positive.mean((2, 3), keepdims=True), output_size=1
    )


def test_a_result_may_be_left_out_by_name():
    tensors = np.ones((1, 1, 1, 1), "f"), np.arange(4, dtype="f").reshape(1, 1, 2, 2), np.zeros((1, 1, 1, 2), "f")
    _, of_grid = opconform.evaluate("grid_sample2d_backward", *tensors)
    opconform.assert_conforms("grid_sample2d_backward", *tensors, result={"grad_grid": of_grid})
    with pytest.raises(AssertionError, match=r"INCONCLUSIVE.*grad_input was not given"):
        opconform.assert_conforms("grid_sample2d_backward", *tensors, result=(None, of_grid))
    with pytest.raises(AssertionError, match="grad_grid"):
        opconform.assert_conforms("grid_sample2d_backward", *tensors, result={"grad_grid": -of_grid})


@settings(max_examples=60)
@given(opconform.strategies.calls("*avg_pool1d*", dtypes=["float32", "float16"]))
def test_the_strategies_draw_only_conclusive_calls(call):
    result = opconform.evaluate(call.op, *call.tensors, **call.params)
    opconform.assert_conforms(call.op, *call.tensors, result=result, **call.params)


def _conforms(op, *tensors, **keywords):
    try:
        opconform.assert_conforms(op, *tensors, **keywords)
    except AssertionError as error:
        return str(error)
    return "conforms"


def test_a_nan_reaches_only_the_outputs_that_read_it_unless_that_is_declared():
    input = np.arange(1, 25, dtype="f").reshape(1, 3, 8)
    input[0, 0, 0] = np.nan
    result = input.reshape(1, 3, 4, 2).mean(-1)
    result[0, 0] = np.nan
    assert "reaches outputs of its plane" in _conforms("avg_pool1d", input, result=result, kernel_size=2)
    plane = {"precision": {"non_finite": "plane"}, "kernel_size": 2}
    assert _conforms("avg_pool1d", input, result=result, **plane) == "conforms"
    result[0, 1, 0] = np.nan
    assert "output[0, 1, 0] is nan" in _conforms("avg_pool1d", input, result=result, **plane)


def test_a_tap_of_no_weight_in_the_padding_or_beside_an_edge_may_count_as_read():
    input, grid = np.array([[[[np.nan, 1, 2, 3]]]], "f"), np.array([[[[-3, 0], [0.75, 0], [0.75, 0]]]], "f")
    for outside in (0, np.nan):
        assert _conforms("grid_sample2d", input, grid, result=np.array([[[[outside, 3, 3]]]], "f")) == "conforms"
    input = np.array([[[[1, np.nan, 3, 4]]]], "f")
    for first in (1, np.nan):
        result = np.array([[[[first, *[np.nan] * 4, 3.25, 3.75, 4]]]], "f")
        assert _conforms("onnx_resize", input, result=result, scales=[1, 1, 1, 2], mode="linear") == "conforms"


def test_a_float64_resize_needs_float64_coordinates_unless_that_is_declared():
    input = np.random.default_rng(0).standard_normal((1, 1, 7))
    at = np.clip((np.arange(17, dtype="f") + 0.5) * (np.float32(7) / np.float32(17)) - 0.5, 0, 6)
    call = {"result": np.interp(at, np.arange(7), input[0, 0])[None, None], "output_size": 17}
    assert "float32" in _conforms("upsample_linear1d", input, **call).partition("\n")[0]
    assert _conforms("upsample_linear1d", input, precision={"coordinates": "float32"}, **call) == "conforms"


def test_the_gradient_of_a_grid_is_nan_where_a_term_is():
    input = np.array([[[[np.nan, 1], [2, 3]]]], "f")
    tensors = np.ones((1, 1, 1, 1), "f"), input, np.full((1, 1, 1, 2), 0.125, "f")
    of_input, of_grid = opconform.evaluate("grid_sample2d_backward", *tensors)
    assert np.isnan(of_grid).all()
    assert _conforms("grid_sample2d_backward", *tensors, result=(of_input, of_grid)) == "conforms"
    finite = opconform.evaluate("grid_sample2d_backward", tensors[0], np.nan_to_num(input), tensors[2])[1]
    assert "grad_grid[0, 0, 0, 0] is" in _conforms("grid_sample2d_backward", *tensors, result=(of_input, finite))
