"""A kernel may have two faults. So a failure that a model does not give counts against it only if no other helps."""

from collections.abc import Sequence

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.diagnose.registry import CAUSES

_MOST_MISFITS = 16  # that are each held against every other model


def too_many_unexplained(rule: FaultModel, misfits: Sequence[Observation], allowed: int) -> bool:
    """Returns whether more than `allowed` of some failures are given by no model along with this one."""
    others = [other for other in CAUSES if misfits and other.applies(misfits[0].case.op)]
    step = len(misfits) // _MOST_MISFITS + 1
    if misfits and misfits[0].case.weighs:  # where some model or other fits the rest by chance
        others = [other for other in others if not other.loose and not other.vague and len(other.variants) < 6]
    return _exceeds(rule, others, misfits[::step], allowed // step)


def is_one_of_two_faults(rule: FaultModel, misfits: Sequence[Observation], failures: int) -> bool:
    """Returns whether a model gives a fair share of the failures, and with one other model all the rest."""
    others = (each for each in CAUSES if each.is_exact and not each.loose and len(each.variants) < 50)
    together = (not _exceeds(rule, [other], misfits[:_MOST_MISFITS], 0) for other in others)
    return not misfits or (len(misfits) <= failures * 3 / 4 and any(together))


def _exceeds(rule: FaultModel, others: list[FaultModel], misfits: Sequence[Observation], allowed: int) -> bool:
    """The model that has helped last is tried first."""
    for each in misfits:
        second = next((other for other in others if _given_by_both(each, rule, other)), None)
        if second:
            others.sort(key=lambda other: other is not second)
        elif (allowed := allowed - 1) < 0:
            return True
    return False


def _given_by_both(failure: Observation, one: FaultModel, other: FaultModel) -> bool:
    """A kernel that misreads a parameter makes another call, in which its second fault shows."""
    if failure.explained_by([one, other]):
        return True
    case = failure.case
    for first, second in ((one, other), (other, one)):
        if first.misreading and first.applies(case.op):
            misread = Case(case.op, case.params | first.misreading(case), case.inputs)
            if not misread.violation and Observation(misread, failure.results, failure.precision).explained_by(
                [second]
            ):
                return True
    return False
