"""An op: its operands, parameters and results, and the function that plans it, whose docstring is its spec."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from opconform.oracle.dtypes import INT64, DType
from opconform.oracle.parameters import InvalidCase, Parameter, Params, Role, normalize
from opconform.oracle.plan import Operands, Plan
from opconform.oracle.tensor import Shape, Tensor

INPUT_SHAPE = Parameter("input_shape", "integers", "shape")


class Constraint(NamedTuple):
    text: str
    on_fill: bool = False  # it holds a fill to the dtype's range, so it depends on the dtype, and a backward lacks it


BATCHED = "The input is `[C, spatial...]` or `[N, C, spatial...]`."
NOT_EMPTY = "No input axis but `N` is empty."
_GRADIENT = {"G1": Constraint("`grad_output` has the shape of the forward's output.")}
_INDICES = {"G2": Constraint("`indices` has the shape of the forward's output.")}


class Definition(NamedTuple):
    plan: Callable[..., Plan]  # (*operands, **parameters); it looks at no element of a tensor
    constraints: Mapping[str, Constraint]


def constrained(**constraints: str | Constraint) -> Callable[[Callable[..., Plan]], Definition]:
    """Gives a planning function its numbered constraints, which it cites through `require`."""
    stated = {name: Constraint(each) if isinstance(each, str) else each for name, each in constraints.items()}
    return lambda plan: Definition(plan, stated)


def require(holds: bool, constraint: str, found: object) -> None:
    if not holds:
        raise InvalidCase(str(found), constraint)


def require_batch(shape: Shape, rank: int, rank_rule: str = "C1", size_rule: str = "C2") -> None:
    """Checks BATCHED and NOT_EMPTY."""
    require(len(shape) - rank in (1, 2), rank_rule, shape)
    require(all(shape[-rank - 1 :]), size_rule, shape)


class Operand(NamedTuple):
    """A tensor that an op takes or returns."""

    name: str
    role: Literal["data", "index", "coordinates"] = "data"  # chooses its dtype and its values
    # A letter for each axis: N is the batch, n a batch that may be absent, C the channels, and D, H and W are
    # spatial. * stands for any number of spatial axes. Empty for an operand that has the axes of the input.
    axes: str = ""


def image(rank: int, batch: str = "n") -> Operand:
    return Operand("input", "data", f"{batch}C{'DHW'[-rank:]}")


OUTPUT, INDICES = Operand("output"), Operand("indices", "index")
# How the reads of a result's element combine. `move` is a copy that reads no element twice.
Combination = Literal["move", "copy", "max", "sum", "any", "weighted"]
_AS_ANOTHER_OPERAND = {"data": "primal", "index": "indices", "coordinates": "coordinates"}
_OF_THE_BACKWARD: dict[Combination, Combination] = {"copy": "sum", "max": "sum", "sum": "copy", "any": "copy"}


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    name: str
    definition: Definition
    operands: tuple[Operand, ...]
    parameters: tuple[Parameter, ...]
    dtypes: tuple[DType, ...]
    combines: Combination
    returns: tuple[Operand, ...] = (OUTPUT,)
    # For a default generator, where few shapes are valid: one near a drawn one, that suits the parameters.
    suited: Callable[[Shape, Params], Shape] | None = None
    has_backward: bool = True
    result_dtype: Callable[[DType], DType] | None = None  # where that is not the input's; the input is converted first
    origin: Callable[[], None] | None = None  # of a user's op: it registers the op in any process that unpickles it
    transposes: "Op | None" = None  # set on a backward op

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str, object]]:
        return _named, (self.name, self.origin)  # ops compare by identity, in every process

    @cached_property
    def is_backward(self) -> bool:
        return self.transposes is not None

    @cached_property
    def forward_op(self) -> "Op":
        return self.transposes or self

    @cached_property
    def family(self) -> str:
        return "spec" if self.origin else self.definition.plan.__module__.rpartition(".")[2]

    @cached_property
    def dialect(self) -> str:
        return "own" if self.origin else self.definition.plan.__module__.rpartition(".")[0].rpartition(".")[2]

    @cached_property
    def constraints(self) -> Mapping[str, Constraint]:
        own = self.definition.constraints
        if not self.is_backward:
            return own
        kept = {name: each for name, each in own.items() if not each.on_fill}
        return kept | _GRADIENT | (_INDICES if self.selects else {})

    @cached_property
    def specification(self) -> str:
        listed = [f"- {name}: {each.text}" for name, each in self.definition.constraints.items()]
        return "\n".join([inspect.getdoc(self.definition.plan) or "", "", *listed])

    @cached_property
    def tensors(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.operands)

    @cached_property
    def results(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.returns)

    @cached_property
    def roles(self) -> Mapping[str, str]:
        """Of its operands and its results, by name."""
        return {each.name: each.role for each in (*self.operands, *self.returns)}

    @cached_property
    def index_operand(self) -> str | None:
        return next((each.name for each in self.operands if each.role == "index"), None)

    @cached_property
    def coordinates_operand(self) -> str | None:
        return next((each.name for each in self.operands if each.role == "coordinates"), None)

    @cached_property
    def index_result(self) -> str | None:
        return next((each.name for each in self.returns if each.role == "index"), None)

    @cached_property
    def selects(self) -> bool:
        """Whether it, or its forward, takes maxima, as a max pool does."""
        return self.forward_op.combines == "max"

    @cached_property
    def sums(self) -> bool:
        return self.combines == "sum"

    @cached_property
    def weighs(self) -> bool:
        """Whether it may compute weighted sums. Some calls of such an op only copy, or are exact in integers."""
        return self.combines == "weighted"

    @cached_property
    def axes(self) -> str:
        """Of the forward's input."""
        return self.forward_op.operands[0].axes

    @cached_property
    def rank(self) -> int | None:
        """The number of spatial axes, where that is fixed."""
        return None if "*" in self.axes else len(self.axes) - 2

    @cached_property
    def channels_last(self) -> bool:
        return self.axes.endswith("C")

    def parameter(self, role: Role) -> Parameter | None:
        return next((each for each in self.parameters if each.role == role), None)

    def dtype_of(self, name: str, dtype: DType) -> DType:
        """Of an operand or a result, in a call on `dtype`."""
        if self.roles[name] == "index":
            return INT64
        return self.result_dtype(dtype) if self.result_dtype and name in self.results else dtype

    def by_role(self, inputs: Mapping[str, Tensor]) -> Operands:
        data, *others = self.operands
        roles = {_AS_ANOTHER_OPERAND[each.role]: inputs[each.name] for each in others}
        first = inputs[data.name]
        return Operands(first.converted(self.result_dtype(first.dtype)) if self.result_dtype else first, **roles)

    def backward(self) -> "Op":
        """It takes the forward's indices and coordinates. The gradient of coordinates needs the input itself."""
        input, *others = self.operands
        differentiable = [input, *(each for each in others if each.role == "coordinates")]
        saved = self.operands if len(differentiable) > 1 else (*others, *self.returns[1:])
        return replace(
            self,
            name=f"{self.name}_backward",
            operands=(Operand("grad_output"), *saved),
            parameters=self.parameters if input in saved else (INPUT_SHAPE, *self.parameters),
            dtypes=tuple(dtype for dtype in self.dtypes if dtype.inexact),
            combines=_OF_THE_BACKWARD.get(self.combines, self.combines),
            returns=tuple(each._replace(name=f"grad_{each.name}") for each in differentiable),
            transposes=self,
        )

    def normalize(self, params: Mapping[str, Any]) -> Params:
        try:
            return normalize(self.parameters, params)
        except InvalidCase as error:
            raise InvalidCase(f"{self.name}: {error}") from None

    def plan(self, inputs: Mapping[str, Tensor], params: Params) -> Plan:
        """Of the first result, for normalized `params`. Raises InvalidCase, citing the first broken constraint."""
        dtype = inputs[self.tensors[0]].dtype
        if dtype not in self.dtypes:
            raise InvalidCase(f"{self.name} is not defined for {dtype}", "dtype")
        for name in self.tensors[1:]:
            if inputs[name].dtype is not (wanted := self.dtype_of(name, dtype)):
                raise InvalidCase(f"{self.name} takes {wanted} {name}, got {inputs[name].dtype}", "dtype")
        if min(params.get(INPUT_SHAPE.name, ()), default=0) < 0:
            raise InvalidCase(f"{self.name}: {INPUT_SHAPE.name} has a negative size")
        try:
            if self.is_backward:
                return self._backward_plan(inputs, params)
            return self.definition.plan(*[inputs[name] for name in self.tensors], **params)
        except InvalidCase as error:
            rule = error.constraint
            text = self.constraints[rule].text if rule in self.constraints else ""
            raise InvalidCase(f"{self.name} breaks {rule}: {text} Got {error}.", rule) from None

    def plan_of(self, result: str, first: Plan) -> Plan:
        """The plan of any result, from that of the first."""
        return first.base.transposed("coordinates") if self.roles[result] == "coordinates" else first

    def _backward_plan(self, inputs: Mapping[str, Tensor], params: Params) -> Plan:
        gradient, names = inputs[self.tensors[0]], self.forward_op.tensors
        rest = params | {each.name: each.default for each in self.parameters if each.role == "fill"}
        input = inputs.get(names[0]) or Tensor(gradient.dtype, tuple(rest.pop(INPUT_SHAPE.name)), b"")
        forward = self.definition.plan(input, *[inputs[name] for name in names[1:]], **rest)
        shaped: Sequence[str] = self.tensors if self.selects else self.tensors[:1]
        for name, rule in zip(shaped, ("G1", "G2"), strict=False):
            if inputs[name].shape != forward.output.shape:
                raise InvalidCase(f"{inputs[name].shape}, not {forward.output.shape}", rule)
        return forward.transposed()


def _named(name: str, origin: Callable[[], None] | None) -> Op:
    from opconform.oracle.registry import BUILT_IN_OPS, OPS

    if origin is None:
        return BUILT_IN_OPS[name]
    origin()
    return OPS[name]
