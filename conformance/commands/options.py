"""From the configuration and the command line to settings, and from results to an exit status."""

import shlex
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

from opconform.conformance.errors import UsageError
from opconform.conformance.files.cases import read_cases
from opconform.conformance.files.config import load_config
from opconform.conformance.known.files import read_divergences
from opconform.conformance.names import dtype_named, ops_matching
from opconform.conformance.run.settings import Settings, all_cores
from opconform.oracle import OPS

_PLAIN = ("seed", "examples", "profile", "strict", "require", "timeout", "max_time", "shapes", "shard", "scheduler")


def settings_from(arguments: Namespace, *, selects: bool = True) -> tuple[Settings, Path]:
    """The settings, and the folder for the report. Without `selects`, no op or dtype is left out."""
    given: dict[str, Any] = {name: value for name, value in vars(arguments).items() if value is not None}
    chosen = load_config(given.get("config"))[1]
    chosen |= {name: given[name] for name in _PLAIN if name in given}
    chosen["known"] = [
        *chosen.get("known", ()),
        *(entry for path in given.get("known", ()) for entry in read_divergences(path)),
    ]
    if "profile" in given and "examples" not in given:
        chosen.pop("examples", None)
    if "cases" in given or not selects:
        chosen = {name: value for name, value in chosen.items() if name not in ("ops", "asked_ops", "dtypes")}
    if "backend" in given:
        chosen["backends"] = given["backend"]
    if "jobs" in given:
        chosen["jobs"] = given["jobs"] or all_cores()
    if "op" in given:
        chosen["ops"] = ops_matching(_split(given["op"]))
        chosen["asked_ops"] = _split(given["op"])
    if "dtype" in given and selects:
        chosen["dtypes"] = [dtype_named(name) for name in _split(given["dtype"])]
    if "cases" in given:
        chosen["cases"] = [case for path in given["cases"] for case in read_cases(path)]
    if given.get("no_replay") or not selects:
        chosen["replays"] = None
    settings = Settings.among(chosen)
    return replace(settings, command=_command(settings, given)), given.get("out") or chosen["out"]


def _split(values: list[str]) -> list[str]:
    return [part for value in values for part in value.split(",")]


def _command(settings: Settings, given: dict[str, Any]) -> str:
    """A command that gives the same cases and verdicts."""
    every_op = list(settings.ops) == list(OPS.values())
    generated = settings.cases is None
    flags = {
        "backend": settings.backends,
        "op": given.get("op") or (() if every_op else settings.ops),
        "dtype": settings.dtypes,
        "cases": given.get("cases", ()),
        "profile": [settings.profile] if generated else (),
        "examples": filter(None, [settings.examples]),
        "shapes": filter(None, [settings.shapes]),
        "seed": [settings.seed] if generated else (),
        "shard": ["{}/{}".format(*settings.shard)] if settings.shard[1] > 1 else (),
        "require": settings.require,
        "known": given.get("known", ()),
        "config": filter(None, [given.get("config")]),
    }
    words = [word for flag, values in flags.items() for value in values for word in (f"--{flag}", str(value))]
    return shlex.join(["opconform", "run", *words]) + (" --strict" if settings.strict else "")


def shape_from(text: str, flag: str) -> tuple[int, ...]:
    sizes = text.strip("[]() ").lower().replace("x", " ").replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and len(size) < 20 for size in sizes):
        raise UsageError(f"{flag} must be sizes such as 1,3,224,224; got {text!r}")
    return tuple(map(int, sizes))
