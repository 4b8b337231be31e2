"""The expressions in which formulas and rules are written. They look like Python's, and are never run as code."""

import ast
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import spacing
from opconform.oracle import DTYPES

Value = Any  # a float64, or an array of them


class Name(NamedTuple):
    name: str
    axis: int | None = None  # for `stride[-1]`; without it, the axis that is being worked out


class Call(NamedTuple):
    function: str
    arguments: tuple["Expression", ...]


Expression = float | Name | Call


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def _to_bfloat16(x: Value) -> Value:
    step = spacing(DTYPES["bfloat16"], abs(x))
    return np.rint(x / step) * step


def _running_sum(first: Value, step: Value, count: Value, real: type = np.float64) -> Value:
    """Returns `first` with `step` added to it `count` times, one addition after another."""
    first, step = (np.array(each, real, ndmin=count.ndim)[..., None] for each in np.broadcast_arrays(first, step))
    count = np.clip(np.nan_to_num(count), 0, 2**20 // step.size).astype(np.int64)
    sums = np.cumsum(np.concatenate([first, step.repeat(count.max(initial=0), -1)], -1), -1)
    return np.take_along_axis(sums, count[..., None], -1)[..., 0].astype(float)


def _transposed(position: Value, sizes: Value, order: Value) -> Value:
    """Returns the position from which `reshape(sizes).transpose(order)` takes the element at a position."""
    sizes, order = np.broadcast_arrays(sizes, np.nan_to_num(order).astype(np.int64) % np.shape(sizes)[-1])
    strides = np.take_along_axis(np.cumprod(sizes[..., ::-1], -1)[..., ::-1] / sizes, order, -1)
    sizes = np.take_along_axis(sizes, order, -1)
    digits = position // (np.cumprod(sizes[..., ::-1], -1)[..., ::-1] / sizes) % sizes
    return (digits * strides).sum(-1, keepdims=True)


def _as_number(test: Callable[..., Value]) -> Callable[..., Value]:
    return lambda *values: test(*values) * 1.0


COMPARISONS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "==": "equal", "!=": "not_equal"}
_UNARY = {"floor": np.floor, "ceil": np.ceil, "round": np.rint, "trunc": np.trunc, "abs": abs, "negative": operator.neg}
_UNARY |= {"f32": lambda x: np.float64(np.float32(x)), "f16": lambda x: np.float64(np.float16(x)), "bf16": _to_bfloat16}
_BINARY = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "//": np.floor_divide, "%": np.mod}
FUNCTIONS: dict[str, Any] = {
    **_UNARY,
    **_BINARY,
    **{name: _as_number(getattr(np, test)) for name, test in COMPARISONS.items()},
    **{name: _as_number(getattr(np, f"logical_{name}")) for name in ("and", "or", "not")},
    "min": np.minimum,
    "max": np.maximum,
    "fmod": np.fmod,
    "reflect": lambda x, n: (n > 1) * (n - 1 - abs(x % np.maximum(2 * n - 2, 1) - n + 1)),
    "symmetric": lambda x, n: n - 0.5 - abs((x + 0.5) % (2 * n) - n),
    "sliced": lambda x, n: np.clip(x + n * (x < 0), 0, n),
    "transposed": _transposed,
}
# These add a step up once for each output before this one.
RUNNING: dict[str, Any] = {"running": _running_sum, "running32": partial(_running_sum, real=np.float32)}
FOLDS = ("sum", "prod", "later", "earlier")  # over the axes. `total` is over taps, and `other` mirrors the axes.
_ARITIES = dict.fromkeys([*_UNARY, *FOLDS, "total", "other"], 1) | {"transposed": 3}
_ARITIES |= dict.fromkeys(["min", "max", "fmod", "reflect", "symmetric", "sliced", *RUNNING], 2)
_NODES = "Add Sub Mult Div FloorDiv Mod Lt LtE Gt GtE Eq NotEq And Or Not USub"
_SYMBOLS = dict(zip(_NODES.split(), [*_BINARY, *COMPARISONS, "and", "or", "not", "negative"], strict=True))
_LEVELS = ["if", "or", "and", "not", " ".join(COMPARISONS), "+ -", "* / // %", "negative"]
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols.split()}
_LONGEST = 400  # characters


@cache
def parse(text: str) -> Expression:
    """Raises ValueError for anything but numbers, names, and the operators and functions above."""
    try:
        if len(text) <= _LONGEST:
            return _converted(ast.parse(re.sub(r"\bin\b", "in_", text.strip()), mode="eval").body)
    except (SyntaxError, KeyError, OverflowError, RecursionError, MemoryError):
        pass
    raise ValueError(f"cannot read the formula {text.strip()!r:.60}")


def _converted(node: ast.expr) -> Expression:
    match node:
        case ast.Constant(int(number) | float(number)):
            return float(number)
        case ast.Name(name):
            return Name(name.removesuffix("_"))
        case ast.Subscript(ast.Name(name), index) if re.fullmatch(r"-?\d", ast.unparse(index)):
            return Name(name.removesuffix("_"), int(ast.unparse(index)))
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -float(number)
        case ast.UnaryOp(symbol, operand):
            return call(_SYMBOLS[type(symbol).__name__], _converted(operand))
        case ast.BinOp(left, symbol, right):
            return call(_SYMBOLS[type(symbol).__name__], _converted(left), _converted(right))
        case ast.BoolOp(symbol, operands):
            return reduce(partial(call, _SYMBOLS[type(symbol).__name__]), map(_converted, operands))
        case ast.Compare(left, symbols, rights):
            pairs = zip(symbols, pairwise(map(_converted, [left, *rights])), strict=True)
            return reduce(partial(call, "and"), [call(_SYMBOLS[type(each).__name__], *pair) for each, pair in pairs])
        case ast.IfExp(test, then, otherwise):
            return call("if", *map(_converted, (test, then, otherwise)))
        case ast.Tuple(items) if items:
            return call("tuple", *map(_converted, items))
        case ast.Call(ast.Name(name), arguments, []) if len(arguments) == _ARITIES[name]:
            return call(name, *map(_converted, arguments))
    raise SyntaxError


def text_of(expression: Expression, labels: Sequence[str] = (), level: int = 0) -> str:
    """Returns an expression as `parse` reads it, or with `labels` in place of the numbers of the axes."""
    if isinstance(expression, Name):
        name, axis = expression
        return name if axis is None else f"{name}[{labels[axis] if labels else axis}]"
    if not isinstance(expression, Call):
        return f"{expression:.15g}"
    function, arguments = expression
    own = _PRECEDENCE.get(function)
    if own is None:
        return f"{'' if function == 'tuple' else function}({', '.join(text_of(each, labels) for each in arguments)})"
    tight = [text_of(each, labels, own + 1) for each in arguments]
    if function == "if":
        text = f"{tight[1]} if {tight[0]} else {text_of(arguments[2], labels)}"
    elif len(arguments) == 1:
        text = f"not {tight[0]}" if function == "not" else f"-{tight[0]}"
    else:
        text = f"{tight[0] if function in COMPARISONS else text_of(arguments[0], labels, own)} {function} {tight[1]}"
    return f"({text})" if own < level else text


def substituted(expression: Expression, values: Mapping[Expression, Expression]) -> Expression:
    """Returns the expression with other values for some of its names, and with arithmetic on numbers done."""
    if not isinstance(expression, Call):
        return values.get(expression, expression)
    arguments = [substituted(each, values) for each in expression.arguments]
    if expression.function in ("+", "-", "*", "negative") and all(isinstance(each, float) for each in arguments):
        return float(FUNCTIONS[expression.function](*arguments))
    return call(expression.function, *arguments)


def leaves_of(expression: Expression) -> list[Expression]:
    if isinstance(expression, Call):
        return [leaf for each in expression.arguments for leaf in leaves_of(each)]
    return [expression]
