"""The distinct calls that a model made, and what backends make of them."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.arrays import raw
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.formats.cases import SAVED_PERIOD, cases_text
from opconform.conformance.formats.respelling import respelt
from opconform.conformance.generate.patterns import patterns_for
from opconform.conformance.generate.values import periodic
from opconform.conformance.generate.variations import revalued
from opconform.conformance.investigate.document import diagnosis_of
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.investigate.triage import Suspect, triage
from opconform.conformance.judge.verdict import Trial
from opconform.conformance.run.backends import load_backends
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings
from opconform.conformance.workers.pool import Pool
from opconform.reports.audit import REAL
from opconform.reports.folder import OutputFolder


class Seen(NamedTuple):
    case: Case
    layers: list[str]


class Recording:
    """What `opconform.record` collects."""

    def __init__(self) -> None:
        self._seen: dict[Any, Seen] = {}
        self._passed_over: dict[str, str] = {}  # layers that look like our ops, and why they are not

    def __len__(self) -> int:
        return len(self._valid())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a case file: each call's shapes, strides and parameters, with hostile values."""
        cases = [
            replace(case, notes={"layer": ", ".join(seen.layers), "values": pattern})
            for seen in self._valid()
            for pattern, case in _hostile(_as_pytorch_has_it(seen.case))
        ]
        OutputFolder(Path(path).parent, lambda name: False).write({Path(path).name: cases_text(cases)})

    def check(self, *backends: str, strict: bool = False) -> dict[str, Any]:
        """Tries each call on the backends, as `opconform audit` does, and returns what its `--json` prints."""
        return self._check(Settings(backends=backends, strict=strict))

    def _add(self, case: Case, layer: str) -> None:
        key = (case.op, repr(case.params), case.dtype, case.primary.shape, *case.layouts.items())
        layers = self._seen.setdefault(key, Seen(case, [])).layers
        if layer not in layers:
            layers.append(layer)

    def _cases(self) -> list[Case]:
        return [seen.case for seen in self._seen.values()]

    def _valid(self) -> list[Seen]:
        return [seen for seen in self._seen.values() if not seen.case.violation]

    def _check(self, settings: Settings) -> dict[str, Any]:
        calls = self._valid()
        scheduler = Scheduler(settings.jobs)
        try:
            backends, absent = load_backends(scheduler, settings)
            work = [
                ((k, each.ref.label), (_examine, each, seen.case)) for each in backends for k, seen in enumerate(calls)
            ]
            results = dict(scheduler.map(work))
        finally:
            scheduler.close()
        rows = [
            {
                "layers": seen.layers,
                "call": call_text(seen.case),
                "backends": {each.ref.label: results[k, each.ref.label] for each in backends},
            }
            for k, seen in enumerate(calls)
        ]
        judged = sum(each["cases"] for each in results.values())
        faults = [risk for each in results.values() for risk in each["risks"] if not risk["known"]]
        return {
            "conforms": bool(judged) and not faults,
            "cases": judged,
            "calls": rows,
            "not_run": absent,
            "passed_over": self._passed_over,
        }


def _as_pytorch_has_it(case: Case) -> Case:
    """Where it has, since most backends and the benchmark have only its ops."""
    found = respelt(case, "torch") if case.op.dialect == "onnx" else None
    return found.case if found else case


def _hostile(case: Case) -> Iterator[tuple[str, Case]]:
    for pattern in dict.fromkeys(patterns_for(case.op, case.dtype)):
        if (values := periodic(case.dtype, pattern, SAVED_PERIOD)) is not None:
            yield pattern, revalued(case, np.resize(values, len(raw(case.primary))))


def _examine(pool: Pool, backend: BackendUnderTest, real: Case) -> dict[str, Any]:
    """One call on one backend: how many cases were judged, and each way in which they failed."""
    judged = 0
    risks: dict[str, dict[str, Any]] = {}
    suspects: list[tuple[str, Suspect]] = []
    with pool.borrow(backend.ref) as worker:
        runner = CaseRunner(backend, worker)
        own = backend.in_its_dialect(real)
        for values, case in ((REAL, own), *_hostile(own)) if own else ():
            trials: list[Trial] = runner.on_each_route(case) if backend.takes(case) else []
            judged += any(trial.verdict.judged for trial in trials)
            for trial in (trial for trial in trials if trial.verdict.fails):
                if entry := backend.match_known(*trial):
                    risks.setdefault(entry.id, {"cause": entry.reason, "known": True, "values": []})["values"].append(
                        values
                    )
                else:
                    suspects.append((values, Suspect(trial.case, trial.verdict, origin=[len(suspects)])))
        for found in triage(runner, [suspect for _, suspect in suspects]).findings:
            finding = diagnosis_of(runner, found)
            risks[finding.key] = {
                "cause": finding.cause,
                "known": False,
                "values": [suspects[finding.origin[0]][0]],
                "finding": finding.document(),
            }
    return {"cases": judged, "risks": list(risks.values())}
