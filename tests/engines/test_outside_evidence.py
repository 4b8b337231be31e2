"""The oracle against samples and answers that come from elsewhere."""

import math
from collections import Counter

import numpy as np
import pytest

import opconform
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.tools.score.baselines import BASELINES, onnx_node_tests, opinfo_samples
from opconform.oracle import OPS


def test_the_opinfo_baseline_has_valid_cases_of_every_formula_in_both_layouts():
    pytest.importorskip("torch")
    ops = [op for op in OPS.values() if op.is_formula]
    cases = BASELINES["opinfo"].cases(ops)
    assert not any(case.violation for case in cases)
    assert {case.op for case in cases if case.layouts} == {case.op for case in cases if not case.layouts} == set(ops)
    assert {case.params["correction"] for case in cases if case.op.name == "reduce_var"} >= {0, 1, 1.3, 2}


def test_pytorch_s_opinfo_samples():
    torch = pytest.importorskip("torch")
    checked, differing = Counter(), Counter()
    for info, sample in opinfo_samples({"float32": 13}):
        with opconform.record() as recording:
            result = info(sample.input, *sample.args, **sample.kwargs)
            output, *indices = result if isinstance(result, tuple) else (result,)
            (gradient,) = torch.autograd.grad(output, sample.input, torch.randn_like(output))
        for number, case in enumerate(recording._cases()[:2]):
            if number and not case.op.is_backward:
                continue  # autograd runs some gradients as another forward call
            theirs = (gradient,) if case.op.is_backward else (output, *indices)
            if any(each.numel() != math.prod(case.result_shape) for each in theirs):
                continue  # the sample is a composition, of which this call is one step
            shaped = {
                name: each.detach().reshape(case.result_shape)
                for name, each in zip(case.op.results, theirs, strict=False)
            }
            try:
                opconform.assert_conforms(
                    case.op.name, *map(to_numpy, case.inputs.values()), result=shaped, **case.params
                )
            except AssertionError as error:
                differing[info.full_name, case.op.name, str(error).splitlines()[0].partition(": ")[2]] += 1
            checked[case.op.module.rpartition(".")[2]] += 1
    assert not differing
    assert all(
        checked[family] >= 20
        for family in (
            "edge_pad",
            "constant_pad",
            "upsample",
            "max_pool",
            "interpolate",
            "avg_pool",
            "adaptive_pool",
            "grid_sample",
        )
    ), checked


# These state their outputs to four digits, so they are held to ONNX's own tolerance.
ROUNDED_BY_HAND = {"test_averagepool_2d_ceil_last_window_starts_on_pad", "test_gridsample_bicubic"}


def test_onnx_s_node_tests():
    pytest.importorskip("onnx")
    checked = Counter()
    for name, case, outputs in onnx_node_tests():
        call = case.op.name, *map(to_numpy, case.inputs.values())
        if name in ROUNDED_BY_HAND:
            np.testing.assert_allclose(opconform.evaluate(*call, **case.params), outputs[0], 1e-3, 1e-7)
        else:
            opconform.assert_conforms(*call, result=tuple(outputs), **case.params)
        checked[case.op.name] += 1
    assert set(checked) == {name for name, op in OPS.items() if op.dialect == "onnx"}
    assert checked.total() >= 130


@pytest.mark.parametrize("channels", [1, 6], ids=["per tensor", "per channel"])
@pytest.mark.parametrize(
    ("op", "weight", "params"),
    [
        ("tf_conv2d", (6, 3, 2, 3), {"strides": [2, 1], "padding": "SAME"}),
        ("tf_depthwise_conv2d", (1, 3, 2, 6), {"dilations": [1, 2], "padding": "SAME"}),
        ("tf_transpose_conv", (6, 3, 2, 3), {"strides": [2, 1], "padding": "SAME", "output_shape": [1, 8, 5, 6]}),
        ("tf_fully_connected", (6, 3), {}),
    ],
)
def test_litert_s_reference_kernels_in_int8(op, weight, params, channels):
    """Scales that are powers of two give ties, and large multipliers show a double rounding."""
    litert = pytest.importorskip("opconform.conformance.backends.adapters.litert")
    random = np.random.default_rng(0)
    arrays = [random.integers(-9, 10, shape).astype("i1") for shape in ((1, 4, 5, 3), weight)]
    arrays.append(random.integers(-99, 99, 6).astype("i4"))
    for scales in (2.0 ** -random.integers(1, 4, channels), random.uniform(0.05, 0.7, channels)):
        grids = {"input_scale": 0.5, "weight_scale": np.float32(scales).tolist(), "output_scale": 0.25}
        given = OPS[op].normalize(params | grids | {"input_zero_point": 2, "output_zero_point": -7})
        theirs = litert.WRAPPER(getattr(litert, op), *arrays, **given)
        assert np.array_equal(opconform.evaluate(op, *arrays, **given), theirs)
