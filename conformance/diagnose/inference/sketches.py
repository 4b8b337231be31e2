"""The slips that a formula may have had. A sketch is a changed formula with holes, each for a name or a number."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, permutations, product
from typing import Literal, NamedTuple

from opconform.conformance.diagnose.inference.expressions import (
    COMPARISONS,
    FOLDS,
    Call,
    Expression,
    Name,
    call,
    leaves_of,
    substituted,
)
from opconform.conformance.diagnose.inference.recipes import Recipe, Step

A, B = Name("?a"), Name("?b")
HOLES = (A, B)
_ARITHMETIC = ("+", "-", "*", "//", "/", "%", "min", "max")
_ROUNDINGS = ("floor", "ceil", "round", "trunc")
_PATHS = (call("==", call("%", A, B), 0.0), call("<", A, B))  # the tests by which a kernel picks a formula for an axis
_FAMILIES = (_ARITHMETIC, _ROUNDINGS, tuple(COMPARISONS), ("and", "or"), ("f32", "f16", "bf16"), FOLDS)


class Sketch(NamedTuple):
    cost: float  # about the number of tokens that it changes, its holes aside
    formula: Expression
    # What its holes may hold: anything, nothing of another axis, or only the commonest of that.
    fillers: Literal["any", "own", "common"] = "own"


def small_slips(step: Step, recipe: Recipe) -> Iterator[Sketch]:
    """Yields the changes of one token: another name, number, operator or rounding, or one more or one fewer."""
    for cost, formula, fillers in _additions(Name(step.name)):
        yield Sketch(cost - 0.1 if step.spellings else cost + 0.2, formula, fillers)
    if step.name in ("written", "visited"):  # some loop starts late, or ends early
        for bound in (call(">", A, 0.0), call("<", A, call("-", B, 1.0))):
            yield Sketch(-0.01, call("and", Name(step.name), bound), "common")
        for loop in recipe.steps[: recipe.steps.index(step)]:
            yield Sketch(1.01, call("and", Name(step.name), call("<", Name(loop.name), A)), "any")
    if step.name == "first":
        yield Sketch(0.9, 1.0)
    for price, spelling in _bases(step):
        if spelling in step.conventions:
            yield Sketch(price + 1, spelling)
            for test in _PATHS:
                yield Sketch(price + 1, call("if", test, spelling, Name(step.name)), "common")
        for cost, formula, fillers in _at_each_node(spelling, _token_changes):
            yield Sketch(price + cost, formula, fillers)
        leaves = leaves_of(spelling)
        for leaf in dict.fromkeys(each for each in leaves if leaves.count(each) > 1):
            yield Sketch(price + 0.5, substituted(spelling, {leaf: A}), "any")


def larger_slips(step: Step, recipe: Recipe) -> Iterator[Sketch]:
    """Yields the changes that bring in two names or numbers, and those to one use of an earlier formula."""
    itself = Name(step.name)
    earlier = {Name(each.name): each.spellings[0] for each in recipe.steps if each.spellings and each.once == step.once}
    for spelling in step.spellings:
        for name in dict.fromkeys(each for each in leaves_of(spelling) if isinstance(each, Name) and each in earlier):
            for cost, changed, fillers in _at_each_node(earlier[name], _token_changes):
                yield Sketch(cost + 1, substituted(spelling, {name: changed}), fillers)
    for outer, inner in product(_ARITHMETIC, _ARITHMETIC[:6]):
        yield Sketch(2, call(outer, itself, call(inner, A, B)), "common")
        yield Sketch(2, call(outer, call(inner, itself, A), B), "common")
    for price, spelling in _bases(step):
        for cost, formula, fillers in _at_each_node(spelling, _replacements):
            yield Sketch(price + cost, formula, fillers)
        for one, other in combinations(dict.fromkeys(leaves_of(spelling)), 2):
            yield Sketch(price + 0.5, substituted(spelling, {one: A, other: B}), "common")


def conditional(step: Step, formula: Expression, names: Sequence[str]) -> Iterator[Sketch]:
    """Yields a wrong formula as it would be on just one side of a test of some of these names."""
    flags = list(map(Name, names))
    tests: list[Expression] = [*flags, *(call("not", each) for each in flags)]
    tests += [call(each, *pair) for each in ("<", "<=", "==", "!=") for pair in permutations([*flags, 0.0, 1.0], 2)]
    tests += [call("==", call("%", *pair), 0.0) for pair in permutations(flags, 2)]
    return (Sketch(len(leaves_of(test)), call("if", test, formula, Name(step.name))) for test in tests)


def _bases(step: Step) -> Iterator[tuple[float, Expression]]:
    for k, spelling in enumerate(step.spellings or [Name(step.name)]):
        yield (0.3 if k else 0 if step.spellings else 0.2), spelling
    yield from ((0.6, each) for each in step.conventions)


def _at_each_node(node: Expression, changes: Callable[[Expression], Iterator[Sketch]]) -> Iterator[Sketch]:
    if isinstance(node, Call) and node.function == "tuple":
        for items in dict.fromkeys(permutations(node.arguments)):
            yield Sketch(1 + sum(a != b for a, b in zip(items, node.arguments, strict=True)) / 10, Call("tuple", items))
        return
    yield from changes(node)
    if isinstance(node, Call):
        for k, argument in enumerate(node.arguments):
            is_flag = (node.function, k) == ("if", 0) and isinstance(argument, Name)
            for cost, changed, fillers in _flag_changes(argument) if is_flag else _at_each_node(argument, changes):
                yield Sketch(cost, call(node.function, *node.arguments[:k], changed, *node.arguments[k + 1 :]), fillers)


def _flag_changes(flag: Expression) -> Iterator[Sketch]:
    """Yields other tests in place of a flag. Arithmetic on it might fit as well, but nobody could read that."""
    yield from (Sketch(0.1, A, "any"), Sketch(1.4, call("not", flag)))
    for joint in ("and", "or"):
        yield Sketch(1, call(joint, flag, A))
        yield from (Sketch(0.6, call(joint, flag, call(each, A, B)), "common") for each in ("<", "<="))


def _token_changes(node: Expression) -> Iterator[Sketch]:
    yield Sketch(len(leaves_of(node)) / 10, A, "any")
    yield from _additions(node)
    if not isinstance(node, Call):
        return
    function, arguments = node
    for family in (each for each in _FAMILIES if function in each):
        yield from (Sketch(1, Call(other, arguments)) for other in family if other != function)
    if function not in COMPARISONS:
        yield from (Sketch(0.95, each) for each in arguments)
    if function in ("-", "/", "//", "%", "if"):
        yield Sketch(1.1, call(function, *arguments[:-2], arguments[-1], arguments[-2]))
    if function == "%":  # the remainder has the sign of the dividend, as in C
        yield Sketch(1, Call("fmod", arguments))
    if function in ("//", "/"):
        yield from (Sketch(1.2, call(each, call("/", *arguments))) for each in _ROUNDINGS[1:])


def _additions(node: Expression) -> Iterator[Sketch]:
    yield from (Sketch(1, call(each, node, A)) for each in ("+", "-", "*"))
    yield Sketch(1.3, call("negative", node))
    if not isinstance(node, float):
        yield from (Sketch(1.1, call(each, node, A)) for each in _ARITHMETIC[3:])
        yield from (Sketch(1.3, call(each, A, node)) for each in ("-", "/"))
        yield from (Sketch(1.4, call(each, node)) for each in (*_ROUNDINGS, "abs", "not"))
        yield Sketch(1.5, call("*", call("//", node, A), A))  # a tail is left out
    if isinstance(node, Call) and node.function in ("/", "f32"):  # it is held in fixed point
        yield from (Sketch(1.6, call("/", call(each, call("*", node, A)), A)) for each in _ROUNDINGS[:3])


def _replacements(node: Expression) -> Iterator[Sketch]:
    return (Sketch(1.5, call(each, A, B), "common") for each in _ARITHMETIC)
