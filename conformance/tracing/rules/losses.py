"""The losses that reach ATen whole. The others are made of simpler ops."""

from opconform.conformance.tracing.rules.pointwise import log_sigmoid
from opconform.conformance.tracing.rules.table import Call, axes_of, rule, total
from opconform.oracle.formulas import extras
from opconform.oracle.formulas.nodes import Node, absolute, constant, less, log, maximum, square, where

_NONE, _MEAN = 0, 1  # ATen's numbers for a reduction; any other is the sum


def _reduced(losses: Node, reduction: int, call: Call) -> Node:
    if reduction == _NONE:
        return losses
    losses, axes = call.stored(losses), axes_of(losses, None)
    return call.stored(losses.mean(axes)) if reduction == _MEAN else total(losses, axes)


@rule()
def mse_loss(x: Node, target: Node, reduction: int, call: Call) -> Node:
    return _reduced(square(call.stored(x - target)), reduction, call)


def _huber(x: Node, target: Node, delta: float, call: Call) -> Node:
    difference = call.stored(x - target)
    gap = absolute(difference)
    return where(less(gap, delta), 0.5 * square(difference), (gap - 0.5 * delta) * delta)


@rule()
def huber_loss(x: Node, target: Node, reduction: int, delta: float, call: Call) -> Node:
    return _reduced(_huber(x, target, delta, call), reduction, call)


@rule()
def smooth_l1_loss(x: Node, target: Node, reduction: int, beta: float, call: Call) -> Node:
    return _reduced(_huber(x, target, beta, call) / beta if beta else absolute(x - target), reduction, call)


@rule()
def binary_cross_entropy(x: Node, target: Node, weight: Node | None, reduction: int, call: Call) -> Node:
    call.notes.needs_probabilities = True
    losses = -(target * maximum(log(x), -100) + (1 - target) * maximum(log(1 - x), -100))
    return _reduced(losses * weight if weight else losses, reduction, call)


@rule()
def binary_cross_entropy_with_logits(
    x: Node, target: Node, weight: Node | None, pos_weight: Node | None, reduction: int, call: Call
) -> Node:
    positive = call.stored(log_sigmoid(x))
    if pos_weight:
        positive = call.stored(positive * call.stored((pos_weight - 1) * target + 1))
    losses = call.stored(call.stored(1 - target) * x) - positive
    return _reduced(losses * weight if weight else losses, reduction, call)


@rule("nll_loss", "nll_loss_nd", "nll_loss2d")
def nll_loss(x: Node, target: Node, weight: Node | None, reduction: int, ignore_index: int, call: Call) -> Node:
    axis = min(len(x.shape) - 1, 1)
    classes = target.reshape((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    is_ignored = extras.equal(classes, constant(ignore_index))
    losses, weights = -extras.gather(x, axis, classes), constant(1).broadcast_to(classes.shape)
    if weight:
        spread = weight.reshape([size if each == axis else 1 for each, size in enumerate(x.shape)])
        weights = extras.gather(spread, axis, classes)
        losses = call.stored(losses * weights)
    losses, axes = where(is_ignored, 0, losses), axes_of(classes, None)
    if reduction != _MEAN:
        return _reduced(losses, reduction, call)
    return call.stored(total(losses, axes)) / call.stored(where(is_ignored, 0, weights).sum(axes))
