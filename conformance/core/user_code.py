"""Imports a user's Python file or module."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from opconform.conformance.core.errors import UsageError, first_line


def import_user_code(source: str | Path, search_path: Sequence[str], content: bytes | None = None) -> ModuleType:
    """Imports a file by its path, or a module by its name. `content` stands in for the file's own."""
    # OpenVINO reports each import of itself, unless it cannot import this.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    sys.path[:0] = [*search_path[:1], *(folder for folder in search_path[1:] if folder not in sys.path)]
    if isinstance(source, str):
        return importlib.import_module(source)
    name = source.stem if source.stem not in sys.modules else f"{source.stem}_under_test"
    spec = importlib.util.spec_from_file_location(name, source)
    if spec is None:
        raise UsageError("its name has to end in .py")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not through the bytecode cache, which misses an edit of the same length within the same second.
    exec(compile(source.read_bytes() if content is None else content, source, "exec"), module.__dict__)
    return module


def error_with_line(error: BaseException, path: str) -> str:
    """Returns an error on one line, with the last line of the user's file that it passed through."""
    if isinstance(error, ModuleNotFoundError):
        return f"{error.name} is not installed"
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == path]
    return f"{first_line(error)} (line {lines[-1]})" if lines else first_line(error)
