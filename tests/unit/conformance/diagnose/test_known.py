"""A known divergence excuses its own fault and no other."""

import numpy as np
import pytest

import opconform
from opconform.conformance.core.arrays import cast, from_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.known import match_known
from opconform.conformance.diagnose.known.files import shipped
from opconform.conformance.judge.verdict import Outcome, Standard, tried
from opconform.oracle import DTYPES, OPS

NAN = float("nan")


def test_two_known_faults_in_one_call_are_excused_and_a_third_is_not():
    """OpenVINO ignores `antialias`, and also copies an axis that keeps its size."""
    op, input = OPS["onnx_resize"], np.arange(12, dtype="f").reshape(1, 1, 3, 4) ** 2
    case = case_of(op, [input], {"scales": [1, 1, 1.2, 0.5], "mode": "linear", "antialias": True})
    both = opconform.evaluate(op.name, input, scales=[1, 1, 1, 0.5], mode="linear")
    for result, is_excused in ((both, True), (both * np.float32(1.01), False)):
        trial = tried(case, Outcome({"output": from_numpy(result)}), Standard())
        assert (trial.verdict.fails, bool(match_known(shipped("openvino"), trial, Standard()))) == (True, is_excused)


def test_a_mark_excuses_only_the_samples_that_it_covers():
    """PyTorch's offsets wrap round in 16 bits, which spoils the last row of this image and not the first."""
    input, grid = np.ones((1, 1, 200, 200), "float16"), np.float16([[[[-1, -1], [-1, 1]]]])
    case = case_of(OPS["grid_sample2d"], [input, grid], {"mode": "nearest", "align_corners": True})
    for values, is_excused in (([1, 5], True), ([5, 1], False)):
        trial = tried(case, Outcome({"output": from_numpy(np.float16([[[values]]]))}), Standard())
        assert bool(match_known(shipped("torch-cpu"), trial, Standard())) == is_excused


def _is_excused(backend, case, result):
    trial = tried(case, Outcome({case.op.results[0]: from_numpy(result)}), Standard())
    assert trial.verdict.fails
    return bool(match_known(shipped(backend), trial, Standard()))


@pytest.mark.parametrize(("scale", "spoil"), [(2e-308, 1), (2e-308, 8), (2e-308, np.nan), (1, 1), (1, 0), (1, -1)])
def test_two_known_faults_may_meet_in_one_element_and_hide_no_third(scale, spoil):
    """JAX sends a gradient on a tie to the other pixel, and flushes the subnormals among the terms."""
    gradient = np.resize([0.9, 1.3, 1.7], (1, 1, 81)) * scale
    gradient[..., 0] = 1e-310
    case = case_of(
        OPS["upsample_nearest_exact1d_backward"], [gradient], {"input_shape": [1, 1, 44], "output_size": [81]}
    )
    targets = ((2 * np.arange(81) + 1) * 44) // (2 * 81)
    flushed = np.where(gradient < np.finfo(float).tiny, 0, gradient)
    both = np.bincount(targets, flushed.ravel()).reshape(1, 1, 44)
    assert _is_excused("jax", case, both * spoil) == (spoil == 1)


def test_a_mark_of_the_padding_excuses_no_window_that_reads_the_input():
    case = case_of(OPS["onnx_conv"], [np.float32([[[1, 2]]]), np.float32([[[1, 1]]])], {"pads": [2, 0]})
    assert _is_excused("openvino", case, np.float32([[[9, 1, 3]]]))
    assert not _is_excused("openvino", case, np.float32([[[9, 9, 3]]]))


# The backend, the op, its operands and parameters, a result that a mark excuses, and one with another element wrong.
MARKED = [
    ("openvino", "softmax", [[[NAN, 0], [0, 0]]], {"dim": 1}, [[NAN, 0], [0.5, 0.5]], [[NAN, 0], [0.5, 0]]),
    ("jax", "silu_backward", [[1e38, 2], [100, 0]], {}, [NAN, 1], [NAN, NAN]),
    (
        "tensorflow",
        "reduce_var_backward",
        [[2e38, 1], [[1, -1]] * 2],
        {"dim": [1], "correction": 0},
        [[NAN, NAN], [1, -1]],
        [[NAN, NAN], [1, 1]],
    ),
]


@pytest.mark.parametrize(("backend", "op", "operands", "params", "excused", "spoiled"), MARKED)
def test_a_mark_on_a_formula_excuses_no_other_element(backend, op, operands, params, excused, spoiled):
    case = case_of(OPS[op], list(map(np.float32, operands)), params)
    assert _is_excused(backend, case, np.float32(excused))
    assert not _is_excused(backend, case, np.float32(spoiled))


def test_pairs_of_products_may_saturate_within_each_tap():
    """Of three channels, the second tap's first two are a pair only if each tap starts a new one."""
    weight = np.int8([[[0, 127], [0, 127], [0, 0]]])
    grids = {"x_scale": 1, "w_scale": [1], "y_scale": 512, "y_zero_point": 0}
    case = case_of(OPS["onnx_qlinear_conv"], [np.full((1, 3, 2), 255, np.uint8), weight], grids)
    assert _is_excused("openvino", case, np.uint8([[[64]]]))
    assert not _is_excused("openvino", case, np.uint8([[[65]]]))


@pytest.mark.parametrize(
    ("stride", "grad_input", "grad_bias", "is_excused"),
    [(2, [NAN, NAN], 3, True), (2, [7, NAN], 3, False), (2, [NAN, NAN], 4, False), (1, [NAN, NAN], 3, False)],
)
def test_each_gradient_of_a_product_needs_its_own_excuse(stride, grad_input, grad_bias, is_excused):
    """With AVX-512, PyTorch leaks a NaN into one gradient, and at a stride of 2 leaves part of another unwritten."""
    gradient, input, weight = [[[3]]], [[[1], [2]]], [[[1, 1, 1], [1, NAN, 1]]]
    results = {"grad_input": np.reshape(grad_input, (1, 2, 1)), "grad_weight": [[[9, 3, 0], [0, 6, 0]]]}
    results["grad_bias"] = [grad_bias]

    def tensor(values):
        return cast(from_numpy(np.float32(values)), DTYPES["bfloat16"])

    op = OPS["conv1d_backward"]
    operands = dict(zip(op.tensors, map(tensor, (gradient, input, weight)), strict=True))
    case = Case(op, op.normalize({"stride": stride, "padding": 1}), operands)
    trial = tried(case, Outcome({name: tensor(each) for name, each in results.items()}), Standard())
    assert bool(match_known(shipped("torch-cpu"), trial, Standard())) == is_excused
