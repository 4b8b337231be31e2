"""The plan of an op that a formula defines."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod

from opconform.oracle.formulas.nodes import Node, in_order, operand
from opconform.oracle.op import Op
from opconform.oracle.plan import IndexMap, Operands, Plan

# From the gradient of the output, this gives that of each operand, in the order of the backward's results.
Backward = Callable[[Node], Mapping[str, Node]]


@dataclass(frozen=True, eq=False)
class Formula(Plan):
    """Each output element is that of a node. Any may depend on any operand, so the plan has no axes."""

    result: Node = field(kw_only=True)
    backward: Backward | None = field(default=None, kw_only=True)
    forward: "Formula | None" = field(default=None, kw_only=True)  # set on the plan of a gradient

    @classmethod
    def stating(cls, input: Node, result: Node, backward: Backward | None = None) -> "Formula":
        return cls((), IndexMap(input.shape), IndexMap(result.shape), result=result, backward=backward)

    @property
    def base(self) -> Plan:
        return self.forward or self

    @cached_property
    def gradients(self) -> Mapping[str, Node]:
        assert self.backward is not None
        return self.backward(operand("grad_output", self.result.shape))

    @cached_property
    def largest_node(self) -> int:
        """The number of elements in the largest value on the way to the result, such as attention's scores."""
        return max(prod(node.shape) for node in in_order([self.result]))

    def reads(self, position: int, operands: Operands) -> list[int]:
        return []

    def results_of(self, op: Op) -> dict[str, Node]:
        """Returns the node of each result of an op, or of its backward, whose forward has this plan."""
        nodes = self.gradients.values() if op.is_backward else [self.result]
        return dict(zip(op.results, nodes, strict=True))

    def transposed(self) -> Plan:
        return self.gradient_of(next(iter(self.gradients)))

    def gradient_of(self, operand: str) -> Plan:
        result = self.gradients[operand]
        return replace(self, input=self.output, output=IndexMap(result.shape), result=result, forward=self)
