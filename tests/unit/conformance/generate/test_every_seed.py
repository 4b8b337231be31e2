"""What one seed finds, every seed finds."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from support.cases import everything
from support.paths import ROOT

import opconform
from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.facts import fact
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.known import match_known
from opconform.conformance.diagnose.known.files import shipped
from opconform.conformance.generate.streams import Stream
from opconform.conformance.judge.verdict import Outcome, Standard, tried
from opconform.conformance.run.batches import Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS


def _cases(op, seed, streams):
    capabilities = everything(op)
    batches = (each for each in batches_for(op, capabilities, Settings(seed=seed)) if each.stream in streams)
    return [spec.case for batch in batches for _, spec in batch.scan(capabilities.ops[op], Cursor(), Counter())]


def _is_scaled_to_its_own_size(case):
    return fact(case, "scaled") and case.shape == case.output_shape and fact(case, "strides") == "channels_last"


@pytest.mark.parametrize(
    ("op", "is_the_edge"),
    [
        ("channel_shuffle_backward", lambda case: not case.violation and case.shape[1] == 0),
        ("adaptive_max_pool2d", lambda case: len(case.shape) == 3 and case.shape[0] == 0),
        ("max_unpool2d", lambda case: len(case.shape) == 3 and case.shape[0] == 0),
        ("upsample_nearest3d", lambda case: not case.violation and _is_scaled_to_its_own_size(case)),
        ("upsample_bicubic2d", lambda case: not case.violation and case.output_shape[-1] == 1),
        ("col2im", lambda case: max(case.params["dilation"]) > 2**31),
        ("reflection_pad3d_backward", lambda case: max(case.params["padding"]) == 2**63 - 1),
        ("reflection_pad1d", lambda case: case.shape and case.params["padding"][1] == case.shape[-1] > 0),
        ("reflection_pad1d", lambda case: not case.violation and case.params["padding"][1] == case.shape[-1] - 1),
        ("constant_pad_nd", lambda case: case.dtype.name == "int64" and case.params["value"] == 2**63 - 1),
    ],
)
def test_an_edge_is_among_the_cases_that_every_seed_has(op, is_the_edge):
    one, other = (_cases(OPS[op], seed, (Stream.EDGES, Stream.INVALID_EDGES)) for seed in (1, 94718436))
    assert [case.specialization for case in one] == [case.specialization for case in other]
    assert any(map(is_the_edge, one))


@pytest.mark.parametrize("seed", range(4))
def test_each_fast_path_meets_a_channel_tail_at_an_odd_width(seed):
    op = OPS["max_pool2d"]
    met = {
        (case.dtype, fact(case, "strides"))
        for case in _cases(op, seed, [Stream.USUAL])
        if [case.params[name][0] for name in ("kernel_size", "stride", "padding")] == [3, 2, 1]
        and case.shape[-1] % 2
        and case.shape[1] > 8
        and case.shape[1] % 8
    }
    assert met >= {(dtype, strides) for dtype in op.dtypes for strides in ("contiguous", "channels_last")}


def _soak(project, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / "soak.py", "--profile", "quick", "--jobs", "1", "--seeds", "2"]
    done = subprocess.run([*command, *arguments], cwd=project.path, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_a_soak_lists_the_red_seeds(project):
    status, said = _soak(project, "--backend", project.backend("output[...] = 1"))
    assert (status, "green on 0 of 2 seeds" in said, "such as --seed" in said) == (1, True, True)
    status, said = _soak(project, "--backend", project.backend())
    assert (status, "green on 2 of 2 seeds" in said, "red on" in said) == (0, True, False)


def test_two_known_faults_in_one_call_are_excused_and_a_third_is_not():
    """OpenVINO ignores `antialias`, and also copies an axis that keeps its size."""
    op, input = OPS["onnx_resize"], np.arange(12, dtype="f").reshape(1, 1, 3, 4) ** 2
    case = case_of(op, [input], {"scales": [1, 1, 1.2, 0.5], "mode": "linear", "antialias": True})
    both = opconform.evaluate(op.name, input, scales=[1, 1, 1, 0.5], mode="linear")
    for result, is_excused in ((both, True), (both * np.float32(1.01), False)):
        trial = tried(case, Outcome({"output": from_numpy(result)}), Standard())
        assert (trial.verdict.fails, bool(match_known(shipped("openvino"), trial, Standard()))) == (True, is_excused)


@pytest.mark.parametrize("seed", [99, 2417, 5, 6])
def test_a_quick_run_crops_both_sides_of_an_axis(seed):
    op = OPS["replication_pad1d"]
    capabilities = everything(op)
    batch = next(batches_for(op, capabilities, Settings(seed=seed, profile="quick")))
    specs = batch.scan(capabilities.ops[op], Cursor(), Counter())
    assert any(max(spec.case.params["padding"]) < 0 and spec.case.size for _, spec in specs)


def test_a_mark_excuses_only_the_samples_that_it_covers():
    """PyTorch's offsets wrap round in 16 bits, which spoils the last row of this image and not the first."""
    input, grid = np.ones((1, 1, 200, 200), "float16"), np.float16([[[[-1, -1], [-1, 1]]]])
    case = case_of(OPS["grid_sample2d"], [input, grid], {"mode": "nearest", "align_corners": True})
    for values, is_excused in (([1, 5], True), ([5, 1], False)):
        trial = tried(case, Outcome({"output": from_numpy(np.float16([[[values]]]))}), Standard())
        assert bool(match_known(shipped("torch-cpu"), trial, Standard())) == is_excused
