"""Draws what a product's sums are finished with: zero points, scales and a fused activation."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import copysign, floor, inf, isfinite, log2, sqrt

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.generate.draw import Draw
from opconform.oracle import DType, Op, Params
from opconform.oracle.dtypes import f32
from opconform.oracle.parameters import REQUIRED

_ROLES = ("zero_point", "quantum")
_MOST_CHANNELS = 300  # that get a scale each
_SPREAD_OF_BYTES = 74  # the standard deviation of random ones
_ACTIVATIONS = ((0, 6), (0, inf), (-1, 1))  # all that LiteRT fuses


def plain_finish(op: Op) -> Params:
    """Returns the scales of 1 and the zero points of 0 that an op needs to be given."""
    required = [each for each in op.parameters if each.role in _ROLES and each.default is REQUIRED]
    return {each.name: int(each.role == "quantum") for each in required}


def finished(draw: Draw, geometry: Geometry, dtype: DType, channels: int, terms: int) -> Geometry:
    """Returns the call with a quantization if its dtype needs one, and at times with a clamp."""
    op, changes = geometry.op, Params()
    scale, zero_point = 1.0, 0
    if not dtype.inexact:
        name = op.tensors[1]
        second = draw.choice(op.signature.legal_dtypes[dtype][name])
        geometry = replace(geometry, dtypes={} if second is op.dtype_of(name, dtype) else {name: second})
        count = channels if 0 < channels <= _MOST_CHANNELS and draw.chance(0.6) else 1
        changes = _zero_points(draw, op, dtype, second, count) | _scales(draw, op, count, terms)
        scale, zero_point = changes.get("output_scale", 1.0), changes.get("output_zero_point", 0)
    if (clamp := op.parameter("clamp")) and draw.chance(0.25):
        ends = draw.choice(_ACTIVATIONS)
        changes[clamp.name] = list(ends) if dtype.inexact else [_stored(end / scale, zero_point, dtype) for end in ends]
    return geometry.with_params(changes)


def with_ties(calls: Iterable[Geometry]) -> Iterator[Geometry]:
    """Yields each quantized call as one that halves its sums, with symmetric operands and an odd output zero point."""
    for call in calls:
        scales, zeros = ([each for each in call.op.parameters if each.role == role] for role in _ROLES[::-1])
        if scales:
            changes: Params = {each.name: [0] if each.kind == "integers" else 0 for each in zeros}
            changes |= dict(zip((each.name for each in scales), (1.0, [0.5], 1.0), strict=True))
            yield call.with_params(changes | {zeros[-1].name: 1})


def for_channels(geometry: Geometry, channels: int) -> Geometry:
    """Returns the call with each per-channel list cut or repeated, to suit a number of output channels."""
    lists = {each.name: geometry.params[each.name] for each in geometry.op.parameters if each.role in _ROLES}
    per_channel = {name: given for name, given in lists.items() if isinstance(given, list) and len(given) > 1}
    count = max(channels, 1)
    return geometry.with_params(
        {name: (given * count)[:count] for name, given in per_channel.items() if len(given) != count}
    )


def breaking_finish(base: Case, constraint: str) -> Params:
    """Returns the change to a call's clamp, zero points or scales that breaks a constraint, if there is one."""
    named = {(each.role, each.kind): each.name for each in base.op.parameters}
    changes = {
        "C4": (("clamp", "reals"), [6, 0]),
        "Q1": (("zero_point", "integer"), 256),
        "Q2": (("quantum", "reals") if ("quantum", "reals") in named else ("zero_point", "integers"), [1] * 999),
        "Q3": (("quantum", "real"), 0.0),
    }
    key, value = changes.get(constraint, (("", ""), None))
    return {named[key]: value} if key in named else {}


def _zero_points(draw: Draw, op: Op, dtype: DType, second: DType, channels: int) -> Params:
    def near_the_middle(of: DType, reach: int) -> int:
        return int(of.lowest + 128 + draw.integer(-reach, reach))

    drawn: Params = {}
    for each in (each for each in op.parameters if each.role == "zero_point"):
        if each.kind == "integers":
            reach = draw.choice((0, 3, 40))
            drawn[each.name] = [near_the_middle(second, reach) for _ in range(draw.choice((1, channels)))]
        else:
            drawn[each.name] = draw.choice((0, int(dtype.lowest), *(near_the_middle(dtype, n) for n in (9, 60, 127))))
    return drawn


def _scales(draw: Draw, op: Op, channels: int, terms: int) -> Params:
    """Draws multipliers that suit bytes of any size, or else smaller ones. Powers of two give many ties."""
    names = [each.name for each in op.parameters if each.role == "quantum"]
    if not names:
        return {}
    whole_range = 45 / (sqrt(max(terms, 1)) * _SPREAD_OF_BYTES**2)
    multiplier = min(whole_range * 2 ** draw.choice((0, 0, 0, 3, 6, 8, 10, 11, 12)), 3)
    is_dyadic = draw.chance(0.3)

    def near(size: float) -> float:
        exponent = round(log2(size))
        return 2.0**exponent if is_dyadic else f32(2.0**exponent * draw.integer(700, 1400) / 1001)

    first, output = near(2.0 ** -draw.integer(3, 7)), near(2.0 ** -draw.integer(3, 6))
    second = [near(multiplier * output / first * draw.choice((0.5, 1, 1, 2))) for _ in range(channels)]
    return dict(zip(names, (first, second, output), strict=True))


def _stored(steps: float, zero_point: int, dtype: DType) -> int:
    rounded = copysign(floor(abs(steps) + 0.5), steps) if isfinite(steps) else steps
    return int(min(max(zero_point + rounded, dtype.lowest), dtype.largest))
