"""Faults of addressing: strides, offsets, grids, and memory that nothing wrote."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product, starmap
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array, raw, with_raw
from opconform.conformance.core.buffers import AROUND_INPUT, UNWRITTEN, Placement
from opconform.conformance.core.case import Case
from opconform.conformance.core.layout import Layout
from opconform.conformance.diagnose.fault_models.model import (
    Moved,
    Predictor,
    alters_input,
    check_result_size,
    defined_in,
    filled_with,
)
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.generate.sizes import GRID_LIMIT
from opconform.conformance.judge.answers import Exact, ExpectedResults
from opconform.conformance.judge.expected import expected, expected_copies
from opconform.oracle import InvalidCase, Shape


def _all(byte: int) -> Predictor:
    def predict(case: Case) -> ExpectedResults:
        results: ExpectedResults = {}
        for name in case.op.results:
            dtype, shape = case.op.dtype_of(name, case.dtype), case.shape_of(name)
            free = np.ones(prod(shape), bool) if byte != UNWRITTEN and name == case.op.index_result else None
            results[name] = Exact(dtype, shape, filled_with(byte, dtype, prod(shape)), free)
        return results

    return predict


def _read_as(mistaken: Callable[[Placement], Placement], operands: slice) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        inputs = dict(case.inputs)
        for name in list(inputs)[operands]:
            place = Placement.of(inputs[name].dtype, inputs[name].shape, case.layouts.get(name))
            if mistaken(place) != place:
                inputs[name] = with_raw(inputs[name], mistaken(place).elements(place.holding(inputs[name])))
        stray = case.op.index_operand and np.any(raw(inputs[case.op.index_operand]) >= case.base.plane)
        return None if inputs == case.inputs or stray else expected(case.with_inputs(inputs))

    return predict


def _dense(place: Placement) -> Placement:
    return Placement.of(place.dtype, place.shape, None)._replace(offset=place.offset)


def _unit_step(place: Placement) -> Placement:
    return place._replace(strides=(*place.strides[:-1], min(place.strides[-1], 1))) if place.shape else place


def _dense_rows(place: Placement) -> Placement:
    """Only the step from one row to the next is mistaken."""
    if len(place.shape) < 2:
        return place
    return place._replace(strides=(*place.strides[:-2], place.shape[-1] * place.strides[-1], place.strides[-1]))


def _tail_skipped(axis: int | None, block: int) -> Callable[[Case], Array | None]:
    """The blocks run along one axis, or through the whole result."""

    def origins(case: Case) -> Array | None:
        shape = case.result_shape if axis else (prod(case.result_shape),)
        if -(axis or -1) > len(shape) or not (tail := shape[axis or -1] % block):
            return None
        positions = np.arange(prod(shape))
        return np.where(np.unravel_index(positions, shape)[axis or -1] < shape[axis or -1] - tail, positions, -1)

    return origins


def _rearranged(origins_of: Callable[[Case], Array | None], filler: int = UNWRITTEN) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        origins = origins_of(case) if prod(case.result_shape) else None
        if origins is None:
            return None
        return {
            name: Moved(each, origins.reshape(each.shape), filled_with(filler, each.dtype, 1))
            if each.shape == case.result_shape
            else each
            for name, each in expected(case).items()
        }

    return predict


def _written_densely(case: Case) -> Array | None:
    if "out" not in case.layouts:
        return None
    shape = case.result_shape
    offsets = np.tensordot(case.layouts["out"].strides(shape), np.indices(shape), 1).ravel().astype(np.int64)
    return np.where(offsets < prod(shape), offsets, -1)


def _stored_as(forward: bool) -> Callable[[Case], Array | None]:
    def origins(case: Case) -> Array | None:
        shape = case.result_shape
        order = Layout.of_kind("channels_last", len(shape)).order
        permutation = np.arange(prod(shape)).reshape(shape).transpose(order).ravel()
        return None if len(shape) < 3 else permutation if forward else np.argsort(permutation)

    return origins


def _axis_groups(shape: Shape, limit: int) -> Iterator[tuple[int, int]]:
    """Each run of adjacent axes that is longer than a launch's limit: its extent, and its stride."""
    groups = {(prod(shape[a:b]), prod(shape[b:])) for a in range(len(shape)) for b in range(a + 1, len(shape) + 1)}
    return (group for group in sorted(groups) if group[0] > limit)


def _capped(number: int, limit: int) -> Callable[[Case], Array | None]:
    def origins(case: Case) -> Array | None:
        groups = list(_axis_groups(case.result_shape, min(limit, GRID_LIMIT)))
        if number >= len(groups):
            return None
        positions = np.arange(prod(case.result_shape))
        return np.where(positions // groups[number][1] % groups[number][0] < limit, positions, -1)

    return origins


def _zeroed(results: slice) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        right = expected(case)
        zeros = {
            name: Exact(each.dtype, each.shape, filled_with(0, each.dtype, prod(each.shape)))
            for name, each in right.items()
            if name in case.op.results[results]
        }
        return right | zeros if zeros else None

    return predict


def _coordinates_wrap(modulus: int, axes: int) -> Predictor:
    """Along so many of the last axes."""

    def predict(case: Case) -> ExpectedResults | None:
        shape = case.base.input.shape
        if max(shape, default=0) <= modulus:
            return None
        coordinates = np.unravel_index(np.maximum(case.sources, 0), shape)
        wrapped = np.ravel_multi_index([*coordinates[:-axes], *(each % modulus for each in coordinates[-axes:])], shape)
        return expected_copies(case, case.base, np.where(case.sources < 0, case.sources, wrapped))

    return predict


def _offsets_wrap(modulus: int) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        wrapped = np.where(case.sources < 0, case.sources, case.sources % modulus)
        return expected_copies(case, case.base, wrapped) if case.base.inputs > modulus else None

    return predict


def _length_wraps(axis: int, modulus: int) -> Callable[[Case], Array | None]:
    def origins(case: Case) -> Array | None:
        shape = case.result_shape
        if -axis > len(shape) or shape[axis] < modulus:
            return None
        positions = np.arange(prod(shape))
        return np.where(np.unravel_index(positions, shape)[axis] < shape[axis] % modulus, positions, -1)

    return origins


def _with_leading_axes(more: int, with_channels: bool) -> Predictor:
    """Models a result that takes `more` of the input's leading axes than it should, and is filled by broadcasting."""

    def predict(case: Case) -> ExpectedResults | None:
        count = len(case.shape) - (case.op.rank or 0) - (not with_channels)
        leading, rest, wrong = case.result_shape[:count], case.result_shape[count:], case.shape[: max(count + more, 0)]
        check_result_size(case, prod(wrong) * prod(rest))
        planes = np.zeros(wrong, np.int64)
        try:
            planes[...] = np.arange(prod(leading)).reshape(leading)
        except ValueError as error:
            raise InvalidCase("its planes do not fit") from error
        origins = np.add.outer(planes * prod(rest), np.arange(prod(rest)).reshape(rest))
        return {name: Moved(each, origins, filled_with(0, each.dtype, 1)) for name, each in expected(case).items()}

    return predict


def _caps(*limits: int) -> list[Predictor]:
    return [_rearranged(_capped(k, limit), filler) for k, limit, filler in product(range(3), limits, (UNWRITTEN, 0))]


def _narrow_sizes() -> Iterator[Predictor]:
    moduli = 2**8, 2**16
    yield from starmap(_coordinates_wrap, product(moduli, (1, 2, 3, 5)))
    yield from map(_offsets_wrap, moduli)
    for axis, modulus, filler in product(range(-4, 0), moduli, (UNWRITTEN, 0)):
        yield _rearranged(_length_wraps(axis, modulus), filler)


_ALL, _OTHERS, _FIRST = slice(None), slice(1, None), slice(1)  # of the operands, or of the results
FAULT_MODELS = Table()
add: Callable[..., None] = partial(FAULT_MODELS.add, local=False)
_densely = [_read_as(_dense, some) for some in (_ALL, _OTHERS, _FIRST, slice(1, 2), slice(2, 3), slice(3, 4))]
add("strides-ignored", "strides are ignored: a strided tensor is read as if it were contiguous", *_densely)
add("inner-stride-ignored", "the last axis is taken to have a stride of 1", _read_as(_unit_step, _ALL))
_from_the_start = [_read_as(lambda place: place._replace(offset=0), some) for some in (_ALL, _OTHERS)]
add("offset-ignored", "the storage offset is ignored", *_from_the_start)
add("out-strides-ignored", "`out` is written as if it were contiguous", _rearranged(_written_densely))
_relabelled = [_rearranged(_stored_as(forward)) for forward in (True, False)]
add("result-layout", "the result is stored in one of NCHW and NHWC, and labelled as the other", *_relabelled)
_GRID = "the grid is capped at 65,535: nothing past that is written"
add("grid-capped", _GRID, *_caps(GRID_LIMIT, GRID_LIMIT + 1), unwritten=True)
_BLOCK = "a block's limit on its threads (256, 512 or 1,024) caps the work: nothing past that is written"
add("block-capped", _BLOCK, *_caps(256, 512, 1024), unwritten=True, entire=True)
add("size-wraps", "a size or a position is held in 8 or 16 bits, and wraps", *_narrow_sizes(), entire=True)
_MISCOUNTED = "the result is allocated with one of the input's leading axes too many, or one too few"
_miscounted = starmap(_with_leading_axes, product((1, -1), (True, False)))
add("leading-axes-miscounted", _MISCOUNTED, *_miscounted, applies=lambda op: bool(op.rank) and not op.is_backward)
add = FAULT_MODELS.adder(lambda op: op.is_formula, entire=True, local=False)  # elsewhere, inference finds these
_rows_densely = [_read_as(_dense_rows, some) for some in (_ALL, *(slice(k, k + 1) for k in range(4)))]
add("row-stride-ignored", "the stride between rows is taken to be a row's length", *_rows_densely)
for _axis, _id, _what in (
    (None, "elements", "the result's elements"),
    (-1, "columns", "each row's elements"),
    (-2, "rows", "the rows"),
):
    _skips = [_rearranged(_tail_skipped(_axis, 2**k), filler) for filler in (0, UNWRITTEN) for k in range(1, 13)]
    add(f"tail-{_id}-skipped", f"{_what} are written in whole blocks, and those after the last block are not", *_skips)
add = partial(FAULT_MODELS.add, entire=True)
add(
    "result-left-zero",
    "the result is all zeros, as when it is cleared and never written",
    *map(_zeroed, (_FIRST, _ALL)),
    wholesale=True,
)
_NO_INDICES = "the indices are all 0, as when they are cleared and never written"
add("indices-left-zero", _NO_INDICES, _zeroed(_OTHERS), applies=lambda op: bool(op.index_result))
add(
    "input-not-copied",
    "the fill is written, and the input is never copied: zeros stand in its place",
    alters_input(lambda elements, dtype: np.zeros_like(elements)),
    applies=defined_in("torch.constant_pad", "onnx.pad", "tf.pad", backward=False),
)
FAULT_MODELS.add("unwritten", "part of the result is never written", _all(UNWRITTEN), per_element=True)
FAULT_MODELS.add("reads-outside", "memory outside the input is read", _all(AROUND_INPUT), per_element=True)
