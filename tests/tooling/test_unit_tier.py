"""The unit tier fails a test that breaks its rule. Empty modules stand in for the frameworks."""

import shutil
import subprocess
import sys
from xml.etree import ElementTree

from support.paths import ROOT

TESTS = """
import multiprocessing, subprocess
import numpy as np
import opconform

def test_another_program(): subprocess.run(["true"], check=True)
def test_a_framework(): import jax
def test_a_fork(): multiprocessing.Process(target=int).start()
def test_a_worker(): opconform.evaluate("roll", np.ones(2, "f"), shifts=1, backend="cuda-emulated")
"""


def test_a_framework_or_a_process_fails_the_test_that_asks_for_it(tmp_path):
    shutil.copy(ROOT / "tests" / "unit" / "conftest.py", tmp_path)
    for name, text in {"jax": "", "torch": "", "test_body": TESTS, "test_top": "import torch"}.items():
        (tmp_path / f"{name}.py").write_text(text)
    command = [sys.executable, "-m", "pytest", "--continue-on-collection-errors", "--junitxml", "junit.xml"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    cases = ElementTree.parse(tmp_path / "junit.xml").iter("testcase")
    complaints = {case.get("name"): "".join(case.itertext()) for case in cases}
    assert complaints.pop("test_another_program") == ""
    assert {name: text.rpartition("since it ")[2].splitlines()[0] for name, text in complaints.items()} == {
        "test_top": "imports ['torch']",
        "test_a_framework": "imports ['jax']",
        "test_a_fork": "starts a Python process",
        "test_a_worker": "starts a Python process",
    }
