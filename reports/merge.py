"""Merges results: shards of one run, runs with other seeds, and runs from other machines."""

import copy
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations, count
from typing import Any

from opconform.reports.model import STATUSES, Results, listed
from opconform.reports.verdict import summarised

Item = dict[str, Any]


class MergeError(ValueError):
    pass


def merge(documents: Sequence[Results]) -> Results:
    parts = _with_distinct_names(documents)
    runs = [run for part in parts for run in part["runs"]]
    missing_shards = _missing_shards(runs)
    _refuse_overlaps(parts)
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
            "missing_shards": missing_shards,
            "ops": ops,
            "groups": {op: group for part in parts for op, group in part.get("groups", {}).items()},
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
    """Backends of one name are one column if they are shards of a run, or alike in version, hardware and code."""
    parts = copy.deepcopy(list(documents))
    columns: defaultdict[str, list[tuple[Item, set[str]]]] = defaultdict(list)
    for part in parts:
        sharded = {run["fingerprint"] for run in part["runs"] if run["shard"][1] > 1}
        for backend in part["backends"]:
            name = backend["name"]
            same = next((each for each, runs in columns[name] if runs & sharded), None)
            if same and (changed := _changed_files(same, backend)):
                raise MergeError(f"the shards ran different code for {name}: {listed(changed)}")
            same = same or next((each for each, _ in columns[name] if _alike(each, backend)), None)
            if columns[name]:
                _rename(part, name, same["name"] if same else _new_name(backend, [each for each, _ in columns[name]]))
            if same:
                same["code"] = backend.get("code", {}) | same.get("code", {})
            columns[name].append((same or backend, sharded))
    return parts


def _changed_files(a: Item, b: Item) -> list[str]:
    return [name for name, digest in a.get("code", {}).items() if b.get("code", {}).get(name, digest) != digest]


def _alike(a: Item, b: Item) -> bool:
    return (a["versions"], a["hardware"]) == (b["versions"], b["hardware"]) and not _changed_files(a, b)


def _new_name(backend: Item, namesakes: Sequence[Item]) -> str:
    detail = " ".join(next(iter(backend["versions"].items()), ()))
    if same_version := [each for each in namesakes if each["versions"] == backend["versions"]]:
        other_hardware = all(each["hardware"] != backend["hardware"] for each in same_version)
        detail = f"{detail}, {backend['hardware']}" if other_hardware else "other code"
    names = (f"{backend['name']} ({detail}{f' {k}' * (k > 1)})" for k in count(1))
    return next(name for name in names if all(name != each["name"] for each in namesakes))


def _refuse_overlaps(parts: Sequence[Results]) -> None:
    """Runs with one seed start from the same cases, whatever their profiles, shards and other ops."""
    for one, other in combinations(parts, 2):
        cells = [{(cell["backend"], cell["op"], cell["dtype"]) for cell in part["cells"]} for part in (one, other)]
        for a, b in ((a, b) for a in one["runs"] for b in other["runs"] if _may_share_cases(a, b)):
            for backend, op, _ in sorted(cells[0] & cells[1]):
                if all(backend in run["backends"] and op in run.get("ops", [op]) for run in (a, b)):
                    raise MergeError(
                        f"two runs judged the same cases of {op} on {backend}, which would count twice; "
                        "merge runs with other seeds, or the shards of one run"
                    )


def _may_share_cases(a: Item, b: Item) -> bool:
    if a["fingerprint"] == b["fingerprint"] and a["shard"][1] == b["shard"][1] and a["shard"] != b["shard"]:
        return False
    if "cases_checked" in a or "cases_checked" in b:
        return bool(set(a.get("cases_checked", ())) & set(b.get("cases_checked", ())))
    return bool(a["seed"] == b["seed"])


def _rename(part: Results, old: str, new: str) -> None:
    for key, field in (("backends", "name"), ("cells", "backend"), ("findings", "backend"), ("known", "backend")):
        for item in part[key]:
            item[field] = new if item[field] == old else item[field]
    for run in part["runs"]:
        run["backends"] = [new if name == old else name for name in run["backends"]]


def _missing_shards(runs: Iterable[Item]) -> list[str]:
    seen: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
    for run in runs:
        number, shards = run["shard"]
        key = (run["fingerprint"], shards, *(run["backends"] if shards == 1 else ()))
        if number in seen[key]:
            raise MergeError(f"shard {number}/{shards} is repeated" if shards > 1 else "the same run is given twice")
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
    tables = [each.get("applies", {}) for each in group]
    return best | {
        "count": sum(each["count"] for each in group),
        "cells": dict(sorted(_summed(group, "cells").items())),
        "applies": {op: _applies([each[op] for each in tables if op in each]) for table in tables for op in table},
    }


def _applies(group: Sequence[Item]) -> Item:
    return group[0] | {
        "dtypes": list(dict.fromkeys(dtype for each in group for dtype in each["dtypes"])),
        "examples": {dtype: example for each in group[::-1] for dtype, example in each["examples"].items()},
    }


def _backend(group: Sequence[Item]) -> Item:
    ops = {
        op: _op([each["ops"][op] for each in group if op in each["ops"]]) for backend in group for op in backend["ops"]
    }
    united = {
        key: {name: text for each in group for name, text in each[key].items()} for key in ("lacks", "conventions")
    }
    warnings = list(dict.fromkeys(warning for each in group for warning in each.get("warnings", ())))
    readings = list(dict.fromkeys(topic for each in group for topic in each.get("readings", ())))
    return group[0] | united | {"ops": ops, "warnings": warnings, "readings": readings}


def _op(group: Sequence[Item]) -> Item:
    covering = [each for each in group if each["classes"]] or group
    return (
        covering[0]
        | {key: _summed(group, key) for key in ("left_out", "unsupported", "skipped", "events")}
        | {
            "dtypes": list(dict.fromkeys(dtype for each in group for dtype in each["dtypes"])),
            "missed": [name for name in covering[0]["missed"] if all(name in each["missed"] for each in covering)],
            "evidence": _evidence([each["evidence"] for each in group]),
            "routes": _routes([each.get("routes", {}) for each in group]),
            "sweep": next((each["sweep"] for each in group if each["sweep"]), ""),
        }
    )


def _evidence(group: Sequence[Item]) -> Item:
    names = dict.fromkeys(name for each in group for name in each["decided"])
    return group[0] | {
        "needed": any(each["needed"] for each in group),
        "decided": {
            name: sorted({dtype for each in group for dtype in each["decided"].get(name, ())}) for name in names
        },
        "withheld": _summed(group, "withheld"),
    }


def _routes(tables: Sequence[Item]) -> Item:
    return {
        route: tried | {"judged": sum(each[route]["judged"] for each in tables if route in each)}
        for table in tables
        for route, tried in table.items()
    }
