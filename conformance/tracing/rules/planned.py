"""The ops that the oracle defines already. Their plans say what each output reads, so no window is worked out here."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from opconform.conformance.core.vectorized import sources
from opconform.conformance.core.weights import real_for, taps_of
from opconform.conformance.tracing.rules.movement import placed
from opconform.conformance.tracing.rules.table import Call, along, rule, total, unknown
from opconform.conformance.verify.audit.aten_products import product_call
from opconform.conformance.verify.load.aten import AtenCall, our_call
from opconform.oracle import BUILT_IN_OPS, Plan, Tensor
from opconform.oracle.axes import Axis, Mean, itself
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.formulas import extras
from opconform.oracle.formulas.nodes import Node, constant, either, positions
from opconform.oracle.plan import Copy, Max, Operands
from opconform.oracle.precision import DEFAULT_PRECISION, roundoffs
from opconform.oracle.product import Product

_FAMILIES = ("avg_pool", "adaptive_", "max_pool", "reflection_", "replication_", "upsample_")
_NAMES = [name for name, op in BUILT_IN_OPS.items() if name.startswith(_FAMILIES) and not op.is_backward]
_MOST_WEIGHTS = 2**24  # in the matrix that resizes one axis


def _plan(call: AtenCall) -> Plan:
    pairs = zip(call.op.tensors, call.tensors, strict=True)
    shapes = {name: Tensor(FLOAT32, tuple(each.shape), b"") for name, each in pairs if each is not None}
    # ATen gives an empty list for a default, and one number for every axis.
    given = {name: value for name, value in call.params.items() if value is not None and value != []}
    lists = {name: value[0] for name, value in given.items() if isinstance(value, list) and len(value) == 1}
    return call.op.plan(shapes, call.op.normalize(given | lists if call.op.rank != 1 else given))


@rule()
def convolution(x: Node, weight: Node, bias: Node | None, call: Call) -> Any:
    if (read := product_call(call.function, (), call.given)) is None:
        return NotImplemented
    plan = _plan(read)
    assert isinstance(plan, Product)
    products = extras.product(plan, x, weight)
    return call.stored(products) + along(bias, 1, len(x.shape)) if bias else products


def _with_fill(x: Node, axis: int, fill: Node) -> Node:
    """Appends one slice of the fill along an axis."""
    return extras.concatenate([x, fill.broadcast_to((*x.shape[:axis], 1, *x.shape[axis + 1 :]))], axis)


def _windows(x: Node, place: int, axis: Axis, fill: Node | None) -> Node:
    """Puts the taps of each window along a new axis, after that of the windows. Short ones are filled up."""
    reads = list(map(axis.reads, range(axis.length)))
    taps = max(max(map(len, reads), default=0), 1)
    if fill and any(len(each) < taps for each in reads):
        x = _with_fill(x, place, fill)
    picked = [each[k] if k < len(each) else axis.size if fill else each[0] for each in reads for k in range(taps)]
    return x.take(place, picked).reshape((*x.shape[:place], axis.length, taps, *x.shape[place + 1 :]))


def _changed_axes(plan: Plan) -> list[tuple[int, Axis]]:
    """Lists them from the last, so that a new axis after one leaves the others in their places."""
    return [(place, axis) for place, axis in enumerate(plan.axes) if axis.reads is not itself][::-1]


def _selected(x: Node, plan: Plan, fill: Node) -> Node:
    for place, axis in _changed_axes(plan):
        windows = _windows(x, place, axis, fill)
        best = windows.max((place + 1,)) if isinstance(plan, Max) else windows
        x = best.reshape((*x.shape[:place], axis.length, *x.shape[place + 1 :]))
    return x


def _winners(x: Node, plan: Max) -> Node:
    """Returns the index of each window's maximum within its plane. A short window repeats its first tap."""
    changed = _changed_axes(plan)
    rank, first = len(x.shape), min((place for place, _ in changed), default=len(x.shape))
    first = next(axis for axis in range(first, -1, -1) if prod(x.shape[axis:]) >= plan.plane)
    labels = positions(plan.plane).reshape((*(1,) * first, *x.shape[first:]))
    for place, axis in changed:
        x, labels = (_windows(each, place, axis, None) for each in (x, labels))
    taps = [place + k + 1 for k, (place, _) in enumerate(changed[::-1])]
    order = [*(axis for axis in range(len(x.shape)) if axis not in taps), *taps]
    x, labels = (each.permute(order) for each in (x, labels))
    x, labels = (each.reshape((*each.shape[:rank], prod(each.shape[rank:]))) for each in (x, labels))
    return extras.gather(labels, rank, extras.argmax(x, rank))


def _averaged(x: Node, plan: Plan) -> Node:
    changed, divisor = _changed_axes(plan), constant(1)
    for place, axis in changed:
        assert isinstance(axis.weighting, Mean)
        x = _windows(x, place, axis, constant(0))
        divisors = extras.literal(list(map(axis.weighting.divisor, range(axis.length))), (axis.length,))
        divisor = divisor * along(divisors, place, len(plan.axes))
    taps = tuple(place + k + 1 for k, (place, _) in enumerate(changed[::-1]))
    return total(x, taps).reshape(plan.output.shape) / divisor


def _resized(x: Node, plan: Plan, call: Call) -> Node:
    """Multiplies each axis by its matrix of weights, each of which may be off by the rounding of its coordinate."""
    u = roundoffs(DEFAULT_PRECISION, call.dtype, real_for(call.dtype))
    for place, axis in _changed_axes(plan):
        if prod(shape := (axis.size, axis.length)) > _MOST_WEIGHTS:
            return unknown(f"a resize from {axis.size} to {axis.length}", call.shape)
        outputs, inputs, weight = taps_of(axis, u)
        mid, radius = np.zeros((2, *shape))
        np.add.at(mid, (inputs, outputs), weight.mid)
        np.add.at(radius, (inputs, outputs), weight.radius + 4 * u.arithmetic)
        exact, furthest = (extras.literal(each.ravel().tolist(), shape) for each in (mid, mid + radius))
        matrix = either(exact, furthest)
        order = [*(each for each in range(len(x.shape)) if each != place), place]
        x = call.stored(x.permute(order) @ call.stored(matrix)).permute(np.argsort(order).tolist())
    return x


@rule(*_NAMES, *(f"_{name}" for name in _NAMES), *(f"max_pool{rank}d_with_indices" for rank in (1, 2, 3)))
def planned(x: Node, call: Call) -> Any:
    if "scale_factors" in call.given or (read := our_call(call.function, (), call.given)) is None:
        return NotImplemented
    plan = _plan(read)
    if isinstance(plan, Max) and len(call.shapes) > 1:
        return [_selected(x, plan, constant(float("-inf"))), _winners(x, plan)]
    if isinstance(plan, Copy | Max):
        return _selected(x, plan, constant(float("-inf")))
    is_mean = all(isinstance(axis.weighting, Mean) for _, axis in _changed_axes(plan))
    return _averaged(x, plan) if is_mean else _resized(x, plan, call)


@rule("max_unpool2d", "max_unpool3d", kind="exact")
def max_unpool(x: Node, indices: Node, output_size: Sequence[int]) -> Node:
    planes = prod(x.shape[: -len(output_size)])
    values, index = (each.reshape((planes, prod(x.shape) // planes)) for each in (x, indices))
    return placed(constant(0).broadcast_to((planes, prod(output_size))), 1, index, values)


@rule()
def col2im(x: Node, call: Call) -> Node:
    """It is the transpose of `im2col`, which does the same to each channel."""
    op, image = BUILT_IN_OPS["im2col"], Tensor(FLOAT32, (1, *call.shape[-2:]), b"")
    plan = op.plan({"input": image}, op.normalize({each.name: call.given[each.name] for each in op.parameters}))
    targets = np.where((reads := sources(plan, Operands(image))) < 0, image.count, reads)
    columns = (x * 1).reshape((prod(call.shape[:-2]), len(targets)))
    return extras.scatter(columns, 1, targets.tolist(), image.count + 1).take(1, range(image.count))


@rule(kind="exact")
def constant_pad_nd(x: Node, pad: Sequence[int], value: float, call: Call) -> Node:
    op = BUILT_IN_OPS["constant_pad_nd"]
    return _selected(
        x, op.plan({"input": Tensor(FLOAT32, x.shape, b"")}, op.normalize({"pad": pad})), call.scalar(value)
    )
