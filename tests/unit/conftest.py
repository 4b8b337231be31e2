"""Holds this tier to its rule: a test here imports no framework, and starts no worker or other Python.

An import shows only the first time, so the check is whole when the tier runs alone, as it does in CI.
"""

import multiprocessing.process
import os
import subprocess
import sys
from pathlib import Path

import pytest

FRAMEWORKS = {"ai_edge_litert", "cupy", "distributed", "jax", "keras", "onnx", "onnxruntime", "openvino"}
FRAMEWORKS |= {"playwright", "tensorflow", "torch"}


def _imported_frameworks():
    return FRAMEWORKS & sys.modules.keys()


def _complaint(deed):
    return f"this belongs outside tests/unit, since it {deed}"


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    before = _imported_frameworks()
    report = yield
    if imported := _imported_frameworks() - before:
        report.outcome, report.longrepr = "failed", _complaint(f"imports {sorted(imported)}")
    return report


@pytest.fixture(autouse=True)
def _no_framework_and_no_worker(monkeypatch):
    """A compiler may run, since the kernels' emulation needs one."""
    before, start_program = _imported_frameworks(), subprocess.Popen.__init__

    def refuse(*_):
        pytest.fail(_complaint("starts a Python process"))

    def start_unless_python(self, args, *others, **options):
        program = args if isinstance(args, str | os.PathLike) else args[0]
        if Path(program).name.startswith(("python", "opconform")):
            refuse()
        start_program(self, args, *others, **options)

    monkeypatch.setattr(subprocess.Popen, "__init__", start_unless_python)
    monkeypatch.setattr(multiprocessing.process.BaseProcess, "start", refuse)
    yield
    if imported := _imported_frameworks() - before:
        pytest.fail(_complaint(f"imports {sorted(imported)}"))
