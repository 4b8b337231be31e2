"""No engine is loaded with its telemetry on. Mocks stand in for the engines, so nothing could be sent."""

import os
import subprocess
import sys

import pytest

# Each mock notes whether the real library would have reported its import.
MOCKS = {
    "onnxruntime": 'import os\nsilent = os.environ.get("ORT_DISABLE_TELEMETRY") == "1"',
    "openvino": "try:\n    import openvino_telemetry\n    silent = False\nexcept ImportError:\n    silent = True",
}


@pytest.fixture
def environment(project):
    project.write("openvino_telemetry.py", "")
    for name, source in MOCKS.items():
        project.write(f"{name}.py", f"{source}\nprint(silent, file=open({str(project.path / 'seen')!r}, 'a'))\n")
    paths = [str(project.path), *filter(None, [os.environ.get("PYTHONPATH")])]
    others = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    return others | {"PYTHONPATH": os.pathsep.join(paths)}


def _seen(project):
    said = set((project.path / "seen").read_text().split())
    (project.path / "seen").unlink()
    return said


@pytest.mark.parametrize("engine", MOCKS)
def test_a_worker_and_a_repro_load_an_engine_silently(project, environment, engine):
    kernel = project.backend("output = output + 1", f"import {engine}\nVERSIONS = {{{engine!r}: '1'}}")
    finding = project.run("--backend", kernel, "--examples", 2, status=1, env=environment)["findings"][0]
    assert _seen(project) == {"True"}
    repro = subprocess.run([sys.executable, project.path / "out" / finding["repro"]], env=environment, check=False)
    assert (repro.returncode, _seen(project)) == (1, {"True"})


def test_importing_opconform_is_enough_for_onnx_runtime(project, environment):
    subprocess.run([sys.executable, "-c", "import opconform, onnxruntime"], env=environment, check=True)
    assert _seen(project) == {"True"}
