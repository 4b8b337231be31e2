"""A rule: some edits to an op's recipe. It has a text that can be stored, a sentence, and a fault model."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cache, partial, reduce
from typing import NamedTuple

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor
from opconform.conformance.diagnose.inference.evaluation import Edit
from opconform.conformance.diagnose.inference.expressions import (
    Call,
    Expression,
    Name,
    call,
    leaves_of,
    parse,
    substituted,
    text_of,
)
from opconform.conformance.diagnose.inference.prediction import predict
from opconform.conformance.diagnose.inference.recipes import Recipe, Step, recipe_for
from opconform.conformance.judge.answers import ExpectedResults

_LEAST_LIKENESS = 0.7  # of a wrong formula to a spelling, for that to be shown in place of the first
_COMMON_NAMES = ("out", "i")  # which mean the same in every recipe
_MOST_DEFINITIONS = 4
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_SLICES = "begin = sliced(begin, in); stop = sliced(stop, in)"
_COPIES = "weight = j == 0 if in == size else weight; read = o if in == size else read"
# What a kernel does where a right one never gets to. A fault brings it to light, and the rule then has to state it.
HABITS = {
    "inside = inside and 0 <= i < in": "a tap outside the input is left out",
    "read = min(max(i, 0), in - 1)": "a tap outside the input is moved to its edge",
    "checked = 0": "a tap outside its axis reads whatever lies there in memory",
    "blank = marker": "the other outputs are never written",
    "blank = lowest": "the other outputs keep the lowest value",
    "empty = lowest": "a window with no tap gives the lowest value",
    "count = max(count, 1)": "a window with no tap gives 0",
    _SLICES: "a window is cut as a slice is",
    f"{_SLICES}; count = max(taps, 0)": "a window is cut as a slice is, and divided by what is left",
    "taps = max(taps, 1); count = max(count, 1)": "a window has at least one tap",
    "leading = min(leading, span - 1)": "a pad is kept shorter than the window",
    "dropped = (windows - 1) * stride >= in + before": "a last window past the input is dropped in any mode",
    _COPIES: "an axis that keeps its size is copied",
}


class Rule(NamedTuple):
    edits: tuple[Edit, ...]
    style: str = ""  # of the recipe that it edits

    def __str__(self) -> str:
        statements = "; ".join(
            f"{text_of(Name(step, axis))} = {text_of(formula)}" for step, axis, formula in self.edits
        )
        return f"{self.style}: {statements}" if self.style else statements

    def predict(self, case: Case) -> ExpectedResults | None:
        recipe = recipe_for(case, self.style)
        try:
            return predict(case, recipe, self.edits) if recipe else None
        except (IndexError, TypeError) as error:  # a stored rule may be anything
            raise ValueError(f"{self} has no meaning for {case.op}") from error

    def model(self, recipe: Recipe | None = None) -> FaultModel:
        """Returns its fault model, whose id is its text. Given the recipe that it edits, it has a sentence too."""
        return FaultModel(str(self), _sentence(self, recipe) if recipe else str(self), [self.predict])


@cache
def parse_rule(text: str) -> Rule:
    """Reads a rule's text, such as `end[-1] = floor((o + 1) * in / out)`. Raises ValueError."""
    style, _, statements = text.rpartition(":")
    edits = []
    for statement in statements.split(";"):
        target, *formula = re.split(r"(?<![<>=!])=(?!=)", statement)
        if len(formula) != 1 or not isinstance(name := parse(target), Name):
            raise ValueError(f"a rule needs statements like `name = formula`, got {statement.strip()!r:.60}")
        edits.append(Edit(name.name, name.axis, parse(formula[0])))
    return Rule(tuple(edits), style.strip())


def by_rule(text: str) -> Predictor:
    return lambda case: parse_rule(text).predict(case)


def _sentence(rule: Rule, recipe: Recipe) -> str:
    (name, axis, formula), *others = rule.edits
    step, labels = recipe.step(name), recipe.labels
    conditions, formulas = _contrast(step, formula)
    parts = []
    if axis is not None:
        parts.append(f"along {labels[axis] if labels else 'the last axis' if axis == -1 else f'axis {axis}'}")
    if conditions:
        parts.append(f"where {text_of(reduce(partial(call, 'and'), conditions), labels)}")
    contrast = "; it should be ".join(text_of(each, labels) for each in formulas)
    said = ", ".join([*parts, f"{step.phrase or f'`{name}` is taken as'} {contrast}"])
    habit = next((words for text, words in HABITS.items() if list(parse_rule(text).edits) == others), "")
    said = f"{said} ({habit})" if habit else said
    terms = _definitions([*conditions, *formulas], recipe)
    return f"{said}. Here {', '.join(terms)}" if terms else said


def _definitions(formulas: Sequence[Expression], recipe: Recipe) -> list[str]:
    """Defines the recipe's own names in some formulas, and then those in the definitions, as far as there is room."""
    steps = {each.name: each for each in recipe.steps if each.spellings and each.name not in _COMMON_NAMES}
    defined: dict[str, Expression] = {}
    pending = list(formulas)
    for k, formula in enumerate(pending):
        for name in (each.name for each in leaves_of(formula) if isinstance(each, Name)):
            if name in steps and name not in defined and (k < len(formulas) or len(defined) < _MOST_DEFINITIONS):
                defined[name] = steps[name].spellings[0]
                pending.append(defined[name])
    return [f"{name} = {text_of(formula, recipe.labels)}" for name, formula in defined.items()]


def _contrast(step: Step, wrong: Expression) -> tuple[list[Expression], list[Expression]]:
    """Returns some conditions, and the branches there of a wrong formula and of its nearest right spelling."""
    itself, conditions = Name(step.name), []
    if isinstance(wrong, Call) and wrong.function == "if" and wrong.arguments[2] == itself:
        conditions.append(wrong.arguments[0])
        wrong = wrong.arguments[1]
    if isinstance(wrong, Call) and wrong.function == "and" and wrong.arguments[0] == itself:  # a further test
        return conditions, [wrong.arguments[1]]
    spellings = step.spellings or (itself,)
    wrong = substituted(wrong, {itself: spellings[0]})
    likeness = {each: SequenceMatcher(None, text_of(each), text_of(wrong)).ratio() for each in spellings}
    least = max(max(likeness.values()) - 0.1, _LEAST_LIKENESS)
    right = next((each for each in spellings if likeness[each] >= least), spellings[0])
    while isinstance(right, Call) and right.function == "if":
        is_branch = isinstance(wrong, Call) and wrong.function == "if"
        ours = wrong.arguments if isinstance(wrong, Call) and is_branch else (right.arguments[0], wrong, wrong)
        differing = [k for k in range(3) if ours[k] != right.arguments[k]]
        if differing not in ([1], [2]):
            break
        conditions.append(right.arguments[0] if differing == [1] else _negation(right.arguments[0]))
        wrong, right = ours[differing[0]], right.arguments[differing[0]]
    return conditions, [_tidied(wrong), right]


def _negation(test: Expression) -> Expression:
    if isinstance(test, Call) and test.function in _OPPOSITES:
        return Call(_OPPOSITES[test.function], test.arguments)
    return call("not", test)


def _tidied(formula: Expression) -> Expression:
    """Leaves out what a slip has made idle, as in `out * 1` and `o + 0.5 - 0.5`."""
    if not isinstance(formula, Call):
        return formula
    arguments = [_tidied(each) for each in formula.arguments]
    match formula.function, arguments:
        case ("*" | "/", [rest, 1.0]) | ("*", [1.0, rest]) | ("+" | "-", [rest, 0.0]) | ("+", [0.0, rest]):
            return rest
        case "-", [Call("+", (rest, added)), taken] if added == taken:
            return rest
    return call(formula.function, *arguments)
