"""The distinct calls that a model made, and what backends make of them."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.arrays import raw
from opconform.conformance.core.buffers import broadcast_inputs
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.formats.cases import SAVED_PERIOD, cases_text
from opconform.conformance.formats.respelling import respelt
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.factors import factors_in_pattern
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.values import periodic
from opconform.conformance.generate.variations import with_elements
from opconform.conformance.investigate.document import diagnosis_of
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.investigate.triage import Suspect, triage
from opconform.conformance.run.backends import load_backends
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings
from opconform.conformance.workers.pool import Pool
from opconform.reports.audit import REAL, Audit, AuditedCall, BackendAudit, Risk
from opconform.reports.folder import OutputFolder

# A model's products are large, so they get only the patterns that show most.
_FOR_PRODUCTS = Pattern.INTEGERS, Pattern.WIDE_INTEGERS, Pattern.SPECIALS
_FOR_QUANTIZED_PRODUCTS = Pattern.ORDINARY, Pattern.EXTREMES
_FOR_FORMULAS = Pattern.SPIKES, Pattern.LARGE_MEAN, Pattern.LARGE, Pattern.SPECIALS


class _RecordedCall(NamedTuple):
    case: Case
    layers: list[str]


class Recording:
    """What `opconform.record` collects."""

    def __init__(self) -> None:
        self._seen: dict[Any, _RecordedCall] = {}
        self._passed_over: dict[str, str] = {}  # layers that look like our ops, and why they are not

    def __len__(self) -> int:
        return len(self._valid())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a case file: each call's shapes, strides and parameters, with hostile values."""
        cases = [
            replace(case, notes={"layer": ", ".join(seen.layers), "values": pattern})
            for seen in self._valid()
            for pattern, case in _with_values_to_save(_in_torch_dialect(seen.case))
        ]
        OutputFolder(Path(path).parent, lambda name: False).write({Path(path).name: cases_text(cases)})

    def check(self, *backends: str, strict: bool = False) -> dict[str, Any]:
        """Tries each call on the backends, as `opconform audit` does, and returns what its `--json` prints."""
        return self._audit(Settings(backends=backends, strict=strict)).document()

    def _add(self, case: Case, layer: str) -> None:
        layers = self._seen.setdefault(case.specialization, _RecordedCall(case, [])).layers
        if layer not in layers:
            layers.append(layer)

    def _cases(self) -> list[Case]:
        return [seen.case for seen in self._seen.values()]

    def _valid(self) -> list[_RecordedCall]:
        return [seen for seen in self._seen.values() if not seen.case.violation]

    def _audit(self, settings: Settings) -> Audit:
        calls = list(enumerate(self._valid()))
        with contextlib.closing(Scheduler(settings.jobs)) as scheduler:
            backends, absent = load_backends(scheduler, settings)
            work = [((k, each.ref.label), (_audit_call, each, call.case)) for each in backends for k, call in calls]
            results: dict[Any, BackendAudit] = dict(scheduler.map(work))
        labels = [each.ref.label for each in backends]
        rows = [AuditedCall(call.layers, call_text(call.case), {x: results[k, x] for x in labels}) for k, call in calls]
        judged = sum(each.cases for each in results.values())
        conforms = judged > 0 and all(risk.known for each in results.values() for risk in each.risks)
        return Audit(conforms, judged, rows, absent, self._passed_over)


def _in_torch_dialect(case: Case) -> Case:
    """Respells an ONNX call where it can, since most backends and the benchmark have only PyTorch's ops."""
    found = respelt(case, "torch") if case.op.dialect == "onnx" else None
    return found.case if found else case


def _with_hostile_values(case: Case) -> Iterator[tuple[str, Case]]:
    for pattern in dict.fromkeys(patterns_for(case.op, case.dtype)):
        if case.op.multiplies:
            if pattern in (_FOR_PRODUCTS if case.dtype.inexact else _FOR_QUANTIZED_PRODUCTS):
                factors = factors_in_pattern(case, pattern, Seeded(pattern))
                yield pattern, case.with_inputs(broadcast_inputs(factors, case.layouts))
        elif case.op.is_formula:
            if pattern in _FOR_FORMULAS:
                yield pattern, with_values(case, pattern, 0).with_layouts(case.layouts, ())
        elif (values := periodic(case.dtype, pattern, SAVED_PERIOD)) is not None:
            yield pattern, with_elements(case, np.resize(values, len(raw(case.primary))))


def _with_values_to_save(case: Case) -> Iterator[tuple[str, Case]]:
    """Each operand of a product or a formula repeats its first elements, or the file would be as large as the model."""
    for pattern, hostile in _with_hostile_values(case):
        for name, tensor in hostile.inputs.items() if case.op.multiplies or case.op.is_formula else ():
            hostile = with_elements(hostile, np.resize(raw(tensor)[:SAVED_PERIOD], tensor.count), name)
        yield pattern, hostile


def _audit_call(pool: Pool, backend: BackendUnderTest, real: Case) -> BackendAudit:
    """Tries one call on one backend, with its real values and with hostile ones."""
    judged, risks, suspects = 0, dict[str, Risk](), list[tuple[str, Suspect]]()
    with pool.borrow(backend.ref) as worker:
        if (own := backend.in_its_dialect(real)) is None:
            return BackendAudit(0, [])
        runner = CaseRunner(backend, worker)
        for values, case in ((REAL, own), *_with_hostile_values(own)):
            trials = runner.on_each_route(case) if backend.takes(case) else []
            judged += any(trial.verdict.judged for trial in trials)
            for trial in (trial for trial in trials if trial.verdict.fails):
                if entry := backend.match_known(*trial):
                    risks.setdefault(entry.id, Risk(entry.reason, True, [])).values.append(values)
                else:
                    suspects.append((values, Suspect(trial.case, trial.verdict, origin=[len(suspects)])))
        for found in triage(runner, [suspect for _, suspect in suspects]).findings:
            finding = diagnosis_of(runner, found)
            values, _ = suspects[finding.origin[0]]
            risks[finding.key] = Risk(finding.cause, False, [values], finding)
    return BackendAudit(judged, list(risks.values()))
