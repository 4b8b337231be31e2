"""Cases whose sizes are pinned, by `--shape` or by a domain, where random ones would never land."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import prod
from typing import Any, NamedTuple

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.core.conditions import EITHER, Condition, holds, passes
from opconform.conformance.core.facts import entries
from opconform.conformance.core.geometry import Dimension, Geometry, channel_axis, spatial_axes
from opconform.conformance.core.layout import Layout
from opconform.conformance.core.vectorized import window_taps
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.family import cases_of
from opconform.conformance.generate.operands import NEAR_TILES
from opconform.conformance.generate.patterns import Pattern, patterns_for, plainest_pattern
from opconform.conformance.generate.sizes import ParamStyle, SizeClass, shape_for
from opconform.conformance.generate.specs import CaseSpec, drawn_layout, with_quantization
from opconform.oracle import DType, Op, Params, Shape

_STYLES: Sequence[ParamStyle] = "usual", "usual", "small", "trap"
_MOST_DRAWS, _MOST_COSTLY, _MOST_REFUSALS = 120, 6, 4
_MOST_GROWTH, _MOST_TAPS = 5, 64  # for each element of the first operand
_MOST_RANK = 24
_SMALL = 30_000  # elements
_SIZES = ("shape", "rank", "batch", "channels", "spatial")


class Pin(NamedTuple):
    """What some cases are aimed at."""

    conditions: tuple[Condition, ...]  # none has an `either`
    layouts: tuple[str, ...]  # the kinds to take in turn
    keywords: frozenset[str]  # the parameters that may leave their defaults
    name: str = ""  # of a shape that was asked for

    def tests(self, *facts: str) -> list[Any]:
        return [each[name] for each in self.conditions for name in facts if name in each]


def exact_shape(shape: Sequence[int], operand: str = "") -> dict[str, int]:
    """Returns the condition that an operand, by default the forward op's first, has just this shape."""
    prefix = f"{operand}." if operand else ""
    return {f"{prefix}rank": len(shape)} | {f"{prefix}shape[{axis}]": size for axis, size in enumerate(shape)}


def alternatives(conditions: Sequence[Condition]) -> Iterator[tuple[Condition, ...]]:
    """Yields the conditions once for each way to choose among their `either`s."""
    for place, condition in enumerate(conditions):
        if EITHER in condition:
            rest = {name: test for name, test in condition.items() if name != EITHER}
            for choice in condition[EITHER]:
                yield from alternatives([*conditions[:place], rest, choice, *conditions[place + 1 :]])
            return
    yield tuple(conditions)


def on_sizes(op: Op, conditions: Sequence[Condition]) -> list[Condition]:
    """Returns the parts of some conditions that test an operand's rank or sizes."""
    names = (*_SIZES, *op.forward_op.signature.dimension_names)
    parts = ({name: test for name, test in each.items() if _subject(name) in names} for each in conditions)
    return list(filter(None, parts))


def _subject(fact: str) -> str:
    """Returns `shape` for `weight.shape[0]`."""
    return fact.partition("[")[0].rpartition(".")[2]


def pinned_call(draw: Draw, op: Op, dtype: DType, pin: Pin) -> Case | None:
    """Returns a valid case without values that has the pinned sizes, if one turns up. It prefers a cheap one."""
    costly: list[Case] = []
    refusals = 0
    for _ in range(_MOST_DRAWS):
        shape = _drawn_shape(draw, op, pin)
        try:
            drawn = cases_of(op).drawn(draw, dtype, shape, draw.choice(_STYLES))
        except (ValueError, LookupError, ArithmeticError):  # A family expects only the ranks that its op takes.
            refusals, drawn = refusals + 1, None
        if drawn and (case := _forced(draw, op, dtype, drawn, shape, pin)):
            most = max(prod(case.shape), _SMALL)
            if case.size <= _MOST_GROWTH * most and (op.multiplies or window_taps(case.base) <= _MOST_TAPS * most):
                return case
            costly.append(case)
        if len(costly) == _MOST_COSTLY or refusals == _MOST_REFUSALS:
            break
    return min(costly, key=lambda case: case.size, default=None)


def turns_to_cover(op: Op, dtype: DType, pin: Pin) -> int:
    """Counts the cases that it takes to meet every kind of values, and every kind of layout."""
    return len(set(patterns_for(op, dtype))) + len(pin.layouts) - 1


def pinned_spec(draw: Draw, op: Op, dtype: DType, pin: Pin, turn: int) -> CaseSpec | None:
    """The first turns take each kind of values in the plainest layout, and the next each other layout."""
    patterns = list(dict.fromkeys(patterns_for(op, dtype)))
    if turn >= turns_to_cover(op, dtype, pin):
        return _any_spec(draw, op, dtype, pin)
    spec = spec_in_layout(draw, op, dtype, pin, max(turn - len(patterns) + 1, 0))
    return at_a_bearable_cost(spec._replace(pattern=patterns[turn])) if spec and turn < len(patterns) else spec


def spec_in_layout(draw: Draw, op: Op, dtype: DType, pin: Pin, turn: int) -> CaseSpec | None:
    """Returns a case with plain values, in the plainest layout of the kind whose turn it is."""
    if (case := pinned_call(draw, op, dtype, pin)) is None:
        return None
    kind = pin.layouts[turn % len(pin.layouts)]
    layouts = {name: Layout.of_kind(kind, len(case.shape_of(name))) for name in _movable(case, kind)}
    pattern = cases_of(op).pattern_for(case, plainest_pattern(op))
    return CaseSpec(case.with_layouts(layouts, ()), pattern, draw.integer(0, 2**31))


def at_a_bearable_cost(spec: CaseSpec) -> CaseSpec:
    """Replaces values that would be slow to judge at this size, except NaN and infinities, which nothing stands for."""
    if spec.pattern is None or (spec.pattern == Pattern.SPECIALS and spec.case.dtype.inexact):
        return spec
    return spec._replace(pattern=cases_of(spec.case.op).pattern_for(spec.case, spec.pattern))


def _any_spec(draw: Draw, op: Op, dtype: DType, pin: Pin) -> CaseSpec | None:
    if (case := pinned_call(draw, op, dtype, pin)) is None:
        return None
    kind = draw.choice((*pin.layouts[:2], *pin.layouts))
    layouts = {name: drawn_layout(draw, kind, len(case.shape_of(name))) for name in _movable(case, kind)}
    if not dtype.quantized and draw.chance(0.2):
        layouts["out"] = drawn_layout(draw, "sliced" if kind == "broadcast" else kind, len(case.result_shape))
    extra = draw.integer(0, 9)
    placed = case.with_layouts(layouts, (case,) if extra == 0 else (), repeat=extra == 1)
    pattern = cases_of(op).pattern_for(case, draw.choice(patterns_for(op, dtype)))
    return CaseSpec(placed, pattern, draw.integer(0, 2**31))


def _movable(case: Case, kind: str) -> list[str]:
    """Returns the operands that need a layout of this kind. Indices are never broadcast, which would change them."""
    return [
        name for name in case.inputs if kind != "contiguous" and (case.op.roles[name], kind) != ("index", "broadcast")
    ]


def _drawn_shape(draw: Draw, op: Op, pin: Pin) -> Shape:
    """Returns a shape for the first operand that is small along each axis that is not pinned."""
    ranks, first = cases_of(op).ranks(), op.forward_op.tensors[0]
    rank = min(max(_allowed(draw, draw.choice(ranks), pin.tests("rank", f"{first}.rank")), 0), _MOST_RANK)
    small = shape_for(draw, op, rank if rank in ranks else ranks[0], SizeClass("small"))
    small = ([1] * rank + small)[len(small) :]
    return tuple(_allowed(draw, n, pin.tests(*_facts_of_axis(op, first, rank, axis))) for axis, n in enumerate(small))


def _forced(draw: Draw, op: Op, dtype: DType, drawn: Geometry, shape: Shape, pin: Pin) -> Case | None:
    """Forces the pinned sizes and parameters on a call that the op's family has drawn near them."""
    if len(drawn.shape) != len(shape):
        return None
    forced = _with_pinned_sizes(draw, drawn.with_shape(shape), pin).with_params(_pinned_params(draw, drawn, pin))
    for old in (None, drawn, forced):
        with suppress(ValueError, LookupError, ArithmeticError):  # Forced sizes need not go together at all.
            case = valid_case_without_values(op, dtype, cases_of(op).consistent(old, forced) if old else forced)
            if case and all(holds(each, case) for each in on_sizes(op, pin.conditions)):
                return with_quantization(draw, case)
    return None


def _with_pinned_sizes(draw: Draw, geometry: Geometry, pin: Pin) -> Geometry:
    """Sizes the later operands. A product's output gets a real width, which a family denies to a large call."""
    op, sizes = geometry.op, dict[Dimension, int]()
    own = geometry.axes(op.tensors[0])
    for name, shape in geometry.shapes.items():
        for axis, dimension in enumerate(geometry.axes(name)):
            if dimension not in own:
                widens = op.multiplies and dimension.name in map(_plain_word, op.signature.results[0].words)
                size = draw.choice(NEAR_TILES) if widens and dimension.size < 3 and draw.chance(0.7) else dimension.size
                tests = pin.tests(*_facts_of_axis(op, name, len(shape), axis, dimension.name))
                sizes[dimension] = _allowed(draw, sizes.get(dimension, size), tests)
    return geometry.with_sizes(sizes)


def _plain_word(word: str) -> str:
    return word.removesuffix("?")


def _pinned_params(draw: Draw, geometry: Geometry, pin: Pin) -> Params:
    params = dict(geometry.params)
    for each in geometry.op.parameters:
        if each.name not in pin.keywords:
            params[each.name] = each.default_among(params)
        elif isinstance(value := params[each.name], list) and each.kind != "pairs":
            tests = [
                pin.tests(each.name, f"{each.name}[{k}]", f"{each.name}[{k - len(value)}]") for k in range(len(value))
            ]
            params[each.name] = [_allowed(draw, *entry) for entry in zip(value, tests, strict=True)]
        elif not isinstance(value, list) and value is not None:
            params[each.name] = _allowed(draw, value, pin.tests(each.name))
    return params


def _facts_of_axis(op: Op, operand: str, rank: int, axis: int, dimension: str = "") -> Iterator[str]:
    """Yields each fact that speaks of an axis's size."""
    forward = op.forward_op
    is_first = operand == forward.tensors[0]
    for whole in (f"{operand}.shape", *["shape"] * is_first):
        yield from (whole, f"{whole}[{axis}]", f"{whole}[{axis - rank}]")
    yield dimension or forward.signature.tensors[operand].axis_names(rank)[axis]
    if not is_first:
        return
    spatial = spatial_axes(op, rank)
    if axis in spatial:
        yield from ("spatial", f"spatial[{axis - spatial[0]}]", f"spatial[{axis - spatial[-1] - 1}]")
    elif axis == channel_axis(op, rank):
        yield "channels"
    elif axis == 0:
        yield "batch"


def _allowed(draw: Draw, drawn: Any, tests: Sequence[Any]) -> Any:
    """Returns a drawn value if it passes the tests, and otherwise one that they name or bound, if any passes."""
    if all(passes(test, drawn) for test in tests):
        return drawn
    named = [each for test in tests for each in (_within(test) if isinstance(test, dict) else entries(test))]
    options = [each for each in named if all(passes(test, each) for test in tests)]
    chosen = draw.choice(options) if options else drawn
    return int(chosen) if type(drawn) is int and chosen % 1 == 0 else chosen


def _within(test: dict[str, Any]) -> list[int]:
    """Returns the first few values within some bounds, and the last."""
    step = test.get("multiple_of", 1)
    least = -(-test.get("min", 1) // step) * step
    return [least + k * step for k in (0, 1, 2, 3, 7)] + ([test["max"] // step * step] if "max" in test else [])
