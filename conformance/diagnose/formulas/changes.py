"""Predicts the results of a formula in which some nodes have been changed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array, spacing
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import Predictor
from opconform.conformance.judge.answers import ExpectedResults
from opconform.conformance.judge.balls import RULES
from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, any_open, distance
from opconform.conformance.judge.formulas import Evaluation
from opconform.oracle import DType
from opconform.oracle.formulas.nodes import Node, broadcast_shapes, in_order
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.precision import DEFAULT_PRECISION

Change = Callable[[Node], Node | None]  # gives None for a node that stays as it is
_OF_ANY_SHAPE = ("add", "subtract", "multiply", "divide", "square", "sqrt", "rsqrt", "stored", "unless_overflow")


def results_of(case: Case) -> dict[str, Node]:
    """Raises ValueError for a case that no formula defines."""
    if not isinstance(case.base, Formula):
        raise ValueError("it has no formula")
    return case.base.results_of(case.op)


def nodes_of(case: Case) -> list[Node]:
    """Lists the nodes that give the results their values, without those of other legal forms."""
    every, needed = in_order(results_of(case).values()), set(results_of(case).values())
    for node in reversed(every):
        if node in needed:
            needed.update(node.args[:1] if node.primitive in ("either", "unless_overflow") else node.args)
    return [node for node in every if node in needed]


def with_changes(case: Case, changes: Mapping[Node, Change]) -> ExpectedResults | None:
    """Each change is given its node once the changes before it have been made."""
    right, new = results_of(case), dict[Node, Node]()
    for node in in_order(right.values()):
        rebuilt = _with_args(node, tuple(new[each] for each in node.args))
        if rebuilt is not node and _is_one_of_two_forms(node):
            rebuilt = rebuilt.args[0]
        changed = changes[node](rebuilt) if node in changes else None
        new[node] = changed.broadcast_to(broadcast_shapes(changed.shape, node.shape)) if changed else rebuilt
    if all(new[each] is each for each in right.values()):
        return None
    evaluation = Evaluation({name: new[each] for name, each in right.items()}, case.inputs, case.dtype)
    if any(each.mid.size != prod(right[name].shape) for name, each in evaluation.balls(DEFAULT_PRECISION).items()):
        raise ValueError("the change does not fit the shapes of this call")
    return evaluation.answers()


def _is_one_of_two_forms(node: Node) -> bool:
    """A change to one form says nothing of the other, so a changed formula has only its first."""
    return node.primitive == "unless_overflow" or (node.primitive == "either" and node.setting is None)


def _with_args(node: Node, args: tuple[Node, ...]) -> Node:
    """A statistic that is taken along fewer axes is larger, and so is what follows from it."""
    if args == node.args:
        return node
    shape = broadcast_shapes(*(each.shape for each in args)) if node.primitive in _OF_ANY_SHAPE else node.shape
    return replace(node, args=args, shape=shape)


def changing(**by_name: Callable[[Node, Case], Node | None]) -> Predictor:
    """Returns the model that changes each node that has one of these names, or one of these primitives."""

    def predict(case: Case) -> ExpectedResults | None:
        chosen = ((node, by_name.get(node.name) or by_name.get(node.primitive)) for node in nodes_of(case))
        return with_changes(case, {node: _for_case(change, case) for node, change in chosen if change})

    return predict


def _for_case(change: Callable[[Node, Case], Node | None], case: Case) -> Change:
    return lambda node: change(node, case)


def assuming(**precision: str) -> Predictor:
    """Returns the model whose results are any that a kernel with this declaration may give."""
    return lambda case: Evaluation(results_of(case), case.inputs, case.dtype, precision).answers()


def rounded(node: Node, dtype: DType, whole: Callable[[Array], Array] = np.rint) -> Node:
    """Unlike `stored`, this always rounds, so it predicts the very bits unless the ball holds a boundary."""

    def nearest(values: Array) -> Array:
        step = spacing(dtype, np.abs(values))
        near = whole(values / step) * step
        return np.where(np.abs(near) > dtype.largest, np.sign(near) * np.inf, np.where(values == values, near, values))

    def rule(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
        mid = nearest(x.mid)
        radius = np.maximum(distance(nearest(x.low), mid), distance(nearest(x.high), mid))
        return Balls(mid, np.asarray(radius), 0 if x.floor >= 0 else -np.inf).opened(x.is_open)

    return Node("modelled", (node,), node.shape, rule)


def overflowing_exp(node: Node) -> Node:
    """Is `exp`, but predicts the infinity or the zero that a kernel gets where that surely leaves its range."""

    def rule(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
        usual, wide = RULES["exp"](arithmetic, node, x), arithmetic.wide
        above, below = x.low > np.log(wide.largest), x.high < (wide.least_exponent - 1) * np.log(2)
        mid = np.where(above, np.inf, np.where(below, 0, usual.mid))
        return Balls(mid, np.where(above | below, 0, usual.radius), 0).opened(x.is_open)

    return Node("modelled", (node,), node.shape, rule)


def even_by_zero(step: Node) -> Node:
    """Has a division or a logarithm predict its infinity or NaN where its last argument is surely 0."""

    def rule(arithmetic: Arithmetic, node: Node, *args: Balls) -> Balls:
        usual, is_zero = RULES[step.primitive](arithmetic, step, *args), (args[-1].mid == 0) & (args[-1].radius == 0)
        return Balls(usual.mid, np.where(is_zero & ~any_open(*args), 0, usual.radius), usual.floor)

    return Node("modelled", step.args, step.shape, rule)
