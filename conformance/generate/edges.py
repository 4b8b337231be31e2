"""The edges of an op, listed and not drawn, so that every seed meets them.

Each starts from a plain call and changes one thing: an axis is emptied, a size stays as it is, or a parameter is
walked to the end of what is valid. The oracle says which of them are valid.
"""

import math
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice, product
from typing import NamedTuple

from opconform.conformance.core.arrays import raw_element
from opconform.conformance.core.case import Case, case_without_values, valid_case_without_values
from opconform.conformance.core.facts import by_role
from opconform.conformance.core.geometry import Geometry, IntegerPath, spatial_axes, with_size
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.family import cases_of, usual_calls
from opconform.conformance.generate.invalid import after_sibling, overflowing_case, with_geometry, with_shapes
from opconform.conformance.generate.patterns import Pattern, plainest_pattern
from opconform.conformance.generate.sizes import SizeClass
from opconform.conformance.generate.specs import CaseSpec, drawn_case, with_quantization
from opconform.conformance.generate.values import fills, fills_out_of_range
from opconform.conformance.generate.variations import with_elements
from opconform.oracle import DType, Op

_BASE_DRAWS, _MOST_STEPS = 24, 12
_LARGE_WINDOWS = (17, 33, 130)  # their sides
_LARGEST = 20_000  # elements


class Edge(NamedTuple):
    case: Case  # without values
    base: Case  # the valid call that it was made from
    pattern: Pattern | None = None  # if not the plainest


def edges(op: Op, dtype: DType, *, valid: bool, of_geometry: bool = True) -> Iterator[Edge]:
    """Yields the valid or the invalid edges. Those of geometry come last, since one dtype is enough for them."""
    by_dtype = [_fill_edges, _largest_sums, _family_edges, _empty_results]
    for listed in [*by_dtype, _geometry_edges] if of_geometry else by_dtype:
        yield from (each for each in listed(op, dtype) if (each.case.violation is None) == valid)


def edge_spec(draw: Draw, edge: Edge) -> CaseSpec:
    if edge.case.violation:
        return CaseSpec(after_sibling(edge.case, edge.base))
    if edge.case.primary.data:
        return CaseSpec(edge.case)
    return CaseSpec(edge.case, edge.pattern or plainest_pattern(edge.case.op), draw.integer(0, 2**31))


@cache
def _fill_edges(op: Op, dtype: DType) -> list[Edge]:
    fill = op.parameter("fill")
    if fill is None or op.is_backward or op.spec_file or not op.parameter("pad"):
        return []
    base = with_quantization(Seeded(f"edges/{op}"), case_without_values(op, dtype, usual_calls(op, (1, 2, 3, 3))[0]))
    values = [*fills(dtype), *fills_out_of_range(dtype)]
    return [Edge(Case(op, base.params | {fill.name: value}, base.inputs), base) for value in values]


@cache
def _largest_sums(op: Op, dtype: DType) -> list[Edge]:
    """Returns means of integers over one large window of extreme values, where a narrow or scaled sum overflows."""
    window, found = op.parameter("window"), []
    if dtype.inexact or not (window and op.weighs and op.rank):
        return []
    for side, value in product(_LARGE_WINDOWS, dict.fromkeys((dtype.largest, dtype.lowest or dtype.largest))):
        shape = tuple(side if axis in spatial_axes(op, op.rank + 2) else 1 for axis in range(op.rank + 2))
        params = cases_of(op).plain_params(shape) | {window.name: [side] * op.rank}
        case = case_without_values(op, dtype, Geometry.of(op, shape, params))
        found.append(Edge(with_elements(case, raw_element(dtype.encode(value), dtype).repeat(case.size)), case))
    return found


@cache
def _family_edges(op: Op, dtype: DType) -> list[Edge]:
    return [Edge(case, case, pattern) for case, pattern in cases_of(op).edges(op, dtype)]


@cache
def _empty_results(op: Op, dtype: DType) -> list[Edge]:
    """Returns a call with an empty result. Engines return early there, and may forget the dtype."""
    if dtype.quantized or dtype is op.dtypes[0]:  # the first has them among its edges of geometry
        return []
    listed = (each.case for each in _geometry_edges(op, op.dtypes[0]))
    empty = (each.geometry for each in listed if not each.violation and 0 in each.output_shape)
    cases = (valid_case_without_values(op, dtype, geometry) for geometry in islice(empty, 1))
    return [Edge(case, case) for case in cases if case]


@cache
def _geometry_edges(op: Op, dtype: DType) -> list[Edge]:
    if op.spec_file or dtype.quantized:  # a user's definition says nothing of calls outside its declared ranges
        return []
    found: dict[object, Edge] = {}
    every_change = _short_axes, _other_ranks, _walks, _wraps, _same_sizes, _misfits
    for base, changes in zip(_bases(op, dtype), (every_change, [_short_axes]), strict=False):
        for case in chain.from_iterable(change(base) for change in changes):
            if case.size <= _LARGEST and math.prod(case.shape) <= _LARGEST:
                found.setdefault(case.specialization, Edge(case, base))
    return list(found.values())


def _bases(op: Op, dtype: DType) -> Iterator[Case]:
    """Yields a small plain call of the commonest rank, and one with no batch axis if the op allows that."""
    draw, rank = Seeded(f"edges/{op.forward_op}"), cases_of(op).ranks()[0]
    drawn = (drawn_case(draw, op, dtype, SizeClass("small", "usual")) for _ in range(_BASE_DRAWS))
    plain = (each for each in drawn if len(each.shape) == rank and each.size < 2000)
    base = max(plain, key=lambda each: (min(*each.shape, *each.output_shape, 2), -each.size))
    yield base
    if op.dimensions[0] == "N?":
        yield _reshaped(base, base.geometry.with_shape(base.shape[1:]))


def _reshaped(base: Case, geometry: Geometry) -> Case:
    """Returns the call with another geometry, whether that is valid or not."""
    return valid_case_without_values(base.op, base.dtype, geometry) or with_geometry(base, geometry)


def _with_integer(base: Case, path: IntegerPath, number: int) -> Case:
    return _reshaped(base, base.geometry.with_integer(path, number))


def _short_axes(base: Case) -> Iterator[Case]:
    """Yields the call with each dimension of size 0 and of size 1. An image's batch and channels only get 0."""
    geometry, rank = base.geometry, len(base.shape)
    leading = set(range(rank)) - set(spatial_axes(base.op, rank)) if base.op.is_on_images else set()
    for axis, dimension in enumerate(geometry.dimensions):
        empty = _reshaped(base, geometry.resized(dimension, 0))
        if axis not in leading:
            yield from (empty, _reshaped(base, geometry.resized(dimension, 1)))
        elif empty.violation and base.op.is_backward and len(base.output_shape) == rank:
            # A gradient has the batch and the channels of the input.
            yield with_shapes(empty, dict.fromkeys(base.op.output_shaped, with_size(base.output_shape, axis, 0)))
        else:
            yield empty


def _other_ranks(base: Case) -> Iterator[Case]:
    for shape in ((1, *base.shape), base.shape[1:], base.shape[2:]):
        yield _reshaped(base, base.geometry.with_shape(shape))


def _walks(base: Case) -> Iterator[Case]:
    """Yields, for the first and the last entry of each parameter, the calls on both sides of where it turns invalid."""
    entries = list(base.geometry.integers())
    last, first = {path[0]: (path, n) for path, n in entries}, {path[0]: (path, n) for path, n in entries[::-1]}
    for (path, start), step in product(dict.fromkeys([*last.values(), *first.values()]), (1, -1)):
        calls = (_with_integer(base, path, start + step * k) for k in range(-1, _MOST_STEPS))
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
    steps = zip(before.output_shape, valid.output_shape, strict=True)
    return with_shapes(case, dict.fromkeys(case.op.output_shaped, tuple(max(2 * b - a, 0) for a, b in steps)))


def _wraps(base: Case) -> Iterator[Case]:
    """Yields invalid calls that would be valid if sizes were worked out in 32 or in 64 bits."""
    op, geometry = base.op, base.geometry
    scanned = [each.name for each in op.parameters if each.role in ("window", "size")]  # 2**32 of these take minutes
    last = {path[0]: (path, n) for path, n in geometry.integers() if path[0] not in scanned}
    strides = by_role(base, "stride") or [1]
    # A size may wrap before it is divided by the stride, or after.
    amounts = dict.fromkeys((2**32, 2**32 * strides[-1]))
    cases = [_with_integer(base, path, n + more) for path, n in last.values() for more in amounts]
    if op.parameter("dilation"):
        cases.append(overflowing_case(base))
    if (pads := op.parameter("pad")) and pads.kind == "integers" and op.rank:
        geometry, rest = geometry.with_shape((*base.shape[:-1], 4)), geometry.params[pads.name][2:]
        cropped = _reshaped(base, geometry.with_params({pads.name: [-1, -1, *rest]}))
        cases.append(_reshaped(cropped, geometry.with_params({pads.name: [2**63 - 1] * 2 + [*rest]})))  # wraps to -2
    return (each for each in cases if each.violation)


def _same_sizes(base: Case) -> Iterator[Case]:
    """Yields the calls that kernels have shortcuts for: an axis keeps its size, doubles or shrinks to one element."""
    op, params = base.op, base.geometry.params
    size, scale = op.parameter("size"), op.parameter("scale")
    spatial = spatial_axes(op, len(base.shape))
    if size is None or size.length != len(spatial):
        return
    shape = tuple(5 + axis % 2 if axis in spatial else 1 if axis == 0 else 4 for axis in range(len(base.shape)))
    sizes = [shape[axis] for axis in spatial]
    outputs = [sizes, [2 * n for n in sizes], [1] * len(sizes)]
    outputs += [[n if k == kept else n + 3 for k, n in enumerate(sizes)] for kept in range(len(sizes))]
    calls = [params | {size.name: each} | ({scale.name: None} if scale else {}) for each in outputs]
    if scale:  # each of these gives the same output size, but is not the ratio of the sizes
        scales = [[(m + 0.75) / n for m, n in zip(each, sizes, strict=True)] for each in outputs]
        calls += [params | {size.name: each, scale.name: given} for each, given in zip(outputs, scales, strict=True)]
    flags = {each.name: False for each in op.parameters if each.kind == "flag"}
    for call, kind in product(calls, ("contiguous", "channels_last")):
        if case := valid_case_without_values(op, base.dtype, Geometry.of(op, shape, call | flags)):
            layouts = {name: Layout.of_kind(kind, len(each.shape)) for name, each in case.inputs.items()}
            yield case if kind == "contiguous" else case.with_layouts(layouts, ())


def _misfits(base: Case) -> Iterator[Case]:
    """Yields the call with an operand other than the input one element too short, along each axis in turn."""
    others = {name: each.shape for name, each in base.inputs.items() if name != base.op.forward_op.tensors[0]}
    for name, shape in others.items():
        for axis, n in enumerate(shape):
            if (case := with_shapes(base, {name: with_size(shape, axis, max(n - 1, 0))})).violation:
                yield case
