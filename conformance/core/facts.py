"""Facts about a case: the one vocabulary of domains, known divergences and "where it fails".

A fact is a name in the tables here or in a family's, a parameter, a dimension such as `K`, something about one operand
such as `other.strides`, or an expression of those such as `K%8` or `multiple(C,groups)`.
"""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache, lru_cache, partial
from itertools import compress
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, is_nan, is_subnormal, numbers, parts, raw
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.case import Case
from opconform.conformance.core.families import family_modules
from opconform.conformance.core.geometry import channel_axis, spatial_axes
from opconform.conformance.core.layout import Layout, layout_kinds
from opconform.oracle import BUILT_IN_OPS, OPS, DType, Op, Shape
from opconform.oracle.parameters import Parameter, Role

Reader = Callable[[Case], Any]


class Fact(NamedTuple):
    read: Reader
    kind: type[bool | str | int | list[Any]]
    words: str = ""  # what a report calls it or, for a flag, what it says where that is true
    negation: str = ""
    of_values: bool = False  # it depends on the elements, and not only on shapes, dtypes, layouts and parameters
    parts: tuple[str, ...] = ()  # the facts that an expression is made of, each of which has a `{}` in its words


def by_role(case: Case, role: Role, default: Any = None) -> Any:
    """Returns the value of the parameter that has a role."""
    parameter = case.op.parameter(role)
    return case.params[parameter.name] if parameter else default


def _channels(case: Case) -> int:
    axis = channel_axis(case.op, len(case.shape))
    return 1 if axis is None else case.shape[axis]


def _spatial(op: Op, shape: Shape) -> list[int]:
    return [shape[axis] for axis in spatial_axes(op, len(shape))]


def _output_shape(case: Case) -> Shape:
    return () if case.violation else case.output_shape


def _spatial_only(case: Case) -> bool:
    spatial = spatial_axes(case.op, len(case.shape))
    pairs = enumerate(zip(case.shape, _output_shape(case), strict=False))
    return all(a == b for axis, (a, b) in pairs if axis not in spatial)


def _channels_innermost(case: Case) -> bool:
    first = case.primary
    axis = channel_axis(case.op, len(first.shape))
    strides = Placement.of(first.dtype, first.shape, case.layouts.get(case.op.tensors[0])).strides
    return axis is not None and all(strides[axis] <= stride for stride in strides[axis + 1 :])


def _strides(case: Case, name: str) -> str:
    """Returns the kind of a tensor's strides. As in an array library, an axis of one element does not count."""
    layout = case.layouts.get(name)
    if layout is None:
        return "contiguous" if name in case.inputs else "none"
    shape = case.inputs[name].shape if name in case.inputs else () if case.violation else case.result_shape
    if 0 in shape or not shape:
        return "contiguous"
    own = list(compress(layout.strides(shape), [n > 1 for n in shape]))
    for kind in ("contiguous", "channels_last"):
        if own == list(compress(Layout.of_kind(kind, len(shape)).strides(shape), [n > 1 for n in shape])):
            return kind
    return "broadcast" if 0 in own else "strided"


def _aligned(case: Case, name: str) -> bool:
    layout = case.layouts.get(name)
    return layout is None or layout.offset * case.inputs[name].dtype.size % 16 == 0


def _is_empty(case: Case) -> bool:
    return 0 in case.shape or 0 in (case.primary.shape if case.violation else case.output_shape)


def _batch(case: Case) -> int:
    return case.shape[0] if len(case.shape) > (case.op.rank or -1) + 1 else 1


# Each marks some of a tensor's raw parts, and has the words for when there are any and for when there are none.
_MARKS: dict[str, tuple[Callable[[Array, DType], Array], str, str]] = {
    "nan": (is_nan, "NaN", "no NaN"),
    "infinity": (lambda bits, part: np.isinf(numbers(bits, part)), "an infinity", "no infinity"),
    "subnormal": (is_subnormal, "subnormals", "no subnormal"),
    "negative_zero": (lambda bits, part: (bits == part.sign_bit) & part.inexact, "-0", "no -0"),
    "negative": (lambda bits, part: numbers(bits, part) < 0, "negative values", "no negative value"),
}


def _holds(mark: str, case: Case, name: str) -> bool:
    tensor = case.inputs[name]
    return bool(_MARKS[mark][0](parts(raw(tensor), tensor.dtype), tensor.dtype.part).any())


def _any_operand_holds(mark: str, case: Case) -> bool:
    return any(_holds(mark, case, name) for name in case.data_operands)


_OF_ANY_OP = {
    "dtype": Fact(lambda case: case.dtype.name, str),
    "layout": Fact(lambda case: list(layout_kinds(*case.layouts.values())), str),
    "channels_innermost": Fact(_channels_innermost, bool, "the channels innermost", "the channels not innermost"),
    "strides": Fact(lambda case: _strides(case, case.op.tensors[0]), str),
    "index_strides": Fact(lambda case: _strides(case, case.op.index_operand or ""), str, "the strides of `indices`"),
    "out_strides": Fact(lambda case: _strides(case, "out"), str),
    "aligned": Fact(lambda case: _aligned(case, case.op.tensors[0]), bool, "16-byte alignment", "no 16-byte alignment"),
    "out": Fact(lambda case: "out" in case.layouts, bool, "`out`", "no `out`"),
    "rank": Fact(lambda case: len(case.shape), int),
    "shape": Fact(lambda case: list(case.shape), list),
    "output_shape": Fact(lambda case: list(_output_shape(case)), list),
    "batch": Fact(_batch, int, "N"),
    "channels": Fact(_channels, int, "C"),
    "spatial": Fact(lambda case: _spatial(case.op, case.shape), list, "spatial size"),
    "output_spatial": Fact(lambda case: _spatial(case.op, _output_shape(case)), list, "output size"),
    "plane": Fact(lambda case: prod(_spatial(case.op, case.shape)), int, "the size of a plane"),
    "elements": Fact(lambda case: case.size, int),
    "empty": Fact(_is_empty, bool, "an empty tensor", "no empty tensor"),
    "spatial_only": Fact(_spatial_only, bool, "the batch and channels kept", "the batch or channels changed"),
    "invalid": Fact(lambda case: case.violation is not None, bool, "an invalid call", "a valid call"),
    "constraint": Fact(lambda case: case.violation.constraint if case.violation else "", str),
    "route": Fact(lambda case: case.route, str),
} | {
    mark: Fact(partial(_any_operand_holds, mark), bool, words, negation, of_values=True)
    for mark, (_, words, negation) in _MARKS.items()
}
_OF_AN_OPERAND: dict[str, tuple[Callable[[Case, str], Any], type[Any]]] = {
    "dtype": (lambda case, name: case.inputs[name].dtype.name, str),
    "shape": (lambda case, name: list(case.inputs[name].shape), list),
    "rank": (lambda case, name: len(case.inputs[name].shape), int),
    "layout": (lambda case, name: list(case.layouts[name].kinds) if name in case.layouts else ["contiguous"], str),
    "strides": (_strides, str),
    "aligned": (_aligned, bool),
    **{mark: (partial(_holds, mark), bool) for mark in _MARKS},
}
_FOLDS: dict[str, Callable[[list[Any]], Any]] = {"min": min, "max": max, "len": len}
_FOLDS["prod"] = lambda values: None if None in values else prod(values)  # a parameter may be absent
_FOLDS["equal"] = lambda values: len(set(values)) == 1
_FOLDED = r"(min|max|prod|len|equal)\(([\w./]+)(\[(-?\d{1,3})?:(-?\d{1,3})?])?\)"


@cache
def named_facts() -> Mapping[str, Fact]:
    return _OF_ANY_OP | {name: each for module in family_modules("facts") for name, each in module.FACTS.items()}


def fact(case: Case, name: str) -> Any:
    found = fact_named(name)
    assert found is not None
    return found.read(case)


def is_fact(name: object) -> bool:
    return isinstance(name, str) and fact_named(name) is not None


def is_of_values(name: str) -> bool:
    found = fact_named(name)
    return found is not None and found.of_values


def is_operand(name: object) -> bool:
    return any(name in op.tensors for op in _every_op())


@lru_cache(maxsize=4096)
def fact_named(name: str) -> Fact | None:
    """Returns the fact of a name, if there is one. The cache has to be cleared when an op is added.

    A parameter that the op lacks, or that is None, has no entries. Anything else that a case lacks is None.
    """
    if name in named_facts():
        return named_facts()[name]
    if parameters := parameters_named(name):
        kind = bool if all(each.kind == "flag" for each in parameters) else list
        return Fact(lambda case: [] if (value := case.params.get(name)) is None else value, kind)
    if name.isidentifier() and any(name in op.signature.dimension_names for op in _every_op()):
        return Fact(partial(_dimension, name), int)
    return _operand_fact(*name.partition(".")[::2]) or _expression(name)


def _operand_fact(operand: str, about: str) -> Fact | None:
    if not is_operand(operand):
        return None
    if about == "given":
        return Fact(lambda case: operand in case.inputs, bool, f"`{operand}` given", f"no `{operand}`")
    if about not in _OF_AN_OPERAND:
        return None
    (read, kind), general = _OF_AN_OPERAND[about], _OF_ANY_OP[about]
    words, negation = (f"{each} in `{operand}`" if kind is bool else "" for each in (general.words, general.negation))
    return Fact(
        lambda case: read(case, operand) if operand in case.inputs else None, kind, words, negation, general.of_values
    )


def _expression(name: str) -> Fact | None:
    if (match := re.fullmatch(r"(.+)%([1-9]\d{0,8})", name)) and (whole := fact_named(match[1])):
        return Fact(partial(_remainder, whole.read, int(match[2])), int, "{} % " + match[2], parts=(match[1],))
    if (match := re.fullmatch(r"([\w.]+)\[(-?\d{1,3})]", name)) and _is_list(match[1]):
        return Fact(partial(_entry, match[1], int(match[2])), int)
    for pattern, (read, kind, words, negation) in _OF_TWO_FACTS.items():
        if (match := re.fullmatch(pattern, name)) and is_fact(match[1]) and is_fact(match[2]):
            return Fact(partial(read, match[1], match[2]), kind, words, negation, parts=match.groups())
    if (match := re.fullmatch(_FOLDED, name)) and _is_list(match[2]):
        fold, folded, span, *ends = match.groups("")
        read = partial(_folded, _FOLDS[fold], folded, slice(*(int(end) if end else None for end in ends)))
        if fold == "equal":
            return Fact(read, bool, f"equal {{}}{span} entries", f"unequal {{}}{span} entries", parts=(folded,))
        return Fact(read, int, f"{fold}({{}}{span})", parts=(folded,))
    return None


def _is_list(name: str) -> bool:
    if parameters := parameters_named(name):
        return any(each.role != "fill" for each in parameters)
    found = fact_named(name)
    return found is not None and found.kind is list


def _dimension(name: str, case: Case) -> int | None:
    return next((each.size for each in case.geometry.dimensions if each.name == name), None)


def _within_expression(case: Case, name: str) -> Any:
    """Returns a value for an expression, in which a parameter such as `strides` hides the fact of that name."""
    return case.params[name] if name in named_facts() and name in case.params else fact(case, name)


def entries(value: Any) -> list[Any]:
    return [entry for item in value for entry in entries(item)] if isinstance(value, list) else [value]


def _every_op() -> list[Op]:
    """Returns the ops that a condition may be about, among them the built-in ones whose names a user has taken."""
    return list(dict.fromkeys([*OPS.values(), *BUILT_IN_OPS.values()]))


def parameters_named(name: str) -> list[Parameter]:
    return [each for op in _every_op() for each in op.parameters if each.name == name]


def _remainder(whole: Reader, modulus: int, case: Case) -> int | None:
    value = whole(case)
    return value % modulus if type(value) is int else None


def _entry(name: str, index: int, case: Case) -> Any:
    values = _entries_of(case, name)
    return values[index] if -len(values) <= index < len(values) else None


def _equal(one: str, other: str, case: Case) -> bool | None:
    a, b = _within_expression(case, one), _within_expression(case, other)
    return None if a is None or b is None else bool(a == b)


def _ratio(one: str, other: str, case: Case) -> Fraction | list[Fraction] | None:
    """Divides entry by entry. A lone entry serves for every axis."""
    tops, bottoms = _entries_of(case, one), _entries_of(case, other)
    count = max(len(tops), len(bottoms))
    tops, bottoms = (each * count if len(each) == 1 else each for each in (tops, bottoms))
    if not 0 < len(tops) == len(bottoms) or 0 in bottoms or any(type(each) is not int for each in tops + bottoms):
        return None
    ratios = list(map(Fraction, tops, bottoms))
    return ratios if count > 1 else ratios[0]


def _is_multiple(one: str, other: str, case: Case) -> bool | None:
    ratios = _ratio(one, other, case)
    return None if ratios is None else all(each.denominator == 1 for each in entries(ratios))


_OF_TWO_FACTS: dict[str, tuple[Callable[..., Any], type[Any], str, str]] = {
    r"equal\(([^,]+),([^,]+)\)": (_equal, bool, "{} = {}", "{} != {}"),
    r"multiple\(([^,]+),([^,]+)\)": (_is_multiple, bool, "{} a multiple of {}", "{} no multiple of {}"),
    r"([^/]+)/([^/]+)": (_ratio, list, "{} / {}", ""),
}


def _folded(fold: Callable[[list[Any]], Any], name: str, part: slice, case: Case) -> Any:
    values = _entries_of(case, name)[part]
    return fold(values) if values else None


def _entries_of(case: Case, name: str) -> list[Any]:
    value = _within_expression(case, name)
    if value is None and name not in case.params:
        return []
    return value if isinstance(value, list) and not (value and isinstance(value[0], list)) else entries(value)
