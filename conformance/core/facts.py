"""Facts about a case: the one vocabulary of domains, known divergences and "where it fails"."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from itertools import compress
from math import prod
from typing import Any

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, is_nan, is_subnormal, numbers, parts, raw
from opconform.conformance.core.buffers import Placement
from opconform.conformance.core.case import Case
from opconform.conformance.core.layout import Layout, kinds_among
from opconform.oracle import BUILT_IN_OPS, OPS, Op
from opconform.oracle.axes import Margins
from opconform.oracle.parameters import Parameter, Role


@cache
def axis_names(op: Op, rank: int) -> Sequence[str]:
    if op.rank is not None and rank - op.rank in (1, 2):
        return list(op.axes.upper())[-rank:]
    if rank == 4:
        return list(op.axes.upper().replace("*", "HW"))
    return [f"axis {axis}" for axis in range(rank)]


def channel_axis(op: Op, rank: int) -> int | None:
    axis = -1 if op.channels_last else 1 if op.rank is None else rank - op.rank - 1
    return axis % rank if rank and -rank <= axis < rank else None


def spatial_axes(op: Op, rank: int) -> range:
    if op.channels_last:
        return range(1, rank - 1)
    return range(max(rank - op.rank, 0) if op.rank else 2, rank)


def by_role(case: Case, role: Role, default: Any = None) -> Any:
    """The value of the parameter that has a role."""
    parameter = case.op.parameter(role)
    return case.params[parameter.name] if parameter else default


def _channels(case: Case) -> int:
    axis = channel_axis(case.op, len(case.shape))
    return 1 if axis is None else case.shape[axis]


def _spatial(case: Case) -> list[int]:
    return [case.shape[axis] for axis in spatial_axes(case.op, len(case.shape))]


def _spatial_only(case: Case) -> bool:
    spatial = spatial_axes(case.op, len(case.shape))
    pairs = enumerate(zip(case.shape, () if case.violation else case.output_shape, strict=False))
    return all(a == b for axis, (a, b) in pairs if axis not in spatial)


def _channels_innermost(case: Case) -> bool:
    first = case.primary
    axis = channel_axis(case.op, len(first.shape))
    strides = Placement.of(first.dtype, first.shape, case.layouts.get(case.op.tensors[0])).strides
    return axis is not None and all(strides[axis] <= stride for stride in strides[axis + 1 :])


def _lowest_window(case: Case) -> bool:
    if case.violation or case.giant or case.op.is_backward or not case.op.selects or not case.plan.outputs:
        return False
    return bool(lowest_windows(case).any())


def lowest_windows(case: Case) -> Array:
    lowest = numbers(raw(case.primary), case.dtype) == (-np.inf if case.dtype.has_infinity else case.dtype.lowest)
    return np.asarray(np.append(lowest, True)[vectorized.taps(case.plan)].all(axis=1))


def _cropped_away(case: Case) -> bool:
    axes = () if case.violation else case.base.axes
    return any(isinstance(axis.form, Margins) and -min(axis.form) >= max(axis.size, 1) for axis in axes)


def _fill(case: Case) -> str:
    value = by_role(case, "fill", 0)
    return "complex" if isinstance(value, complex) else "float" if isinstance(value, float) else "integer"


def _fill_class(case: Case) -> str:
    value, part = by_role(case, "fill", 0).real, case.dtype.part
    classes = {
        "nan": value != value,
        "infinity": abs(value) == math.inf,
        "negative_zero": repr(value) == "-0.0",
        "zero": value == 0,
        "lowest": value == part.lowest,
        "largest": value == part.largest,
        "fraction": value % 1 != 0,
        "past_2**53": abs(value) > 2**53,
        "past_2**24": abs(value) > 2**24,
    }
    return next((name for name, holds in classes.items() if holds), "whole")


def _strides(case: Case, name: str) -> str:
    """As an array library sees them: the stride of an axis of one element does not count."""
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


def _aligned(case: Case) -> bool:
    layout = case.layouts.get(case.op.tensors[0])
    return layout is None or layout.offset * case.dtype.size % 16 == 0


def _holds(test: Callable[..., Any]) -> Callable[[Case], bool]:
    return lambda case: bool(test(parts(raw(case.primary), case.dtype), case.dtype.part).any())


# Each with its line in the manual.
OF_GEOMETRY: dict[str, tuple[Callable[[Case], Any], str]] = {
    "dtype": (lambda case: case.dtype.name, "of the input or the gradient"),
    "layout": (lambda case: list(kinds_among(*case.layouts.values())), "the kinds of layout among the case's tensors"),
    "channels_innermost": (_channels_innermost, "no spatial axis has a smaller stride than the channels"),
    "strides": (
        lambda case: _strides(case, case.op.tensors[0]),
        "of the first tensor, axes of one element aside: `contiguous`, `channels_last`, `broadcast` or `strided`",
    ),
    "index_strides": (lambda case: _strides(case, case.op.index_operand or ""), "likewise of `indices`, or `none`"),
    "out_strides": (lambda case: _strides(case, "out"), "likewise of `out`, or `none`"),
    "aligned": (_aligned, "the first tensor starts on a multiple of 16 bytes"),
    "out": (lambda case: "out" in case.layouts, "the call has an `out`"),
    "rank": (lambda case: len(case.shape), "of the forward op's input, as are the sizes below"),
    "shape": (lambda case: list(case.shape), "every size"),
    "output_shape": (lambda case: [] if case.violation else list(case.output_shape), "of the forward op"),
    "batch": (lambda case: case.shape[0] if len(case.shape) > (case.op.rank or -1) + 1 else 1, "its size"),
    "channels": (_channels, "their number"),
    "spatial": (_spatial, "every spatial size"),
    "plane": (lambda case: prod(_spatial(case)), "the product of the spatial sizes"),
    "elements": (lambda case: case.size, "in the largest tensor, results included"),
    "empty": (
        lambda case: 0 in case.shape or 0 in (case.primary.shape if case.violation else case.output_shape),
        "the input or the output has no elements",
    ),
    "scaled": (lambda case: by_role(case, "scale") is not None, "`scales` is given"),
    "spatial_only": (_spatial_only, "the output has the input's batch and channels"),
    "cropped_away": (_cropped_away, "a negative pad is as long as its axis"),
    "clamped": (lambda case: by_role(case, "clamp") is not None, "`clamp` is given"),
    "fill": (_fill, "the Python type of `value`: `integer`, `float` or `complex`"),
    "fill_class": (
        _fill_class,
        "`zero`, `negative_zero`, `nan`, `infinity`, `lowest`, `largest`, `fraction`, `whole`...",
    ),
    "invalid": (lambda case: case.violation is not None, "the case must be refused"),
    "constraint": (lambda case: case.violation.constraint if case.violation else "", "the first one that it breaks"),
    "route": (lambda case: case.route, "which of a backend's ways to the op is taken"),
}
OF_VALUES: dict[str, tuple[Callable[[Case], Any], str]] = {
    "nan": (_holds(is_nan), "the input or the gradient holds one"),
    "infinity": (_holds(lambda bits, part: np.isinf(numbers(bits, part))), "likewise"),
    "subnormal": (_holds(is_subnormal), "likewise"),
    "negative_zero": (_holds(lambda bits, part: (bits == part.sign_bit) & part.inexact), "likewise"),
    "negative": (_holds(lambda bits, part: numbers(bits, part) < 0), "likewise"),
    "lowest_window": (_lowest_window, "a pooling window holds only `-inf`, or only the lowest integer"),
}
FACTS = OF_GEOMETRY | OF_VALUES


def fact(case: Case, name: str) -> Any:
    """A fact, a parameter or an expression of them."""
    reader = _reader(name)
    assert reader is not None
    return reader(case)


def is_fact(name: object) -> bool:
    return isinstance(name, str) and _reader(name) is not None


def entries(value: Any) -> list[Any]:
    return [entry for item in value for entry in entries(item)] if isinstance(value, list) else [value]


Reader = Callable[[Case], Any]
_FOLDS: dict[str, Callable[[list[Any]], Any]] = {
    "min": min,
    "max": max,
    "prod": prod,
    "len": len,
    "equal": lambda values: len(set(values)) == 1,
}
_FOLDED = r"(min|max|prod|len|equal)\((\w+)(?:\[(-?\d{1,3})?:(-?\d{1,3})?])?\)"


def _every_op() -> list[Op]:
    """Returns the ops that a condition may be about, among them the built-in ones whose names a user has taken."""
    return list(dict.fromkeys([*OPS.values(), *BUILT_IN_OPS.values()]))


def parameters_named(name: str) -> list[Parameter]:
    return [each for op in _every_op() for each in op.parameters if each.name == name]


def forget_parameters() -> None:
    """To be called when an op has been added."""
    _reader.cache_clear()


def _is_list(name: str) -> bool:
    return name in ("shape", "output_shape", "spatial") or any(each.role != "fill" for each in parameters_named(name))


@lru_cache(maxsize=4096)
def _reader(name: str) -> Reader | None:
    """A parameter that the op lacks, or that is None, has no entries. An expression of no entries is None."""
    if name in FACTS:
        return FACTS[name][0]
    if parameters_named(name):
        return lambda case: [] if (value := case.params.get(name)) is None else value
    if (match := re.fullmatch(r"(.+)%([1-9]\d{0,8})", name)) and (whole := _reader(match[1])):
        return partial(_remainder, whole, int(match[2]))
    if (match := re.fullmatch(r"(\w+)\[(-?\d{1,3})]", name)) and _is_list(match[1]):
        return partial(_entry, match[1], int(match[2]))
    if (match := re.fullmatch(r"equal\(([^,]+),([^,]+)\)", name)) and is_fact(match[1]) and is_fact(match[2]):
        return partial(_equal, match[1], match[2])
    if (match := re.fullmatch(_FOLDED, name)) and _is_list(match[2]):
        start, stop = (None if end is None else int(end) for end in (match[3], match[4]))
        return partial(_folded, _FOLDS[match[1]], match[2], slice(start, stop))
    return None


def _remainder(whole: Reader, modulus: int, case: Case) -> int | None:
    value = whole(case)
    return value % modulus if type(value) is int else None


def _entry(name: str, index: int, case: Case) -> Any:
    values = _entries_of(case, name)
    return values[index] if -len(values) <= index < len(values) else None


def _equal(one: str, other: str, case: Case) -> bool | None:
    a, b = _operand(case, one), _operand(case, other)
    return None if a is None or b is None else bool(a == b)


def _folded(fold: Callable[[list[Any]], Any], name: str, part: slice, case: Case) -> Any:
    values = _entries_of(case, name)[part]
    return fold(values) if values else None


def _operand(case: Case, name: str) -> Any:
    """Within an expression, a parameter comes before a fact of the same name, as the `strides` of a pool do."""
    return case.params[name] if name in FACTS and name in case.params else fact(case, name)


def _entries_of(case: Case, name: str) -> list[Any]:
    value = _operand(case, name)
    return value if isinstance(value, list) and not (value and isinstance(value[0], list)) else entries(value)
