"""An op: a name for a planning function, whose docstring is its specification."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from opconform.oracle.dtypes import INT64, DType
from opconform.oracle.parameters import InvalidCase, Parameter, Params, spell_out
from opconform.oracle.plan import Plan
from opconform.oracle.tensor import Shape, Tensor

_BACKWARD_CONSTRAINTS = {"G1": "`grad_output` has the shape of the forward's output."}
_INDEX_CONSTRAINTS = {"G2": "`indices` has the shape of the forward's output."}


def require(holds: bool, constraint: str, found: object) -> None:
    if not holds:
        raise InvalidCase(str(found), constraint)


def require_batch(shape: Shape, rank: int, rank_rule: str, size_rule: str) -> None:
    """The input is [C, spatial...] or [N, C, spatial...], and only N may be 0."""
    require(len(shape) - rank in (1, 2), rank_rule, shape)
    require(all(shape[-rank - 1 :]), size_rule, shape)


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    name: str
    planner: Callable[..., Plan]  # (input, **parameters); it looks at no element of the input
    parameters: tuple[Parameter, ...]
    dtypes: tuple[DType, ...]
    rank: int | None = None  # spatial axes, where the name fixes them
    channel_axis: int | None = None  # where it is not the one before the spatial axes
    selects: bool = False  # takes maxima and returns their indices
    reuses: bool = True  # several outputs can read one input, so the backward sums
    forward_only: tuple[str, ...] = ()  # parameters that the backward takes, and ignores
    forward: "Op | None" = None  # set on a backward op

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return _named, (self.name,)  # ops compare by identity, in every process

    @cached_property
    def family(self) -> str:
        return self.planner.__module__.rpartition(".")[2]

    @cached_property
    def specification(self) -> str:
        return inspect.getdoc(self.planner) or ""

    @cached_property
    def constraints(self) -> dict[str, str]:
        found = dict(re.findall(r"^- (C\d): (.*)$", self.specification, re.MULTILINE))
        if self.forward:
            ignored = [f"`{name}`" for name in self.forward_only]
            found = {rule: text for rule, text in found.items() if not any(name in text for name in ignored)}
            found |= _BACKWARD_CONSTRAINTS | (_INDEX_CONSTRAINTS if self.selects else {})
        return found

    @cached_property
    def tensors(self) -> tuple[str, ...]:
        if not self.forward:
            return ("input",)
        return ("grad_output", "indices") if self.selects else ("grad_output",)

    @cached_property
    def results(self) -> tuple[str, ...]:
        if self.forward:
            return ("grad_input",)
        return ("output", "indices") if self.selects else ("output",)

    @cached_property
    def sums(self) -> bool:
        return self.forward is not None and self.reuses

    def backward(self) -> "Op":
        return replace(
            self,
            name=f"{self.name}_backward",
            parameters=(Parameter("input_shape", "integers"), *self.parameters),
            dtypes=tuple(dtype for dtype in self.dtypes if dtype.inexact),
            forward=self,
        )

    def spell_out(self, params: Mapping[str, Any]) -> Params:
        try:
            return spell_out(self.parameters, params)
        except InvalidCase as error:
            raise InvalidCase(f"{self.name}: {error}") from None

    def plan(self, inputs: Mapping[str, Tensor], params: Params) -> Plan:
        """The forward map for full `params`. Raises InvalidCase, citing the first broken constraint."""
        first = inputs[self.tensors[0]]
        if first.dtype not in self.dtypes:
            raise InvalidCase(f"{self.name} is not defined for {first.dtype}", "dtype")
        if "indices" in inputs and inputs["indices"].dtype is not INT64:
            raise InvalidCase(f"{self.name} takes int64 indices, got {inputs['indices'].dtype}", "dtype")
        if self.forward and min(params["input_shape"], default=0) < 0:
            raise InvalidCase(f"{self.name}: input_shape has a negative size")
        try:
            if not self.forward:
                return self.planner(first, **params)
            rest = params | {each.name: each.default for each in self.parameters if each.name in self.forward_only}
            plan = self.planner(Tensor(first.dtype, tuple(rest.pop("input_shape")), b""), **rest)
            for name, rule in zip(self.tensors, ("G1", "G2"), strict=False):
                if inputs[name].shape != plan.output.shape:
                    raise InvalidCase(f"{inputs[name].shape}, not {plan.output.shape}", rule)
            return plan
        except InvalidCase as error:
            rule = error.constraint
            text = self.constraints.get(rule, "")
            raise InvalidCase(f"{self.name} breaks {rule}: {text} Got {error}.", rule) from None


def _named(name: str) -> Op:
    from opconform.oracle import OPS

    return OPS[name]
