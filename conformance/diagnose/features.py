"""The facts that a region may speak of."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import isfinite
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.facts import entries, fact, is_of_values, named_facts, parameters_named
from opconform.conformance.diagnose.region import Uniform
from opconform.oracle import Op

# What it costs to mention a fact, in nats. Of two that fit alike, a region takes the cheaper.
_PLAIN, _USUAL, _RARE = 4.0, 5.0, 7.0
_PLAIN_FACTS = ("dtype", "route", "empty", "strides", "out")
_OF_EVERY_CASE = dict.fromkeys(["rank", "aligned", "out_strides", "index_strides"], _USUAL)
_OF_EVERY_CASE |= dict.fromkeys(["channels_innermost", "layout", "elements"], _RARE)


def facts_for(cases: Sequence[Case]) -> dict[str, float]:
    """The facts that might set some of these cases of one op apart, each with its cost."""
    op, rank = cases[0].op, min(max(len(case.shape) for case in cases), 6)
    if cases[0].violation:  # invalid cases are too few, and too odd, to tell more by
        return {"constraint": 0.0, "dtype": _PLAIN, "route": _PLAIN}
    of_values = [name for name in named_facts() if is_of_values(name)]
    found = dict.fromkeys([*_PLAIN_FACTS, *of_values], _PLAIN) | _OF_EVERY_CASE
    found |= dict(_size_facts(op, rank) if op.is_on_images else ()) | dict(_operand_facts(op))
    per_axis = []
    for parameter in op.forward_op.parameters:
        name = parameter.name
        if parameter.kind == "number":
            found |= {"fill_class": _PLAIN, "fill": _USUAL, name: _RARE}
        elif parameter.role == "clamp":
            found["clamped"] = _PLAIN
        elif parameter.kind in ("flag", "integer", "choice", "real"):
            found[f"max({name})" if parameter.default is None else name] = _PLAIN  # an absent one passes any test
        else:
            length = min(max(len(entries(case.params[name] or [])) for case in cases), 12)
            found |= {"scaled": _PLAIN} if parameter.kind == "scales" else {}
            found |= dict(_list_facts(name, length)) | ({} if parameter.length else {f"len({name})": _PLAIN})
            if parameter.default in (None, ()):
                del found[name]
            per_axis += [name] * (parameter.kind == "per_axis" or parameter.role in ("window", "stride"))
    for one, other in combinations(per_axis, 2):
        found[f"equal({one},{other})"] = _USUAL
    return found


def may_choose_a_path(name: str) -> bool:
    """A kernel chooses its path by shapes, dtypes and layouts, and not by its values or its fill."""
    of_the_fill = name in ("fill", "fill_class") or any(each.role == "fill" for each in parameters_named(name))
    return not is_of_values(name) and not of_the_fill


def value_of(case: Case, name: str) -> Any:
    """A fact as one hashable value. A list has one only if its entries are all the same."""
    value = fact(case, name)
    if name.rpartition(".")[2] == "layout":
        return tuple(value)
    if isinstance(value, list):
        distinct = set(entries(value))
        return Uniform(distinct.pop()) if len(distinct) == 1 else None
    if (fill := case.op.parameter("fill")) and name == fill.name:
        return float(value) if not isinstance(value, complex) and isfinite(value) else None
    return value if type(value) is not int or abs(value) < 2**63 else None


def _operand_facts(op: Op) -> Iterator[tuple[str, float]]:
    """Yields the facts that the first operand of an op on images does not show."""
    shown = [word.removesuffix("?") for word in op.dimensions] if op.is_on_images else []
    yield from ((name, _PLAIN) for name in op.forward_op.signature.dimension_names if name not in shown)
    for operand in op.signature.operands[1:]:
        if operand.role != "index":
            yield from ((f"{operand.name}.{about}", _USUAL) for about in ("strides", "rank", "aligned"))
            yield f"{operand.name}.layout", _RARE
        if operand.optional:
            yield f"{operand.name}.given", _PLAIN


def _size_facts(op: Op, rank: int) -> Iterator[tuple[str, float]]:
    if op.rank:
        yield from (("batch", _PLAIN), ("channels", _PLAIN))
    else:
        yield "spatial_only", _RARE
    from_the_end = range(-(op.rank or rank) - bool(op.rank and op.channels_last), -bool(op.rank and op.channels_last))
    axes = from_the_end if op.rank else [*range(rank), *from_the_end][:: 1 if op.channels_last else -1]
    for k, axis in enumerate(axes):
        yield f"shape[{axis}]", _PLAIN + k / 100
        yield f"output_shape[{axis}]", _USUAL + k / 100
        yield f"equal(shape[{axis}],output_shape[{axis}])", _RARE
    spans = [f"{start}:" for start in range(-2, -rank, -1)] + [f":{stop}" for stop in range(-rank + 2, 0)]
    spans += [f"{start}:{start + 2}" for start in range(-rank + 1, -2)]
    for name in ("shape", "output_shape"):
        yield from ((f"prod({name}[{span}])", _RARE - (name == "shape")) for span in spans)
        yield from ((f"prod({name})", _RARE), (f"max({name})", _RARE))
    yield "equal(spatial)", _USUAL


def _list_facts(name: str, length: int) -> Iterator[tuple[str, float]]:
    yield name, _PLAIN
    yield from ((f"{name}[{k}]", _USUAL) for k in range(length))
    if length > 1:
        yield from ((f"{fold}({name})", _USUAL - 0.1) for fold in ("min", "max", "equal"))
    if length > 2:
        pairs = [(k, k + 1) for k in range(length - 1)] + [(k, k + 2) for k in range(min(length - 2, 4))]
        yield from ((f"equal({name}[{a}],{name}[{b}])", _RARE - 1) for a, b in pairs)
