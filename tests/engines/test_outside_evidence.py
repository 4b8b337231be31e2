"""The oracle against samples and answers that come from elsewhere."""

import math
from collections import Counter

import numpy as np
import pytest

import opconform
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.tools.score.baselines import onnx_node_tests, opinfo_samples
from opconform.oracle import OPS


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
