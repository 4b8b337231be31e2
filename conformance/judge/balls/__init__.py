"""Ball arithmetic on arrays: for each primitive of a formula, one rule that holds every legal way to compute it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.judge.balls import elementwise, extras, movement, reductions
from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, Rule
from opconform.oracle.formulas.nodes import Node, in_order

RULES: dict[str, Rule] = elementwise.RULES | reductions.RULES | movement.RULES | extras.RULES
RULES["modelled"] = lambda arithmetic, node, *args: node.setting(arithmetic, node, *args)  # a fault's own rule
# A kernel may move these into a sum of products, and so start that sum from a later addend.
_AFFINE = {"add", "subtract", "multiply", "divide", "negate", "stored", "reshape", "broadcast", "permute", "take"}


def enclose(results: Sequence[Node], operands: Mapping[str, Array], arithmetic: Arithmetic) -> list[Balls]:
    """Returns balls that hold whatever a legal kernel computes for each result, before it stores that."""
    nodes = in_order(results)
    uses = Counter([*results, *(arg for node in nodes for arg in node.args)])
    balls: dict[Node, Balls] = {}
    with np.errstate(all="ignore"):
        for node in nodes:
            if node.primitive == "operand":
                balls[node] = arithmetic.loaded(operands[node.setting].reshape(node.shape))
            else:
                balls[node] = RULES[node.primitive](arithmetic, node, *(balls[each] for each in node.args))
            if node.primitive in _AFFINE and (additions := max(balls[each].additions for each in node.args)):
                balls[node] = replace(balls[node], additions=additions)
            for arg in node.args:
                uses[arg] -= 1
                if not uses[arg]:
                    del balls[arg]
    return [balls[each] for each in results]
