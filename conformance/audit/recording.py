"""The distinct calls that a model made, and what backends make of them."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.arrays import raw
from opconform.conformance.case import Case
from opconform.conformance.explain.document import finding_document
from opconform.conformance.explain.provenance import call_text
from opconform.conformance.explain.triage import Suspect, triage
from opconform.conformance.explain.variations import revalued
from opconform.conformance.files.cases import SAVED_PERIOD, cases_text
from opconform.conformance.generate.values import patterns_for, periodic
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.subjects import load_subjects
from opconform.conformance.workers.examiner import Examiner
from opconform.conformance.workers.pool import Pool
from opconform.conformance.workers.subject import Subject, Trial
from opconform.reports.write import write_atomically

REAL = "real activations"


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
            for pattern, case in _hostile(seen.case)
        ]
        write_atomically(Path(path), cases_text(cases))

    def check(self, *backends: str, strict: bool = False) -> dict[str, Any]:
        """Tries each call on the backends, as `opconform audit` does, and returns what its `--json` prints."""
        return self._check(Settings(backends=backends, strict=strict))

    def _add(self, case: Case, layer: str) -> None:
        key = (case.op, repr(case.params), case.dtype, case.first.shape, *case.layouts.items())
        layers = self._seen.setdefault(key, Seen(case, [])).layers
        if layer not in layers:
            layers.append(layer)

    def _cases(self) -> list[Case]:
        return [seen.case for seen in self._seen.values()]

    def _valid(self) -> list[Seen]:
        return [seen for seen in self._seen.values() if not seen.case.broken]

    def _check(self, settings: Settings) -> dict[str, Any]:
        calls = self._valid()
        scheduler = Scheduler(settings.jobs)
        try:
            subjects, absent = load_subjects(scheduler, settings)
            work = [
                ((k, each.target.label), (_examine, each, seen.case))
                for each in subjects
                for k, seen in enumerate(calls)
            ]
            results = dict(scheduler.map(work))
        finally:
            scheduler.close()
        rows = [
            {
                "layers": seen.layers,
                "call": call_text(seen.case),
                "backends": {each.target.label: results[k, each.target.label] for each in subjects},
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


def _hostile(case: Case) -> Iterator[tuple[str, Case]]:
    for pattern in dict.fromkeys(patterns_for(case.op, case.dtype)):
        if (values := periodic(case.dtype, pattern, SAVED_PERIOD)) is not None:
            yield pattern, revalued(case, np.resize(values, len(raw(case.first))))


def _examine(pool: Pool, subject: Subject, real: Case) -> dict[str, Any]:
    """One call on one backend: how many cases were judged, and each way in which they failed."""
    judged = 0
    risks: dict[str, dict[str, Any]] = {}
    suspects: list[tuple[str, Suspect]] = []
    with pool.borrow(subject.target) as worker:
        examiner = Examiner(subject, worker)
        for values, case in ((REAL, real), *_hostile(real)):
            trials: list[Trial] = examiner.on_each_route(case) if subject.takes(case) else []
            judged += any(trial.verdict.judged for trial in trials)
            for trial in (trial for trial in trials if trial.verdict.fails):
                if entry := subject.excuse(*trial):
                    risks.setdefault(entry.id, {"cause": entry.reason, "known": True, "values": []})["values"].append(
                        values
                    )
                else:
                    suspects.append((values, Suspect(trial.case, trial.verdict, origin=[len(suspects)])))
        for found in triage(examiner, [suspect for _, suspect in suspects]).findings:
            finding = finding_document(examiner, found)
            risks[finding["key"]] = {
                "cause": finding["cause"],
                "known": False,
                "values": [suspects[finding["origin"][0]][0]],
                "finding": finding,
            }
    return {"cases": judged, "risks": list(risks.values())}
