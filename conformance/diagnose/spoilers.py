"""Spoilers: what a kernel returns when it has stopped computing at all.

An entry that cannot say what a wrong element holds would excuse these too, so it excuses only those that it names.
"""

from collections.abc import Collection

import numpy as np

from opconform.conformance.core.arrays import Array, raw, real_parts
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.verdict import WRONG_RESULT, Trial
from opconform.oracle import DType

SPOILERS = ("zeros", "nan", "constant", "negated")
_LEAST_ELEMENTS = 8  # of a result that is spoiled, and not so by chance
_LEAST_WRONG = 3  # elements, for a fault to be taken for one that might spoil a whole result
_LEAST_SIGNS = 32  # distinct values
_NEARLY_ALL, _FEW = 0.9, 1 / 8


def spoilers_of(trial: Trial, *, in_part: bool = False) -> set[str]:
    """Returns the spoilers that a wrong result is.

    With `in_part`, a small result counts too, and so do the wrong elements alone. `accept` goes by that, so that its
    entry holds for a case in which the same fault happens to reach every element.
    """
    case, outcome, verdict = trial
    if verdict.kind not in WRONG_RESULT or verdict.result not in outcome.results or not case.primary.count:
        return set()
    answer = expected(case, outcome.positions)[verdict.result]
    with np.errstate(all="ignore"):
        input = real_parts(raw(case.primary), case.dtype)
        got = real_parts(raw(trial.got), trial.got.dtype)
        right = real_parts(answer.typical(), answer.dtype)
    telling = np.isfinite(right) & (right != 0)
    least = 1 if in_part else _LEAST_ELEMENTS
    if verdict.wrong is None:  # with another shape, no element has a partner
        return _spoilers(got, right, input, case.dtype) if min(len(got), telling.sum()) >= least else set()
    wrong = verdict.wrong[telling[verdict.wrong]]
    whole = len(wrong) >= max(least, _NEARLY_ALL * telling.sum())
    if not whole and not (in_part and len(wrong) >= _LEAST_WRONG):
        return set()
    negated = _is_negated(got[wrong], right[wrong], _LEAST_SIGNS // 2 if in_part else _LEAST_SIGNS)
    return _spoilers(got[wrong], right[wrong], input, case.dtype) or ({"negated"} if negated else set())


@np.errstate(all="ignore")
def _is_negated(got: Array, right: Array, least_values: int) -> bool:
    """A few values may all have the other sign by chance, so those have to be of the right size too."""
    if len(np.unique(right)) >= least_values:
        return bool((np.sign(got) == -np.sign(right)).mean() >= _NEARLY_ALL)
    return len(np.unique(np.abs(right))) > 2 and np.allclose(got, -right, rtol=0.02, atol=0)


def _spoilers(got: Array, right: Array, input: Array, dtype: DType) -> set[str]:
    """A value that the input holds may only have been read from the wrong place, and a subnormal flushed."""
    if np.isnan(got).all():
        return {"nan"} if (~np.isfinite(input)).mean() < _FEW else set()
    if (got == 0).all():
        part = dtype.part
        least_normal = 2.0 ** (part.least_exponent + part.precision - 1) if part.inexact else 1
        return {"zeros"} if (np.abs(input) < least_normal).mean() < _FEW else set()
    foreign = np.isfinite(input).all() and got[0] not in input
    return {"constant"} if foreign and (got == got[0]).all() and len(np.unique(right)) > 1 else set()


def spoilers_among(symptoms: Collection[str]) -> set[str]:
    """Returns the spoilers that a `holds` symptom names."""
    held = [each.removeprefix("holds(").removesuffix(")") for each in symptoms if each.startswith("holds(")]
    return {"zeros" if value in ("0", "-0") else "nan" if value == "nan" else "constant" for value in held}
