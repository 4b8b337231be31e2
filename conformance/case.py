"""A case: one call of an op, as data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from math import prod
from typing import Any, Generic, TypeVar, cast

from opconform.conformance import bulk
from opconform.conformance.arrays import Array
from opconform.conformance.layout import Layout
from opconform.oracle import DType, InvalidCase, Op, Params, Plan, Shape, Tensor
from opconform.oracle.dtypes import INT64

T = TypeVar("T")


class _cached(Generic[T]):
    """As functools.cached_property, which until Python 3.12 takes a lock that costs more than most of these."""

    def __init__(self, compute: Callable[["Case"], T]) -> None:
        self._compute = compute

    def __get__(self, case: "Case", owner: type) -> T:
        value = case.__dict__[self._compute.__name__] = self._compute(case)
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

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Case, tuple(getattr(self, each.name) for each in fields(self))  # a cached plan holds closures

    @_cached
    def _planned(self) -> Plan | InvalidCase:
        try:
            return self.op.plan(self.inputs, self.params)
        except InvalidCase as error:
            return error.with_traceback(None)

    @property
    def plan(self) -> Plan:
        if isinstance(self._planned, InvalidCase):
            raise InvalidCase(str(self._planned), self._planned.constraint)
        return self._planned

    @_cached
    def broken(self) -> InvalidCase | None:
        """Why a backend must refuse this case, if it must."""
        return self._planned if isinstance(self._planned, InvalidCase) else None

    @_cached
    def sources(self) -> Array:
        """For each element of the forward op's output, the input element that it is a copy of."""
        return bulk.sources(self.plan, self.inputs)

    @_cached
    def first(self) -> Tensor:
        """The input, or the gradient."""
        return self.inputs[self.op.tensors[0]]

    @_cached
    def dtype(self) -> DType:
        return self.first.dtype

    @_cached
    def shape(self) -> Shape:
        """The shape of the forward op's input."""
        return tuple(self.params["input_shape"]) if self.op.forward else self.first.shape

    @_cached
    def result_shape(self) -> Shape:
        return self.shape if self.op.forward else self.plan.output.shape

    @property
    def forward_params(self) -> Params:
        return {name: value for name, value in self.params.items() if name != "input_shape"}

    @_cached
    def size(self) -> int:
        """The elements of its largest tensor."""
        return self.first.count if self.broken else max(self.first.count, prod(self.result_shape))

    @_cached
    def giant(self) -> bool:
        return self.first.repeats

    def with_inputs(self, inputs: Mapping[str, Tensor]) -> "Case":
        """The same call on other values of the same shapes and dtypes."""
        return self._sibling(("first", "giant", "sources"), inputs=inputs, expected={}, notes={})

    def relaid(self, layouts: Mapping[str, Layout], before: tuple["Case", ...], twice: bool | None = None) -> "Case":
        """The same call, with its tensors placed otherwise or after other calls."""
        return self._sibling((), layouts=layouts, before=before, twice=self.twice if twice is None else twice)

    def routed(self, route: str) -> "Case":
        return self._sibling((), route=route)

    def _sibling(self, stale: tuple[str, ...], **changes: Any) -> "Case":
        """As `dataclasses.replace`, but it keeps what has been worked out, except for what is `stale`."""
        other = object.__new__(Case)
        other.__dict__.update(self.__dict__, **changes)
        for name in stale:
            other.__dict__.pop(name, None)
        return other


def copied(value: T) -> T:
    """Parameters, or one of them, with lists of its own. Many times quicker than `copy.deepcopy`."""
    copy: Any = value
    if type(copy) is dict:
        copy = {name: copied(each) for name, each in copy.items()}
    elif type(copy) is list:
        copy = list(map(copied, copy)) if copy and type(copy[0]) is list else copy.copy()
    return cast(T, copy)


def hollow(op: Op, dtype: DType, shape: Shape, params: Params) -> Case:
    """A case with no values yet, from the forward op's input shape and parameters. It may be invalid."""
    forward = Case(op.forward or op, params, {"input": Tensor(dtype, shape, b"")})
    if not op.forward:
        return forward
    output = shape if forward.broken else forward.plan.output.shape
    inputs = {name: Tensor(INT64 if name == "indices" else dtype, output, b"") for name in op.tensors}
    backward = Case(op, {"input_shape": list(shape), **params}, inputs)
    if not forward.broken:
        backward.__dict__["_planned"] = forward.plan
    return backward
