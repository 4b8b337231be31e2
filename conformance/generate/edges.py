"""The edges of an op, listed and not drawn, so that every seed meets them.

Each starts from a plain call and changes one thing: an axis is emptied, a size stays as it is, or a parameter is
walked to the end of what is valid. The oracle says which of them are valid.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from opconform.conformance.core.case import (
    Case,
    case_without_values,
    following_shape,
    valid_case_without_values,
)
from opconform.conformance.core.facts import by_role, spatial_axes
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import family_of
from opconform.conformance.generate.fills import fills, fills_out_of_range
from opconform.conformance.generate.invalid import changed, completed, overflowing
from opconform.conformance.generate.patterns import plainest
from opconform.conformance.generate.sizes import SizeClass
from opconform.conformance.generate.specs import CaseSpec, geometry, quantized
from opconform.conformance.generate.variations import integers, with_integer, with_size
from opconform.oracle import DType, Op, Params, Shape

_BASES, _MOST_STEPS = 24, 12
_LARGEST = 20_000  # elements


class Edge(NamedTuple):
    case: Case  # without values
    base: Case  # the valid call that it was made from


def edge_count(op: Op, dtype: DType, *, valid: bool, fills_only: bool) -> int:
    """Only the edges of the fill differ from one dtype to the next, so one dtype does for the others."""
    listed = [*_fill_edges(op, dtype), *(() if fills_only else _geometry_edges(op, dtype))]
    return len(_those(listed, valid))


def edge_at(op: Op, dtype: DType, number: int, *, valid: bool) -> Edge:
    of_fills = _those(_fill_edges(op, dtype), valid)
    if number < len(of_fills):
        return of_fills[number]
    return _those(_geometry_edges(op, dtype), valid)[number - len(of_fills)]


def _those(edges: list[Edge], valid: bool) -> list[Edge]:
    return [each for each in edges if (each.case.violation is None) == valid]


def edge_spec(draw: Draw, edge: Edge) -> CaseSpec:
    if edge.case.violation:
        return CaseSpec(completed(edge.case, edge.base))
    return CaseSpec(edge.case, plainest(edge.case.op), draw.integer(0, 2**31))


@cache
def _fill_edges(op: Op, dtype: DType) -> list[Edge]:
    fill = op.parameter("fill")
    if fill is None or op.is_backward or op.origin or not op.parameter("pad"):
        return []
    shape, params = family_of(op).usual(op, (1, 2, 3, 3))[0]
    base = quantized(Seeded(f"edges/{op}"), case_without_values(op, dtype, shape, params))
    values = [*fills(dtype), *fills_out_of_range(dtype)]
    return [Edge(Case(op, base.params | {fill.name: value}, base.inputs), base) for value in values]


@cache
def _geometry_edges(op: Op, dtype: DType) -> list[Edge]:
    """A user's definition says nothing of calls outside its declared ranges, so it has none."""
    found: dict[object, Edge] = {}
    for number, base in enumerate(() if op.origin or dtype.quantized else _bases(op, dtype)):
        others = () if number else (_other_ranks(base), _walks(base), _wraps(base), _same_sizes(base), _misfits(base))
        for case in (each for cases in (_short_axes(base), *others) for each in cases):
            if case.size <= _LARGEST and math.prod(case.shape) <= _LARGEST:
                found.setdefault(case.signature, Edge(case, base))
    return list(found.values())


def _bases(op: Op, dtype: DType) -> Iterator[Case]:
    """Yields a small plain call of the commonest rank, and one with no batch axis if the op allows that."""
    draw, rank = Seeded(f"edges/{op.forward_op}"), family_of(op).ranks(op)[0]
    drawn = (geometry(draw, op, dtype, SizeClass("small", "usual")) for _ in range(_BASES))
    plain = (each for each in drawn if len(each.shape) == rank and each.size < 2000)
    base = max(plain, key=lambda each: (min(*each.shape, *each.output_shape, 2), -each.size))
    yield base
    if op.axes.startswith("n"):
        yield _call(base, base.shape[1:], base.forward_params)


def _call(base: Case, shape: Shape, params: Params) -> Case:
    """Returns the call with another shape and parameters, whether that is valid or not."""
    params = following_shape(base.op, base.shape, shape, params)
    return valid_case_without_values(base.op, base.dtype, shape, params) or changed(base, shape, params)


def _short_axes(base: Case) -> Iterator[Case]:
    """Yields the call with each axis empty, and with each of one element."""
    spatial = spatial_axes(base.op, len(base.shape))
    for axis, size in product(range(len(base.shape)), (0, 1)):
        case = _call(base, with_size(base.shape, axis, size), base.forward_params)
        if case.violation and axis not in spatial:  # a gradient has the batch and the channels of the input
            alike = {name: each for name, each in case.inputs.items() if len(each.shape) == len(base.shape)}
            fitted = {name: replace(each, shape=with_size(each.shape, axis, size)) for name, each in alike.items()}
            case = Case(case.op, case.params, {**case.inputs, **fitted})
        if size == 0 or axis in spatial:
            yield case


def _other_ranks(base: Case) -> Iterator[Case]:
    for shape in ((1, *base.shape), base.shape[1:], base.shape[2:]):
        yield _call(base, shape, base.forward_params)


def _walks(base: Case) -> Iterator[Case]:
    """Yields, for the first and the last entry of each parameter, the calls on both sides of where it turns invalid."""
    params, entries = base.forward_params, list(integers(base.op, base.forward_params))
    last, first = {path[0]: (path, n) for path, n in entries}, {path[0]: (path, n) for path, n in entries[::-1]}
    for (path, start), step in product(dict.fromkeys([*last.values(), *first.values()]), (1, -1)):
        calls = (_call(base, base.shape, with_integer(params, path, start + step * k)) for k in range(-1, _MOST_STEPS))
        before, valid = next(calls), next(calls)
        for case in calls:
            if case.violation:
                yield from (valid, _with_next_gradient(case, before, valid))
                break
            before, valid = valid, case


def _with_next_gradient(case: Case, before: Case, valid: Case) -> Case:
    """Gives an invalid backward the gradient that its last two valid steps lead to, so that only one check fails."""
    if not case.op.is_backward or before.violation:
        return case
    inputs = dict(case.inputs)
    for name in (name for name in inputs if name not in case.op.forward_op.tensors):
        steps = zip(before.inputs[name].shape, valid.inputs[name].shape, strict=True)
        inputs[name] = replace(inputs[name], shape=tuple(max(2 * b - a, 0) for a, b in steps))
    return Case(case.op, case.params, inputs)


def _wraps(base: Case) -> Iterator[Case]:
    """Yields invalid calls that would be valid if sizes were worked out in 32 or in 64 bits."""
    op, params = base.op, base.forward_params
    scanned = [each.name for each in op.parameters if each.role in ("window", "size")]  # a kernel would take minutes
    last = {path[0]: (path, n) for path, n in integers(op, params) if path[0] not in scanned}
    strides = by_role(base, "stride") or [1]
    amounts = dict.fromkeys(
        (2**32, 2**32 * strides[-1])
    )  # a size may wrap before it is divided by the stride, or after
    cases = [
        _call(base, base.shape, with_integer(params, path, n + more)) for path, n in last.values() for more in amounts
    ]
    if op.parameter("dilation"):
        cases.append(overflowing(base))
    if (pads := op.parameter("pad")) and pads.kind == "integers" and op.rank:
        shape, rest = with_size(base.shape, len(base.shape) - 1, 4), params[pads.name][2:]
        cropped = _call(base, shape, params | {pads.name: [-1, -1, *rest]})
        cases.append(_call(cropped, shape, params | {pads.name: [2**63 - 1, 2**63 - 1, *rest]}))  # they add up to -2
    return (each for each in cases if each.violation)


def _same_sizes(base: Case) -> Iterator[Case]:
    """Yields the calls that kernels have shortcuts for: an axis keeps its size, doubles or shrinks to one element."""
    op, params = base.op, base.forward_params
    size, scale = op.parameter("size"), op.parameter("scale")
    spatial = spatial_axes(op, len(base.shape))
    if size is None or size.length != len(spatial):
        return
    shape = tuple(5 + axis % 2 if axis in spatial else 1 if axis == 0 else 4 for axis in range(len(base.shape)))
    sizes = [shape[axis] for axis in spatial]
    outputs = [sizes, [2 * n for n in sizes], [1] * len(sizes)]
    outputs += [[n + 3 * (k != kept) for k, n in enumerate(sizes)] for kept in range(len(sizes))]
    calls = [params | {size.name: each} | ({scale.name: None} if scale else {}) for each in outputs]
    if scale:  # one that gives the same size, and is not the ratio of the sizes
        scales = [[(m + 0.75) / n for m, n in zip(each, sizes, strict=True)] for each in outputs]
        calls += [params | {size.name: each, scale.name: given} for each, given in zip(outputs, scales, strict=True)]
    flags = {each.name: False for each in op.parameters if each.kind == "flag"}
    for call, kind in product(calls, ("contiguous", "channels_last")):
        if case := valid_case_without_values(op, base.dtype, shape, call | flags):
            layouts = {name: Layout.of_kind(kind, len(each.shape)) for name, each in case.inputs.items()}
            yield case if kind == "contiguous" else case.with_layouts(layouts, ())


def _misfits(base: Case) -> Iterator[Case]:
    """Yields the call with an operand other than the input one element too short, along each axis in turn."""
    for name, tensor in base.inputs.items():
        for axis, n in enumerate(() if name == base.op.forward_op.tensors[0] else tensor.shape):
            shorter = replace(tensor, shape=with_size(tensor.shape, axis, max(n - 1, 0)))
            if (case := Case(base.op, base.params, {**base.inputs, name: shorter})).violation:
                yield case
