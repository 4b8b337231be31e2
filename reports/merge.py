"""Merges results: shards of one run, runs with other seeds, and runs from other machines."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from opconform.reports.model import STATUSES, Results, summarised

Item = dict[str, Any]


class MergeError(ValueError):
    pass


def merge(documents: Sequence[Results]) -> Results:
    parts = _with_distinct_names(documents)
    runs = [run for part in parts for run in part["runs"]]
    ops: dict[str, list[str]] = {}
    for op, dtypes in (item for part in parts for item in part["ops"].items()):
        ops[op] = list(dict.fromkeys([*ops.get(op, []), *dtypes]))
    backends = [_backend(group) for group in _grouped(parts, "backends", "name")]
    findings = [_finding(group) for group in _grouped(parts, "findings", "backend", "op", "key")]
    names, order = [backend["name"] for backend in backends], list(ops)
    return summarised(
        {
            "seed": runs[0]["seed"],
            "runs": runs,
            "missing_shards": _missing_shards(runs),
            "ops": ops,
            "backends": backends,
            "not_run": {name: why for part in parts for name, why in part["not_run"].items() if name not in names},
            "cells": [_cell(group) for group in _grouped(parts, "cells", "backend", "op", "dtype")],
            "findings": sorted(
                findings, key=lambda each: (names.index(each["backend"]), order.index(each["op"]), each["origin"])
            ),
            "known": [_known(group) for group in _grouped(parts, "known", "backend", "id")],
            "benchmarks": [each for part in parts for each in part["benchmarks"]],
        }
    )


def _with_distinct_names(documents: Sequence[Results]) -> list[Results]:
    """Backends of one name are one column if they are shards of a run, or alike in version and hardware."""
    parts = copy.deepcopy(list(documents))
    columns: list[tuple[str, Item, set[str]]] = []
    for part in parts:
        sharded = {run["fingerprint"] for run in part["runs"] if run["shard"][1] > 1}
        for backend in part["backends"]:
            name, traits = backend["name"], (backend["versions"], backend["hardware"])
            namesakes = [column for column in columns if column[0] == name]
            same = next(
                (
                    each
                    for _, each, runs in namesakes
                    if runs & sharded or (each["versions"], each["hardware"]) == traits
                ),
                None,
            )
            if same is None:
                columns.append((name, backend, sharded))
            if namesakes:
                version = " ".join(next(iter(backend["versions"].items()), ()))
                older = all(each["versions"] != backend["versions"] for _, each, _ in namesakes)
                _rename(
                    part, name, same["name"] if same else f"{name} ({version if older else f'{version}, {traits[1]}'})"
                )
    return parts


def _rename(part: Results, old: str, new: str) -> None:
    for key, field in (("backends", "name"), ("cells", "backend"), ("findings", "backend"), ("known", "backend")):
        for item in part[key]:
            item[field] = new if item[field] == old else item[field]
    for run in part["runs"]:
        run["backends"] = [new if name == old else name for name in run["backends"]]


def _missing_shards(runs: Iterable[Item]) -> list[str]:
    seen: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
    for run in runs:
        number, count = run["shard"]
        key = (run["fingerprint"], count, *(run["backends"] if count == 1 else ()))
        if number in seen[key]:
            raise MergeError(f"shard {number}/{count} is repeated" if count > 1 else "the same run is given twice")
        seen[key].append(number)
    if len({key[:2] for key in seen}) > len({key[0] for key in seen}):
        raise MergeError("one run is cut into shards in two ways, so its cases would count twice")
    return [
        f"shard {n}/{key[1]} is missing"
        for key, numbers in seen.items()
        for n in range(1, key[1] + 1)
        if n not in numbers
    ]


def _grouped(parts: Sequence[Results], key: str, *fields: str) -> list[list[Item]]:
    groups: defaultdict[tuple[Any, ...], list[Item]] = defaultdict(list)
    for item in (item for part in parts for item in part[key]):
        groups[tuple(item[field] for field in fields)].append(item)
    return list(groups.values())


def _summed(items: Iterable[Item], key: str) -> dict[str, int]:
    return dict(sum((Counter(item[key]) for item in items), Counter[str]()))


def _cell(group: Sequence[Item]) -> Item:
    counts = {status: sum(cell.get(status, 0) for cell in group) for status in STATUSES}
    return group[0] | {status: count for status, count in counts.items() if count}


def _finding(group: Sequence[Item]) -> Item:
    """The one that a single run would have shown, since it came from the smallest failure."""
    return min(group, key=lambda each: each["origin"]) | {
        "count": sum(each["count"] for each in group),
        "at_least": any(each["at_least"] for each in group),
        "dtypes": sorted({dtype for each in group for dtype in each["dtypes"]}),
    }


def _known(group: Sequence[Item]) -> Item:
    best = next((each for each in group if each["example"]), group[0])
    return best | {
        "count": sum(each["count"] for each in group),
        "cells": dict(sorted(_summed(group, "cells").items())),
    }


def _backend(group: Sequence[Item]) -> Item:
    ops = {
        op: _op([each["ops"][op] for each in group if op in each["ops"]]) for backend in group for op in backend["ops"]
    }
    united = {
        key: {name: text for each in group for name, text in each[key].items()} for key in ("lacks", "conventions")
    }
    return group[0] | united | {"ops": ops}


def _op(group: Sequence[Item]) -> Item:
    covering = [each for each in group if each["classes"]] or group
    return (
        covering[0]
        | {key: _summed(group, key) for key in ("left_out", "unsupported", "skipped", "events")}
        | {
            "dtypes": list(dict.fromkeys(dtype for each in group for dtype in each["dtypes"])),
            "missed": [name for name in covering[0]["missed"] if all(name in each["missed"] for each in covering)],
            "sweep": next((each["sweep"] for each in group if each["sweep"]), ""),
        }
    )
