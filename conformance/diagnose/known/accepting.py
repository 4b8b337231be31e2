"""From a finding in the results to the known divergence that excuses it, and nothing else."""

from collections.abc import Mapping
from typing import Any

from opconform.conformance.core.conditions import holds, parse_condition
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.messages import without_figures
from opconform.conformance.formats.cases import case_from
from opconform.conformance.judge.verdict import WRONG_RESULT
from opconform.reports.text import one_line


def entry_for(finding: Mapping[str, Any], backend: str) -> dict[str, Any]:
    narrowest = finding.get("narrowest") or _of_release_1_0(finding)
    if not holds(parse_condition(narrowest.get("when", {})), case_from(finding["smallest"])):
        raise UsageError("its smallest case lies outside its region; run again, with more examples")
    return {
        "id": f"{finding['op']}-{finding['cause_id']}",
        "backends": [backend],
        "ops": [finding["op"]],
        **narrowest,
        "reason": one_line(finding["cause"]),
        "case": finding["smallest"],
    }


def _of_release_1_0(finding: Mapping[str, Any]) -> dict[str, Any]:
    """Such a finding has no region and no symptoms. Without a rule its entry is wide, and runs will warn of that."""
    ruled, case = finding["confirmations"] > 0, case_from(finding["smallest"])
    incidental = ("nan", "infinity", "subnormal", "lowest_window", "elements") if ruled else ()
    when = {
        name: test for name, test in finding["when"].items() if name not in incidental and holds({name: test}, case)
    }
    return {
        "kinds": list(WRONG_RESULT) if ruled else [finding["kind"]],
        **({"causes": [finding["cause_id"], *finding["alternatives"]]} if ruled else {}),
        **({"message": without_figures(finding["message"])} if finding["kind"] == "refused" else {}),
        "when": {name: test for name, test in when.items() if name != "dtype" or len(test) <= 3},
    }
