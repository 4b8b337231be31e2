"""What `./dev` asks pip for on each kind of machine. Stand-ins take the place of pip, the GPU and the system."""

import os
import shutil
import subprocess
import tomllib

import pytest
from packaging.requirements import Requirement
from support.paths import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


def _required(extras, platform):
    for extra in extras:
        for each in map(Requirement, EXTRAS[extra]):
            if each.name == "opconform":
                yield from _required(each.extras, platform)
            elif not each.marker or each.marker.evaluate({"sys_platform": platform}):
                yield each


def _installs(folder, command, system, gpu, cupy):
    """Returns the version of torch and the requirements that the command installs."""
    bin = folder / ".venv" / "bin"
    bin.mkdir(parents=True)
    if cupy:
        (folder / ".venv/lib/python3.11/site-packages" / f"{cupy}-14.0.0.dist-info").mkdir(parents=True)
    for name in ("dev", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    programs = {"python": 'printf "%s\\n" "$@"', "uname": f"echo {system}", "pytest": "", "opconform": ""}
    programs["nvidia-smi"] = f"echo {gpu}" if gpu else "exit 1"
    for name, body in programs.items():
        (bin / name).write_text(f"#!/bin/sh\n{body}\n")
        (bin / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{bin}:{os.environ['PATH']}"}
    done = subprocess.run([folder / "dev", command], env=environment, capture_output=True, text=True, check=True)
    *_, torch, _, package = done.stderr.splitlines()
    extras = package.rpartition("[")[2].rstrip("]").split(",")
    return torch.removeprefix("torch=="), list(_required(extras, system.lower()))


@pytest.mark.parametrize(
    ("command", "system", "gpu", "installed", "cupy"),
    [
        ("test", "Linux", "535.1, 8.0", "", "cupy-cuda12x"),
        ("test", "Linux", "", "cupy_cuda12x", "cupy-cuda12x"),
        ("test", "Linux", "590.1, 9.0", "cupy_cuda12x", "cupy-cuda12x"),
        ("test", "Linux", "590.1, 9.0", "", "cupy-cuda13x"),
        ("test", "Linux", "", "", "cupy-cuda13x"),
        ("run", "Linux", "535.1, 8.0", "", "cupy-cuda12x"),
        ("run", "Linux", "", "", ""),
    ],
)
def test_an_environment_gets_one_release_of_cuda_and_keeps_it(tmp_path, command, system, gpu, installed, cupy):
    torch, required = _installs(tmp_path, command, system, gpu, installed)
    assert "".join({each.name for each in required if each.name.startswith("cupy")}) == cupy
    assert (torch == "2.10.0") == (cupy == "cupy-cuda12x")
    assert all(torch in each.specifier for each in required if each.name == "torch")


def test_macos_is_asked_for_nothing_of_cuda(tmp_path):
    names = {each.name for each in _installs(tmp_path, "test", "Darwin", "", "")[1]}
    assert "pytest" in names
    assert not [name for name in names if name.startswith(("cupy", "nvidia"))]
