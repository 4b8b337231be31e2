"""Digests of the files that make up a user's backend, so that results of different code are never mixed."""

import contextlib
import hashlib
import os
import shlex
import site
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import Any

from opconform.conformance.backends.includes import SOURCE_SUFFIXES, sources_of_command, with_headers
from opconform.conformance.backends.libraries import LIBRARIES

_FLAGS = ("-D", "-U", "-O", "-f", "-m", "-std=")  # that change what a compiler makes of a source
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), *map(sysconfig.get_path, ("stdlib", "platstdlib")))
_BUILD_FOLDERS = (tempfile.gettempdir(), str(Path.home() / ".cache"), "/usr/", "/lib")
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
        self._commands: list[tuple[list[str], Path]] = []  # each with the folder in which it ran
        self._loading = True
        self._digests: dict[str, str] = {}
        sys.addaudithook(self._note)

    def add_packages(self, backend: ModuleType) -> None:
        """Digests the installed packages that the backend is in or names, by their records, which is quick."""
        used = [backend, *vars(backend).values()]
        names = (each.__name__ if isinstance(each, ModuleType) else getattr(each, "__module__", "") for each in used)
        for top in {str(name).partition(".")[0] for name in names} - {*_VERSIONED, *sys.stdlib_module_names}:
            if str(getattr(sys.modules.get(top), "__file__", "")).startswith(_INSTALLED):
                self._digests[f"package:{top}"] = _digest_of_package(top)

    def digests(self) -> dict[str, str]:
        """Takes in the files noted since the last call, and returns the digests of all so far."""
        for path in list(self._new_files()):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < self._started:  # a later one was built by the backend, from sources
                    self._digests.setdefault(os.path.relpath(path, self._folder), digest_of(path))
        if self._loading:  # a later build may be for one shape, with flags of its own
            self._add_flags()
        self._loading = False
        self._opened.clear()
        self._commands.clear()
        return dict(self._digests)

    def _add_flags(self) -> None:
        flags: dict[str, set[str]] = {}
        for words, folder in self._commands:
            # A flag that holds a path, such as that of a temporary folder, may differ while the code does not.
            own = {word for word in words if word.startswith(_FLAGS) and "/" not in word}
            for source in (folder / word for word in words if word.endswith(SOURCE_SUFFIXES)):
                if (name := os.path.relpath(source, self._folder)) in self._digests:
                    flags.setdefault(name, set()).update(own)
        for name, own in flags.items():
            self._digests[f"the flags of {name}"] = hashlib.sha256(repr(sorted(own)).encode()).hexdigest()[:16]

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "ctypes.dlopen" or (event == "open" and str(arguments[0]).endswith(SOURCE_SUFFIXES)):
            self._opened.append(str(arguments[0]))
        elif event == "subprocess.Popen":
            self._commands.append((_words_of(arguments[1]), Path(os.fsdecode(arguments[2] or ".")).absolute()))
        elif event == "os.system":
            self._commands.append((_words_of(["sh", "-c", arguments[0]]), Path.cwd()))

    def _new_files(self) -> Iterator[Path]:
        fresh, self._modules = set(sys.modules) - self._modules, set(sys.modules)
        modules = [sys.modules[name] for name in fresh if name.partition(".")[0] not in _VERSIONED]
        imported = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
        paths = {Path(os.path.abspath(name)) for name in [*filter(None, imported), *self._opened]}
        paths |= with_headers(path for path in paths if path.name.endswith(SOURCE_SUFFIXES) and self._is_own_file(path))
        for words, folder in self._commands:
            paths |= sources_of_command(words, folder, self._is_own_file)
        return filter(self._is_own_file, paths)

    def _is_own_file(self, path: Path) -> bool:
        """Whether a file is neither installed nor generated."""
        name = os.path.abspath(path)
        generated = name.startswith(_BUILD_FOLDERS) and not name.startswith(self._project) and not name.endswith(".py")
        return not name.startswith(_INSTALLED) and not generated and "__pycache__" not in path.parts


def _words_of(command: Iterable[Any]) -> list[str]:
    """Returns the words of a command, or of the line that it gives to a shell."""
    words = [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in command]
    if len(words) == 3 and words[0].endswith("sh") and words[1] == "-c":
        with contextlib.suppress(ValueError):
            return shlex.split(words[2])
    return words


def _digest_of_package(top: str) -> str:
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
