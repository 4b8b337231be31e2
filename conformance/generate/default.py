"""The generator of an op that has no hand-tuned one. It goes by the parameters' roles, and asks the oracle."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import product
from math import prod
from typing import Any

from opconform.conformance.core.case import Case, geometry_parameters, valid_case_without_values
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.facts import spatial_axes
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep, leaves_alone, wide_amount
from opconform.oracle import DType, Op, Params, Shape
from opconform.oracle.parameters import REQUIRED, Parameter

_MOST_DRAWS, _MOST_USUAL, _MOST_SWEPT = 300, 24, 40_000
_LEAST_SIZES = (0, 2, 3, 4, 6, 9, 13, 21)  # to which short axes are grown in turn, until the parameters fit
_USUAL_WINDOWS = ((2, 2, 0), (3, 2, 1), (3, 1, 1), (3, 2, 0), (3, 3, 0), (5, 1, 2))  # size, stride and padding
_USUAL_FACTORS = (2, 0.5, 0, 1.3)  # of an output size to the input's, where 0 gives a size of 1


def ranks(op: Op) -> Sequence[int]:
    """The input ranks to draw from, the commonest first."""
    if op.rank is None:
        return 4, 4, 3, 5
    return (op.rank + 2,) * 3 + (op.rank + 1,) if op.axes[0] == "n" else (op.rank + 2,)


def params(draw: Draw, op: Op, dtype: DType, shape: list[int], style: ParamStyle) -> Params:
    """Valid parameters for the forward op. It may adjust `shape` to suit them."""
    for _ in range(_MOST_DRAWS):
        own = list(shape)
        drawn = (
            _usual_at(op, tuple(shape), draw.integer(0, 10**6)) if style == "usual" else _drawn(draw, op, own, style)
        )
        if (valid := fitted(op, tuple(own), drawn, dtype)) is not None:
            shape[:] = valid
            return drawn
    raise UsageError(f"{op.forward_op} has no valid case among {_MOST_DRAWS} drawn near the shape {shape}")


@lru_cache(maxsize=256)
def usual(op: Op, shape: Shape) -> Sequence[tuple[Shape, Params]]:
    """The calls that models make, and that kernels have fast paths for, each on a shape near this one."""
    return [(valid, each) for each in _usual_params(op, shape) if (valid := fitted(op, shape, each)) is not None]


def along(op: Op, shape: Shape, axis: int) -> tuple[Shape, Params] | None:
    """A plain call that changes this axis and no other, on a shape near this one; or None if there is none."""
    axes, plain = spatial_axes(op, len(shape)), _plain(op, shape)
    sized = [each for each in geometry_parameters(op) if each.kind == "per_axis" and each.role in ("window", "size")]
    if not sized or len(axes) != sized[0].length:
        return usual(op, shape)[0] if axis == len(shape) - 1 - op.channels_last else None
    if axis not in axes:
        return None
    n = _sizes(op, shape, sized[0])[axes.index(axis)]
    plain[sized[0].name][axes.index(axis)] = 2 if sized[0].role == "window" else 2 * n if n < 1000 else n // 2
    return fitted(op, (*shape[:axis], max(shape[axis], 2), *shape[axis + 1 :]), plain) or shape, plain


@cache
def sweep(op: Op) -> Sweep:
    """As many sizes, and values of each parameter, as keep it short."""
    rank = ranks(op)[0]
    for most in range(12, 0, -1):
        shape: list[Sequence[int]] = [range(1, most + 2) if k in spatial_axes(op, rank) else (2,) for k in range(rank)]
        shape[0] = (1,)
        if op.suited:
            shape[-1 if op.channels_last else 1] = range(1, 10)
        options = {each.name: _swept(each, most) for each in geometry_parameters(op)}
        entries = [entry for each in options.values() for entry in (each if isinstance(each, list) else [each])]
        if prod(map(len, [*shape, *entries])) <= _MOST_SWEPT:
            break
    return Sweep(shape, options)


def breaking(base: Case, constraint: str) -> Params:
    """Changes to a valid case's parameters that break a constraint, if no change to an integer would."""
    return {}


def fitted(op: Op, shape: Shape, params: Params, dtype: DType | None = None) -> Shape | None:
    """The nearest shape for which the parameters are valid, if one turns up."""

    def valid(sizes: Shape) -> Shape | None:
        sizes = op.suited(sizes, params) if op.suited else sizes
        return sizes if valid_case_without_values(op.forward_op, dtype or op.dtypes[0], sizes, params) else None

    axes = spatial_axes(op, len(shape))
    grown = (tuple(max(n, least) if k in axes else n for k, n in enumerate(shape)) for least in _LEAST_SIZES)
    found = next((each for each in map(valid, dict.fromkeys(grown)) if each is not None), None)
    for k in axes:  # an axis that had no need to grow goes back
        if found and len(axes) > 1 and not op.suited and found[k] != shape[k]:
            found = valid((*found[:k], shape[k], *found[k + 1 :])) or found
    return found


def _sizes(op: Op, shape: Sequence[int], parameter: Parameter) -> list[int]:
    """Of the axes that a parameter's entries are for."""
    sizes = [shape[axis] for axis in spatial_axes(op, len(shape))]
    if parameter.name == op.coordinates_operand:  # the number of points need not follow the input
        return [n if n < 7 else 3 + n % 4 for n in sizes]
    return ([1] * (parameter.length or 0) + sizes)[len(sizes) :]


def _plain(op: Op, shape: Sequence[int]) -> Params:
    """The parameters that change least."""
    plain: Params = {}
    for each in geometry_parameters(op):
        if each.role == "size" and each.length:
            plain[each.name] = [max(n, 1) for n in _sizes(op, shape, each)]
        elif each.default is REQUIRED or callable(each.default):
            plain[each.name] = [each.options[0]] * each.length if each.length else each.options[0]
        else:
            plain[each.name] = each.default_among(plain)
    return plain


def _usual_params(op: Op, shape: Shape) -> list[Params]:
    count = min(len(list(_usual_geometries(op, shape))) * len(_modes(op)), _MOST_USUAL)
    return [_usual_at(op, shape, number) for number in range(count)]


def _usual_at(op: Op, shape: Shape, number: int) -> Params:
    """The numbers go through the modes first, and pair each with every geometry in the end."""
    geometries, modes = list(_usual_geometries(op, shape)), _modes(op)
    turn, place = divmod(number, len(modes))
    return _plain(op, shape) | geometries[(turn + place) % len(geometries)] | modes[place]


@cache
def _modes(op: Op) -> list[Params]:
    modes = [each for each in geometry_parameters(op) if each.kind in ("flag", "choice")]
    names = [each.name for each in modes]
    return [dict(zip(names, values, strict=True)) for values in product(*(each.options for each in modes))]


def _usual_geometries(op: Op, shape: Shape) -> Iterator[Params]:
    by_role = {each.role: each for each in geometry_parameters(op) if each.holds_integers}
    if "window" in by_role:
        for window in _USUAL_WINDOWS:
            amounts = dict(zip(("window", "stride", "pad"), window, strict=True))
            yield {each.name: [amounts[role]] * (each.length or 1) for role, each in by_role.items() if role in amounts}
    elif (each := by_role.get("size")) and each.length:
        yield from ({each.name: [max(int(n * f), 1) for n in _sizes(op, shape, each)]} for f in _USUAL_FACTORS)
    else:
        for k in (1, 2, 3):
            ranged = [each for each in geometry_parameters(op) if each.holds_integers and each.values]
            values = [(each, each.values[k % len(each.values)]) for each in ranged]
            yield {each.name: [n] * each.length if each.length else n for each, n in values}


def _drawn(draw: Draw, op: Op, shape: list[int], style: ParamStyle) -> Params:
    drawn, axes = _plain(op, shape), spatial_axes(op, len(shape))
    extreme = style in ("wide", "vast")
    large = prod(shape) > 20_000
    alone = [
        extreme or (large and shape[axis] <= 2) or (style != "trap" and leaves_alone(draw, shape, shape[axis]))
        for axis in axes
    ]
    for each in geometry_parameters(op):
        if not each.options or (each.default is None and draw.chance(0.75)):
            continue
        if not each.length:
            drawn[each.name] = draw.choice(each.options)
        elif each.default is not REQUIRED and style != "trap" and draw.chance(0.3):
            drawn[each.name] = each.default_among(drawn)  # many kernels take only some of the parameters
        else:
            for k, n in enumerate(_sizes(op, shape, each)):
                if len(alone) != each.length or not alone[k]:
                    drawn[each.name][k] = _entry(draw, op, each, drawn, k, n)
    if extreme and axes:
        _widen(draw, op, shape, drawn, wide_amount(draw, style))
    return drawn


def _entry(draw: Draw, op: Op, parameter: Parameter, drawn: Params, k: int, n: int) -> int:
    entry: int = draw.choice(parameter.values)
    if parameter.role == "size" and (n > 8 or draw.chance(0.3)):
        return max(draw.choice((n // 2, n // 3 + 1, n - 1, n + 1, n + n // 3, 2 * n if n < 300 else n, entry)), 1)
    if parameter.role == "window" and n > 1000:
        return min(entry, 3)
    if parameter.role == "pad" and (window := op.parameter("window")) and draw.chance(0.9):
        return min(entry, int(drawn[window.name][k]) // 2)
    return entry


def _widen(draw: Draw, op: Op, shape: list[int], drawn: Params, amount: int) -> None:
    """One window, output size or input size becomes large."""
    axes = spatial_axes(op, len(shape))
    k = draw.integer(0, len(axes) - 1)
    by_role = {each.role: drawn[each.name] for each in geometry_parameters(op) if each.length == len(axes)}
    if "window" in by_role:
        shape[axes[k]], by_role["window"][k] = amount + draw.integer(0, 3), amount
        if "pad" in by_role and amount < 100 and draw.chance(0.5):
            by_role["pad"][k] = amount // 2
    elif "size" in by_role and (amount > 10_000 or draw.chance(0.5)):
        by_role["size"][k] = amount
    elif "size" in by_role:
        shape[axes[k]], by_role["size"][k] = amount, draw.integer(1, 3)


def _swept(parameter: Parameter, most: int) -> Any:
    options = parameter.options[: max(most - 2 * (parameter.role in ("pad", "dilation", "stride")), 2)]
    if parameter.default is None:
        return (None, *options[1:2])
    return [options] * parameter.length if parameter.length else parameter.options[:6]
