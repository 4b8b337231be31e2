"""Which of the cases that a user gave were checked by some backend, and why the others were not."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from opconform.conformance.core.case import Case
from opconform.conformance.run.backend_results import BackendResults
from opconform.conformance.run.batches import in_shard
from opconform.conformance.run.settings import Settings


def given_cases(settings: Settings, per_backend: Sequence[BackendResults]) -> tuple[list[str], dict[str, str]]:
    """Returns the digests of the cases that were checked, and by digest why each other one was not."""
    checked, unchecked = [], {}
    seen: Counter[str] = Counter()
    for place, case in enumerate(settings.cases or (), 1):
        number = seen[case.op.name]
        seen[case.op.name] += 1
        selected = case.op in settings.ops and (not settings.dtypes or case.dtype in settings.dtypes)
        if not selected or not in_shard(case.op, number, settings.shard):
            continue
        if any(case.op in own.counts and number in own.counts[case.op].given for own in per_backend):
            checked.append(_digest(case))
        else:
            reasons = dict.fromkeys(_why_not(case, own) for own in per_backend)
            unchecked[_digest(case)] = f"case {place} ({case.op}: {'; '.join(reasons)})"
    return checked, unchecked


def _digest(case: Case) -> str:
    digest = hashlib.sha256(repr((case.specialization, case.route)).encode())
    for tensor in case.inputs.values():
        digest.update(tensor.data)
    return digest.hexdigest()[:12]


def _why_not(case: Case, own: BackendResults) -> str:
    support = own.backend.capabilities.ops.get(case.op)
    if support is None:
        return "not implemented"
    fact = support.excludes(support.fitted(case))
    return f"its {fact} is outside the domain" if fact else "unsupported or skipped"
