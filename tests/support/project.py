"""A user's project: a folder, a backend file with a fault of the test's choosing, and the command line."""

import json
import subprocess
import sys
import textwrap

from support import forked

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


def pad_case(width):
    input = {"dtype": "float32", "data": [list(range(width))]}
    return {"op": "replication_pad1d", "params": {"padding": [1, 0]}, "inputs": {"input": input}}


class Project:
    """A folder in which to use the command line as a user would."""

    def __init__(self, path):
        """It has one worker and no second opinions, since more would only add their start-up to every test."""
        self.path = path
        self.write("opconform.toml", "peers = false\njobs = 1\n")

    def write(self, name, content):
        (self.path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return name

    def backend(self, fault="", declarations="", name="kernel.py"):
        source = PAD_BACKEND.format(fault=textwrap.indent(fault, "    "), declarations=declarations)
        return self.write(name, source)

    def start(self, *arguments, prelude="", **options):
        """`prelude` is code to run in the command's process first."""
        entry = ["-c", f"{prelude}; import opconform.__main__"] if prelude else ["-m", "opconform"]
        command = [sys.executable, *entry, *map(str, arguments)]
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
