"""How a setting is spelt: its flag, its configuration key, and the kind of value that both take."""

import os
from argparse import ArgumentTypeError
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import dtype_named

_MOST = 10**9


class Kind(NamedTuple):
    schema: Mapping[str, Any]  # of a value in the configuration
    argument: Mapping[str, Any]  # argparse's keywords for the flag
    # This turns either spelling into the setting, given the folder that paths start from.
    read: Callable[[Any, Path], Any] = lambda value, folder: value


class Option(NamedTuple):
    flag: str  # empty for a setting that only the configuration has, and likewise the key
    key: str
    kind: Kind
    help: str = ""
    group: Literal["common", "backend", "selection", "run"] = "run"  # decides which commands have the flag

    @property
    def destination(self) -> str:
        return self.flag.removeprefix("--").replace("-", "_")


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) <= _MOST:
        raise ArgumentTypeError(f"expected a whole number from 1 to 10**9, got {text!r}")
    return int(text)


def _parse_jobs(text: str) -> int:
    return all_cores() if text in ("auto", "all", "0") else min(positive(text), 512)


def _parse_seconds(text: str) -> float:
    unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:])
    number = text[:-1] if unit else text
    if not number.replace(".", "", 1).isdecimal() or not float(number):
        raise ArgumentTypeError(f"expected a time such as 90, 90s or 5m, got {text!r}")
    return float(number) * (unit or 1)


def _parse_shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count) <= 10_000):
        raise ArgumentTypeError(f"expected I/N with I from 1 to N, got {text!r}")
    return int(number), int(count)


def shape_from(text: str, flag: str) -> tuple[int, ...]:
    sizes = text.strip("[]() ").lower().replace("x", " ").replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and len(size) < 20 for size in sizes):
        raise UsageError(f"{flag} must be sizes such as 1,3,224,224; got {text!r}")
    return tuple(map(int, sizes))


def _read_shapes(value: Any, folder: Path) -> list[tuple[int, ...]]:
    """Takes one shape or a list of them, each as a text or as a list of sizes."""
    from opconform.conformance.formats.limits import check_shape  # It loads NumPy, which `--help` does without.

    is_one = not isinstance(value, list) or (bool(value) and isinstance(value[0], int))
    shapes = [shape_from(str(each), "a shape") for each in ([value] if is_one else value)]
    for shape in shapes:
        check_shape(shape)
    return list(dict.fromkeys(shapes))


def one_of(choices: Collection[str]) -> Kind:
    return Kind({"enum": list(choices)}, {"choices": list(choices)})


def several(kind: Kind) -> Kind:
    """Returns the kind of a repeatable flag. In the configuration it is a list, for which one item may stand."""
    return Kind(
        {"if": {"type": "array"}, "then": {"items": kind.schema}, "else": kind.schema},
        {**kind.argument, "action": "append"},
        lambda value, folder: [kind.read(each, folder) for each in (value if isinstance(value, list) else [value])],
    )


def names(metavar: str, read: Callable[[str], Any] = str) -> Kind:
    """Returns the kind of a repeatable flag whose values may also be joined by commas."""
    texts = several(text(metavar))
    return texts._replace(
        read=lambda value, folder: [read(name) for each in texts.read(value, folder) for name in each.split(",")]
    )


def text(metavar: str) -> Kind:
    return Kind({"type": "string"}, {"metavar": metavar})


def path(metavar: str) -> Kind:
    return Kind({"type": "string"}, {"type": Path, "metavar": metavar}, lambda value, folder: folder / value)


def _resolve_backend(name: str, folder: Path) -> str:
    if name.startswith("onnx:"):
        return "onnx:" + _resolve_backend(name.removeprefix("onnx:"), folder)
    return str(folder / name) if folder != Path() and name.partition("@")[0].endswith(".py") else name


_POSITIVE = {"exclusiveMinimum": 0, "maximum": _MOST}
INTEGER = Kind({"type": "integer"}, {"type": int, "metavar": "N"}, lambda value, folder: int(value))
COUNT = Kind({"type": "integer", **_POSITIVE}, {"type": positive, "metavar": "N"}, INTEGER.read)
JOBS = COUNT._replace(argument={"type": _parse_jobs, "metavar": "N"})
SECONDS = Kind({"type": "number", **_POSITIVE}, {"type": _parse_seconds, "metavar": "TIME"})
SHARD = Kind({}, {"type": _parse_shard, "metavar": "I/N"})
SHAPES = Kind({}, {"action": "append", "metavar": "N,C,H,W"}, _read_shapes)
ON = Kind({"type": "boolean"}, {"action": "store_const", "const": True})
OFF = Kind({"type": "boolean"}, {"action": "store_const", "const": False})
BACKENDS = several(text("NAME|FILE.py|MODULE")._replace(read=_resolve_backend))
DTYPES = names("NAME", dtype_named)
