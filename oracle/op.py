"""An op: its signature, its parameters, and the function that plans it, whose docstring is its specification."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from opconform.oracle.dtypes import DType
from opconform.oracle.parameters import InvalidCase, Parameter, Params, Role, normalize
from opconform.oracle.plan import Operands, Plan
from opconform.oracle.signature import Signature
from opconform.oracle.tensor import Shape, Tensor

INPUT_SHAPE = Parameter("input_shape", "integers", "shape")


class Constraint(NamedTuple):
    text: str
    by_dtype: bool = False  # it holds a fill or a zero point to the dtype's range, and a backward lacks it
    on_bias: bool = False  # so a call with no bias cannot break it
    misshapen: tuple[str, ...] = ()  # for a backward's own rule: the operands whose shapes to change to break it


Constraints = dict[str, str | Constraint]
BATCHED = "The input is `[C, spatial...]` or `[N, C, spatial...]`."
NOT_EMPTY = "No input axis but `N` is empty."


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


def require_batch(shape: Shape, rank: int) -> None:
    """Checks BATCHED as C1, and NOT_EMPTY as C2."""
    require(len(shape) - rank in (1, 2), "C1", shape)
    require(all(shape[-rank - 1 :]), "C2", shape)


# How the reads of a result's element combine. `move` is a copy that reads no element twice. The weights of `weighted`
# are fixed along each axis, those of `sampled` follow from coordinates, and those of `product` are another operand.
# A `formula` is any short program of primitives.
Combination = Literal["move", "copy", "max", "sum", "any", "weighted", "sampled", "product", "formula"]
_OF_THE_BACKWARD: dict[Combination, Combination] = {"copy": "sum", "max": "sum", "sum": "copy", "any": "copy"}


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    name: str
    definition: Definition
    signature: Signature
    parameters: Sequence[Parameter]
    combines: Combination
    # Where few shapes are valid, this gives the generator one that is near a drawn one and suits the parameters.
    nearest_valid_shape: Callable[[Shape, Params], Shape] | None = None
    has_backward: bool = True
    spec_file: Callable[[], None] | None = None  # set on a user's op; a call loads the file, in any process
    transposes: "Op | None" = None  # set on a backward op

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str, object]]:
        return _named, (self.name, self.spec_file)  # ops compare by identity, in every process

    @cached_property
    def is_backward(self) -> bool:
        return self.transposes is not None

    @cached_property
    def forward_op(self) -> "Op":
        return self.transposes or self

    @cached_property
    def module(self) -> str:
        return self.definition.plan.__module__

    @cached_property
    def dialect(self) -> str:
        """The package of `ops/` that defines it, or `own` for a user's op."""
        return "own" if self.spec_file else self.module.split(".")[-2]

    @cached_property
    def constraints(self) -> Mapping[str, Constraint]:
        has_bias = any(each.role == "bias" for each in self.signature.operands)
        own = {name: each for name, each in self.definition.constraints.items() if has_bias or not each.on_bias}
        if not self.is_backward:
            return own
        rules = {name: each for name, each in own.items() if not each.by_dtype}
        for k, name in enumerate(self.output_shaped):
            text = f"`{name}` has the shape of the forward's output."
            rules[f"G{k + 1}"] = Constraint(text, misshapen=self.output_shaped[k:])
        return rules

    @cached_property
    def specification(self) -> str:
        listed = [f"- {name}: {each.text}" for name, each in self.definition.constraints.items()]
        return "\n".join([inspect.getdoc(self.definition.plan) or "", "", *listed])

    @cached_property
    def tensors(self) -> tuple[str, ...]:
        """The names of its operands, optional ones included."""
        return tuple(each.name for each in self.signature.operands)

    @cached_property
    def results(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.signature.results)

    @cached_property
    def dtypes(self) -> tuple[DType, ...]:
        return tuple(self.signature.rows)

    @cached_property
    def roles(self) -> Mapping[str, str]:
        return {name: each.role for name, each in self.signature.tensors.items()}

    @cached_property
    def output_shaped(self) -> tuple[str, ...]:
        """The operands of a backward that have the shape of the forward's output."""
        return tuple(name for name in self.tensors if name not in self.forward_op.tensors)

    @cached_property
    def index_operand(self) -> str | None:
        return next((name for name in self.tensors if self.roles[name] == "index"), None)

    @cached_property
    def index_result(self) -> str | None:
        return next((name for name in self.results if self.roles[name] == "index"), None)

    @cached_property
    def selects(self) -> bool:
        """Whether it, or its forward, takes maxima, as a max pool does."""
        return self.forward_op.combines == "max"

    @cached_property
    def sums(self) -> bool:
        return self.combines == "sum"

    @cached_property
    def multiplies(self) -> bool:
        """Whether it adds up products of two operands, as a convolution does."""
        return self.combines == "product"

    @cached_property
    def is_formula(self) -> bool:
        return self.combines == "formula"

    @cached_property
    def computes(self) -> bool:
        """Whether it may do arithmetic, and not only move or select elements."""
        return self.sums or self.weighs or self.is_formula

    @cached_property
    def weighs(self) -> bool:
        """Whether it may compute weighted sums. Some calls of such an op only copy, or are exact in integers."""
        return self.combines in ("weighted", "sampled", "product")

    @cached_property
    def dimensions(self) -> Sequence[str]:
        """The dimensions of the forward's first operand, as its signature spells them."""
        return self.forward_op.signature.operands[0].words

    @cached_property
    def is_on_images(self) -> bool:
        """Whether the forward's first operand has channels, and so spatial axes."""
        return "C" in self.dimensions and not (self.is_formula and self.spec_file)  # a user's names mean nothing

    @cached_property
    def rank(self) -> int | None:
        """The number of spatial axes, where that is fixed."""
        return len(self.dimensions) - 2 if self.is_on_images and "spatial..." not in self.dimensions else None

    @cached_property
    def channels_last(self) -> bool:
        return self.dimensions[-1] == "C"

    def parameter(self, role: Role) -> Parameter | None:
        return next((each for each in self.parameters if each.role == role), None)

    def dtype_of(self, name: str, dtype: DType) -> DType:
        """Returns the usual dtype of an operand or a result in a call on `dtype`, even in one that is not valid."""
        return (self.signature.rows.get(dtype) or self.signature.uniform_row(dtype))[name]

    def by_role(self, inputs: Mapping[str, Tensor]) -> Operands:
        """Returns the operands as a plan takes them. The first is converted to the dtype of the first result."""
        first = inputs[self.tensors[0]]
        special = {self.roles[name]: each for name, each in inputs.items()}
        data = first.converted(self.dtype_of(self.results[0], first.dtype))
        return Operands(data, special.get("index"), special.get("coordinates"), inputs)

    def backward(self) -> "Op":
        name, signature = f"{self.name}_backward", self.signature.backward()
        parameters = self.parameters if self.tensors[0] in signature.tensors else (INPUT_SHAPE, *self.parameters)
        combines = _OF_THE_BACKWARD.get(self.combines, self.combines)
        return replace(self, name=name, signature=signature, parameters=parameters, combines=combines, transposes=self)

    def normalize(self, params: Mapping[str, Any]) -> Params:
        try:
            return normalize(self.parameters, params)
        except InvalidCase as error:
            raise InvalidCase(f"{self.name}: {error}") from None

    def plan(self, inputs: Mapping[str, Tensor], params: Params) -> Plan:
        """Plans the first result, for normalized `params`. Raises InvalidCase, citing the first broken constraint."""
        dtype = inputs[self.tensors[0]].dtype
        if (row := self.signature.legal_dtypes.get(dtype)) is None:
            raise InvalidCase(f"{self.name} is not defined for {dtype}", "dtype")
        for name, tensor in inputs.items():
            if tensor.dtype not in row[name]:
                wanted = " or ".join(map(str, row[name]))
                raise InvalidCase(f"{self.name} takes {wanted} {name}, got {tensor.dtype}", "dtype")
        if min(params.get(INPUT_SHAPE.name, ()), default=0) < 0:
            raise InvalidCase(f"{self.name}: {INPUT_SHAPE.name} has a negative size")
        try:
            if self.is_backward:
                return self._backward_plan(inputs, params)
            return self.definition.plan(*map(inputs.get, self.tensors), **params)
        except InvalidCase as error:
            rule = error.constraint
            text = self.constraints[rule].text if rule in self.constraints else ""
            raise InvalidCase(f"{self.name} breaks {rule}: {text} Got {error}.", rule) from None

    def plan_of(self, result: str, first: Plan) -> Plan:
        """Returns the plan of any result, given that of the first."""
        place = self.results.index(result)
        if not self.is_backward or not place:
            return first
        return first.base.gradient_of(self.forward_op.signature.differentiable[place].name)

    def _backward_plan(self, inputs: Mapping[str, Tensor], params: Params) -> Plan:
        first, *others = self.forward_op.tensors
        rest = params | {each.name: each.default for each in self.parameters if each.role == "fill"}
        input = inputs.get(first) or Tensor(inputs[self.tensors[0]].dtype, tuple(rest.pop(INPUT_SHAPE.name)), b"")
        forward = self.definition.plan(input, *map(inputs.get, others), **rest)
        for number, name in enumerate(self.output_shaped, 1):
            given, wanted = inputs[name].shape, forward.output.shape
            require(given == wanted, f"G{number}", f"{given}, not {wanted}")
        return forward.transposed()


def forward_only(
    definition: Definition, signature: Signature, parameters: Sequence[Parameter], combines: Combination, *more: Any
) -> Op:
    """Returns an op that has no backward, and that is named after its definition."""
    return replace(Op(definition.plan.__name__, definition, signature, parameters, combines, *more), has_backward=False)


def _named(name: str, spec_file: Callable[[], None] | None) -> Op:
    from opconform.oracle.registry import BUILT_IN_OPS, OPS

    if spec_file is None:
        return BUILT_IN_OPS[name]
    spec_file()
    return OPS[name]
