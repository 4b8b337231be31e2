"""Scores each suite on the catalogue, and our explanations of what we catch."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from opconform.conformance.backends.reference import BackendRef, backend_named
from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.run.backends import prepare_backend
from opconform.conformance.run.batches import GIVEN, Batch
from opconform.conformance.run.scheduler import Scheduler, shared_pool
from opconform.conformance.run.settings import PROFILES, Settings
from opconform.conformance.tools.score import catalogue, trials
from opconform.conformance.tools.score.baselines import BASELINES
from opconform.conformance.tools.score.catalogue import CATALOGUE, Entry
from opconform.conformance.tools.score.statements import hides, measure_findings
from opconform.conformance.workers.pool import Pool
from opconform.oracle import OPS
from opconform.oracle.registry import FAMILIES, family_of
from opconform.reports.folder import OutputFolder

SUITES = {name: Settings(profile=name) for name in PROFILES} | {"per-shape": Settings(shapes=60)}
_OTHER_FAULTS = 2  # of the same op, that are tried under each accepted one


class _Processes(Scheduler):
    """Runs each task in a process, since explaining is Python's work, which threads would do one at a time."""

    def __init__(self, jobs: int) -> None:
        super().__init__(jobs)
        self._executor = ProcessPoolExecutor(jobs, get_context("spawn"))

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(_with_own_pool, task, *arguments)


def _with_own_pool(task: Callable[..., Any], *arguments: Any) -> Any:
    return task(shared_pool(), *arguments)


def write_kernels(folder: Path, entries: Sequence[Entry], *, fixed: bool = False) -> dict[str, Path]:
    """Writes a backend file for each entry, beside a copy of the catalogue."""
    package = Path(catalogue.__file__).parent
    files = {each.relative_to(package.parent).as_posix(): each.read_text() for each in package.rglob("*.py")}
    paths = {entry.name: folder / (re.sub(r"\W", "_", entry.name) + ".py") for entry in entries}
    for name, path in paths.items():
        functions = f"globals().update(backend({name!r}, fixed={fixed}))"
        files[path.name] = f"from catalogue import backend\n\nDTYPES = {catalogue.DTYPES}\n{functions}\n"
    OutputFolder(folder, lambda name: True).write(files)
    return paths


def score(
    entries: Sequence[Entry],
    suites: Sequence[str],
    seeds: int,
    explain: bool,
    jobs: int,
    folder: Path,
    progress: Callable[[str, int, int], None],
) -> dict[str, Any]:
    """Returns `score.json`: for each entry, the cases to the first catch by suite and seed, and its explanation."""
    paths = write_kernels(folder / "faulty", entries)
    write_kernels(folder / "mended", entries, fixed=True)
    (folder / "repros").mkdir(exist_ok=True)
    ops = [OPS[op] for op in dict.fromkeys(op for entry in entries for op in entry.ops)]
    baselines, absent = {}, {}
    for name in (suite for suite in suites if suite in BASELINES):
        progress(f"collecting {name}", 0, 1)
        try:
            baselines[name] = BASELINES[name].cases(ops)
        except ImportError as error:
            absent[name] = f"{error.name} is not installed; it comes with the `score` extra"
    profiles = [suite for suite in suites if suite in SUITES]
    scores: dict[str, Any] = {}
    with closing(_Processes(jobs)) as scheduler:
        for giant in (False, True):
            calls = [
                (
                    each.name,
                    (_score_one, each.name, paths[each.name], profiles, seeds, _own_cases(each, baselines), explain),
                )
                for each in sorted(entries, key=lambda each: bool(each.causes))  # The correct ones take longest.
                if each.giant == giant
            ]
            for name, scored in scheduler.map(calls, width=1 if giant else None):
                scores[name] = scored
                progress("scoring", len(scores), len(entries))
        accepted = [each for each in entries if scores[each.name]["explained"]]
        pairs = [(one, other) for one in accepted for other in _other_faults(one, accepted)]
        trials_of_pairs = [
            ((one.name, other.name), (_hides, scores[one.name]["explained"]["entries"], paths[other.name]))
            for one, other in pairs
        ]
        for done, ((name, other_name), hidden) in enumerate(scheduler.map(trials_of_pairs)):
            scores[name]["explained"].setdefault("hides", {})[other_name] = hidden
            progress("accepting", done, len(pairs))
    return {
        "version": 1,
        "suites": [*profiles, *baselines],
        "not_run": absent,
        "kernels": {each.name: scores[each.name] for each in entries},
    }


def _own_cases(entry: Entry, baselines: dict[str, list[Case]]) -> dict[str, list[Case]]:
    return {suite: [case for case in cases if case.op.name in entry.ops] for suite, cases in baselines.items()}


def _other_faults(entry: Entry, entries: Sequence[Entry]) -> list[Entry]:
    others = [each for each in entries if each.ops == entry.ops and not set(each.causes) & set(entry.causes)]
    return Seeded(entry.name).shuffled(others)[:_OTHER_FAULTS]


def _ref_of(path: Path) -> BackendRef:
    return replace(backend_named(str(path)), relative=path.name)


def _hides(pool: Pool, entries: Sequence[dict[str, Any]], other: Path) -> bool:
    hidden = hides(pool, entries, _ref_of(other), Settings())
    pool.release(_ref_of(other))
    return hidden


def _score_one(
    pool: Pool,
    name: str,
    path: Path,
    profiles: Sequence[str],
    seeds: int,
    baselines: dict[str, list[Case]],
    explain: bool,
) -> dict[str, Any]:
    entry, target = CATALOGUE[name], _ref_of(path)
    with pool.borrow(target) as worker:
        backend = prepare_backend(target, worker.capabilities(), Settings())
    catches: dict[str, list[int | None]] = {}
    for profile in profiles:
        for seed in range(1 if profile == "deep" else seeds):
            batches = trials.all_batches(backend, replace(SUITES[profile], seed=seed))
            caught = trials.first_catch(pool, backend, batches, None)
            catches.setdefault(profile, []).append(caught[0] + 1 if caught else None)
    for suite, cases in baselines.items():
        lists = {op: tuple(case for case in cases if case.op is op) for op in backend.capabilities.ops}
        batches = [Batch(op, GIVEN, 0, len(each), 0, cases=each) for op, each in lists.items()]
        caught = trials.first_catch(pool, backend, batches, BASELINES[suite].tolerances, is_correct=not entry.causes)
        catches[suite] = [caught[0] + 1 if caught else None]
    wanted = explain and entry.causes and profiles and not entry.giant
    explained = measure_findings(pool, backend, Settings(), path.parent.with_name("mended")) if wanted else None
    pool.release(target)
    return {
        "causes": list(entry.causes),
        "family": FAMILIES[family_of(OPS[entry.ops[0]])].title,
        "op": OPS[entry.ops[0]].forward_op.name,
        "declares": bool(entry.declares.get("PRECISION")),
        "summary": entry.summary,
        "report": entry.report,
        "one_path": entry.path is not None,
        "giant": entry.giant,
        "catches": catches,
        "explained": explained,
    }
