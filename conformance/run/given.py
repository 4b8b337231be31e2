"""Which of the cases and the shapes that a user gave were checked by some backend, and why the others were not."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from opconform.conformance.core.case import Case
from opconform.conformance.run.backend_results import BackendResults
from opconform.conformance.run.batches import in_shard
from opconform.conformance.run.pins import shape_name
from opconform.conformance.run.settings import Settings
from opconform.oracle import Op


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


def given_shapes(settings: Settings, per_backend: Sequence[BackendResults]) -> tuple[list[str], dict[str, str]]:
    """Does the same for shapes. Each needs evidence from some op, and from each op of a user's file that takes it."""
    outcomes: dict[str, tuple[bool, str]] = {}
    for name in map(shape_name, settings.pinned_shapes):
        takers = {(own, each.op) for own in per_backend for each in own.batches if each.pin and each.pin.name == name}
        decided = {(own, op): _is_decided(own, op, name) for own, op in takers}
        why = "no case showed anything" if takers else "no op has a valid call of that shape within its domain"
        outcomes[name] = any(decided.values()), why
        for (own, op), shown in decided.items():
            if len(takers) > 1 and not (own.backend.ref.built_in or own.backend.capabilities.may_decline_ops):
                outcomes[f"{op} on {own.label} at {name}"] = shown, why
    keys = {what: f"{what}, with seed {settings.seed}" for what in sorted(outcomes)}
    checked = [key for what, key in keys.items() if outcomes[what][0]]
    return checked, {key: f"{what} ({outcomes[what][1]})" for what, key in keys.items() if not outcomes[what][0]}


def _is_decided(own: BackendResults, op: Op, shape: str) -> bool:
    counts, due = own.counts.get(op), own.backend.capabilities.ops[op].results_due(op)
    return counts is not None and (bool(counts.failures) or all((shape, name) in counts.decided for name in due))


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
