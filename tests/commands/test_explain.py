"""`opconform explain`, and causes that are hard to tell apart."""

import json
import shutil

from support.paths import ROOT


def test_explain(project):
    shutil.copy(ROOT / "examples" / "buggy_pool.py", project.path)
    case = {
        "op": "max_pool2d",
        "params": {"kernel_size": 2},
        "inputs": {"input": {"dtype": "float32", "data": [[[1, "nan"], [3, 4]]]}},
    }
    arguments = ("explain", project.write("case.json", case), "--json", "--backend")
    said = json.loads(project(*arguments, "buggy_pool.py", status=1))
    assert (said["conforms"], said["cause"]) == (False, "NaN is ignored")
    assert json.loads(project(*arguments, "oracle"))["conforms"] is True


def test_roundings_that_agree_on_the_smallest_case_are_told_apart(project):
    """From 2 to 55, several ways to the index agree with this one."""
    backend = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"invalid": False}
def upsample_nearest_exact2d(input, *, output_size):
    for axis, size in zip((2, 3), output_size):
        n, half = input.shape[axis], np.float32(0.5)
        shifted = (np.arange(size, dtype="f") + half) * np.float64(np.float32(n) / np.float32(size)) - 0.5
        input = input.take(np.minimum((np.maximum(shifted.astype("f"), 0) + half).astype(int), n - 1), axis)
    return input
"""
    input = {"dtype": "float32", "data": [[[[1], [2]]]]}
    case = {"op": "upsample_nearest_exact2d", "params": {"output_size": [55, 1]}, "inputs": {"input": input}}
    arguments = (project.write("case.json", case), "--json", "--backend", project.write("kernel.py", backend))
    said = json.loads(project("explain", *arguments, status=1))
    assert (said["cause_id"], said["alternatives"]) == ("half-pixel-shifted", [])


def test_a_mix_of_zeros_is_named(project):
    """As Inductor has it: the last zero is returned, so +0 beats -0 in one window and loses in the next."""
    backend = """
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"invalid": False, "nan": False}
def max_pool1d(input, *, kernel_size, stride):
    windows = np.lib.stride_tricks.sliding_window_view(input, kernel_size[0], axis=-1)[..., :: stride[0], :]
    last = kernel_size[0] - 1 - windows[..., ::-1].argmax(-1)
    indices = windows.argmax(-1) + stride[0] * np.arange(windows.shape[-2])
    return np.take_along_axis(windows, last[..., None], -1)[..., 0], indices
"""
    findings = project.run("--backend", project.write("kernel.py", backend), "--examples", 200, status=1)["findings"]
    assert [(each["cause_id"], each["alternatives"]) for each in findings] == [("any-zero-wins", [])]
