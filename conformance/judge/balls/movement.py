"""The rules of the primitives that only move elements, which is exact."""

import numpy as np

from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, Rule
from opconform.oracle.formulas.nodes import Node


def positions(arithmetic: Arithmetic, node: Node) -> Balls:
    return Balls.exact(np.arange(node.shape[0], dtype=arithmetic.real), 0)


def reshape(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return x.moved(lambda values: values.reshape(node.shape))


def broadcast(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return x.moved(lambda values: np.broadcast_to(values, node.shape))


def permute(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    return x.moved(lambda values: values.transpose(node.setting))


def take(arithmetic: Arithmetic, node: Node, x: Balls) -> Balls:
    axis, picked = node.setting
    if isinstance(picked, range) and picked.step > 0:
        return x.moved(lambda values: values[(*(slice(None),) * axis, slice(picked.start, picked.stop, picked.step))])
    return x.moved(lambda values: values.take(np.asarray(picked, np.int64), axis))


RULES: dict[str, Rule] = {rule.__name__: rule for rule in (positions, reshape, broadcast, permute, take)}
