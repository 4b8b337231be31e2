"""Which of the cases that a user gave were checked by some backend, and why the others were not."""

import hashlib
from collections.abc import Sequence
from typing import Any

from opconform.conformance.case import Case
from opconform.conformance.run.ledger import Ledger
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.units import in_shard
from opconform.oracle import Op


def given_cases(settings: Settings, ledgers: Sequence[Ledger]) -> dict[str, Any]:
    """Cases go by a digest, so that a merge can tell which of them another run has checked."""
    checked, unchecked = [], {}
    numbers: dict[Op, int] = {}
    for place, case in enumerate(settings.cases or (), 1):
        number = numbers[case.op] = numbers.get(case.op, -1) + 1
        selected = case.op in settings.ops and (not settings.dtypes or case.dtype in settings.dtypes)
        if not selected or not in_shard(case.op, number, settings.shard):
            continue
        if any(case.op in ledger.tallies and number in ledger.tallies[case.op].given for ledger in ledgers):
            checked.append(_digest(case))
        else:
            reasons = dict.fromkeys(_why_not(case, ledger) for ledger in ledgers)
            unchecked[_digest(case)] = f"case {place} ({case.op}: {'; '.join(reasons)})"
    return {"cases_checked": checked, "cases_unchecked": unchecked}


def _digest(case: Case) -> str:
    digest = hashlib.sha256(repr((case.signature, case.route)).encode())
    for tensor in case.inputs.values():
        digest.update(tensor.data)
    return digest.hexdigest()[:12]


def _why_not(case: Case, ledger: Ledger) -> str:
    support = ledger.subject.declaration.ops.get(case.op)
    if support is None:
        return "not implemented"
    fact = support.excludes(support.fitted(case))
    return f"its {fact} is outside the domain" if fact else "unsupported or skipped"
