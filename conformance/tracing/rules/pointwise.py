"""The ops that work on one element at a time."""

import math
from collections.abc import Callable
from typing import Any

from opconform.conformance.tracing.rules.table import Call, rule
from opconform.oracle import DTYPES
from opconform.oracle.formulas import extras, layers, nodes
from opconform.oracle.formulas.extras import equal, floor, is_nan, kink, less_equal, minimum
from opconform.oracle.formulas.nodes import Node, absolute, constant, exp, less, log, maximum, tanh, where

Operand = Node | float
_ZERO, _LARGEST_EPS = constant(0), 1e-3
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def truth(x: Node) -> Node:
    """Returns 1 where a value is not 0."""
    return where(x, 1, 0)


def truncated(x: Node) -> Node:
    return where(less(x, 0), -floor(-x), floor(x))


def clamped(x: Node, low: Node | None, high: Node | None) -> Node:
    x = maximum(x, low) if low else x
    return minimum(x, high) if high else x


def softplus(x: Node, beta: float = 1, threshold: float = 20) -> Node:
    scaled = x * beta if beta != 1 else x
    return where(less(threshold, scaled), x, log(1 + exp(minimum(scaled, constant(threshold + 1)))) / beta)


def log_sigmoid(x: Node) -> Node:
    return -softplus(-x, threshold=40)


def _rsqrt(x: Node) -> Node:
    """A norm that is written by hand gets the names of a built-in one, so that its faults are explained alike."""
    is_a_norm = x.primitive == "add" and x.args[1].name == "eps"
    return nodes.rsqrt(x).named("rstd" if is_a_norm else "")


def _hardsigmoid(x: Node) -> Node:
    return clamped(x + 3, _ZERO, constant(6)) / 6


_ROUNDING: dict[str, Callable[[Node], Node]] = {
    **{name: getattr(nodes, name) for name in ("exp", "log", "erf", "tanh", "sigmoid", "sqrt", "square")},
    "rsqrt": _rsqrt,
    "sin": extras.sin,
    "cos": extras.cos,
    "tan": lambda x: extras.sin(x) / extras.cos(x),
    "sinh": lambda x: (exp(x) - exp(-x)) * 0.5,
    "cosh": lambda x: (exp(x) + exp(-x)) * 0.5,
    "atanh": lambda x: (log(1 + x) - log(1 - x)) * 0.5,
    "erfc": lambda x: 1 - nodes.erf(x),
    "exp2": lambda x: exp(x * math.log(2)),
    "expm1": lambda x: exp(x) - 1,
    "log1p": lambda x: log(1 + x),
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "reciprocal": lambda x: 1 / x,
    "frac": lambda x: x - truncated(x),
    "mish": lambda x: x * tanh(softplus(x)),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda x: x * _hardsigmoid(x),
    "log_sigmoid": log_sigmoid,
}
_EXACT: dict[str, Callable[[Node], Node]] = {
    "neg": lambda x: -x,
    "abs": absolute,
    "relu": lambda x: maximum(x, 0),
    "floor": floor,
    "ceil": lambda x: -floor(-x),
    "trunc": truncated,
    **dict.fromkeys(["sign", "sgn"], lambda x: where(less(0, x), 1, where(less(x, 0), -1, 0))),
    "isnan": is_nan,
    "isinf": lambda x: less_equal(math.inf, absolute(x)),
    "isfinite": lambda x: less(absolute(x), math.inf),
    "logical_not": lambda x: where(x, 0, 1),
}
_EXACT_OF_TWO: dict[str, Callable[[Node, Node], Node]] = {
    "maximum": maximum,
    "minimum": minimum,
    "fmax": lambda a, b: where(is_nan(a), b, where(is_nan(b), a, maximum(a, b))),
    "fmin": lambda a, b: where(is_nan(a), b, where(is_nan(b), a, minimum(a, b))),
    "lt": less,
    "gt": lambda a, b: less(b, a),
    "le": less_equal,
    "ge": lambda a, b: less_equal(b, a),
    "eq": equal,
    "ne": lambda a, b: where(equal(a, b), 0, 1),
    "logical_and": lambda a, b: where(a, truth(b), 0),
    "logical_or": lambda a, b: where(a, 1, truth(b)),
    "logical_xor": lambda a, b: where(a, where(b, 0, 1), truth(b)),
}


def _enter(name: str, function: Callable[..., Node]) -> None:
    def of_one(x: Node) -> Node:
        return function(x)

    def of_two(x: Operand, other: Operand, call: Call) -> Node:
        return function(call.scalar(x), _compared(other, call))

    def on_truths(x: Node, call: Call, other: Operand | None = None) -> Any:
        if call.dtype.kind != "bool":
            return NotImplemented
        return function(x) if other is None else function(x, call.scalar(other))

    rule(name, kind="rounds" if name in _ROUNDING else "exact")(of_two if name in _EXACT_OF_TWO else of_one)
    if name.startswith("logical_"):
        rule(name.replace("logical", "bitwise"), kind="exact")(on_truths)


def _compared(value: Operand, call: Call) -> Node:
    """A number is compared in the dtype of the tensor, and not in that of the result."""
    name = str(getattr(next(iter(call.given.values())), "dtype", "")).removeprefix("torch.")
    return call._replace(dtype=DTYPES.get(name, call.dtype)).scalar(value)


for _name, _function in (_ROUNDING | _EXACT | _EXACT_OF_TWO).items():
    _enter(_name, _function)


def _scaled(value: Operand, alpha: float, call: Call) -> Node:
    return call.scalar(value) if alpha == 1 else call.stored(call.scalar(value) * call.scalar(alpha))


@rule()
def add(x: Operand, other: Operand, call: Call, alpha: float = 1) -> Node:
    addend, is_eps = _scaled(other, alpha, call), isinstance(other, float) and 0 < other <= _LARGEST_EPS
    return call.scalar(x) + (addend.named("eps") if is_eps else addend)


@rule()
def sub(x: Operand, other: Operand, call: Call, alpha: float = 1) -> Node:
    return call.scalar(x) - _scaled(other, alpha, call)


@rule()
def rsub(x: Node, other: Operand, call: Call, alpha: float = 1) -> Node:
    return call.scalar(other) - _scaled(x, alpha, call)


@rule()
def mul(x: Operand, other: Operand, call: Call) -> Node:
    return call.scalar(x) * call.scalar(other)


@rule()
def div(x: Operand, other: Operand, call: Call, rounding_mode: str | None = None) -> Node:
    a, b = call.scalar(x), call.scalar(other)
    if rounding_mode is None:
        return a / b
    if call.dtype.inexact:
        return floor(a / b) if rounding_mode == "floor" else truncated(a / b)
    # Half a step keeps a quotient of integers away from the whole numbers, where rounding would decide it.
    toward = b if rounding_mode == "floor" else a
    quotient = (a + where(less(toward, 0), -0.5, 0.5)) / b
    return floor(quotient) if rounding_mode == "floor" else truncated(quotient)


@rule()
def floor_divide(x: Operand, other: Operand, call: Call) -> Node:
    return div(x, other, call, "floor")


@rule()
def remainder(x: Operand, other: Operand, call: Call) -> Node:
    return call.scalar(x) - div(x, other, call, "floor") * call.scalar(other)


@rule()
def fmod(x: Operand, other: Operand, call: Call) -> Node:
    return call.scalar(x) - div(x, other, call, "trunc") * call.scalar(other)


@rule("round")
def nearest(x: Node, decimals: int = 0) -> Node:
    """The addition may round, so either side is legal at a tie."""
    return floor(x * 10.0**decimals + 0.5) / 10.0**decimals if decimals else floor(x + 0.5)


@rule("pow")
def power(x: Operand, call: Call, exponent: Operand | None = None, other: Operand | None = None) -> Node:
    base, exponent = call.scalar(x), other if exponent is None else exponent
    assert exponent is not None
    if isinstance(exponent, Node):
        return extras.power(base, exponent)
    usual: dict[float, Callable[[Node], Node]] = {1: lambda x: x, 2: nodes.square, 0.5: nodes.sqrt, -0.5: nodes.rsqrt}
    return usual[exponent](base) if exponent in usual else call.stored(extras.power(base, float(exponent)))


@rule("where", kind="exact")
def choose(condition: Node, call: Call, self: Operand | None = None, other: Operand | None = None) -> Any:
    return NotImplemented if self is None or other is None else where(condition, *map(call.scalar, (self, other)))


@rule(kind="exact")
def masked_fill(x: Node, mask: Node, value: Operand, call: Call) -> Node:
    return where(mask, call.scalar(value), x)


@rule("clamp", "clamp_min", "clamp_max", kind="exact")
def clamp(x: Node, call: Call, min: Operand | None = None, max: Operand | None = None) -> Node:
    return clamped(x, *(None if each is None else call.scalar(each) for each in (min, max)))


@rule(kind="exact")
def hardtanh(x: Node, min_val: float, max_val: float, call: Call) -> Node:
    return clamp(x, call, min_val, max_val)


@rule(kind="exact")
def threshold(x: Node, threshold: float, value: float, call: Call) -> Node:
    return where(less_equal(x, call.scalar(threshold)), call.scalar(value), x)


@rule(kind="exact")
def nan_to_num(x: Node, nan: float | None, posinf: float | None, neginf: float | None, call: Call) -> Node:
    top = call.scalar(call.dtype.largest if posinf is None else posinf)
    bottom = call.scalar(-call.dtype.largest if neginf is None else neginf)
    tame = where(less_equal(math.inf, x), top, where(less_equal(x, -math.inf), bottom, x))
    return where(is_nan(x), call.scalar(nan or 0), tame)


@rule()
def leaky_relu(x: Node, negative_slope: float, call: Call) -> Node:
    return kink(x, 0, x * call.scalar(negative_slope), x)


@rule("_prelu_kernel")
def prelu(x: Node, weight: Node) -> Node:
    return kink(x, 0, x * weight, x)


@rule()
def elu(x: Node, alpha: float, scale: float = 1, input_scale: float = 1) -> Node:
    negative = where(less(0, x), 0, x)
    return kink(x, 0, (exp(negative * input_scale) - 1) * alpha, x) * scale


@rule()
def celu(x: Node, alpha: float) -> Node:
    return elu(x, alpha, 1, 1 / alpha)


@rule()
def selu(x: Node) -> Node:
    return elu(x, _SELU_ALPHA, _SELU_SCALE)


rule()(softplus)


@rule()
def softshrink(x: Node, lambd: float, call: Call) -> Node:
    return x - clamp(x, call, -lambd, lambd)


@rule(kind="exact")
def hardshrink(x: Node, lambd: float, call: Call) -> Node:
    return where(less_equal(absolute(x), call.scalar(lambd)), 0, x)


@rule()
def gelu(x: Node, approximate: str, call: Call) -> Node:
    return call.layer(layers.gelu(x, approximate), x)


@rule()
def silu(x: Node, call: Call) -> Node:
    return call.layer(layers.silu(x), x)


@rule()
def addcmul(x: Node, tensor1: Node, tensor2: Node, value: float, call: Call) -> Node:
    return x + call.stored(tensor1 * tensor2 * float(value))


@rule()
def addcdiv(x: Node, tensor1: Node, tensor2: Node, value: float, call: Call) -> Node:
    return x + call.stored(tensor1 / tensor2 * float(value))


@rule()
def lerp(x: Node, end: Node, weight: Operand, call: Call) -> Node:
    return x + (end - x) * call.scalar(weight)


@rule()
def logaddexp(x: Node, other: Node) -> Node:
    top = extras.pivot(maximum(x, other))
    return top + log(exp(x - top) + exp(other - top))


@rule()
def xlogy(x: Operand, other: Operand, call: Call) -> Node:
    a, b = call.scalar(x), call.scalar(other)
    return a * log(where(equal(a, _ZERO), where(is_nan(b), b, 1), b))


@rule("_to_copy", "convert_element_type")
def cast(x: Node, call: Call) -> Node:
    """The tracer marks the rounding to a narrow dtype, as it does for every result."""
    source = next(iter(call.given.values())).dtype
    return truncated(x) if call.dtype.kind in ("int", "uint") and source.is_floating_point else x
