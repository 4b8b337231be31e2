"""Failures as the run saw them, stated without another call of the backend, for when there is no time to diagnose."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.formats.cases import case_to
from opconform.conformance.generate.giants import sample_positions
from opconform.conformance.investigate.repro import repro
from opconform.conformance.investigate.source import users_source
from opconform.conformance.judge.verdict import KINDS, Outcome, Trial, Verdict
from opconform.conformance.run.batches import Batch
from opconform.conformance.run.counts import Failure
from opconform.conformance.run.execute import remake_case
from opconform.oracle import Tensor
from opconform.reports.results.findings import NO_REGION, Diagnosis

_CAUSE_ID = "undiagnosed"


def undiagnosed_findings(
    backend: BackendUnderTest, failures: Sequence[Failure], batches: Sequence[Batch]
) -> list[Diagnosis]:
    """Returns a finding for each kind among one op's failures, with the smallest of that kind."""
    by_kind: defaultdict[str, list[Failure]] = defaultdict(list)
    for failure in sorted(failures):
        by_kind[failure.kind].append(failure)
    return [_finding_of_kind(backend, alike, batches) for alike in by_kind.values()]


def _finding_of_kind(backend: BackendUnderTest, failures: Sequence[Failure], batches: Sequence[Batch]) -> Diagnosis:
    trial = _reconstructed_trial(backend, failures[0], batches)
    case, verdict = trial.case, trial.verdict
    cause = f"{KINDS[verdict.kind]}; this was not diagnosed"
    return Diagnosis(
        op=case.op.name,
        backend=backend.ref.label,
        kind=verdict.kind,
        signature=verdict.signature,
        cause=cause,
        cause_id=_CAUSE_ID,
        alternatives=[],
        confirmations=0,
        message=verdict.message,
        call=call_text(case),
        elements=[],
        grids=[],
        smallest=case_to(case),
        script=repro(backend, trial, users_source(backend.ref, case, backend.capabilities.wrapped), cause),
        key=repr((verdict.kind, _CAUSE_ID)),
        origin=list(failures[0].origin),
        count=max(sum(not each.replayed for each in failures), 1),
        where=[],
        when={},
        region=NO_REGION,
        dtypes=[case.dtype.name],
        hint="",
        narrowest={},
        cut="there was no time to try this case again, to shrink it or to look for its cause",
        peers={},
    )


def _reconstructed_trial(backend: BackendUnderTest, failure: Failure, batches: Sequence[Batch]) -> Trial:
    """Returns the trial as far as a repro needs it. The run has not kept the elements that came back."""
    case = remake_case(backend, batches, failure)
    outcome = Outcome({name: Tensor(case.dtype, (), b"") for name in failure.returned})
    if case.giant and not case.violation:
        outcome.positions = sample_positions(case.plan.outputs, case.primary.count)
    wrong = np.array(failure.wrong) if failure.wrong else None
    return Trial(case, outcome, Verdict("fails", failure.kind, failure.message, failure.result, wrong))
