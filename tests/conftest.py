import gc
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import forked
import hypothesis
import pytest

import opconform
from opconform.conformance.backends.capabilities import Capabilities, Support

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# NumPy's idle threads spin when it loads, which each of a thousand processes would pay for.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

ROOT = Path(__file__).parent.parent
# A correct backend. A test's own code goes at the start of its function.
PAD_BACKEND = """
import ctypes, os, sys, time
import numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32", "int32"], {{"invalid": False}}
{declarations}
def replication_pad1d(input, *, padding):
    n = input.shape[-1]
    output = input.take(np.clip(np.arange(n + sum(padding)) - padding[0], 0, n - 1), -1)
{fault}
    return output
"""
SWAPPED = "output = input.take(np.clip(np.arange(n + sum(padding)) - padding[1], 0, n - 1), -1)"


def everything(op):
    """The capabilities of a backend that has all of one op."""
    return Capabilities({op: replace(Support.of_everything(op), takes_out=True)}, "numpy", "cpu", False, {}, "", 5, 1)


def pad_case(width):
    input = {"dtype": "float32", "data": [list(range(width))]}
    return {"op": "replication_pad1d", "params": {"padding": [1, 0]}, "inputs": {"input": input}}


def verdict_on(op, *tensors, **keywords):
    """Returns what `assert_conforms` makes of a result: passed, inconclusive or failed."""
    try:
        opconform.assert_conforms(op, *tensors, **keywords)
    except AssertionError as error:
        return "inconclusive" if str(error).startswith("INCONCLUSIVE") else "failed"
    return "passed"


class Project:
    """An empty folder in which to use the command line as a user would."""

    def __init__(self, path):
        self.path = path

    def write(self, name, content):
        (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def backend(self, fault="", declarations="", name="kernel.py"):
        source = PAD_BACKEND.format(fault=textwrap.indent(fault, "    "), declarations=declarations)
        return self.write(name, source)

    def start(self, *arguments, **options):
        command = [sys.executable, "-m", "opconform", *map(str, arguments)]
        return subprocess.Popen(
            command, cwd=self.path, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
        )

    def __call__(self, *arguments, status=0, **options):
        if options:
            process = self.start(*arguments, **options)
            out, err = process.communicate(timeout=400)
            ended = process.returncode
        else:
            ended, out, err = forked.opconform(list(map(str, arguments)), self.path, timeout=400)
        assert ended == status, out + err
        assert "Traceback" not in err
        return out + err

    def run(self, *arguments, status=0, out="out", **options):
        self("run", "--out", out, "--no-replay", *arguments, status=status, **options)
        return self.results(out)

    def results(self, out="out"):
        return json.loads((self.path / out / "results.json").read_text())


@pytest.fixture
def project(tmp_path):
    """With one worker and no second opinions, since more would only add their start-up to every test."""
    (tmp_path / "opconform.toml").write_text("peers = false\njobs = 1\n")
    return Project(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _kernel_cache(tmp_path_factory):
    os.environ.setdefault("OPCONFORM_CACHE", str(tmp_path_factory.getbasetemp().parent / "opconform-cache"))


def pytest_collection_finish():
    """The frameworks that the tests import hold millions of objects, which no collection needs to walk again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def verify_onnx(tmp_path):
    """Saves an ONNX model and verifies it. The source may be an ONNX model too."""
    import onnx

    import opconform

    def verify(source, model, inputs, **options):
        if isinstance(source, onnx.ModelProto):
            onnx.save(source, tmp_path / "source.onnx")
            source = tmp_path / "source.onnx"
        onnx.save(model, tmp_path / "model.onnx")
        return opconform.verify(source, tmp_path / "model.onnx", inputs, **options)

    return verify
