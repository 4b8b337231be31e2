"""An audit as text: each call of the model, and where it is at risk."""

from collections.abc import Iterator, Mapping
from typing import Any

from opconform.reports.text import listed, one_line, plural

REAL = "real activations"


def audit_report(audit: Mapping[str, Any]) -> str:
    return "\n".join(map(one_line, _lines(audit)))


def _lines(audit: Mapping[str, Any]) -> Iterator[str]:
    risky: dict[str, None] = {}
    unchecked = dict.fromkeys(audit["passed_over"])
    for call in audit["calls"]:
        yield f"{listed(call['layers'])}: {call['call']}"
        for name, result in call["backends"].items():
            yield from _of_a_backend(name, result)
        if any(_is_pressing(risk) for result in call["backends"].values() for risk in result["risks"]):
            risky |= dict.fromkeys(call["layers"])
        if not any(result["cases"] for result in call["backends"].values()):
            unchecked |= dict.fromkeys(call["layers"])
    yield from (f"{layer}: not checked: {why}" for layer, why in audit["passed_over"].items())
    yield from (f"{name} did not run: {why}" for name, why in audit["not_run"].items())
    yield ""
    counts = f"{plural(len(audit['calls']), 'distinct call')}, {plural(audit['cases'], 'case')} judged"
    found = f"layers at risk: {listed(risky, 12) or 'none'}" if audit["cases"] else "NOTHING WAS CHECKED"
    yield f"{counts}; {found}" + (f"; not checked: {listed(unchecked, 12)}" if unchecked else "")


def _of_a_backend(name: str, result: Mapping[str, Any]) -> Iterator[str]:
    pressing = list(filter(_is_pressing, result["risks"]))
    if not result["risks"]:
        yield (
            f"  {name}: conforms on {plural(result['cases'], 'case')}" if result["cases"] else f"  {name}: unsupported"
        )
    elif not pressing:
        values = listed(dict.fromkeys(each for risk in result["risks"] for each in risk["values"]))
        yield f"  {name}: conforms on {REAL}; it has known divergences with {values}"
    for risk in pressing:
        values = listed(dict.fromkeys(risk["values"]))
        yield f"  {name}: AT RISK with {values}{' (known)' * risk['known']}: {risk['cause']}"


def _is_pressing(risk: Mapping[str, Any]) -> bool:
    """A known divergence that only hostile values show would be listed for almost every pool."""
    return not risk["known"] or REAL in risk["values"]
