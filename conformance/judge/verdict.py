"""What a backend did with a case, and whether that conforms."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, cast, numbers, raw, with_int64_indices
from opconform.conformance.core.case import Case
from opconform.conformance.core.messages import without_figures
from opconform.conformance.judge.answers import Expected
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import DType, Op, Precision, Tensor
from opconform.oracle.precision import DEFAULT_PRECISION

KINDS = {
    "value": "elements of a result are wrong",
    "index": "the values are right, but indices are wrong",
    "shape": "a result has the wrong shape",
    "dtype": "a result has the wrong dtype",
    "garbled": "a result has the wrong dtype, and is wrong even when converted",
    "malformed": "what came back is not the op's results",
    "expected": "the case's own expected result is not met",
    "refused": "a valid case is refused",
    "accepted": "an invalid case is accepted",
    "crash": "the process dies",
    "hang": "the call does not return",
    "mutated": "the input is changed",
    "aliased": "the result shares memory with the input",
    "overrun": "memory outside the output is written",
    "clobbered": "an earlier result is overwritten by a later call",
    "unrepeatable": "the same call, repeated, gives a wrong result",
    "nondeterministic": "the same call, repeated, gives other bits",
    "format": "a channels-last input does not give a channels-last result",
}
FATAL = ("crash", "hang")
SIDE_EFFECTS = ("overrun", "mutated", "aliased", "clobbered")
SHORT_OF_MEMORY = "too little free memory"
WRONG_RESULT = ("value", "index", "shape")  # what fault models can explain
Killer = Literal["", "memory-limit", "system", "exit"]  # what ended a worker, if no fault did


@dataclass
class Outcome:
    results: dict[str, Tensor] = field(default_factory=dict)
    error_kind: str = ""  # a kind of failure that needs no oracle to see, "unsupported" or "skipped"
    message: str = ""
    killer: Killer = ""
    side_effects: dict[str, str] = field(default_factory=dict)  # a message for each of SIDE_EFFECTS that it had
    again: dict[str, Tensor] | None = None  # the results of the repeated call
    kept_format: bool | None = None
    positions: Sequence[int] | None = None  # for a giant: the elements that `results` hold


@dataclass(frozen=True)
class Standard:
    """What a backend is held to."""

    precision: Precision = DEFAULT_PRECISION  # wherever it has declared no other
    required: Collection[str] = ()  # traits
    declared: Mapping[tuple[Op, DType], Precision] = field(default_factory=dict)

    def precision_for(self, case: Case) -> Precision:
        return self.declared.get((case.op, case.dtype), self.precision)


@dataclass(frozen=True)
class Verdict:
    status: Literal["conforms", "fails", "unsupported", "skipped"]
    kind: str = ""
    message: str = ""
    result: str = ""  # the result that holds the wrong elements
    wrong: Array | None = None  # their positions
    undecided: int = 0
    others: tuple["Verdict", ...] = ()  # the trial's other failed checks

    @classmethod
    def of_checks(cls, failed: Sequence["Verdict"]) -> "Verdict":
        """Returns a verdict that is about the first of the failed checks, and carries the others."""
        return replace(failed[0], others=tuple(failed[1:])) if failed[1:] else failed[0]

    @property
    def failed_checks(self) -> list["Verdict"]:
        if not self.others:
            return [self] if self.fails else []
        return [replace(self, others=()), *self.others]

    @property
    def fails(self) -> bool:
        return self.status == "fails"

    @property
    def judged(self) -> bool:
        return self.status in ("conforms", "fails")

    @property
    def signature(self) -> str:
        """What stays the same while a failure is shrunk."""
        if self.kind in WRONG_RESULT:
            return "result"
        if self.kind == "refused":
            return "refused: " + without_figures(self.message)
        return f"accepted: {self.message.partition(':')[0]}" if self.kind == "accepted" else self.kind


CONFORMS = Verdict("conforms")


class Trial(NamedTuple):
    case: Case
    outcome: Outcome
    verdict: Verdict

    @property
    def got(self) -> Tensor:
        """The result that the verdict is about."""
        return with_int64_indices(self.case.op, self.verdict.result, self.outcome.results[self.verdict.result])


def judge(case: Case, outcome: Outcome, standard: Standard) -> Verdict:
    """Checks the call, each result's dtype, shape and elements, and what happened around them.

    Every check runs, whichever others fail, so that an excuse for one cannot hide another.
    """
    verdicts = list(_checks(case, outcome, standard))
    verdicts += [Verdict("fails", kind, message) for kind, message in outcome.side_effects.items()]
    if failed := [each for each in verdicts if each.fails]:
        return Verdict.of_checks(failed)
    undecided = sum(each.undecided for each in verdicts)
    return Verdict("conforms", undecided=undecided) if undecided else verdicts[0]


def _checks(case: Case, outcome: Outcome, standard: Standard) -> Iterator[Verdict]:
    if outcome.error_kind == "unsupported":
        yield Verdict("unsupported", message=outcome.message)
    elif case.violation and outcome.killer == "memory-limit":  # its sizes may well be absurd
        yield Verdict("unsupported", message="out of memory")
    elif outcome.error_kind == "skipped" or (case.giant and outcome.killer in ("memory-limit", "system")):
        yield Verdict("skipped", message=SHORT_OF_MEMORY)
    elif outcome.error_kind in FATAL:
        yield Verdict("fails", outcome.error_kind, outcome.message)
    elif case.violation:
        yield CONFORMS if outcome.error_kind == "refused" else Verdict("fails", "accepted", str(case.violation))
    elif not outcome.results:
        yield Verdict("fails", outcome.error_kind, outcome.message)
    else:
        yield from _checks_of_results(_nearest_reading(case, outcome, standard), outcome, standard)


def _checks_of_results(case: Case, outcome: Outcome, standard: Standard) -> Iterator[Verdict]:
    right = expected(case, outcome.positions)
    compared = [_compare(case, right, name, result, standard) for name, result in outcome.results.items()]
    yield from compared
    if outcome.error_kind:
        yield Verdict("fails", outcome.error_kind, outcome.message)
    if outcome.again is not None and outcome.again != outcome.results:
        if second := _first_failure(case, right, outcome.again, standard):
            yield Verdict("fails", "unrepeatable", f"the second time, {second.message}")
        elif "deterministic" in standard.required:
            yield Verdict("fails", "nondeterministic", "both answers are legal, but they differ")
    if outcome.kept_format is False and "memory-format" in standard.required:
        yield Verdict("fails", "format", KINDS["format"])
    # Where the backend agrees with the oracle, a stated result is met if it is one that the oracle allows.
    if not any(each.fails for each in compared) and (stated := _first_failure(case, right, case.expected, standard)):
        yield Verdict("fails", "expected", f"the oracle and the backend agree, but in the file {stated.message}")


def tried(case: Case, outcome: Outcome, standard: Standard) -> Trial:
    """Judges an outcome. The trial's case is the reading that the backend has taken."""
    case = _nearest_reading(case, outcome, standard)
    return Trial(case, outcome, judge(case, outcome, standard))


def _nearest_reading(case: Case, outcome: Outcome, standard: Standard) -> Case:
    """Returns the reading of a case that its results come nearest to."""
    if case.violation or not case.plan.readings or not outcome.results:
        return case

    def distance(reading: Case) -> float:
        verdict = _first_failure(reading, expected(reading, outcome.positions), outcome.results, standard)
        return 0 if verdict is None else math.inf if verdict.wrong is None else len(verdict.wrong)

    return min(case.readings, key=distance)


def _first_failure(
    case: Case, right: Mapping[str, Expected], results: Mapping[str, Tensor], standard: Standard
) -> Verdict | None:
    verdicts = (_compare(case, right, name, result, standard) for name, result in results.items())
    return next((each for each in verdicts if each.fails), None)


def _compare(case: Case, right: Mapping[str, Expected], name: str, result: Tensor, standard: Standard) -> Verdict:
    got, answer = with_int64_indices(case.op, name, result), right[name]
    if (got.dtype, got.quantization) != (answer.dtype, case.primary.quantization):
        if got.dtype is answer.dtype:
            said = f"has {got.quantization}, not {case.primary.quantization}"
        else:
            said = f"is {got.dtype}, not {answer.dtype}"
        kind = "dtype" if _is_right_when_converted(got, answer, standard.precision_for(case)) else "garbled"
        return Verdict("fails", kind, f"{name} {said}", name)
    if got.shape != answer.shape:
        return Verdict("fails", "shape", f"{name} has shape {list(got.shape)}, not {list(answer.shape)}", name)
    wrong, undecided = answer.check(got, standard.precision_for(case))
    if np.count_nonzero(wrong):
        positions = np.flatnonzero(wrong)
        message = f"{len(positions):,} of {len(wrong):,} elements of {name} wrong"
        return Verdict("fails", "index" if name == case.op.index_result else "value", message, name, positions)
    return Verdict("conforms", undecided=undecided) if undecided else CONFORMS


def _is_right_when_converted(got: Tensor, answer: Expected, precision: Precision) -> bool:
    """Whether the dtype is all that is wrong: each element is a right one, widened or narrowed."""
    if got.shape != answer.shape:
        return False
    right = as_tensor(answer)
    flat, flat_right = (Tensor(each.dtype, (len(raw(each)),), each.data) for each in (got, right))  # a giant's sample
    wrong = answer.check(replace(cast(flat, answer.dtype), shape=got.shape), precision)[0]
    values, narrowed = (numbers(raw(each), got.dtype) for each in (flat, cast(flat_right, got.dtype)))
    if len(values) != len(wrong):  # only one of the two dtypes is complex
        return not wrong.any()
    narrows = got.dtype.inexact and got.dtype.precision < answer.dtype.precision
    with np.errstate(all="ignore"):
        near = np.isclose(values, narrowed, 2.0 ** (1 - got.dtype.precision) if narrows else 0, 0, equal_nan=True)
    return not (wrong & ~near).any()
