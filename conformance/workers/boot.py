"""Starts a server or a spawned child. Run as a script, in any Python that has NumPy, with or without opconform."""

import gc
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    gc.disable()  # until the imports are done, since they leave next to no garbage
    package = Path(sys.argv[1])
    spec = importlib.util.spec_from_file_location(
        "opconform", package / "__init__.py", submodule_search_locations=[str(package)]
    )
    assert spec is not None
    assert spec.loader is not None
    sys.modules["opconform"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["opconform"])

    from opconform.conformance.workers import server

    getattr(server, sys.argv[2])(*map(int, sys.argv[3:]))
