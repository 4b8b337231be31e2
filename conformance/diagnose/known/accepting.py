"""From a finding in the results to the known divergence that excuses it, and nothing else."""

from typing import Any

from opconform.conformance.core.conditions import holds, parse_condition
from opconform.conformance.core.errors import UsageError
from opconform.conformance.diagnose.cause import short_id
from opconform.conformance.diagnose.known.files import check_ops
from opconform.conformance.formats.cases import case_from
from opconform.reports.results.findings import Diagnosis
from opconform.reports.text import one_line


def entry_for(finding: Diagnosis, backend: str) -> dict[str, Any]:
    if finding.cut:
        raise UsageError("its diagnosis ran out of time, so an entry would be too wide; run with a longer --max-time")
    check_ops([finding.op])
    case, narrowest = case_from(finding.smallest), finding.narrowest or {}
    if not narrowest:
        raise UsageError(
            "neither a cause nor a region sets it apart, so an entry would hide other faults; run with more examples"
        )
    if not holds(parse_condition(narrowest.get("when", {})), case):
        raise UsageError("its smallest case lies outside its region; run again, with more examples")
    return {
        "id": f"{finding.op}-{short_id(finding.cause_id)}",
        "backends": [backend],
        "ops": [finding.op],
        **narrowest,
        "reason": one_line(finding.cause),
        "case": finding.smallest,
    }
