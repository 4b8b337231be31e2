"""Digests of the files that make up a user's backend, so that results of different code are never mixed."""

import contextlib
import hashlib
import os
import site
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from opconform.conformance.backends.libraries import LIBRARIES

_SOURCES = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".ptx", ".cubin", ".cl", ".metal")
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), *map(sysconfig.get_path, ("stdlib", "platstdlib")))
_SCRATCH = (tempfile.gettempdir(), str(Path.home() / ".cache"), "/usr/", "/lib")
_VERSIONED = (*LIBRARIES, "ml_dtypes", "opconform")  # results state the version of these instead


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


class CodeWatcher:
    """Notes what a backend imports, loads and compiles, from now on. Files go by their path from `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._started = folder, time.time()
        self._project = (str(folder), os.getcwd())
        self._modules = set(sys.modules)
        self._opened: list[str] = []
        self._digests: dict[str, str] = {}
        sys.addaudithook(self._note)

    def add_packages(self, backend: ModuleType) -> None:
        """Installed packages that the backend is in or names go by their installation record, which is quick."""
        used = [backend, *vars(backend).values()]
        names = (each.__name__ if isinstance(each, ModuleType) else getattr(each, "__module__", "") for each in used)
        for top in {str(name).partition(".")[0] for name in names} - {*_VERSIONED, *sys.stdlib_module_names}:
            if str(getattr(sys.modules.get(top), "__file__", "")).startswith(_INSTALLED):
                self._digests[f"package:{top}"] = _record_of(top)

    def digests(self) -> dict[str, str]:
        for path in list(self._new_files()):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < self._started:  # a later one was built by the backend, from sources
                    self._digests.setdefault(os.path.relpath(path, self._folder), digest_of(path))
        self._opened.clear()
        return dict(self._digests)

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "ctypes.dlopen":
            self._opened.append(str(arguments[0]))
        elif event in ("open", "subprocess.Popen"):
            words = arguments[:1] if event == "open" else arguments[1]
            self._opened += [str(word) for word in words if str(word).endswith(_SOURCES)]

    def _new_files(self) -> Iterator[Path]:
        fresh, self._modules = set(sys.modules) - self._modules, set(sys.modules)
        imported = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in fresh if _is_theirs(name))
        for name in map(os.path.abspath, [*filter(None, imported), *self._opened]):
            generated = name.startswith(_SCRATCH) and not name.startswith(self._project) and not name.endswith(".py")
            if not name.startswith(_INSTALLED) and not generated:
                yield Path(name)


def _is_theirs(module: str) -> bool:
    return module.partition(".")[0] not in _VERSIONED


def _record_of(top: str) -> str:
    try:
        found = metadata.distribution(top)
    except metadata.PackageNotFoundError:
        names = metadata.packages_distributions().get(top)
        if not names:
            return digest_of(Path(str(sys.modules[top].__file__)))
        found = metadata.distribution(names[0])
    lines = [line for line in (found.read_text("RECORD") or "").splitlines() if line.startswith(top) and "sha" in line]
    own = sorted(line for line in lines if ".dist-info/" not in line)
    return hashlib.sha256(repr((found.version, own)).encode()).hexdigest()[:16]
