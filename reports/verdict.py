"""The rule for a verdict. Every command, the pytest suite, `assert_conforms` and every report take it from here."""

from collections.abc import Collection
from enum import IntEnum
from typing import Literal

INTERRUPTED = "interrupted"
UNFINISHED = "the run has not finished"
OUT_OF_TIME = "--max-time ran out"


class Exit(IntEnum):
    CONFORMS = 0
    FINDINGS = 1
    USAGE = 2
    INTERNAL = 3
    INCONCLUSIVE = 5
    INTERRUPTED = 130


State = Literal["passed", "partial", "failed", "inconclusive", "incomplete"]
STATUS: dict[State, Exit] = {
    "passed": Exit.CONFORMS,
    "partial": Exit.CONFORMS,
    "failed": Exit.FINDINGS,
    "inconclusive": Exit.INCONCLUSIVE,
    "incomplete": Exit.USAGE,
}


def conclude(*, failures: int, evidence: int, doubts: Collection[str], shortfalls: Collection[str] = ()) -> State:
    """Turns counts into a verdict. A pass takes some evidence, and no doubt about anything that had to be checked."""
    if failures:
        return "failed"
    if doubts or not evidence:
        return "inconclusive"
    return "partial" if shortfalls else "passed"
