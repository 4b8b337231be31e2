"""The result of an audit, and its text: each call of the model, and where it is at risk."""

from collections.abc import Iterator

from opconform.reports.results.findings import Diagnosis, Record
from opconform.reports.text import listed, one_line, plural

REAL = "real activations"


class Risk(Record, omit_defaults=True):
    cause: str
    known: bool
    values: list[str]  # what showed it: `REAL`, or the names of hostile patterns
    finding: Diagnosis | None = None


class BackendAudit(Record):
    cases: int
    risks: list[Risk]

    @property
    def pressing(self) -> list[Risk]:
        """Leaves out a known divergence that only hostile values show, since almost every pool has one."""
        return [risk for risk in self.risks if not risk.known or REAL in risk.values]


class AuditedCall(Record):
    layers: list[str]
    call: str
    backends: dict[str, BackendAudit]


class Audit(Record):
    conforms: bool
    cases: int
    calls: list[AuditedCall]
    not_run: dict[str, str]  # why, for each backend
    passed_over: dict[str, str]  # why, for each layer


def audit_report(audit: Audit) -> str:
    lines, risky, unchecked = [], dict[str, None](), dict.fromkeys(audit.passed_over)
    for call in audit.calls:
        lines.append(f"{listed(call.layers)}: {call.call}")
        lines += [f"  {name}: {line}" for name, each in call.backends.items() for line in _backend_lines(each)]
        if any(each.pressing for each in call.backends.values()):
            risky |= dict.fromkeys(call.layers)
        if not any(each.cases for each in call.backends.values()):
            unchecked |= dict.fromkeys(call.layers)
    lines += [f"{layer}: not checked: {why}" for layer, why in audit.passed_over.items()]
    lines += [f"{name} did not run: {why}" for name, why in audit.not_run.items()]
    counts = f"{plural(len(audit.calls), 'distinct call')}, {plural(audit.cases, 'case')} judged"
    found = f"layers at risk: {listed(risky, 12) or 'none'}" if audit.cases else "NOTHING WAS CHECKED"
    gaps = f"; not checked: {listed(unchecked, 12)}" if unchecked else ""
    return "\n".join(map(one_line, [*lines, "", f"{counts}; {found}{gaps}"]))


def _backend_lines(result: BackendAudit) -> Iterator[str]:
    if not result.risks:
        yield f"conforms on {plural(result.cases, 'case')}" if result.cases else "unsupported"
    elif not result.pressing:
        values = listed(dict.fromkeys(each for risk in result.risks for each in risk.values))
        yield f"conforms on {REAL}; it has known divergences with {values}"
    for risk in result.pressing:
        yield f"AT RISK with {listed(dict.fromkeys(risk.values))}{' (known)' if risk.known else ''}: {risk.cause}"
