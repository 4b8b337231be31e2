"""A case: one call of an op, as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from math import prod
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from opconform.conformance import bulk
from opconform.conformance.arrays import Array
from opconform.conformance.layout import Layout
from opconform.oracle import DType, InvalidCase, Op, Params, Plan, Shape, Tensor
from opconform.oracle.dtypes import INT64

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
    before: tuple["Case", ...] = ()  # calls to make first, in the same process
    twice: bool = False  # the call is repeated, and both answers are judged
    route: str = ""  # which of a backend's ways to the op; empty for each of them
    notes: Mapping[str, Any] = field(default_factory=dict)

    if TYPE_CHECKING:  # no fields, as they follow from those
        first: Tensor = field(init=False)  # the input, or the gradient
        dtype: DType = field(init=False)
        shape: Shape = field(init=False)  # of the forward op's input

    def __post_init__(self) -> None:
        first = self.inputs[self.op.tensors[0]]
        shape = tuple(self.params["input_shape"]) if self.op.forward else first.shape
        vars(self).update(first=first, dtype=first.dtype, shape=shape)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Case, tuple(getattr(self, each.name) for each in fields(self))  # a cached plan holds closures

    @_cached
    def plan(self) -> Plan:
        """Raises InvalidCase."""
        return self.op.plan(self.inputs, self.params)

    @_cached
    def broken(self) -> InvalidCase | None:
        """Why a backend must refuse this case, if it must."""
        try:
            _ = self.plan
        except InvalidCase as error:
            return error.with_traceback(None)
        return None

    @_cached
    def sources(self) -> Array:
        """For each element of the forward op's output, the input element that it is a copy of."""
        return bulk.sources(self.plan, self.inputs)

    @_cached
    def result_shape(self) -> Shape:
        return self.shape if self.op.forward else self.plan.output.shape

    @property
    def forward_params(self) -> Params:
        return {name: value for name, value in self.params.items() if name != "input_shape"}

    @_cached
    def size(self) -> int:
        """The elements of its largest tensor."""
        return max(prod(self.first.shape), 0 if self.broken else prod(self.result_shape))

    @_cached
    def giant(self) -> bool:
        return self.first.repeats

    @property
    def signature(self) -> object:
        """Everything but the values: what a backend that compiles for each shape would compile for."""
        shapes = tuple(tensor.shape for tensor in self.inputs.values())
        return self.op, self.dtype, shapes, repr(self.params), tuple(sorted(self.layouts.items()))

    def with_inputs(self, inputs: Mapping[str, Tensor]) -> "Case":
        """The same call on other values of the same shapes and dtypes."""
        stale = ("giant", "sources") if self.op.selects else ("giant",)
        return self._sibling(stale, inputs=inputs, first=inputs[self.op.tensors[0]], expected={}, notes={})

    def relaid(self, layouts: Mapping[str, Layout], before: tuple["Case", ...], twice: bool | None = None) -> "Case":
        """The same call, with its tensors placed otherwise or after other calls."""
        return self._sibling((), layouts=layouts, before=before, twice=self.twice if twice is None else twice)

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


def hollow(op: Op, dtype: DType, shape: Shape, params: Params) -> Case:
    """A case with no values yet, from the forward op's input shape and parameters. It may be invalid."""
    return valid_hollow(op, dtype, shape, params) or _hollow(op, dtype, shape, shape, params)


def valid_hollow(op: Op, dtype: DType, shape: Shape, params: Params) -> Case | None:
    """None where the forward op would refuse."""
    try:
        plan = (op.forward or op).plan({"input": Tensor(dtype, shape, b"")}, params)
    except InvalidCase:
        return None
    case = _hollow(op, dtype, shape, plan.output.shape, params)
    vars(case).update(plan=plan, broken=None)
    return case


def _hollow(op: Op, dtype: DType, shape: Shape, output: Shape, params: Params) -> Case:
    if not op.forward:
        return Case(op, params, {"input": Tensor(dtype, shape, b"")})
    inputs = {name: Tensor(INT64 if name == "indices" else dtype, output, b"") for name in op.tensors}
    return Case(op, {"input_shape": list(shape), **params}, inputs)
