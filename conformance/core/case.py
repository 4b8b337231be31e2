"""A case: one call of an op, as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from math import prod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.layout import Layout
from opconform.oracle import DType, InvalidCase, Op, Params, Plan, Shape, Tensor
from opconform.oracle.integers import Rounded
from opconform.oracle.op import INPUT_SHAPE
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import Linear, Operands

T = TypeVar("T")


class _cached(Generic[T]):
    """As functools.cached_property, which until Python 3.12 takes a lock that costs more than most of these."""

    def __init__(self, compute: Callable[["Case"], T]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, case: "Case", owner: type) -> T:
        value = case.__dict__[self._name] = self._compute(case)
        return value


@dataclass(frozen=True)
class Case:
    op: Op
    params: Params  # spelt out in full
    inputs: Mapping[str, Tensor]
    layouts: Mapping[str, Layout] = field(default_factory=dict)  # of inputs that are not row-major, and of "out"
    expected: Mapping[str, Tensor] = field(default_factory=dict)  # a file's own answers, checked as well
    prior_calls: tuple["Case", ...] = ()  # calls to make first, in the same process
    repeat: bool = False  # the call is repeated, and both answers are judged
    route: str = ""  # which of a backend's ways to the op; empty for each of them
    notes: Mapping[str, Any] = field(default_factory=dict)

    if TYPE_CHECKING:  # no fields, as they follow from those
        primary: Tensor = field(init=False)  # the operand whose elements the plan reads: the input, or the gradient
        dtype: DType = field(init=False)
        shape: Shape = field(init=False)  # of the forward op's input

    def __post_init__(self) -> None:
        primary, input = self.inputs[self.op.tensors[0]], self.inputs.get(self.op.forward_op.tensors[0])
        shape = input.shape if input else tuple(self.params[INPUT_SHAPE.name])
        vars(self).update(primary=primary, dtype=primary.dtype, shape=shape)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Case, tuple(getattr(self, each.name) for each in fields(self))  # a cached plan holds closures

    @_cached
    def plan(self) -> Plan:
        """Raises InvalidCase."""
        return self.op.plan(self.inputs, self.params)

    @_cached
    def violation(self) -> InvalidCase | None:
        """Why a backend must refuse this case, if it must."""
        try:
            _ = self.plan
        except InvalidCase as error:
            return error.with_traceback(None)
        return None

    @_cached
    def base(self) -> Plan:
        """The plan that gathers, which an op shares with its backward."""
        return self.plan.base

    @property
    def transposed(self) -> bool:
        return self.plan is not self.base

    @property
    def weighs(self) -> bool:
        """Whether its results are judged by an interval."""
        return self.op.weighs and not self.violation and isinstance(self.base, Linear) and not self.rounds

    @property
    def rounds(self) -> bool:
        """Whether its results are weighted sums of integers, defined to the bit."""
        return self.op.weighs and not self.violation and isinstance(self.base, Rounded)

    @property
    def operands(self) -> Operands:
        return self.op.by_role(self.inputs)

    @_cached
    def sources(self) -> Array:
        """For each output element of `base`, the element that it is a copy of. Raises ValueError if it is weighted."""
        return vectorized.sources(self.base, self.operands)

    @_cached
    def result_shape(self) -> Shape:
        """Of the first result."""
        return self.shape if self.op.is_backward else self.plan.output.shape

    @property
    def output_shape(self) -> Shape:
        """Of the forward op."""
        return self.primary.shape if self.op.is_backward else self.plan.output.shape

    def shape_of(self, name: str) -> Shape:
        """Of an operand, a result, or "out"."""
        if name in self.inputs:
            return self.inputs[name].shape
        return self.op.plan_of(name, self.plan).output.shape if name in self.op.results[1:] else self.result_shape

    @property
    def forward_params(self) -> Params:
        """With `shape`, all that settles the case's geometry: see `geometry_parameters`."""
        params = {name: value for name, value in self.params.items() if name != INPUT_SHAPE.name}
        if name := self.op.coordinates_operand:
            params[name] = list(self.inputs[name].shape[1:-1])
        return params

    @_cached
    def size(self) -> int:
        """The elements of its largest tensor."""
        return max(
            *[prod(each.shape) for each in self.inputs.values()], 0 if self.violation else prod(self.result_shape)
        )

    @_cached
    def giant(self) -> bool:
        return self.primary.repeats

    @property
    def signature(self) -> object:
        """Everything but the values: what a backend that compiles for each shape would compile for."""
        shapes = tuple(tensor.shape for tensor in self.inputs.values())
        return self.op, self.dtype, shapes, repr(self.params), tuple(sorted(self.layouts.items()))

    def with_inputs(self, inputs: Mapping[str, Tensor]) -> "Case":
        """The same call on other values of the same shapes and dtypes."""
        stale = ("giant", "sources") if self.op.selects or self.op.index_operand else ("giant",)
        return self._sibling(stale, inputs=inputs, primary=inputs[self.op.tensors[0]], expected={}, notes={})

    def with_layouts(
        self, layouts: Mapping[str, Layout], prior_calls: tuple["Case", ...], repeat: bool | None = None
    ) -> "Case":
        """The same call, with its tensors placed otherwise or after other calls."""
        return self._sibling(
            (), layouts=layouts, prior_calls=prior_calls, repeat=self.repeat if repeat is None else repeat
        )

    def with_plan(self, plan: Plan) -> "Case":
        """The same call of a forward op, read another way."""
        return self._sibling(("base", "sources", "result_shape", "size"), plan=plan, violation=None)

    @property
    def readings(self) -> list["Case"]:
        """Itself, and the other ways in which its op lets it be read."""
        return [self, *map(self.with_plan, () if self.violation else self.plan.readings)]

    def routed(self, route: str) -> "Case":
        return self._sibling((), route=route)

    def _sibling(self, stale: tuple[str, ...], **changes: Any) -> "Case":
        """As `dataclasses.replace`, but it keeps what has been worked out, except for what is `stale`."""
        other = object.__new__(Case)
        known = self.__dict__ | changes
        for name in stale:
            known.pop(name, None)
        object.__setattr__(other, "__dict__", known)
        return other


def copied(params: Params) -> Params:
    """With lists of its own. Many times quicker than `copy.deepcopy`."""
    copy = params.copy()
    for name, value in params.items():
        if type(value) is list:
            copy[name] = list(map(list, value)) if value and type(value[0]) is list else value.copy()
    return copy


@cache
def geometry_parameters(op: Op) -> tuple[Parameter, ...]:
    """The forward's parameters. The spatial sizes of an operand of coordinates count as one more, under its name."""
    name = op.coordinates_operand
    sizes = [Parameter(name, "per_axis", "size", op.rank, values=range(1, 7))] if name else []
    return (*op.forward_op.parameters, *sizes)


def case_without_values(op: Op, dtype: DType, shape: Shape, params: Params) -> Case:
    """A case with no values yet, from the forward op's input shape and `forward_params`. It may be invalid."""
    if valid := valid_case_without_values(op, dtype, shape, params):
        return valid
    return _without_values(op, *forward_call(op, dtype, shape, params), shape)


def valid_case_without_values(op: Op, dtype: DType, shape: Shape, params: Params) -> Case | None:
    """None where the forward op would refuse."""
    inputs, params = forward_call(op, dtype, shape, params)
    try:
        plan = op.forward_op.plan(inputs, params)
    except InvalidCase:
        return None
    case = _without_values(op, inputs, params, plan.output.shape)
    vars(case).update(plan=plan.transposed() if op.is_backward else plan, violation=None)
    return case


def forward_call(op: Op, dtype: DType, shape: Shape, params: Params) -> tuple[dict[str, Tensor], Params]:
    """The forward op's operands, without values, and its parameters."""
    first, *others = op.forward_op.operands
    inputs = {first.name: Tensor(dtype, shape, b"")}
    for name, role, _ in others:
        if role == "coordinates":
            inputs[name] = Tensor(dtype, (*shape[:1], *(max(n, 0) for n in params[name]), len(params[name])), b"")
            params = {key: value for key, value in params.items() if key != name}
        else:
            inputs[name] = Tensor(op.dtype_of(name, dtype), shape, b"")
    return inputs, params


def _without_values(op: Op, forward: Mapping[str, Tensor], params: Params, output: Shape) -> Case:
    if not op.is_backward:
        return Case(op, params, forward)
    name, input = next(iter(forward.items()))
    inputs = {each: forward.get(each) or Tensor(op.dtype_of(each, input.dtype), output, b"") for each in op.tensors}
    return Case(op, params if name in inputs else {INPUT_SHAPE.name: list(input.shape), **params}, inputs)


def following_shape(op: Op, old: Shape, new: Shape, params: Params) -> Params:
    """A parameter that states the output's batch and channels along with its other sizes follows the input's."""
    sizes = op.parameter("size")
    given = params.get(sizes.name) if sizes and sizes.length is None and op.axes == "NC*" else None
    if not sizes or not given or not len(given) == len(old) == len(new):
        return params
    return params | {sizes.name: [new[k] if k < 2 and n == old[k] else n for k, n in enumerate(given)]}
