"""Facts about a case: the one vocabulary of domains, known divergences and "where it fails"."""

from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from typing import Any

import numpy as np

from opconform.conformance import bulk
from opconform.conformance.arrays import is_nan, is_subnormal, numbers, parts, raw
from opconform.conformance.case import Case
from opconform.conformance.layout import kinds_among
from opconform.conformance.memory import Placement
from opconform.oracle import OPS, Op

PARAMETERS = frozenset(parameter.name for op in OPS.values() for parameter in op.parameters)


@cache
def axis_names(op: Op, rank: int) -> Sequence[str]:
    if op.rank is not None and rank - op.rank in (1, 2):
        return list("NC" + "DHW"[-op.rank :])[-rank:]
    if rank == 4:
        return list("NHWC" if op.channel_axis == -1 else "NCHW")
    return [f"axis {axis}" for axis in range(rank)]


def channel_axis(op: Op, rank: int) -> int | None:
    axis = op.channel_axis if op.channel_axis is not None else rank - (op.rank or 0) - 1
    return axis % rank if rank and -rank <= axis < rank else None


def _channels(case: Case) -> int:
    axis = channel_axis(case.op, len(case.shape))
    return 1 if axis is None else case.shape[axis]


def _spatial(case: Case) -> list[int]:
    if case.op.rank:
        return list(case.shape[-case.op.rank :])
    return list(case.shape[1:-1] if case.op.channel_axis == -1 else case.shape[2:])


def _channels_innermost(case: Case) -> bool:
    first = case.first
    axis = channel_axis(case.op, len(first.shape))
    strides = Placement.of(first.dtype, first.shape, case.layouts.get(case.op.tensors[0])).strides
    return axis is not None and all(strides[axis] <= stride for stride in strides[axis + 1 :])


def _lowest_window(case: Case) -> bool:
    if case.broken or case.giant or case.op.forward or not case.op.selects or not case.plan.outputs:
        return False
    lowest = numbers(raw(case.first), case.dtype) == (-np.inf if case.dtype.has_infinity else case.dtype.lowest)
    return bool(np.append(lowest, True)[bulk.taps(case.plan)].all(axis=1).any())


def _fill(case: Case) -> str:
    value = case.params.get("value", 0)
    return "complex" if isinstance(value, complex) else "float" if isinstance(value, float) else "integer"


def _holds(test: Callable[..., Any]) -> Callable[[Case], bool]:
    return lambda case: bool(test(parts(raw(case.first), case.dtype), case.dtype.part).any())


# Each with its line in the manual.
OF_GEOMETRY: dict[str, tuple[Callable[[Case], Any], str]] = {
    "dtype": (lambda case: case.dtype.name, "of the input or the gradient"),
    "layout": (lambda case: list(kinds_among(*case.layouts.values())), "the kinds of layout among the case's tensors"),
    "channels_innermost": (_channels_innermost, "no spatial axis has a smaller stride than the channels"),
    "out": (lambda case: "out" in case.layouts, "the call has an `out`"),
    "rank": (lambda case: len(case.shape), "of the forward op's input, as are the sizes below"),
    "shape": (lambda case: list(case.shape), "every size"),
    "batch": (lambda case: case.shape[0] if len(case.shape) > (case.op.rank or -1) + 1 else 1, "its size"),
    "channels": (_channels, "their number"),
    "spatial": (_spatial, "every spatial size"),
    "plane": (lambda case: prod(_spatial(case)), "the product of the spatial sizes"),
    "elements": (lambda case: case.size, "in the largest tensor, results included"),
    "empty": (
        lambda case: 0 in case.shape or 0 in (case.first.shape if case.broken else case.plan.output.shape),
        "the input or the output has no elements",
    ),
    "scaled": (lambda case: case.params.get("scales") is not None, "`scales` is given"),
    "fill": (_fill, "the Python type of `value`: `integer`, `float` or `complex`"),
    "invalid": (lambda case: case.broken is not None, "the case must be refused"),
    "constraint": (lambda case: case.broken.constraint if case.broken else "", "the first one that it breaks"),
    "route": (lambda case: case.route, "which of a backend's ways to the op is taken"),
}
OF_VALUES: dict[str, tuple[Callable[[Case], Any], str]] = {
    "nan": (_holds(is_nan), "the input or the gradient holds one"),
    "infinity": (_holds(lambda bits, part: np.isinf(numbers(bits, part))), "likewise"),
    "subnormal": (_holds(is_subnormal), "likewise"),
    "lowest_window": (_lowest_window, "a pooling window holds only `-inf`, or only the lowest integer"),
}
FACTS = OF_GEOMETRY | OF_VALUES


def fact(case: Case, name: str) -> Any:
    """A fact or a parameter. A parameter that the op lacks, or that is None, has no entries."""
    if name in FACTS:
        return FACTS[name][0](case)
    value = case.params.get(name)
    return [] if value is None else value
