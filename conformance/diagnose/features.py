"""The facts that a region may speak of."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from math import isfinite
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import entries, fact, is_of_values, named_facts, parameters_named
from opconform.conformance.core.layout import KINDS
from opconform.conformance.diagnose.region import Uniform
from opconform.oracle import Op
from opconform.oracle.parameters import Parameter

Costs = Iterator[tuple[str, float]]  # facts, each with its cost

# What it costs to mention a fact, in nats. Of two that fit alike, a region takes the cheaper.
_PLAIN, _USUAL, _RARE = 4.0, 5.0, 7.0
_PLAIN_FACTS = ("dtype", "route", "empty", "strides", "out")
_OF_EVERY_CASE = dict.fromkeys(["rank", "aligned", "out_strides", "index_strides"], _USUAL)
_OF_EVERY_CASE |= dict.fromkeys(["channels_innermost", "layout", "elements"], _RARE)


def facts_for(cases: Sequence[Case]) -> dict[str, float]:
    """Returns the facts that might set some of these cases of one op apart, each with its cost."""
    op, rank = cases[0].op, min(max(len(case.shape) for case in cases), 6)
    if cases[0].violation:  # Invalid cases are too few, and too odd, to tell more by.
        return {"constraint": 0.0, "dtype": _PLAIN, "route": _PLAIN}
    of_values = [name for name in named_facts() if is_of_values(name)]
    found = dict.fromkeys([*_PLAIN_FACTS, *of_values], _PLAIN) | _OF_EVERY_CASE
    if op.is_on_images:
        found.update([*_size_facts(op, rank), *_relations(op)])
    found.update(_operand_facts(op))
    if op.multiplies:
        found |= dict.fromkeys(["terms", "rows", "taps"], _USUAL)
    if op.is_formula:  # a shrunk case often holds a subnormal or -0 by accident
        found = {name: cost for name, cost in found.items() if name not in ("subnormal", "negative_zero")}
        found |= {"row_length": _PLAIN - 0.1, "row_count": _USUAL, "row_innermost": _PLAIN, "heads_per_key": _USUAL}
        pairs = combinations(op.forward_op.signature.dimension_names, 2) if not op.is_on_images else ()
        found |= {f"equal({one},{other})": _USUAL for one, other in pairs}
        found |= {f"{name}.dtype": _PLAIN for name in op.tensors if op.roles[name] == "mask"}
    for parameter in op.forward_op.parameters:
        found.update(_parameter_facts(parameter, cases))
    return found


def may_choose_a_path(name: str) -> bool:
    """Returns whether a kernel may choose its path by a fact, as it does not by its values or its fill."""
    of_the_fill = name in ("fill", "fill_class") or any(each.role == "fill" for each in parameters_named(name))
    return not is_of_values(name) and not of_the_fill


def value_of(case: Case, name: str) -> Any:
    """Returns a fact as one hashable value. A list has one only if its entries are all the same."""
    value = fact(case, name)
    if isinstance(value, list):
        distinct = set(entries(value))
        if distinct and distinct <= set(KINDS):
            return tuple(value)
        return Uniform(distinct.pop()) if len(distinct) == 1 else None
    if (fill := case.op.parameter("fill")) and name == fill.name:
        return float(value) if not isinstance(value, complex) and isfinite(value) else None
    return value if type(value) is not int or abs(value) < 2**63 else None


def _operand_facts(op: Op) -> Costs:
    """Yields the facts that the first operand of an op on images does not show."""
    shown = [word.removesuffix("?") for word in op.dimensions] if op.is_on_images else []
    yield from ((name, _PLAIN) for name in op.forward_op.signature.dimension_names if name not in shown)
    for operand in op.signature.operands[1:]:
        if operand.role != "index":
            yield from ((f"{operand.name}.{about}", _USUAL) for about in ("strides", "rank", "aligned"))
            yield f"{operand.name}.layout", _RARE
        if operand.optional:
            yield f"{operand.name}.given", _PLAIN


def _spatial_axes(op: Op) -> range:
    """Returns the spatial axes, counted from the end. An op of any rank has none that are always there."""
    return range(-(op.rank or 0) - op.channels_last, -op.channels_last)


def _size_facts(op: Op, rank: int) -> Costs:
    axes = list(_spatial_axes(op))
    if op.rank:
        yield from (("batch", _PLAIN), ("channels", _PLAIN))
        yield f"output_shape[{-1 if op.channels_last else -op.rank - 1}]", _USUAL + 0.1
    else:
        yield "spatial_only", _RARE
        axes = [*range(rank), *range(-rank, 0)]
    for k, axis in enumerate(axes if op.rank or op.channels_last else axes[::-1]):
        yield f"shape[{axis}]", _PLAIN + k / 100
        yield f"output_shape[{axis}]", _USUAL + k / 100
        yield f"equal(shape[{axis}],output_shape[{axis}])", _RARE
    spans = [f"{start}:" for start in range(-2, -rank, -1)] + [f":{stop}" for stop in range(-rank + 2, 0)]
    spans += [f"{start}:{start + 2}" for start in range(-rank + 1, -2)]
    for name, cost in (("shape", _RARE - 1), ("output_shape", _RARE)):
        yield from ((f"prod({name}[{span}])", cost) for span in spans)
        yield from ((f"prod({name})", _RARE), (f"max({name})", _RARE))
    yield from (("equal(spatial)", _USUAL), ("max(spatial)", _RARE - 1))


def _relations(op: Op) -> Costs:
    """Yields ratios and divisibility: of the input to the output, and of the input and the stride to a window."""
    window, stride = op.forward_op.parameter("window"), op.forward_op.parameter("stride")
    pairs = []
    if window and stride:
        yield from ((f"prod({window.name})", _USUAL), (f"equal({window.name},{stride.name})", _USUAL))
        pairs = [("spatial", stride.name), ("spatial", window.name), (window.name, stride.name)]
        for k, axis in enumerate(_spatial_axes(op)):
            yield f"multiple(shape[{axis}],{stride.name}[{k}])", _RARE - 1
            yield f"{window.name}[{k}]/{stride.name}[{k}]", _RARE - 1
    elif op.forward_op.parameter("size"):
        pairs = [("spatial", "output_spatial"), ("output_spatial", "spatial")]
        for axis in _spatial_axes(op):
            for one, other in permutations([f"shape[{axis}]", f"output_shape[{axis}]"]):
                yield from ((f"{one}/{other}", _USUAL), (f"multiple({one},{other})", _USUAL))
    for one, other in pairs:
        yield from ((f"max({one}/{other})", _USUAL + 0.1), (f"multiple({one},{other})", _USUAL + 0.1))


def _parameter_facts(parameter: Parameter, cases: Sequence[Case]) -> Costs:
    name = parameter.name
    if parameter.role in ("quantum", "restated"):  # no kernel chooses its path by these
        return
    if parameter.kind == "number":
        yield from (("fill_class", _PLAIN), ("fill", _USUAL), (name, _RARE))
    elif parameter.role == "clamp":
        yield "clamped", _PLAIN
    elif parameter.kind in ("flag", "integer", "choice", "real"):
        yield f"max({name})" if parameter.default is None else name, _PLAIN  # An absent one passes any test.
    else:
        if parameter.kind == "scales":
            yield "scaled", _PLAIN
        if parameter.default not in (None, ()):
            yield name, _PLAIN
        if not parameter.length:
            yield f"len({name})", _PLAIN
        yield from _entry_facts(name, min(max(len(entries(case.params[name] or [])) for case in cases), 12))


def _entry_facts(name: str, length: int) -> Costs:
    yield from ((f"{name}[{k}]", _USUAL) for k in range(length))
    if length > 1:
        yield from ((f"{fold}({name})", _USUAL - 0.1) for fold in ("min", "max", "equal"))
    if length > 2:
        pairs = [(k, k + 1) for k in range(length - 1)] + [(k, k + 2) for k in range(min(length - 2, 4))]
        yield from ((f"equal({name}[{a}],{name}[{b}])", _RARE - 1) for a, b in pairs)
