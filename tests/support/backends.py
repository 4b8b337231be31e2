"""A backend file, loaded in the test's own process."""

import tempfile
from pathlib import Path

from opconform.conformance.backends.loading import load
from opconform.conformance.backends.reference import backend_named


def loaded(folder, source):
    path = Path(tempfile.mkdtemp(dir=folder), "kernel.py")
    path.write_text(f"import ctypes\nimport numpy as np\nARRAYS = 'numpy'\n{source}\n")
    return load(backend_named(str(path)))
