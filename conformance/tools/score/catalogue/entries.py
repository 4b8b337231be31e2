"""What an entry of the catalogue is, the paths on which a fault can fire, and the ways to add an entry."""

from collections.abc import Callable, Mapping, Sequence
from operator import le
from typing import Any, NamedTuple

from .mistakes import forcing
from .steps import Array, Steps

# A path picks out calls, by their first tensor and their parameters. Those hold every tensor too, as "tensors".
Path = Callable[[Array, dict[str, Any]], Any]


class Entry(NamedTuple):
    name: str
    ops: Sequence[str]
    steps: Steps
    declares: Mapping[str, Any]  # the constants of its backend file
    causes: Sequence[str] = ()  # Naming any of them is right. A correct kernel has none.
    path: Path | None = None  # the calls on which the fault fires, if not all
    giant: bool = False
    mended: Steps | None = None  # the steps without the fault, if those are not the default ones
    summary: str = ""  # what the kernel does, in a sentence
    report: str = ""  # the address of a public report or fix that the fault is modelled on


def _is_channels_last(x: Array) -> bool:
    return bool(x.ndim >= 4 and x.shape[1] > 1 and x.strides[1] == x.itemsize < x.strides[-1])


def _has_dtype(name: str) -> Path:
    return lambda x, params: x.dtype.name == name


CATALOGUE: dict[str, Entry] = {}
PATHS: dict[str, Path | None] = {
    "always": None,
    **{name: _has_dtype(name) for name in ("float16", "bfloat16", "float32", "float64")},
    **{name: _has_dtype(name) for name in ("int8", "uint8", "int32", "int64")},
    "channels-last": lambda x, params: _is_channels_last(x),
    "wide-channels-last": lambda x, params: _is_channels_last(x) and x.shape[1] >= 8,
    "strided": lambda x, params: not x.flags.c_contiguous,
    "broadcast": lambda x, params: any(stride == 0 and n > 1 for n, stride in zip(x.shape, x.strides, strict=True)),
    "misaligned": lambda x, params: x.ctypes.data % 16 != 0,
    "unbatched": lambda x, params: x.ndim == len(params.get("kernel_size", params.get("padding", ())[::2])) + 1,
    "batch-over-4": lambda x, params: x.ndim > 1 and x.shape[0] > 4,
    "channels-from-8": lambda x, params: x.shape[-1] >= 8,  # in NHWC
    "channels-from-16": lambda x, params: x.ndim > 3 and x.shape[1] >= 16,
    "channels-by-8": lambda x, params: x.ndim > 3 and x.shape[1] % 8 == 0,
    "width-over-32": lambda x, params: x.ndim > 0 and x.shape[-1] > 32,
    "width-over-256": lambda x, params: x.ndim > 0 and x.shape[-1] > 256,
    "width-over-1024": lambda x, params: x.ndim > 0 and x.shape[-1] > 1024,
    "height-from-64": lambda x, params: x.ndim > 2 and x.shape[-2] >= 64,
    "empty": lambda x, params: x.size == 0,
    "3x3-stride-2": lambda x, params: (params["kernel_size"], params["stride"]) == ([3, 3], [2, 2]),
    "ceil-mode": lambda x, params: params["ceil_mode"],
    "negative-pad": lambda x, params: min(params.get("pad") or params.get("padding") or (), default=0) < 0,
    "corners": lambda x, params: params["align_corners"],
    "shrinking": lambda x, params: params["output_size"][-1] < x.shape[-1],
    "doubling": lambda x, params: params["output_size"] == [2 * n for n in x.shape[2:]],
    "pooling": lambda x, params: all(map(le, params["output_size"], x.shape[-2:])),
    "global": lambda x, params: max(params["output_size"]) == 1,
}


class Section(NamedTuple):
    """Adds entries that are built from one class of steps. Further keywords name the steps that an entry replaces."""

    steps: type[Steps]
    prefix: str  # of the names of its faults
    declares: dict[str, Any]
    giant: bool = False  # Its faults show only past 2**31 elements.

    def fault(
        self, name: str, op: str, paths: str = "always", *, cause: str = "", also: str = "", **steps: Any
    ) -> None:
        """Adds an entry for each of `paths`. The right cause is `cause`, or else the name. `also` is right too."""
        causes = f"{cause or name} {also}".split()
        for path in paths.split():
            full = self.prefix + (name if path == "always" else f"{name}.{path}")
            assert full not in CATALOGUE
            CATALOGUE[full] = Entry(full, [op], self.steps(**steps), self.declares, causes, PATHS[path], self.giant)

    def ignores_mode(self, op: str, paths: str = "always", name: str = "", **forced: Any) -> None:
        """Adds a kernel that works as with the forced parameters, whatever it is given. The first names the cause."""
        mode, value = next(iter(forced.items()))
        cause = f"as-{mode}-{value}".lower().replace("_", "-")
        name = name or f"{op.partition('_')[2]}-{cause}".replace("_", "-")
        self.fault(name, op, paths, cause=cause, params=forcing(**forced))

    def correct(self, name: str, ops: Sequence[str], declares: dict[str, Any] | None = None, **steps: Any) -> None:
        full = f"correct.{name}"
        CATALOGUE[full] = Entry(full, ops, self.steps(**steps), self.declares | (declares or {}))
