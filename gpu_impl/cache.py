"""Compiled kernels on disk, keyed by their source and options. Any number of processes can share it."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from opconform.gpu_impl.job import Kernel

KERNELS = Path(__file__).resolve().parent / "kernels"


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
    """The file for this kernel. If it is absent, `build` writes it under another name first."""
    key = hashlib.sha256(repr((_sources(), kernel, toolchain)).encode()).hexdigest()[:32]
    path = _folder() / f"{key}{suffix}"
    if not path.exists() or not path.stat().st_size:
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            build(Path(scratch, path.name))
            Path(scratch, path.name).replace(path)
    return path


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
