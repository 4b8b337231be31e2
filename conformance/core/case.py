"""A case: one call of an op, as data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from math import prod
from typing import Any

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import Layout
from opconform.oracle import DType, InvalidCase, Op, Params, Shape, Tensor
from opconform.oracle.integers import Rounded
from opconform.oracle.op import INPUT_SHAPE
from opconform.oracle.plan import Linear, Operands, Plan


@dataclass(frozen=True, eq=False)
class Planning:
    """Plans a call when that is first needed. Cases that differ only in their values or layouts share one."""

    op: Op
    params: Params
    inputs: Mapping[str, Tensor]  # their values play no part
    given: Plan | None = None

    def serves(self, op: Op, params: Params, inputs: Mapping[str, Tensor]) -> bool:
        same_types = inputs is self.inputs or _types(inputs) == _types(self.inputs)
        return op is self.op and params is self.params and same_types

    @cached_property
    def outcome(self) -> Plan | InvalidCase:
        try:
            return self.given or self.op.plan(self.inputs, self.params)
        except InvalidCase as error:
            return error.with_traceback(None)


def _types(inputs: Mapping[str, Tensor]) -> list[object]:
    return [(name, each.dtype, each.shape, each.quantization) for name, each in inputs.items()]


@dataclass(frozen=True)
class Case:
    op: Op
    params: Params  # spelt out in full
    inputs: Mapping[str, Tensor]  # without the optional operands that are absent
    layouts: Mapping[str, Layout] = field(default_factory=dict)  # of inputs that are not row-major, and of "out"
    expected: Mapping[str, Tensor] = field(default_factory=dict)  # a file's own answers, checked as well
    prior_calls: tuple["Case", ...] = ()  # calls to make first, in the same process
    repeat: bool = False  # the call is repeated, and both answers are judged
    route: str = ""  # which of a backend's ways to the op; empty for each of them
    notes: Mapping[str, Any] = field(default_factory=dict)
    planning: Planning | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.planning is None or not self.planning.serves(self.op, self.params, self.inputs):
            object.__setattr__(self, "planning", Planning(self.op, self.params, self.inputs))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Case, tuple(getattr(self, each.name) for each in fields(self) if each.compare)  # a plan holds closures

    @property
    def primary(self) -> Tensor:
        """The first operand, which is the input or the gradient."""
        return self.inputs[self.op.tensors[0]]

    @property
    def dtype(self) -> DType:
        return self.inputs[self.op.tensors[0]].dtype

    @property
    def shape(self) -> Shape:
        """The shape of the forward op's first operand."""
        input = self.inputs.get(self.op.forward_op.tensors[0])
        return input.shape if input else tuple(self.params[INPUT_SHAPE.name])

    @property
    def data_operands(self) -> list[str]:
        """The names of the operands that hold any values at all, and not indices or coordinates."""
        return [name for name in self.inputs if self.op.roles[name] in ("data", "bias")]

    @property
    def plan(self) -> Plan:
        """The plan of the first result. Raises InvalidCase."""
        assert self.planning is not None
        if isinstance(outcome := self.planning.outcome, InvalidCase):
            raise outcome
        return outcome

    @property
    def violation(self) -> InvalidCase | None:
        """Why a backend must refuse this case, if it must."""
        assert self.planning is not None
        return outcome if isinstance(outcome := self.planning.outcome, InvalidCase) else None

    @property
    def base(self) -> Plan:
        """The plan that gathers, which an op shares with its backward."""
        return self.plan.base

    @property
    def transposed(self) -> bool:
        return self.plan is not self.base

    @property
    def weighs(self) -> bool:
        """Whether its results are weighted sums that are judged by an interval."""
        return self.op.weighs and not self.violation and isinstance(self.base, Linear) and not self.rounds

    @property
    def rounds(self) -> bool:
        """Whether its results are weighted sums of integers, defined to the bit."""
        return self.op.weighs and not self.violation and isinstance(self.base, Rounded)

    @cached_property
    def operands(self) -> Operands:
        return self.op.by_role(self.inputs)

    @cached_property
    def sources(self) -> Array:
        """For each output element of `base`, the element that it is a copy of. Raises ValueError if it is weighted."""
        return vectorized.sources(self.base, self.operands)

    @property
    def result_shape(self) -> Shape:
        """The shape of the first result."""
        return self.shape if self.op.is_backward else self.plan.output.shape

    @property
    def output_shape(self) -> Shape:
        """The shape of the forward op's output."""
        return self.primary.shape if self.op.is_backward else self.plan.output.shape

    @property
    def geometry(self) -> Geometry:
        first, *others = self.op.forward_op.tensors
        shapes = {first: self.shape} | {name: self.inputs[name].shape for name in others if name in self.inputs}
        params = {name: value for name, value in self.params.items() if name != INPUT_SHAPE.name}
        usual = self.op.signature.rows.get(self.dtype, {})
        dtypes = {
            name: each.dtype for name, each in self.inputs.items() if each.dtype is not usual.get(name, each.dtype)
        }
        return Geometry(self.op.forward_op, shapes, params, dtypes)

    @cached_property
    def size(self) -> int:
        """The number of elements in its largest tensor."""
        return max(*[each.count for each in self.inputs.values()], 0 if self.violation else prod(self.result_shape))

    @property
    def giant(self) -> bool:
        """Whether it is too big to hold, so that its data repeats and its result is sampled."""
        return self.primary.repeats

    @property
    def specialization(self) -> object:
        """Everything but the values: what a backend that compiles for each shape would compile for."""
        types = tuple((tensor.dtype, tensor.shape) for tensor in self.inputs.values())
        return self.op, types, repr(self.params), tuple(sorted(self.layouts.items()))

    @property
    def readings(self) -> list["Case"]:
        """This case, and the other ways in which its op lets it be read."""
        return [self] if self.violation else [self, *map(self.with_plan, self.plan.readings)]

    def shape_of(self, name: str) -> Shape:
        """Returns the shape of an operand, a result or "out"."""
        if name in self.inputs:
            return self.inputs[name].shape
        return self.op.plan_of(name, self.plan).output.shape if name in self.op.results[1:] else self.result_shape

    def out_layout(self, shape: Shape) -> Layout | None:
        """Returns the layout of the `out` for a result of this shape. One of another rank than the first is dense."""
        layout = self.layouts.get("out")
        return layout if layout and len(layout.order) == len(shape) else None

    def axis_names(self, name: str) -> Sequence[str]:
        """Returns the dimension that each axis of an operand, a result or "out" has, or else goes with."""
        signature, rank = self.op.signature, len(self.shape_of(name))
        tensor = signature.tensors.get(name, signature.results[0]).under(self.params)
        present = [each.name for each in self.geometry.dimensions]
        if tensor.dimensions:
            absent = (word for word in tensor.words if word.endswith("?") and word[:-1] not in present)
            return tensor.axis_names(rank, frozenset(absent))
        # A result that has another rank than the input still starts with its batch.
        return present[:rank] if rank == len(self.shape) else [*present[:1], *[""] * rank][:rank]

    def with_inputs(self, changes: Mapping[str, Tensor]) -> "Case":
        """Returns the same call with other values in some of its operands."""
        return replace(self, inputs={**self.inputs, **changes}, expected={}, notes={})

    def with_layouts(
        self, layouts: Mapping[str, Layout], prior_calls: tuple["Case", ...], repeat: bool | None = None
    ) -> "Case":
        """Returns the same call, with its tensors placed otherwise or after other calls."""
        return replace(self, layouts=layouts, prior_calls=prior_calls, repeat=self.repeat if repeat is None else repeat)

    def with_plan(self, plan: Plan) -> "Case":
        """Returns the same call of a forward op, read another way."""
        return replace(self, planning=Planning(self.op, self.params, self.inputs, plan))

    def routed(self, route: str) -> "Case":
        return replace(self, route=route)


def case_without_values(op: Op, dtype: DType, geometry: Geometry) -> Case:
    """Returns a case that has no values yet. It may be invalid."""
    return valid_case_without_values(op, dtype, geometry) or Case(op, *_arguments(op, dtype, geometry, geometry.shape))


def valid_case_without_values(op: Op, dtype: DType, geometry: Geometry) -> Case | None:
    """Returns a case that has no values yet, or None where the forward op would refuse it."""
    try:
        plan = geometry.op.plan(geometry.operands(dtype), geometry.params)
    except InvalidCase:
        return None
    params, inputs = _arguments(op, dtype, geometry, plan.output.shape)
    planning = Planning(op, params, inputs, plan.transposed() if op.is_backward else plan)
    return Case(op, params, inputs, planning=planning)


def _arguments(op: Op, dtype: DType, geometry: Geometry, output: Shape) -> tuple[Params, dict[str, Tensor]]:
    shapes = {**geometry.shapes, **dict.fromkeys(op.output_shaped, output)}
    inputs = {
        name: Tensor(geometry.dtypes.get(name) or op.dtype_of(name, dtype), shapes[name], b"")
        for name in op.tensors
        if name in shapes
    }
    input_shape = {INPUT_SHAPE.name: list(geometry.shape)} if op.parameter("shape") else {}
    return input_shape | geometry.params, inputs
