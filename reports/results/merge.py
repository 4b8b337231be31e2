"""Merges results: shards of one run, runs with other seeds, and runs from other machines."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, combinations, product
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import UNSET
from msgspec.structs import replace

from opconform.reports.results.findings import Finding
from opconform.reports.results.records import (
    Applicability,
    Backend,
    Cell,
    Evidence,
    KnownDivergence,
    OpResults,
    Results,
    Route,
    Run,
    summed,
    total,
)
from opconform.reports.results.verdict import with_summary
from opconform.reports.text import first_unused, listed

T = TypeVar("T")


class MergeError(ValueError):
    pass


def merge(results: Sequence[Results]) -> Results:
    parts = _with_distinct_names(results)
    runs = [run for part in parts for run in part.runs]
    missing_shards = _missing_shards(runs)
    _refuse_overlaps(parts)
    ops = _merged_tables((part.ops for part in parts), _union)
    backends = _merged_lists((part.backends for part in parts), _merge_backends, "name")
    findings = _merged_lists((part.findings for part in parts), _merge_findings, "backend", "op", "key")
    names, order = [backend.name for backend in backends], list(ops)
    merged = Results(
        seed=runs[0].seed,
        runs=runs,
        missing_shards=missing_shards,
        ops=ops,
        groups={op: group for part in parts for op, group in part.groups.items()},
        backends=backends,
        not_run={name: why for part in parts for name, why in part.not_run.items() if name not in names},
        cells=_merged_lists((part.cells for part in parts), _merge_cells, "backend", "op", "dtype"),
        findings=sorted(findings, key=lambda each: (names.index(each.backend), order.index(each.op), each.origin)),
        known=_merged_lists((part.known for part in parts), _merge_known, "backend", "id"),
        benchmarks=[each for part in parts for each in part.benchmarks],
    )
    return with_summary(merged)


def _with_distinct_names(results: Sequence[Results]) -> list[Results]:
    """Renames backends that share a name, unless they are shards of a run, or alike in version, hardware and code."""
    parts = copy.deepcopy(list(results))
    columns: defaultdict[str, list[tuple[Backend, set[str]]]] = defaultdict(list)
    for part in parts:
        sharded = {run.fingerprint for run in part.runs if run.is_shard}
        for backend in part.backends:
            name, namesakes = backend.name, [each for each, _ in columns[backend.name]]
            same = next((each for each, runs in columns[name] if runs & sharded), None)
            if same and (changed := _changed_files(same, backend)):
                raise MergeError(f"the shards ran different code for {name}: {listed(changed)}")
            same = same or next((each for each in namesakes if _are_alike(each, backend)), None)
            if namesakes:
                _rename(part, backend, same.name if same else _new_name(backend, namesakes))
            if same:
                same.code = backend.code | same.code
            columns[name].append((same or backend, sharded))
    return parts


def _changed_files(a: Backend, b: Backend) -> list[str]:
    return [name for name, digest in a.code.items() if b.code.get(name, digest) != digest]


def _are_alike(a: Backend, b: Backend) -> bool:
    return (a.versions, a.hardware) == (b.versions, b.hardware) and not _changed_files(a, b)


def _new_name(backend: Backend, namesakes: Sequence[Backend]) -> str:
    detail = backend.main_version
    if hardware := [each.hardware for each in namesakes if each.versions == backend.versions]:
        detail = "other code" if backend.hardware in hardware else f"{detail}, {backend.hardware}"
    taken = {each.name for each in namesakes}
    return first_unused(f"{backend.name} ({detail}", " ", taken, end=")")


def _rename(part: Results, backend: Backend, new: str) -> None:
    old, backend.name = backend.name, new
    items: list[Cell | Finding | KnownDivergence] = [*part.cells, *part.findings, *part.known]
    for item in items:
        if item.backend == old:
            item.backend = new
    for run in part.runs:
        run.backends = [new if name == old else name for name in run.backends]


def _refuse_overlaps(parts: Sequence[Results]) -> None:
    for one, other in combinations(parts, 2):
        cells = [{(cell.backend, cell.op, cell.dtype) for cell in part.cells} for part in (one, other)]
        for runs in (runs for runs in product(one.runs, other.runs) if _may_share_cases(*runs)):
            for backend, op, _ in sorted(cells[0] & cells[1]):
                if all(backend in run.backends and (run.ops is UNSET or op in run.ops) for run in runs):
                    raise MergeError(
                        f"two runs judged the same cases of {op} on {backend}, which would count twice; "
                        "merge runs with other seeds, or the shards of one run"
                    )


def _may_share_cases(a: Run, b: Run) -> bool:
    if a.fingerprint == b.fingerprint and a.shard[1] == b.shard[1] and a.shard != b.shard:
        return False
    if a.cases_checked is not UNSET or b.cases_checked is not UNSET:
        return bool(set(a.cases_checked or ()) & set(b.cases_checked or ()))
    return a.seed == b.seed  # one seed starts from the same cases, whatever the profile, the shards and the other ops


def _missing_shards(runs: Iterable[Run]) -> list[str]:
    seen: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
    for run in runs:
        number, shards = run.shard
        key = (run.fingerprint, shards, *(() if run.is_shard else run.backends))
        if number in seen[key]:
            raise MergeError(f"shard {number}/{shards} is repeated" if run.is_shard else "the same run is given twice")
        seen[key].append(number)
    if len({key[:2] for key in seen}) > len({key[0] for key in seen}):
        raise MergeError("one run is cut into shards in two ways, so its cases would count twice")
    return [
        f"shard {n}/{shards} is missing"
        for (_, shards, *_), numbers in seen.items()
        for n in range(1, shards + 1)
        if n not in numbers
    ]


def _merged_lists(lists: Iterable[list[T]], combine: Callable[[list[T]], T], *fields: str) -> list[T]:
    """Joins lists, and combines the items that agree in these fields."""
    groups, key = defaultdict(list), attrgetter(*fields)
    for item in chain.from_iterable(lists):
        groups[key(item)].append(item)
    return [combine(group) for group in groups.values()]


def _merged_tables(tables: Iterable[Mapping[str, T]], combine: Callable[[list[T]], T]) -> dict[str, T]:
    """Joins tables, and combines the values that share a key."""
    groups = defaultdict(list)
    for key, value in chain.from_iterable(table.items() for table in tables):
        groups[key].append(value)
    return {key: combine(group) for key, group in groups.items()}


def _union(lists: Iterable[list[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(lists)))


def _merge_cells(group: list[Cell]) -> Cell:
    return replace(group[0], **total(group).by_status())


def _merge_findings(group: list[Finding]) -> Finding:
    return replace(
        min(group, key=lambda each: each.origin),  # a single run would have shown the one from the smallest failure
        count=sum(each.count for each in group),
        at_least=any(each.at_least for each in group),
        dtypes=sorted(_union(each.dtypes for each in group)),
    )


def _merge_known(group: list[KnownDivergence]) -> KnownDivergence:
    return replace(
        next((each for each in group if each.example), group[0]),
        script=next((each.script for each in group if each.script), ""),
        count=sum(each.count for each in group),
        cells=dict(sorted(summed(each.cells for each in group).items())),
        applies=_merged_tables((each.applies for each in group), _merge_applicability),
    )


def _merge_applicability(group: list[Applicability]) -> Applicability:
    examples = {dtype: example for each in reversed(group) for dtype, example in each.examples.items()}
    return replace(group[0], dtypes=_union(each.dtypes for each in group), examples=examples)


def _merge_backends(group: list[Backend]) -> Backend:
    return replace(
        group[0],
        lacks={op: why for each in group for op, why in each.lacks.items()},
        conventions={topic: text for each in group for topic, text in each.conventions.items()},
        warnings=_union(each.warnings for each in group),
        readings=_union(each.readings for each in group),
        ops=_merged_tables((each.ops for each in group), _merge_ops),
    )


def _merge_ops(group: list[OpResults]) -> OpResults:
    with_coverage = [each for each in group if each.classes] or group
    return replace(
        with_coverage[0],
        dtypes=_union(each.dtypes for each in group),
        left_out=dict(summed(each.left_out for each in group)),
        unsupported=dict(summed(each.unsupported for each in group)),
        skipped=dict(summed(each.skipped for each in group)),
        events=dict(summed(each.events for each in group)),
        routes=_merged_tables((each.routes for each in group), _merge_routes),
        missed=[name for name in with_coverage[0].missed if all(name in each.missed for each in with_coverage)],
        sweep=next((each.sweep for each in group if each.sweep), ""),
        evidence=_merge_evidence([each.evidence for each in group]),
    )


def _merge_evidence(group: list[Evidence]) -> Evidence:
    return replace(
        group[0],
        needed=any(each.needed for each in group),
        decided=_merged_tables((each.decided for each in group), lambda dtypes: sorted(_union(dtypes))),
        withheld=dict(summed(each.withheld for each in group)),
    )


def _merge_routes(group: list[Route]) -> Route:
    return Route(sum(each.judged for each in group), group[-1].reason)
