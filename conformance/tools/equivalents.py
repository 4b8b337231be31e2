"""For the calls of each dialect, those of the others that mean the same, and an example where the obvious one does not.

The families only propose candidates. One is listed if the oracle finds it the same on every sample, or on every sample
of a region: by the two plans where both calls take the same tensors, and otherwise by their results.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, from_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.comparison import Likeness, likeness
from opconform.conformance.core.families import family_modules
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.formats.spellings import (
    Call,
    Sample,
    in_layout_of,
    last_op,
    names_of,
    only_case,
    results_of,
    steps_of,
)
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.judge.expected import expected
from opconform.oracle import InvalidCase
from opconform.oracle.precision import DEFAULT_PRECISION
from opconform.oracle.registry import DIALECTS

Agreement = tuple[str, dict[str, str]]  # a spelling, and the limits of its agreement
_LEAST_IN_REGION = 4  # samples
_MOST_EXAMPLES = 8  # from which the most telling is chosen


class Tried(NamedTuple):
    """A sample on which the call is valid, and the case that it makes."""

    sample: Sample
    case: Case


def calls(seed: int = 0) -> list[Call]:
    return [call for family in family_modules("equivalents") for call in family.calls(Seeded(f"equivalents/{seed}"))]


def equivalents(seed: int = 0) -> list[dict[str, Any]]:
    every = calls(seed)
    texts = {call.spelling: call.text for call in every if call.text and not call.with_indices}
    return [row_of(call, texts) for call in every]


def row_of(call: Call, texts: dict[str, str]) -> dict[str, Any]:
    op = last_op(call.spelling)
    tried = [Tried(each, case) for each in call.samples if not (case := only_case(call.spelling, each)).violation]

    def written(spelling: str) -> dict[str, Any]:
        return {"steps": list(_steps(spelling)), "text": texts.get(spelling, "")}

    translations = {}
    for dialect in (each for each in DIALECTS if each != op.dialect):
        candidates = [each for each in call.candidates if last_op(each).dialect == dialect]
        agreeing = list(_agreeing(call, tried, candidates))
        tempting = _most_tempting(candidates, agreeing)
        always = any(spelling == tempting and not limits["only_if"] for spelling, limits in agreeing)
        difference = _example_of_difference(call, tried, tempting) if tempting and not always else None
        translations[dialect] = {
            "same": [written(spelling) | limits for spelling, limits in agreeing],
            "differs": written(tempting) | difference if difference else None,
        }
    return {
        "op": op.name,
        "dialect": op.dialect,
        "call": written(call.spelling) | {"text": call.text},
        "dtype": tried[0].case.dtype.name,
        "ranks": sorted({len(each.case.shape) for each in tried}),
        "tried": len(tried),
        "in": translations,
    }


def _steps(spelling: str) -> Iterator[dict[str, Any]]:
    for step in steps_of(spelling):
        yield {"op": step.op.name if step.op else "", "parts": step.parts}


def _agreeing(call: Call, tried: Sequence[Tried], candidates: Sequence[str]) -> Iterator[Agreement]:
    """Yields the single call that always agrees, or else those that do in a region, and then likewise longer ones."""
    regions = {"": list(range(len(tried)))}
    for words, test in call.regions.items():
        regions[words] = [k for k, each in enumerate(tried) if eval(test, names_of(each.sample))]

    @cache
    def likeness_at(spelling: str, k: int) -> Likeness:
        return _likeness(call, tried[k], spelling)

    covered: list[set[int]] = []
    for is_single in (True, False):
        spellings = [each for each in candidates if (len(steps_of(each)) == 1) == is_single]
        for words, inside in regions.items():
            if len(inside) < _LEAST_IN_REGION or any(each >= set(inside) for each in covered):
                continue
            if found := _first_agreeing(spellings, inside, likeness_at):
                covered.append(set(inside))
                open = [tried[k].case for k in inside if likeness_at(found, k) is Likeness.OPEN]
                yield found, {"only_if": words, "open": call_text(open[0]) if open else ""}


def _first_agreeing(spellings: Sequence[str], inside: list[int], likeness_at: Callable[[str, int], Likeness]) -> str:
    return next((each for each in spellings if all(likeness_at(each, k) for k in inside)), "")


def _most_tempting(candidates: Sequence[str], agreeing: Sequence[Agreement]) -> str:
    """Returns the spelling to warn of: the obvious one, unless only others come near to meaning the same."""
    near = [spelling for spelling, limits in agreeing if limits["only_if"]]
    if not candidates or candidates[0] in near or len(near) < len(agreeing):
        return next(iter(candidates), "")
    return near[0] if near else candidates[0]


def _likeness(call: Call, tried: Tried, spelling: str) -> Likeness:
    if len(steps_of(spelling)) == 1 and len(tried.case.inputs) == 1 and not call.with_indices:
        other = only_case(spelling, tried.sample)
        return Likeness.DIFFERENT if other.violation else likeness(tried.case, other)
    return Likeness.DIFFERENT if _difference(call, tried.sample, spelling) else Likeness.SAME


def _example_of_difference(call: Call, tried: Sequence[Tried], spelling: str) -> dict[str, str] | None:
    """Returns a small call on which a spelling does not agree. Other values tell more than a refusal or a shape."""
    ordered = sorted(tried, key=lambda each: (1 in each.case.result_shape[2:], each.case.size))
    differing = (each for each in ordered if not _likeness(call, each, spelling))
    examples = [
        {"at": call_text(each.case), "how": how}
        for each in islice(differing, _MOST_EXAMPLES)
        if (how := _difference(call, _with_counting_data(each), spelling))
    ]
    return min(examples, key=lambda each: "] is " not in each["how"], default=None)


def _with_counting_data(tried: Tried) -> Sample:
    """Returns the sample with each tensor of data counting up from 1, so that a reader can check an example."""
    sample, op = tried.sample, tried.case.op
    x = _counting_like(in_layout_of(op, sample["x"]))
    others = {name: _counting_like(sample[name]) for name in ("weight", "other", "bias") if name in sample}
    return sample | others | {"x": np.moveaxis(x, -1, 1) if op.channels_last else x}


def _counting_like(array: Array) -> Array:
    return np.arange(1, array.size + 1).astype(array.dtype).reshape(array.shape)


def _difference(call: Call, sample: Sample, spelling: str) -> str:
    """Says how a spelling's results depart from the call's. It is empty if they do not."""
    case = only_case(call.spelling, sample)
    try:
        theirs = results_of(spelling, sample)
    except InvalidCase as error:
        return f"it is not a valid call. {str(error).partition(': ')[2].partition(' Got ')[0]}"
    compared = zip(expected(case).items(), theirs[: 1 + call.with_indices], strict=False)
    for (name, answer), result in compared:
        assert result is not None
        got = in_layout_of(case.op, result)
        if got.shape != answer.shape:
            return f"its {name} has the shape {list(got.shape)}, and not {list(answer.shape)}."
        right = answer.typical().view(got.dtype)
        wrong = answer.check(from_numpy(got), DEFAULT_PRECISION)[0] if got.dtype.kind == "f" else right != got.ravel()
        if wrong.any():
            return _first_wrong(name, got, right, int(wrong.argmax()))
    return ""


def _first_wrong(name: str, got: Array, right: Array, k: int) -> str:
    place = ", ".join(map(str, np.unravel_index(k, got.shape)))
    return f"its {name}[{place}] is {got.flat[k]:g}, and not {right[k]:g}."
