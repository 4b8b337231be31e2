"""Ops that a user defines by a NumPy function."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.paths import ROOT

from opconform import InvalidCase, assert_conforms, evaluate, spec
from opconform.conformance.core.own_ops import DefinitionError
from opconform.oracle import OPS

BLUR = """
import numpy as np
from opconform import spec

@spec.weights(rank=3, wide=spec.flag())
def blur(input, *, wide):
    taps = np.array([1, 4, 6, 4, 1] if wide else [1, 1, 1])
    if input.shape[-1] < len(taps):
        raise ValueError("too short")
    return np.lib.stride_tricks.sliding_window_view(input, len(taps), -1) @ (taps / taps.sum())
"""
KERNEL = """
import numpy as np
ARRAYS, DTYPES = "numpy", ["float32"]
def blur(x, *, wide):
    taps = np.float32([1, 4, 6, 4, 1] if {wide} else [1, 1, 1])
    return (np.lib.stride_tricks.sliding_window_view(x, len(taps), -1) * (taps / taps.sum())).sum(-1)
"""


@pytest.fixture(autouse=True)
def _built_in_ops_only():
    before = set(OPS)
    yield
    for name in set(OPS) - before:
        del OPS[name]


def test_a_move_gets_a_backward_and_is_judged_to_the_bit():
    @spec.moves(rank=1, pads=spec.integers(2, 0, 3))
    def repeat_and_pad(input, *, pads):
        return np.pad(np.repeat(input, 2), pads)

    x = np.int8([5, -7])
    assert evaluate("repeat_and_pad", x, pads=[1, 0]).tolist() == [0, 5, 5, -7, -7]
    assert evaluate("repeat_and_pad_backward", np.float32([9, 1, 2, 4, 8]), input_shape=[2], pads=[1, 0]).tolist() == [
        3,
        12,
    ]
    with pytest.raises(AssertionError, match="-0"):
        assert_conforms("repeat_and_pad", np.float32([-0.0]), result=np.float32([0, 0]), pads=[0, 0])
    with pytest.raises(InvalidCase, match="pads"):
        evaluate("repeat_and_pad", x, pads=[4, 0])


@pytest.mark.parametrize("length", [5, 3000])
def test_weights_are_measured_at_any_size(length):
    @spec.weights(rank=2)
    def differences(input):
        return input[:, 2:] / 3 - input[::-1, :-2]

    x = np.random.default_rng(0).standard_normal((31, length)).astype("f")
    assert_conforms("differences", x, result=differences(x))
    with pytest.raises(AssertionError):
        assert_conforms("differences", x, result=differences(x) * np.float32(1 + 2**-18))


@pytest.mark.parametrize(
    ("kind", "function", "said"),
    [
        (spec.moves, lambda x: x + 1, "is no move"),
        (spec.moves, lambda x: np.sort(x), "is no move"),
        (spec.moves, lambda x: np.maximum(x, 0), "is no move"),
        (spec.weights, lambda x: x + 1, "is not linear"),
        (spec.weights, lambda x: np.abs(x), "is not linear"),
        (spec.weights, lambda x: np.clip(x, -50, 50), "is not linear"),
        (spec.weights, lambda x: x[x > 0.5], "depends on the values"),
        (spec.moves, lambda x: [x], "returns list"),
        (spec.moves, lambda x: x[9], r"raises IndexError.*\(line \d+\)"),
    ],
)
def test_a_definition_that_is_not_what_it_claims_is_refused(kind, function, said):
    function.__name__ = "suspect"
    kind(rank=1)(function)
    with pytest.raises(DefinitionError, match=said):
        evaluate("suspect", np.float32(range(8)))


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1", "defines no op"),
        (BLUR.replace("wide=spec.flag()", "wide=True"), "wide must be a spec.integer"),
        (BLUR.replace("*, wide", "*, broad"), "must take the input and then ['wide']"),
        (
            BLUR.replace("< len(taps)", "< len(taps) / (input.shape[1] - 2)"),
            "ZeroDivisionError: division by zero (line 8)",
        ),
        (BLUR.replace("< len(taps)", ">= 0"), "the last: blur breaks C1"),
        (BLUR.replace("return np", "return 1 + np"), "is not linear"),
    ],
    ids=range(6),
)
def test_a_fault_in_the_definition_is_never_the_kernel_s(project, source, said):
    kernel = project.write("kernel.py", KERNEL.format(wide="wide"))
    assert said in project(
        "run", "--spec", project.write("ops.py", source), "--backend", kernel, "--examples", 40, status=2
    )


def test_every_command_knows_a_configured_op(project):
    project.write("opconform.toml", f'peers = false\njobs = 1\nspecs = "{project.write("ops.py", BLUR)}"')
    arguments = (
        "--backend",
        project.write("kernel.py", KERNEL.format(wide="wide and x.shape[-1] < 5")),
        "--examples",
        80,
    )
    (finding,) = project.run(*arguments, status=1)["findings"]
    assert finding["cause_id"] == "as-wide-false"
    assert subprocess.run([sys.executable, f"out/{finding['repro']}"], cwd=project.path, capture_output=True).returncode
    project("accept", "out")
    project("run", *arguments, "--seed", 1)
    assert "(input, wide) -> output" in project("ops", "blur")
    project("export", "--op", "blur*", "--examples", 3, "--format", "npz", "--out", "v")
    assert json.loads(project("compare", "v", "--output", "v/npz", "--json"))["judged"] == 6


def test_an_op_may_be_defined_in_the_test_file_itself(project):
    project.write("kernel.py", KERNEL.format(wide="wide"))
    project.write("test_blur.py", f'{BLUR}\nimport opconform\ntest = opconform.suite("kernel.py", examples=60)')
    done = subprocess.run([sys.executable, "-m", "pytest"], cwd=project.path, capture_output=True, text=True)
    assert "1 passed" in done.stdout


def test_an_op_travels_to_a_dask_cluster(project):
    distributed = pytest.importorskip("distributed")
    for name in ("own_op.py", "own_op_kernel.py"):
        shutil.copy(ROOT / "examples" / name, project.path)
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, dashboard_address=None) as cluster:
        arguments = ("--spec", "own_op.py", "--backend", "own_op_kernel.py", "--examples", 30)
        results = project.run(*arguments, "--scheduler", cluster.scheduler_address, status=1)
    assert [each["cause"] for each in results["findings"]] == ["`shift` has the other sign"]
