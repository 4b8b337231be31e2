"""Faults in what a product does with its sums: the bias, the coefficients, and what the output held before."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.diagnose.fault_models.model import Predictor, filled_with
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.families.product.faults.computation import Computation, editing, editing_the_forward

Change = Callable[[Array, Computation], Array]  # is given the bias in the shape of the output, with the channels last
_SPLITS = (8, 16, 32, 64, 128, 256, 512, 1024)


def _with_bias(change: Change, of: Computation) -> Computation | None:
    if not of.plan.bias or not of.bias.any():
        return None
    axis, shape = of.plan.bias.last_axis, of.plan.result.shape or (1,)
    bias = np.moveaxis(of.bias.reshape(shape), axis, -1)
    changed = np.moveaxis(np.broadcast_to(change(bias, of), bias.shape), -1, axis).ravel()
    return None if np.array_equal(changed, of.bias) else replace(of, bias=changed)


def _biases(*changes: Change) -> list[Predictor]:
    return editing_the_forward(*(partial(_with_bias, each) for each in changes))


def _in_first_group(bias: Array, of: Computation) -> Array:
    return np.asarray(bias * (np.arange(bias.shape[-1]) < of.plan.loops.get("filter", bias.shape[-1])))


def _at_first(axes: Callable[[int], int], bias: Array, of: Computation) -> Array:
    """Keeps the bias only at the first position of some leading axes."""
    kept = np.zeros_like(bias)
    first = (0,) * max(axes(bias.ndim), 0)
    kept[first] = bias[first]
    return kept


def _by_row(bias: Array, of: Computation) -> Array:
    """Indexes a bias that has one entry for each column by the row instead. Past its end, it starts again."""
    return np.resize(bias.reshape(-1, bias.shape[-1])[0], bias.shape[-2])[:, None] if bias.ndim > 1 else bias


def _unbroadcast(bias: Array, of: Computation) -> Array:
    """Indexes the operand by the column, whatever its shape. Past its end, it starts again."""
    given = of.case.inputs["bias"]
    return np.resize(numbers(raw(given), given.dtype) * (of.plan.bias.scale if of.plan.bias else 1), bias.shape[-1])


def _for_each_block(block: int, bias: Array, of: Computation) -> Array:
    return bias * max(-(-of.plan.terms_per_element // block), 1)


def _scaled(
    product: Callable[[float, float], float], bias: Callable[[float, float], float], of: Computation
) -> Computation | None:
    alpha, beta = of.plan.scale, of.plan.bias.scale if of.plan.bias else 1
    if (product(alpha, beta), bias(alpha, beta)) == (alpha, beta) or not of.plan.bias:
        return None
    plan = replace(of.plan, scale=product(alpha, beta), bias=of.plan.bias._replace(scale=bias(alpha, beta)))
    return Computation.of(of.case, plan, of.right)


def _without_products(of: Computation) -> Computation:
    return replace(of, factors=[np.zeros_like(each) for each in of.factors])


def _onto_old_contents(of: Computation) -> Computation | None:
    dtype = of.case.operands.data.dtype
    return replace(of, bias=of.bias + float(numbers(filled_with(UNWRITTEN, dtype, 1), dtype)[0]))


FAULT_MODELS = Table()
add = FAULT_MODELS.adder(lambda op: op.multiplies and "bias" in op.tensors)
add("bias-lost", "the bias is not added", *_biases(lambda bias, of: 0 * bias))
add("bias-negated", "the bias is subtracted", *_biases(lambda bias, of: -bias))
add("bias-twice", "the bias is added twice", *_biases(lambda bias, of: 2 * bias))
_repeated = _biases(
    *(partial(_for_each_block, n) for n in _SPLITS), *(partial(lambda n, bias, of: n * bias, n) for n in (3, 4, 8))
)
add("bias-in-each-part", "the bias is added to each part of a split sum", *_repeated)
add("bias-in-first-group", "the bias is added only in the first group", *_biases(_in_first_group))
_at_the_start = _biases(partial(_at_first, lambda rank: min(rank - 1, 1)), partial(_at_first, lambda rank: rank - 1))
add("bias-in-first-sample", "the bias is added only to the first sample or row", *_at_the_start)
add("first-bias-for-all", "every channel adds the bias of the first", *_biases(lambda bias, of: bias[..., :1]))
add("bias-along-other-axis", "the bias is broadcast along the wrong axis", *_biases(_by_row, _unbroadcast))
add(
    "bias-in-first-channel",
    "the bias is added only to the first column or channel",
    *_biases(lambda bias, of: bias * (np.arange(bias.shape[-1]) == 0)),
)

add = FAULT_MODELS.adder(lambda op: op.multiplies and op.parameter("coefficient") is not None)
add("alpha-ignored", "`alpha` is taken as 1", *editing_the_forward(partial(_scaled, lambda a, b: 1, lambda a, b: b)))
add("beta-ignored", "`beta` is taken as 1", *editing_the_forward(partial(_scaled, lambda a, b: a, lambda a, b: 1)))
_on_both = editing_the_forward(partial(_scaled, lambda a, b: a, lambda a, b: a * b))
add("alpha-on-bias", "`alpha` multiplies the bias too", *_on_both)
add = FAULT_MODELS.adder(lambda op: op.multiplies, entire=True)
add(
    "products-lost",
    "no product is added: the result is the bias alone, or zero",
    *editing(_without_products),
    wholesale=True,
)
add("output-not-cleared", "the products are added to whatever the output held", *editing(_onto_old_contents))
