"""A user's op takes the place of a built-in op of the same name, and the rest of opconform goes on as before."""

import subprocess
import sys

import pytest
from support.paths import ROOT

DEFINITION = """
import numpy as np
from opconform import spec

@spec.moves(rank=2, shift=spec.integer(-3, 3))
def {name}(input, *, shift):
    return np.roll(input, shift, 1)
"""
KERNEL = """
import numpy as np
ARRAYS, DTYPES = "numpy", ["float32"]
def {name}(input, *, shift):
    return np.roll(input, -shift, 1)
"""
EVERY_NAME = """
import pickle
from opconform import spec
from opconform.oracle import BUILT_IN_OPS, OPS

for name in [name for name, op in OPS.items() if not op.is_backward]:
    function = lambda input: input
    function.__name__ = name
    spec.moves(rank=1)(function)
assert all(op.spec_file for op in OPS.values())

from opconform.conformance.backends.reference import BUILT_IN
from opconform.conformance.diagnose.known.files import shipped
from opconform.conformance.generate.specs import example
import opconform.conformance.cli.run

entries = [entry for name in BUILT_IN for entry in shipped(name)]
assert entries and not any(entry.case.op.spec_file for entry in entries)
for op in BUILT_IN_OPS.values():
    assert pickle.loads(pickle.dumps(op)) is op
    assert not example(op, op.dtypes[0]).violation
"""


def test_the_name_means_the_user_s_op_from_the_worker_to_the_report(project):
    definition = project.write("ops.py", DEFINITION.format(name="max_pool2d"))
    kernel = project.write("kernel.py", KERNEL.format(name="max_pool2d"))
    arguments = ("--spec", definition, "--backend", kernel, "--backend", "oracle", "--op", "max_pool2d")
    results = project.run(*arguments, "--examples", 4, status=1)
    assert [(each["backend"], each["cause_id"]) for each in results["findings"]] == [(kernel, "shift-negated")]
    assert results["groups"] == {"max_pool2d": "Your own"}
    project("accept", "out", "--spec", definition)
    assert project.run(*arguments, "--examples", 4)["known"][0]["count"]


def test_an_engine_s_op_of_that_name_is_not_taken_for_it(project):
    pytest.importorskip("onnxruntime")
    definition = project.write("ops.py", DEFINITION.format(name="onnx_pad"))
    ops = ("--op", "onnx_pad*", "--op", "onnx_depth_to_space")
    results = project.run("--spec", definition, "--backend", "onnxruntime", *ops, "--examples", 6, status=5)
    (backend,) = results["backends"]
    assert list(backend["ops"]) == ["onnx_depth_to_space"]
    assert "onnx_pad" in backend["lacks"]


def test_our_own_data_means_the_built_in_ops():
    subprocess.run([sys.executable, "-c", EVERY_NAME], cwd=ROOT / "tests", check=True)


def test_two_of_the_user_s_files_may_not_define_one_name(project):
    one, other = (project.write(name, DEFINITION.format(name="roll")) for name in ("one.py", "other.py"))
    assert "one.py defines an op named roll already" in project("ops", "--spec", one, "--spec", other, status=2)
