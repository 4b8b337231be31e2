"""Compiled kernels on disk, keyed by their source and options. Any number of processes can share it."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from opconform.gpu_impl.job import Kernel

KERNELS = Path(__file__).resolve().parent / "kernels"
MOST_BYTES = 2**28
_PRUNED_EVERY = 32  # kernels, on average, since it lists the whole folder


def translation_unit(kernel: Kernel) -> str:
    return f'#include "{kernel.source}"\n#include "entry.cuh"\n'


def definitions(kernel: Kernel) -> list[str]:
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


def built(kernel: Kernel, toolchain: Sequence[str], suffix: str, build: Callable[[Path], None]) -> Path:
    return cached((_sources(), kernel, toolchain), suffix, build)


def cached(inputs: object, suffix: str, build: Callable[[Path], None]) -> Path:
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
def _sources() -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(KERNELS.iterdir()))).hexdigest()


def _folder() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opconform")
    folder = Path(os.environ.get("OPCONFORM_CACHE") or home, "kernels")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return Path(_throwaway().name)
    return folder if os.access(folder, os.W_OK) else Path(_throwaway().name)


@cache
def _throwaway() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="opconform-")
