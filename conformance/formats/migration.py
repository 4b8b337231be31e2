"""Fills in what results lack if an earlier release wrote them, so that nothing else has to know of that."""

from contextlib import suppress
from typing import Any

from msgspec import UNSET

from opconform.conformance.core.conditions import holds
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.messages import without_figures
from opconform.conformance.formats.cases import case_from
from opconform.conformance.judge.verdict import WRONG_RESULT
from opconform.reports.results.findings import Finding
from opconform.reports.results.records import Results


def migrate(results: Results) -> None:
    for run in results.runs:
        if run.asked_backends is UNSET:
            run.asked_backends = "--backend" in run.command.split()
    for finding in results.findings:
        if finding.narrowest is UNSET:
            with suppress(UsageError):  # its op may be a user's own, which this command was not given
                finding.narrowest = _narrowest_entry(finding)
    for backend in results.backends:
        for op, about in backend.ops.items():
            if not about.evidence.decided:  # every judged case counted as evidence then, and that verdict stands
                about.evidence.due = ["output"]
                about.evidence.decided = {"output": [c.dtype for c in results.cells_of(backend.name, op) if c.judged]}


def _narrowest_entry(finding: Finding) -> dict[str, Any]:
    """Returns what `accept` can record of a finding that has no region and no symptoms. Without a cause it is wide."""
    entry: dict[str, Any] = {"kinds": [finding.kind]}
    ignored: tuple[str, ...] = ()
    if finding.confirmations:
        entry = {"kinds": list(WRONG_RESULT), "causes": [finding.cause_id, *finding.alternatives]}
        ignored = ("nan", "infinity", "subnormal", "lowest_window", "elements")
    if finding.kind == "refused":
        entry["message"] = without_figures(finding.message)
    case = case_from(finding.smallest)
    when = {name: test for name, test in finding.when.items() if name not in ignored and holds({name: test}, case)}
    return entry | {"when": {name: test for name, test in when.items() if name != "dtype" or len(test) <= 3}}
