"""Faults of addressing: strides, offsets, grids, and memory that nothing wrote."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from math import prod

import numpy as np

from opconform.conformance.answers import Answer, Answers, Moves, answers, following
from opconform.conformance.arrays import Array, raw, raw_type, with_raw
from opconform.conformance.case import Case
from opconform.conformance.explain.rules.rule import Predictor, Rule, alters_input, family
from opconform.conformance.generate.focus import GRID_LIMIT
from opconform.conformance.layout import Layout
from opconform.conformance.memory import AROUND_INPUT, UNWRITTEN, Placement
from opconform.conformance.sums import Sums
from opconform.oracle import DType, Shape


def _uniform(byte: int, dtype: DType, count: int) -> Array:
    return np.full(count * dtype.size, byte, np.uint8).view(raw_type(dtype))


def _all(byte: int) -> Predictor:
    def predict(case: Case) -> Answers:
        count, shape = prod(case.result_shape), case.result_shape
        right = answers(case) if len(case.op.results) > 1 else {}
        results: Answers = {case.op.results[0]: Moves(case.dtype, shape, _uniform(byte, case.dtype, count))}
        for name in case.op.results[1:]:
            free = np.ones(count, bool) if byte != UNWRITTEN else None
            results[name] = Moves(right[name].dtype, shape, _uniform(byte, right[name].dtype, count), free)
        return results

    return predict


def _read_as(mistaken: Callable[[Placement], Placement], *names: str) -> Predictor:
    def predict(case: Case) -> Answers | None:
        inputs = dict(case.inputs)
        for name in set(names) & set(inputs):
            place = Placement.of(inputs[name].dtype, inputs[name].shape, case.layouts.get(name))
            if mistaken(place) != place:
                inputs[name] = with_raw(inputs[name], mistaken(place).elements(place.holding(inputs[name])))
        stray = "indices" in inputs and np.any(raw(inputs["indices"]) >= case.plan.plane)
        return None if inputs == case.inputs or stray else answers(case.with_inputs(inputs))

    return predict


def _dense(place: Placement) -> Placement:
    return Placement.of(place.dtype, place.shape, None)._replace(offset=place.offset)


def _unit_step(place: Placement) -> Placement:
    return place._replace(strides=(*place.strides[:-1], min(place.strides[-1], 1))) if place.shape else place


def _moved(answer: Answer, origins: Array, filler: int) -> Answer:
    """Element `i` becomes what element `origins[i]` should be, or `filler` bytes where that is -1."""
    filling = _uniform(filler, answer.dtype, 1)
    if isinstance(answer, Moves):
        return replace(answer, elements=np.concatenate([answer.elements, filling])[origins])
    destinations = np.full(answer.count, -1)
    destinations[origins[origins >= 0]] = np.flatnonzero(origins >= 0)
    targets, lost = destinations[answer.targets], np.flatnonzero(origins < 0)
    terms = np.concatenate([answer.terms[targets >= 0], np.repeat(filling, len(lost))])
    return Sums(answer.dtype, answer.shape, answer.count, np.concatenate([targets[targets >= 0], lost]), terms)


def _rearranged(origins_of: Callable[[Case], Array | None], filler: int = UNWRITTEN) -> Predictor:
    def predict(case: Case) -> Answers | None:
        origins = origins_of(case) if prod(case.result_shape) else None
        return (
            None if origins is None else {name: _moved(each, origins, filler) for name, each in answers(case).items()}
        )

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


def _zeroed(*names: str) -> Predictor:
    def predict(case: Case) -> Answers | None:
        right = answers(case)
        zeros = {
            name: Moves(each.dtype, each.shape, _uniform(0, each.dtype, prod(each.shape)))
            for name, each in right.items()
            if name in names
        }
        return right | zeros if zeros else None

    return predict


def _coordinates_wrap(modulus: int, axes: int) -> Predictor:
    """Along so many of the last axes."""

    def predict(case: Case) -> Answers | None:
        if max(case.shape, default=0) <= modulus:
            return None
        coordinates = np.unravel_index(np.maximum(case.sources, 0), case.shape)
        wrapped = np.ravel_multi_index(
            [*coordinates[:-axes], *(each % modulus for each in coordinates[-axes:])], case.shape
        )
        return following(case, case.plan, np.where(case.sources < 0, case.sources, wrapped))

    return predict


def _offsets_wrap(modulus: int) -> Predictor:
    def predict(case: Case) -> Answers | None:
        wrapped = np.where(case.sources < 0, case.sources, case.sources % modulus)
        return following(case, case.plan, wrapped) if case.plan.inputs > modulus else None

    return predict


def _length_wraps(axis: int, modulus: int) -> Callable[[Case], Array | None]:
    def origins(case: Case) -> Array | None:
        shape = case.result_shape
        if -axis > len(shape) or shape[axis] < modulus:
            return None
        positions = np.arange(prod(shape))
        return np.where(np.unravel_index(positions, shape)[axis] < shape[axis] % modulus, positions, -1)

    return origins


_TENSOR_SETS = (("input", "grad_output", "indices"), ("indices",))
RULES = [
    Rule(
        "strides-ignored",
        "strides are ignored: a strided tensor is read as if it were contiguous",
        [_read_as(_dense, *names) for names in (*_TENSOR_SETS, ("grad_output",))],
        local=False,
    ),
    Rule(
        "inner-stride-ignored",
        "the last axis is taken to have a stride of 1",
        [_read_as(_unit_step, *_TENSOR_SETS[0])],
        local=False,
    ),
    Rule(
        "offset-ignored",
        "the storage offset is ignored",
        [_read_as(lambda place: place._replace(offset=0), *names) for names in _TENSOR_SETS],
        local=False,
    ),
    Rule(
        "out-strides-ignored", "`out` is written as if it were contiguous", [_rearranged(_written_densely)], local=False
    ),
    Rule(
        "result-layout",
        "the result is stored in one of NCHW and NHWC, and labelled as the other",
        [_rearranged(_stored_as(forward)) for forward in (True, False)],
        local=False,
    ),
    Rule(
        "grid-capped",
        "the grid is capped at 65,535: nothing past that is written",
        [
            _rearranged(_capped(k, limit), filler)
            for k in range(3)
            for limit in (GRID_LIMIT, GRID_LIMIT + 1)
            for filler in (UNWRITTEN, 0)
        ],
        local=False,
    ),
    Rule(
        "block-capped",
        "a block's limit on its threads (256, 512 or 1,024) caps the work: nothing past that is written",
        [
            _rearranged(_capped(k, limit), filler)
            for k in range(3)
            for limit in (256, 512, 1024)
            for filler in (UNWRITTEN, 0)
        ],
        local=False,
        entire=True,
    ),
    Rule(
        "size-wraps",
        "a size or a position is held in 8 or 16 bits, and wraps",
        [
            *(_coordinates_wrap(modulus, axes) for modulus in (2**8, 2**16) for axes in (1, 2, 3, 5)),
            *map(_offsets_wrap, (2**8, 2**16)),
            *(
                _rearranged(_length_wraps(axis, modulus), filler)
                for axis in range(-4, 0)
                for modulus in (2**8, 2**16)
                for filler in (UNWRITTEN, 0)
            ),
        ],
        local=False,
        entire=True,
    ),
    Rule(
        "result-left-zero",
        "the result is all zeros, as when it is cleared and never written",
        [_zeroed("output", "grad_input"), _zeroed("output", "indices")],
        entire=True,
    ),
    Rule(
        "indices-left-zero",
        "the indices are all 0, as when they are cleared and never written",
        [_zeroed("indices")],
        entire=True,
    ),
    Rule(
        "input-not-copied",
        "the fill is written, and the input is never copied: zeros stand in its place",
        [alters_input(lambda elements, dtype: np.zeros_like(elements))],
        family("constant_pad", direction="forward"),
        entire=True,
    ),
    Rule("unwritten", "part of the result is never written", [_all(UNWRITTEN)], piecemeal=True),
    Rule("reads-outside", "memory outside the input is read", [_all(AROUND_INPUT)], piecemeal=True),
]
