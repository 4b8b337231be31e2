"""The cause of a failure, as an id and a sentence."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.judge.verdict import KINDS, WRONG_RESULT, Trial, Verdict

UNKNOWN, WRONG_SHAPE, INTERMITTENT, STATEFUL = "unknown", "wrong-shape", "intermittent", "state-left-over"
MARKED = ("gradient-not-cleared", "unwritten", "reads-outside")
IN_PART = ", on some elements only, as when a vector body and a scalar tail follow different rules"
_IDS = {
    "refused": "refuses-valid",
    "accepted": "accepts-invalid",
    "mutated": "input-changed",
    "aliased": "aliases-input",
    "overrun": "writes-outside",
    "clobbered": "result-overwritten",
    "dtype": "wrong-dtype",
    "format": "format-lost",
}


class Cause(NamedTuple):
    id: str
    sentence: str
    rules: Sequence[FaultModel] = ()  # all that fit, where no case told them apart
    confirmations: int = 0
    whole: bool = True  # most failures follow the rule in every element


def short_id(cause_id: str) -> str:
    """Returns a cause's id as it may stand in the name of a file. That of an inferred rule is its whole text."""
    return cause_id if re.fullmatch(r"[\w.-]+", cause_id) else "inferred"


def cause_from(rules: Sequence[FaultModel], case: Case, confirmations: int = 0, *, whole: bool = True) -> Cause:
    sentences = [rule.said_of(case.dtype) for rule in rules]
    sentence = sentences[0] if len(rules) == 1 else "one of these, which fit alike: " + "; or ".join(sentences)
    return Cause(
        rules[0].id, sentence + ("" if whole or rules[0].per_element else IN_PART), rules, confirmations, whole
    )


def unknown_cause(verdict: Verdict, seen: Sequence[str] = ()) -> Cause:
    """`seen` describes what all of its failures have in common."""
    return Cause(UNKNOWN, f"no known rule reproduces this: {'; '.join(seen) or verdict.message}")


def evident_cause(trial: Trial) -> Cause | None:
    """The cause of a failure that needs no fault model."""
    case, verdict = trial.case, trial.verdict
    if verdict.kind in WRONG_RESULT and case.prior_calls:
        return Cause(STATEFUL, "state is left over from an earlier call: alone, this call is right")
    if verdict.kind in WRONG_RESULT:
        return unknown_cause(verdict) if case.giant else None
    on_invalid = f", on an invalid case ({case.violation})" if case.violation and verdict.kind != "accepted" else ""
    after = ", after an earlier call" if case.prior_calls and verdict.kind != "clobbered" and not case.violation else ""
    detail = "" if verdict.message == KINDS[verdict.kind] else f": {verdict.message}"
    return Cause(_IDS.get(verdict.kind, verdict.kind), f"{KINDS[verdict.kind]}{after}{detail}{on_invalid}")
