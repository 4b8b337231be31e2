"""A known divergence excuses its own fault and no other."""

import numpy as np

import opconform
from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.known import match_known
from opconform.conformance.diagnose.known.files import shipped
from opconform.conformance.judge.verdict import Outcome, Standard, tried
from opconform.oracle import OPS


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
