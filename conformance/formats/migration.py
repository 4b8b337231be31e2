"""Fills in what results lack if an earlier release wrote them, so that nothing else has to know of that."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from opconform.conformance.core.conditions import holds
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.messages import without_figures
from opconform.conformance.formats.cases import case_from
from opconform.conformance.judge.verdict import WRONG_RESULT
from opconform.reports.model import Results, judged


def migrate(results: Results) -> None:
    for run in results["runs"]:
        run.setdefault("asked_backends", "--backend" in run["command"].split())
    for finding in results["findings"]:
        if "narrowest" not in finding:
            with suppress(UsageError):  # its op may be a user's own, which this command was not given
                finding["narrowest"] = _narrowest(finding)
    for backend in results["backends"]:
        for op, about in backend["ops"].items():
            cells = (cell for cell in results["cells"] if (cell["backend"], cell["op"]) == (backend["name"], op))
            about["evidence"] = about.get("evidence") or _evidence([cell["dtype"] for cell in cells if judged(cell)])


def _evidence(dtypes: list[str]) -> dict[str, Any]:
    """Those releases took every judged case for evidence, and their verdicts stand."""
    return {"needed": False, "due": ["output"], "decided": {"output": dtypes}, "withheld": {}, "undeclared": []}


def _narrowest(finding: Mapping[str, Any]) -> dict[str, Any]:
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
