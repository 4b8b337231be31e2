"""The script that tries fresh seeds."""

import subprocess
import sys

from support.paths import ROOT


def _soak(project, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / "soak.py", "--profile", "quick", "--jobs", "1", "--seeds", "2"]
    done = subprocess.run([*command, *arguments], cwd=project.path, capture_output=True, text=True)
    return done.returncode, done.stdout


def test_a_soak_lists_the_red_seeds(project):
    status, said = _soak(project, "--backend", project.backend("output[...] = 1"))
    assert (status, "green on 0 of 2 seeds" in said, "such as --seed" in said) == (1, True, True)
    status, said = _soak(project, "--backend", project.backend())
    assert (status, "green on 2 of 2 seeds" in said, "red on" in said) == (0, True, False)
