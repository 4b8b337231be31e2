"""A condition in words."""

import re
from collections.abc import Sequence
from typing import Any

from opconform.conformance.core.conditions import EITHER, Condition
from opconform.conformance.core.facts import entries, fact_named, named_facts
from opconform.oracle import Op

_COMPARISONS = {"min": ">=", "max": "<="}


def phrases(op: Op, condition: Condition) -> list[str]:
    return [
        "either " + " or ".join(f"({', '.join(phrases(op, branch))})" for branch in test)
        if name == EITHER
        else _phrase(op, name, test)
        for name, test in condition.items()
    ]


def _phrase(op: Op, name: str, test: Any) -> str:
    if isinstance(test, bool):
        if match := re.fullmatch(r"equal\((.+),(.+)\)", name):
            return f"{_noun(op, match[1])} {'=' if test else '!='} {_noun(op, match[2])}"
        if name.startswith("equal("):
            return (
                f"{'equal' if test else 'unequal'} {'spatial sizes' if 'spatial' in name else name[6:-1] + ' entries'}"
            )
        found = fact_named(name)
        if found and found.words:
            return found.words if test else found.negation
        return name if test else f"no {name}"
    noun = _noun(op, name)
    if not isinstance(test, dict):
        return _equals(op, name, noun, entries(test))
    return " and ".join(_operator_phrase(noun, operator, operand) for operator, operand in test.items())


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
        case "not", dict(tests):
            return f"not ({' and '.join(_operator_phrase(noun, *each) for each in tests.items())})"
        case "not", values:
            return f"{noun} not {_alternatives(values)}"
    return f"{noun} {_COMPARISONS[operator]} {operand}"


def _alternatives(values: Any) -> str:
    return " or ".join(str(each) or "the default" for each in entries(values))


def _noun(op: Op, name: str) -> str:
    if match := re.fullmatch(r"(.+)%(\d+)", name):
        return f"{_noun(op, match[1])} % {match[2]}"
    letters = [word.removesuffix("?") for word in op.dimensions] if op.rank else []
    if letters and (match := re.fullmatch(r"(output_)?shape\[(-\d)]", name)):
        return ("output " if match[1] else "") + letters[int(match[2])]
    if letters and (match := re.fullmatch(r"prod\((output_)?shape\[(-\d)?:(-\d)?]\)", name)):
        span = letters[int(match[2] or 0) : int(match[3] or len(letters))]
        return ("output " if match[1] else "") + " * ".join(span)
    found = fact_named(name)
    return found.words or name if found else name
