"""What each primitive means. A tensor here is a row-major list of decimals."""

import operator
from collections.abc import Callable, Mapping, Sequence
from decimal import ROUND_FLOOR, Decimal, localcontext
from fractions import Fraction
from itertools import accumulate
from math import prod

from opconform.oracle.dtypes import DType
from opconform.oracle.formulas import elementary
from opconform.oracle.formulas.nodes import Axes, Node, in_order
from opconform.oracle.tensor import Shape, Tensor, row_major_strides

Values = list[Decimal]
_ZERO, _NAN, _LOWEST = Decimal(0), Decimal("nan"), Decimal("-inf")


def exact_results(results: Sequence[Node], operands: Mapping[str, Tensor], dtype: DType) -> list[Tensor]:
    """Works out each result to sixty digits, and rounds it once."""
    values: dict[Node, Values] = {}
    with localcontext(elementary.CONTEXT):
        for node in in_order(results):
            values[node] = _values_of(node, [values[each] for each in node.args], operands)
    return [Tensor.from_bits(dtype, each.shape, [_bits(x, dtype) for x in values[each]]) for each in results]


def _bits(x: Decimal, dtype: DType) -> int:
    return dtype.encode(Fraction(x) if x.is_normal() and abs(x.adjusted()) < 400 else float(x))


def _greatest(*row: Decimal) -> Decimal:
    return _NAN if any(x.is_nan() for x in row) else max(row, default=_LOWEST)


def _mean(row: Values) -> Decimal:
    return sum(row, _ZERO) / len(row)


def _squared_deviations(row: Values) -> Values:
    mean = _mean(row)
    return [sum(((x - mean) * (x - mean) for x in row), _ZERO)]


def _log_softmax(row: Values) -> Values:
    greatest = _greatest(*row)
    log_of_sum = sum(((x - greatest).exp() for x in row), _ZERO).ln()
    return [x - greatest - log_of_sum for x in row]


def _softmax(row: Values) -> Values:
    return [x.exp() for x in _log_softmax(row)]


def _sorted_positions(row: Values) -> list[int]:
    return sorted(range(len(row)), key=lambda k: (1, _ZERO) if row[k].is_nan() else (0, row[k]))


def _argmax(row: Values) -> Values:
    greatest = _greatest(*row)
    return [Decimal(next(k for k, x in enumerate(row) if x.is_nan() or x == greatest))]


def _share_of_max(row: Values) -> Values:
    greatest = _greatest(*row)
    return [Decimal(x == greatest) / sum(each == greatest for each in row) for x in row]


_ELEMENTWISE: dict[str, Callable[..., Decimal]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": Decimal.copy_negate,
    "absolute": Decimal.copy_abs,
    "square": lambda x: x * x,
    "sqrt": Decimal.sqrt,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "exp": Decimal.exp,
    "log": Decimal.ln,
    "erf": elementary.erf,
    "tanh": elementary.tanh,
    "sigmoid": elementary.sigmoid,
    "maximum": _greatest,
    "less": lambda x, y: Decimal(x < y),
    "where": lambda truth, x, y: x if truth else y,
    "stored": lambda x: x,
    "either": lambda x, other: x,
    "power": lambda x, y: x**y if y and x != 1 else Decimal(1),
    "sin": elementary.sin,
    "cos": elementary.cos,
    "floor": lambda x: x.to_integral_value(ROUND_FLOOR),
    "whole": lambda x: x,
    "detached": lambda x: x,
    "pivot": lambda x: x if x.is_finite() else _ZERO,
    "less_equal": lambda x, y: Decimal(x <= y),
    "unless_overflow": lambda x, step: x,
}
_BY_ROWS: dict[str, Callable[[Values], Values]] = {
    "sum": lambda row: [sum(row, _ZERO)],
    "mean": lambda row: [_mean(row)],
    "max": lambda row: [_greatest(*row)],
    "squared_deviations": _squared_deviations,
    "cumsum": lambda row: list(accumulate(row)),
    "softmax": _softmax,
    "masked_softmax": lambda row: [_ZERO] * len(row) if _greatest(*row) == _LOWEST else _softmax(row),
    "log_softmax": _log_softmax,
    "cumprod": lambda row: list(accumulate(row, operator.mul)),
    "sort": lambda row: [row[k] for k in _sorted_positions(row)],
    "argsort": lambda row: list(map(Decimal, _sorted_positions(row))),
    "argmax": _argmax,
    "share_of_max": _share_of_max,
}
ELEMENTWISE, BY_ROWS = frozenset(_ELEMENTWISE), frozenset(_BY_ROWS)


def _values_of(node: Node, args: Sequence[Values], operands: Mapping[str, Tensor]) -> Values:
    if node.primitive in _ELEMENTWISE:
        spread = [_broadcast(values, arg.shape, node.shape) for values, arg in zip(args, node.args, strict=True)]
        return list(map(_ELEMENTWISE[node.primitive], *spread))
    if node.primitive in _BY_ROWS:
        return _by_rows(node, args[0])
    match node.primitive:
        case "operand":
            return list(map(Decimal, operands[node.setting].values()))
        case "constant":
            return [Decimal(node.setting)]
        case "positions":
            return list(map(Decimal, range(node.shape[0])))
        case "matmul":
            return _matrix_product(node, *args)
        case "reshape":
            return args[0]
        case "broadcast":
            return _broadcast(args[0], node.args[0].shape, node.shape)
        case "permute":
            along = _offsets_along(node.args[0].shape)
            return [args[0][at] for at in _crossed([along[axis] for axis in node.setting])]
        case "take":
            (axis, picked), along = node.setting, _offsets_along(node.args[0].shape)
            along[axis] = [along[axis][position] for position in picked]
            return [args[0][at] for at in _crossed(along)]
        case "literal":
            return list(map(Decimal, node.setting))
        case "product":
            places = map(node.setting.places, range(prod(node.shape)))
            return [sum((args[0][i] * args[1][j] for i, j in each), _ZERO) for each in places]
        case "concatenate":
            return _row_by_row(node, args, node.setting, lambda *rows: [x for row in rows for x in row])
        case "gather":
            return _row_by_row(node, args, node.setting[0], _gathered)
        case "scatter":
            axis, targets = node.setting
            return _row_by_row(node, args, axis, lambda row: _scattered(row, targets, node.shape[axis]))
    raise NotImplementedError(node.primitive)


def _gathered(row: Values, index: Values) -> Values:
    return [row[min(max(int(at), 0), len(row) - 1) if at.is_finite() else 0] for at in index]


def _scattered(row: Values, targets: Sequence[int], size: int) -> Values:
    sums = [_ZERO] * size
    for at, x in zip(targets, row, strict=True):
        sums[at] += x
    return sums


def _row_by_row(node: Node, args: Sequence[Values], axis: int, combine: Callable[..., Values]) -> Values:
    """Makes each row of the result along an axis from the same row of every argument."""
    result = [_ZERO] * prod(node.shape)
    for target, *sources in zip(*(_rows(each.shape, (axis,)) for each in (node, *node.args)), strict=True):
        rows = [[values[k] for k in source] for values, source in zip(args, sources, strict=True)]
        for at, value in zip(target, combine(*rows), strict=True):
            result[at] = value
    return result


def _by_rows(node: Node, values: Values) -> Values:
    result = [_ZERO] * prod(node.shape)
    for source, target in zip(_rows(node.args[0].shape, node.setting), _rows(node.shape, node.setting), strict=True):
        for at, value in zip(target, _BY_ROWS[node.primitive]([values[k] for k in source]), strict=True):
            result[at] = value
    return result


def _matrix_product(node: Node, left: Values, right: Values) -> Values:
    *batch, rows, columns = node.shape
    left_shape, right_shape = (each.shape for each in node.args)
    shape = (*batch, rows, columns, left_shape[-1])
    along = _offsets_along(right_shape)
    transposed = [right[at] for at in _crossed([*along[:-2], along[-1], along[-2]])]
    a = _broadcast(left, (*left_shape[:-1], 1, shape[-1]), shape)
    b = _broadcast(transposed, (*right_shape[:-2], 1, columns, shape[-1]), shape)
    return [sum((a[k] * b[k] for k in row), _ZERO) for row in _rows(shape, (len(shape) - 1,))]


def _broadcast(values: Values, shape: Shape, target: Shape) -> Values:
    if shape == target:
        return values
    along = _offsets_along((1,) * (len(target) - len(shape)) + shape)
    repeated = [each if len(each) == size else each * size for each, size in zip(along, target, strict=True)]
    return [values[at] for at in _crossed(repeated)]


def _rows(shape: Shape, axes: Axes) -> list[list[int]]:
    """Returns the positions in each row, where a row runs along `axes`."""
    along = _offsets_along(shape)
    within = _crossed([along[axis] for axis in axes])
    starts = _crossed([each for axis, each in enumerate(along) if axis not in axes])
    return [[start + offset for offset in within] for start in starts]


def _offsets_along(shape: Shape) -> list[list[int]]:
    return [[k * stride for k in range(size)] for size, stride in zip(shape, row_major_strides(shape), strict=True)]


def _crossed(along: Sequence[Sequence[int]]) -> list[int]:
    sums = [0]
    for offsets in along:
        sums = [start + offset for start in sums for offset in offsets]
    return sums
