"""Ops that a user defines by a NumPy function."""

import json
import shutil
import subprocess
import sys

import pytest
from support.paths import ROOT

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
    repro = subprocess.run(
        [sys.executable, f"out/{finding['repro']}"], cwd=project.path, capture_output=True, text=True
    )
    assert "AssertionError" in repro.stderr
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
