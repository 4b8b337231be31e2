"""Puts a condition into words."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Any

from opconform.conformance.core.conditions import EITHER, Condition
from opconform.conformance.core.facts import entries, fact_named, named_facts
from opconform.oracle import Op

_COMPARISONS = {"min": ">=", "max": "<="}


def phrases(op: Op, condition: Condition) -> list[str]:
    return [_phrase(op, name, test) for name, test in condition.items()]


def _phrase(op: Op, name: str, test: Any) -> str:
    if name == EITHER:
        return "either " + " or ".join(f"({', '.join(phrases(op, branch))})" for branch in test)
    words = _words(op, name, negated=test is False)
    if isinstance(test, bool):
        return words
    if isinstance(test, dict):
        return " and ".join(_operator_phrase(words, operator, operand) for operator, operand in test.items())
    return _equals(op, name, words, entries(test))


def _equals(op: Op, name: str, noun: str, values: Sequence[Any]) -> str:
    said = " or ".join(map(str, values))
    if name == "dtype":
        return said
    if name == "route":
        return "the route " + " or ".join(repr(each) if each else "of the main function" for each in values)
    if name == "constraint":
        return f"{said} broken" if said else "a valid call"
    parameter = next((each for each in op.parameters if each.name == name and name not in named_facts()), None)
    if parameter and parameter.kind == "per_axis":
        return f"{name} {'x'.join([said] * (parameter.length or 1))}"
    if parameter and parameter.kind in ("integers", "pairs", "scales", "reals"):
        return f"every {name} entry {said}"
    return f"{noun} {said}" if not values or isinstance(values[0], str) else f"{noun} = {said}"


def _operator_phrase(noun: str, operator: str, operand: Any) -> str:
    match operator, operand:
        case "multiple_of", step:
            return f"even {noun}" if step == 2 else f"{noun} a multiple of {step}"
        case "not", {"multiple_of": step}:
            return f"odd {noun}" if step == 2 else f"{noun} no multiple of {step}"
        case "any", dict(tests):
            return "some " + " and ".join(_operator_phrase(noun, *each) for each in tests.items())
        case "any", kinds:
            return f"a {_alternatives(kinds)} {noun}"
        case "not", {"any": kinds} if not isinstance(kinds, dict):
            return f"no {_alternatives(kinds)} {noun}"
        case "not", {"min": low, "max": high}:
            return f"{noun} outside {low} to {high}"
        case "not", {"max": high}:
            return f"{noun} > {high}"
        case "not", {"min": low}:
            return f"{noun} < {low}"
        case "not", dict(tests):
            return f"not ({' and '.join(_operator_phrase(noun, *each) for each in tests.items())})"
        case "not", values:
            return f"{noun} not {_alternatives(values)}"
    return f"{noun} {_COMPARISONS[operator]} {operand}"


def _alternatives(values: Any) -> str:
    return " or ".join(str(each) or "the default" for each in entries(values))


def _words(op: Op, name: str, *, negated: bool = False) -> str:
    """Returns what a report calls a fact or, for a flag, what it says of it."""
    found, own = fact_named(name), _names_of_sizes(op).get(name)
    if own or not found or not found.words:
        return own or (f"no {name}" if negated else name)
    parts = [_words(op, each) for each in found.parts]
    return (found.negation if negated else found.words).format(*parts)


@cache
def _names_of_sizes(op: Op) -> dict[str, str]:
    """Returns names such as `output W` and `H * W`, by fact, for an op that has a letter for each axis."""
    letters = [word.removesuffix("?") for word in op.dimensions] if op.rank else []
    names = {f"prod({window.name})": "window area"} if (window := op.parameter("window")) else {}
    for shape, prefix in (("shape", ""), ("output_shape", "output ")):
        names |= {f"{shape}[{axis}]": prefix + letters[axis] for axis in range(-len(letters), 0)}
        for start, stop in combinations([*range(-len(letters), 0), None], 2):
            names[f"prod({shape}[{start}:{stop or ''}])"] = prefix + " * ".join(letters[start:stop])
            names[f"prod({shape}[:{stop or ''}])"] = prefix + " * ".join(letters[:stop])
    return names
