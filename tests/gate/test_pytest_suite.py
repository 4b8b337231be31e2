"""`opconform.suite`, under a pytest of its own."""

import shutil
import subprocess
import sys

from support.paths import ROOT
from support.project import SWAPPED


def test_the_pytest_suite(project):
    def pytest_says(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "pytest", *arguments], cwd=project.path, capture_output=True, text=True
        ).stdout

    shutil.copytree(ROOT / "examples", project.path / "examples")
    project.backend(f"if input.dtype == 'int32': {SWAPPED}")
    project.write("test_mine.py", "import opconform\ntest_pad = opconform.suite('kernel.py', examples=60)\n")
    said = pytest_says("-n", "2", "--junitxml", "junit.xml", "test_mine.py", "examples/test_kernels.py")
    assert "1 failed, 4 passed" in said
    assert "test_pad[replication_pad1d-int32]" in said
    assert "the two sides of each pad or crop are swapped" in (project.path / "junit.xml").read_text()
    assert "1 failed" in pytest_says("--lf", "-x", "test_mine.py")
    assert "1 passed, 1 deselected" in pytest_says("-k", "float32", "--opconform-seed", "3", "test_mine.py")


def test_the_pytest_suite_in_a_class_with_pytest_s_path_and_root(project):
    for folder in ("src", "tests"):
        (project.path / folder).mkdir()
    project.write("src/helper.py", "")
    project.write("pytest.ini", "[pytest]\npythonpath = src\n")
    project.write("opconform.toml", 'dtypes = ["float32"]\n')
    project.backend("", "import helper", name="tests/kernel.py")
    suite = "import opconform\nclass TestPads:\n    test_pad = opconform.suite('kernel.py', examples=20)\n"
    test = project.path / project.write("tests/test_mine.py", suite)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", test], cwd=project.path.parent, capture_output=True, text=True
    )
    assert " 1 passed" in done.stdout
