"""What a compiler is given, and the cache on disk of what it makes. Any number of processes can share that."""

import contextlib
import hashlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

from opconform.gpu_impl.runtime.job import Kernel

SOURCE_ROOT = Path(__file__).resolve().parent.parent
MOST_BYTES = 2**28
_PRUNED_EVERY = 32  # kernels, on average, since it lists the whole folder


def translation_unit(kernel: Kernel) -> str:
    return f'#include "{kernel.source}"\n#include "runtime/entry.cuh"\n'


def macro_definitions(kernel: Kernel) -> list[str]:
    names = {
        "KERNEL": kernel.expression,
        "ENTRY": kernel.entry,
        "GEOMETRY_BYTES": kernel.geometry_bytes,
        "BLOCK": kernel.block,
        "REGISTERS": kernel.registers,
        "TILED": int(kernel.tiled),
    }
    if kernel.geometry:
        names["GEOMETRY"] = ",".join(f"{word}u" for word in memoryview(kernel.geometry).cast("I"))
    return [f"-D{name}={value}" for name, value in names.items()]


def host_compiler() -> list[str]:
    """Returns the command of the host's C++ compiler."""
    chosen = shlex.split(os.environ.get("CXX", ""))
    for command in [chosen] if chosen else [["g++"], ["clang++"], ["c++"]]:
        if shutil.which(command[0]):
            return command
    raise RuntimeError("no C++ compiler was found; install g++ or clang++, or set CXX")


def cached_kernel(inputs: object, suffix: str, build: Callable[[Path], None]) -> Path:
    """Returns a cached file that depends on the CUDA source as well as on these inputs."""
    return cached_file((_digest_of_sources(), inputs), suffix, build)


def cached_file(inputs: object, suffix: str, build: Callable[[Path], None]) -> Path:
    """Returns the file that is built from these inputs. If it is absent, `build` writes it under another name first."""
    key = hashlib.sha256(repr(inputs).encode()).hexdigest()[:32]
    path = _folder() / f"{key}{suffix}"
    with contextlib.suppress(FileNotFoundError):
        if path.stat().st_size:
            with contextlib.suppress(PermissionError):  # another user's file serves all the same
                os.utime(path)
            return path
    if int(key, 16) % _PRUNED_EVERY == 0:
        _prune(path.parent)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        build(Path(scratch, path.name))
        Path(scratch, path.name).replace(path)
    return path


def _prune(folder: Path) -> None:
    """Removes the kernels that were used longest ago, until the rest fit in MOST_BYTES."""
    files = []
    for path in folder.iterdir():
        with contextlib.suppress(OSError):  # another process may be pruning too
            if path.suffix in (".cubin", ".so"):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        total += size
        if total > MOST_BYTES:
            with contextlib.suppress(OSError):
                path.unlink()


@cache
def _digest_of_sources() -> str:
    sources = sorted([*SOURCE_ROOT.glob("*/*.cu*"), *SOURCE_ROOT.glob("runtime/*.h")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opconform")
    folder = Path(os.environ.get("OPCONFORM_CACHE") or home, "kernels")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return Path(_temporary_folder().name)
    return folder if os.access(folder, os.W_OK) else Path(_temporary_folder().name)


@cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="opconform-")
