"""A recipe: one call of an op as a plain kernel would compute it, in named formulas that hold for each axis.

The oracle defines the op, and tests hold each recipe to it. A line of a recipe is `name = formula  # phrase`, and a
further `= formula` is another spelling of the same. A line that starts with `~` gives another convention, which is
wrong here. `once` marks a value that is not one for each axis, and a name alone is worked out by Python code.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

from opconform.conformance.core.case import Case
from opconform.conformance.core.families import family_module
from opconform.conformance.core.geometry import axis_labels, channel_axis
from opconform.conformance.diagnose.inference.expressions import Expression, Value, parse
from opconform.oracle import Shape
from opconform.oracle.registry import family_of

# A recipe has these unless it says otherwise.
_DEFAULTS = """
    out = size  # the output's size is
    allocated = out  # the result is allocated with a size of
    once channels = C  # the number of output channels is
    once samples = N  # the output's batch is
    o
    taps = 1  # an output's number of taps is
    first = 0  # the loop over taps starts at
    j
    i = o  # an output reads the input at
    inside = 1  # a tap counts if
    weight = 1  # a tap's weight is
    count = 1  # a sum is divided by
    once divisor = prod(count)  # the whole divisor is
    once channel = c  # output channel c reads channel
    once sample = n  # output sample n reads sample
    target = o  # output o is stored at
    once target_channel = c  # channel c is stored at
    written = o < out  # an output is computed only if
    once visited = channel < C and sample < N  # a plane is computed only if
    read = i  # the element that is loaded lies at
    once checked = 1
    once adds = 1
    once blank = 0
    once empty = undefined
"""
_FOLLOWING = {"out": ("allocated", "channels", "samples", "o"), "taps": ("first", "j"), "i": ("inside",)}


class Step(NamedTuple):
    name: str
    once: bool = False
    phrase: str = ""  # which leads up to its formula in a sentence
    spellings: tuple[Expression, ...] = ()  # none for a value that is given, or worked out by code
    conventions: tuple[Expression, ...] = ()


@dataclass(frozen=True, eq=False)
class Recipe:
    text: str
    sizes: Shape  # of the input, as is the next of the output: each may be a reshaping of the tensor
    lengths: Shape
    axes: Sequence[int]  # along which the formulas hold
    given: Mapping[str, Any]  # each a number, or a list of one for each of `axes`
    channel_axis: int | None = None
    sample_axis: int | None = None
    labels: Sequence[str] = ()  # of `axes`, where every call of the op has the same
    computed: Mapping[str, Callable[[Any, int], Value]] = field(default_factory=dict)  # from an Evaluation and an axis
    style: str = ""  # names it, if it is not the op's first recipe
    in_input_order: bool = False  # where two outputs are stored at one place, the one of the later input stays
    coordinate_error: str = ""  # a formula for the roundoffs by which a legal kernel's `x` may be off
    roundings: int = 0  # by which its weights may be off besides, if it interpolates

    @classmethod
    def of(cls, case: Case, text: str, axes: Sequence[int], given: Mapping[str, Any], **fields: Any) -> "Recipe":
        """Returns the recipe of a call whose other axes are its batch, its channels, or left alone."""
        sizes, lengths = case.base.input.shape, case.base.output.shape
        channels = channel_axis(case.op, len(sizes))
        outer: dict[str, Any] = {"channel_axis": channels, "sample_axis": 0 if channels else None}
        outer = {name: axis for name, axis in outer.items() if axis not in axes}
        labels = [axis_labels(case.op, len(sizes))[k] for k in axes] if case.op.rank else []
        return replace(cls(text, sizes, lengths, axes, given, labels=labels), **outer | fields)

    @classmethod
    def flat(cls, case: Case, text: str, given: Mapping[str, Any], **fields: Any) -> "Recipe":
        """Returns a recipe with one axis, of row-major positions."""
        return cls(text, (case.base.inputs,), (case.base.outputs,), [0], given, **fields)

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """Everything that is given, with the sizes that the recipe names."""
        sizes: dict[str, Any] = {"in": [self.sizes[k] for k in self.axes]}
        if "out" not in _parsed(self.text):
            sizes["size"] = [self.lengths[k] for k in self.axes]
        for name, axis in (("C", self.channel_axis), ("N", self.sample_axis)):
            sizes[name] = 1 if axis is None else self.sizes[axis]
        return sizes | dict(self.given)

    @cached_property
    def steps(self) -> list[Step]:
        given = [Step(name, not isinstance(value, list)) for name, value in self.numbers.items()]
        return given + _with_defaults(self.text)

    def step(self, name: str) -> Step:
        return next(each for each in self.steps if each.name == name)


def recipes_for(case: Case) -> list[Recipe]:
    """Returns the usual ways to write a kernel for a call, the plainest first. Some calls have none."""
    family = family_module(family_of(case.op), "formulas")
    return [each for each in family.recipes(case) if each.axes] if family else []


def recipe_for(case: Case, style: str) -> Recipe | None:
    recipes = recipes_for(case)
    return next((each for each in recipes if each.style == style), recipes[0] if recipes else None)


@cache
def _with_defaults(text: str) -> list[Step]:
    own, defaults = _parsed(text), _parsed(_DEFAULTS)
    names = []
    for name in own if "out" in own else ("out", *own):
        names += [name, *(each for each in _FOLLOWING.get(name, ()) if each not in own)]
    return list(map(_parsed(_DEFAULTS + text).__getitem__, dict.fromkeys([*names, *defaults])))


@cache
def _parsed(text: str) -> dict[str, Step]:
    """Returns the steps by name. One that is stated again keeps its place, and its phrase unless it gets another."""
    steps: dict[str, Step] = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        code, _, phrase = line.partition("  # ")
        head, *formulas = f" {code}".replace(" ~ ", " = ").split(" = ")
        if head:
            name = head.split()[-1]
            step = Step(name, "once" in head.split(), steps.get(name, Step(name)).phrase)
        listed = "conventions" if code.startswith("~") else "spellings"
        changes: dict[str, Any] = {listed: (*getattr(step, listed), *map(parse, formulas))}
        steps[name] = step = step._replace(phrase=phrase or step.phrase, **changes)
    return steps
