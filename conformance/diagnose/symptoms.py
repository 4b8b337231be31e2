"""What can be said of a wrong result without knowing its cause: which elements, and what they hold.

A symptom is a short id, such as `last(-1)`. A finding has those that all of its failures share, and a known
divergence with no cause excuses only failures that have them all.
"""

import re
from collections.abc import Collection, Iterator
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw, real_parts, with_int64_indices, with_raw
from opconform.conformance.core.buffers import AROUND_INPUT, UNWRITTEN
from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import axis_labels
from opconform.conformance.judge.answers import Expected
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.verdict import Trial
from opconform.oracle import Precision, Shape, Tensor
from opconform.oracle.plan import Selection

PASSES_ALONE = "passes_alone"  # only trying the case again can show this one
# NumPy and glibc reuse small blocks as they are, so an unwritten element of a small result may hold anything.
UNWRITTEN_IF_LARGE, _LARGEST_REUSED = "unwritten_if_large", 1032  # bytes
_WORDS = {
    PASSES_ALONE: "alone in a fresh process, the call is right",
    "in": "",
    "partly": "",
    "rank": "it has the wrong rank",
    "longer": "it is too long",
    "shorter": "it is too short",
    "by_one": "by one",
    "overlap_right": "the elements that both shapes have are right",
    "along": "only along {}",
    "first": "only the first position along {} is wrong",
    "last": "only the last position along {} is wrong",
    "unwritten": "each wrong element was never written",
    UNWRITTEN_IF_LARGE: "",
    "outside": "each wrong element comes from outside the input",
    "error_below": "",
    "holds": "each wrong element is {}",
    "previous": "each wrong element is read from one place earlier along {}",
    "next": "each wrong element is read from one place later along {}",
    "copies": "each wrong element is another element of the input",
    "close": "each wrong element is within 1% of the right value",
}
_BY_AXIS = ("along", "first", "last", "previous", "next")
_FOLLOWS_FROM = {"copies": {"previous", "next"}, "holds": {"unwritten", "outside"}}
_MOST_AXES = 5
MARKERS = {"unwritten": UNWRITTEN, "outside": AROUND_INPUT}
_ERRORS = (1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)  # as shares of a call's largest value, or of 1
_ERROR_MARGIN = 4
_ROOM_TO_OVERFLOW = 2**-10  # of the dtype's largest value


def is_symptom(text: str) -> bool:
    return _parsed(text)[0] in _WORDS


def symptoms_of(trial: Trial, precision: Precision, *, with_margin: bool = False) -> set[str]:
    """`with_margin` keeps only those that other failures of the same fault will have too."""
    case, outcome, verdict = trial
    if verdict.result not in outcome.results or verdict.kind in ("dtype", "garbled"):
        return set()
    got = with_int64_indices(case.op, verdict.result, outcome.results[verdict.result])
    found = {f"in({verdict.result})"}
    if verdict.kind == "shape":
        found |= set(_of_shape(got.shape, case.shape_of(verdict.result)))
        if "rank" not in found and not case.giant and _overlap_is_right(expected(case)[verdict.result], got, precision):
            found.add("overlap_right")
        return found
    if verdict.wrong is None or case.giant:
        return found
    found |= set(_of_places(verdict.wrong, got.shape))
    few_elements, most_wrong = (4, 0.5) if with_margin else (16, 0.9)
    if got.count < few_elements or len(verdict.wrong) <= most_wrong * got.count:
        found.add("partly")
    wrong_bytes = raw(got)[verdict.wrong].view(np.uint8)
    found |= {name for name, byte in MARKERS.items() if (wrong_bytes == byte).all()}
    if "unwritten" in found or len(got.data) <= _LARGEST_REUSED:
        found.add(UNWRITTEN_IF_LARGE)
    if got.dtype.kind == "complex":
        return found
    with np.errstate(all="ignore"):
        values = numbers(raw(got)[verdict.wrong], got.dtype).astype(np.float64)
        right = numbers(expected(case)[verdict.result].typical()[verdict.wrong], got.dtype).astype(np.float64)
        if _same(values, values[0]).all():
            found.add(f"holds({values[0]:g})")
        if got.dtype.inexact and (np.abs(values - right) <= np.abs(right) / 100).all():
            found.add("close")
        if verdict.result != case.op.index_result:
            error = _relative_error(case, values, right) * (_ERROR_MARGIN if with_margin else 1)
            found |= {f"error_below({each:g})" for each in _ERRORS if error <= each}
        if verdict.result == case.op.results[0] and isinstance(case.plan, Selection) and case.primary.count:
            found |= set(_of_origins(case, verdict.wrong, values))
    return found


def fewest(symptoms: Collection[str]) -> list[str]:
    """Returns the symptoms in order, without those that follow from a narrower one of their kind."""
    bounds = [each for each in (f"error_below({error:g})" for error in _ERRORS) if each in symptoms]
    return sorted(set(symptoms) - {*bounds[1:], UNWRITTEN_IF_LARGE if "unwritten" in symptoms else ""})


def described(symptoms: Collection[str], case: Case) -> list[str]:
    """The symptoms in words, without those that say nothing or that follow from another."""
    names, said = axis_labels(case.op, len(case.shape)), []
    kinds = {kind for kind, _ in map(_parsed, symptoms)}
    for kind, words in _WORDS.items():
        if not words or kinds & _FOLLOWS_FROM.get(kind, set()):
            continue
        for argument in sorted(argument for each, argument in map(_parsed, symptoms) if each == kind):
            if kind in ("first", "last") and {f"first({argument})", f"last({argument})"} <= set(symptoms):
                continue  # the axis has one position
            axis = kind in _BY_AXIS and (
                names[int(argument)] if case.op.rank and -int(argument) <= len(names) else f"axis {argument}"
            )
            said.append(words.format(axis or argument))
    return said


def _parsed(symptom: str) -> tuple[str, str]:
    match = re.fullmatch(r"(\w+)(?:\((.*)\))?", symptom)
    return (match[1], match[2] or "") if match else ("", "")


def _of_shape(got: Shape, right: Shape) -> Iterator[str]:
    if len(got) != len(right):
        yield "rank"
        return
    gaps = {axis - len(got): a - b for axis, (a, b) in enumerate(zip(got, right, strict=True)) if a != b}
    if min(gaps.values()) > 0 or max(gaps.values()) < 0:
        yield "longer" if min(gaps.values()) > 0 else "shorter"
        if all(abs(gap) == 1 for gap in gaps.values()):
            yield "by_one"
    if len(gaps) == 1:
        yield f"along({min(gaps)})"


def _overlap_is_right(answer: Expected, got: Tensor, precision: Precision) -> bool:
    overlap = tuple(slice(min(a, b)) for a, b in zip(answer.shape, got.shape, strict=True))
    completed = answer.typical().reshape(answer.shape).copy()
    completed[overlap] = raw(got).reshape(got.shape)[overlap]
    return not answer.check(with_raw(got, completed, answer.shape), precision)[0].any()


def _of_places(wrong: Array, shape: Shape) -> Iterator[str]:
    """An axis that the tensor lacks has one position, which is both the first and the last."""
    for axis in range(-_MOST_AXES, 0):
        length = shape[axis] if -axis <= len(shape) else 1
        positions = wrong // prod(shape[len(shape) + axis + 1 :] if length > 1 else ()) % length
        if not positions.any():
            yield f"first({axis})"
        if (positions == length - 1).all():
            yield f"last({axis})"


def _relative_error(case: Case, values: Array, right: Array) -> float:
    """Returns the largest error, or 0 for a call on integers or on values near overflow, where errors have any size."""
    operands = (case.inputs[name] for name in case.data_operands)
    sizes = np.abs(np.concatenate([right, *(real_parts(raw(each), each.dtype) for each in operands)]))
    scale = sizes.max(initial=1)
    if not case.dtype.inexact or not scale <= case.dtype.part.largest * _ROOM_TO_OVERFLOW:
        return 0
    return float(np.abs(values - right).max() / scale)


def _of_origins(case: Case, wrong: Array, values: Array) -> Iterator[str]:
    input, sources = numbers(raw(case.primary), case.dtype).astype(np.float64), case.sources[wrong]
    if (np.isin(values, input) | (np.isnan(values) & np.isnan(input).any())).all():
        yield "copies"
        for axis in range(-min(len(case.primary.shape), _MOST_AXES), 0):
            stride = prod(case.primary.shape[len(case.primary.shape) + axis + 1 :])
            for name, step in (("previous", -stride), ("next", stride)):
                if (sources >= 0).all() and _same(input.take(sources + step, mode="wrap"), values).all():
                    yield f"{name}({axis})"


def _same(a: Array, b: Array) -> Array:
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))
