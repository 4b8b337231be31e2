"""Calls of attention. A pattern shapes each query's scores, through the first feature of the keys."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from math import inf, prod, sqrt
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.geometry import Geometry, with_size
from opconform.conformance.families.formula.cases.rows import BESIDE_BLOCKS
from opconform.conformance.generate.cases import Sweep
from opconform.conformance.generate.draw import Draw, Seeded
from opconform.conformance.generate.formulas import FormulaCases
from opconform.conformance.generate.patterns import Pattern, patterns_for
from opconform.conformance.generate.rows import Rows, along, row_maker
from opconform.conformance.generate.sizes import ParamStyle, wide_amount
from opconform.oracle import DTYPES, DType, Op, Params, Shape, Tensor

_HEAD_SIZES = (8, 16, 16, 24, 32, 40, 64, 64, 80, 128)
_SCALES = (1.0, 0.5, 0.125, 0.3, 2.0)
_OF_SCORES = (Pattern.LARGE, Pattern.LARGE_MEAN, Pattern.VERY_NEGATIVE, Pattern.LATE_PEAK, Pattern.SPIKES)
# The lengths of the queries and of the keys.
_LISTED = ((5, 5), (3, 9), (9, 3), (1, 70), (70, 1), (33, 33), (20, 67), (67, 20), (2, 259), (130, 130), (259, 2))
_MOST_SCORES = 30_000


class Call(NamedTuple):
    batch: Shape  # the last of which are the query's heads
    queries: int
    keys: int
    features: int
    value_features: int
    group: int = 1  # the query's heads for each of the key's
    masking: str = ""  # "causal", "bool", "float" or none
    scale: float | None = None


class AttentionCases(FormulaCases):
    RANKS = 4, 4, 4, 4, 4, 3, 2, 5
    BASES_TO_BREAK = 12  # since only a call with a mask can be given two

    def geometry(self, call: Call) -> Geometry:
        shared = (*call.batch[:-1], call.batch[-1] // call.group) if call.batch else ()
        shapes = {
            "query": (*call.batch, call.queries, call.features),
            "key": (*shared, call.keys, call.features),
            "value": (*shared, call.keys, call.value_features),
        }
        if call.masking in ("bool", "float"):
            shapes["attn_mask"] = (*call.batch, call.queries, call.keys)
        params = {"is_causal": call.masking == "causal", "scale": call.scale, "enable_gqa": call.group > 1}
        return Geometry(self.op, shapes, params, {"attn_mask": DTYPES["bool"]} if call.masking == "bool" else {})

    def call(self, shape: Sequence[int], params: Params) -> Geometry:
        """`params` may give the number of keys as `S`, which is otherwise 3."""
        masking = "causal" if params.get("is_causal") else ""
        return self.geometry(Call(tuple(shape[:-2]), shape[-2], params.get("S", 3), shape[-1], shape[-1], 1, masking))

    def drawn(self, draw: Draw, dtype: DType, shape: Sequence[int], style: ParamStyle) -> Geometry:
        *batch, queries, features = shape
        is_small = prod(shape) <= 200
        keys = queries if queries < 70 and draw.chance(0.4) else draw.integer(1, 9 if is_small else 3)
        if style == "usual" and is_small:
            features, keys = draw.choice(_HEAD_SIZES), draw.choice((queries, draw.choice(BESIDE_BLOCKS[:9])))
        elif style == "trap":
            batch, features = [min(n, 2) for n in batch], draw.choice((features, 8, 16))
            queries, keys = draw.choice(BESIDE_BLOCKS[:9]), draw.choice(BESIDE_BLOCKS[:13])
        elif style in ("wide", "vast"):
            keys = wide_amount(draw, style)
        group = draw.choice((2, 2, 3, 4)) if batch and batch[-1] and draw.chance(0.25) else 1
        if batch and batch[-1] % group:
            batch[-1], group = (batch[-1] * group, group) if style != "small" or prod(shape) < 30 else (batch[-1], 1)
        value_features = features if draw.chance(0.75) else draw.integer(1, 9)
        masking = draw.choice(("", "", "causal", "causal", "bool", "bool", "float"))
        scale = draw.choice(_SCALES) if draw.chance(0.3) else None
        call = Call(tuple(batch), queries, keys, features, value_features, group, masking, scale)
        return _broadcast_in_part(draw, self.geometry(call))

    def usual_calls(self, shape: Shape) -> list[Geometry]:
        *batch, queries, features = shape
        plain = Call((*(min(n, 2) for n in batch[:-1]), 4)[: len(batch)], queries, queries + 14, features, features)
        calls = [plain, plain._replace(masking="causal", keys=queries), plain._replace(masking="bool")]
        return [self.geometry(each) for each in (*calls, plain._replace(masking="float", group=2 if batch else 1))]

    def call_along(self, shape: Shape, axis: int) -> Geometry | None:
        return self.call(shape, {"S": 2}) if axis == len(shape) - 1 else None

    def consistent(self, old: Geometry, new: Geometry) -> Geometry:
        """A call that turns causal loses its mask."""
        return new.without_operand("attn_mask") if new.params["is_causal"] else new

    def sweep(self) -> Sweep:
        return Sweep([(1,), (1, 2), range(10), (1, 2, 8)], {"S": range(10), "is_causal": (False, True)})

    def params_breaking(self, base: Case, constraint: str) -> Params:
        return {"is_causal": True} if constraint == "C6" else {}

    def is_cheap(self, case: Case, style: ParamStyle) -> bool:
        scores = prod(case.output_shape[:-1]) * case.inputs["key"].shape[-2]
        return scores <= max(_MOST_SCORES, 2 * prod(case.shape)) or style == "vast"

    def edges(self, op: Op, dtype: DType) -> Iterator[tuple[Case, Pattern]]:
        calls: list[tuple[Call, Pattern]] = []
        sharp = cycle((Pattern.SPIKES, Pattern.ORDINARY, Pattern.LATE_PEAK))
        for (queries, keys), masking in product(
            _LISTED if dtype.size < 8 else _LISTED[:5], ("", "causal", "bool", "float")
        ):
            heads = 1 if queries * keys > 2000 else 2
            calls.append((Call((1, heads), queries, keys, 8, 8, 1, masking), next(sharp)))
        for pattern in dict.fromkeys(patterns_for(op, dtype)):
            calls += [(Call((2, 4), 3, 70, 8, 8), pattern), (Call((1, 6), 9, 5, 8, 8, 3, "bool"), pattern)]
        long = [Call((1, 3), 1, keys, 8, 8) for keys in (515, 1031, 4099)]
        calls += product(long, (Pattern.SPIKES, Pattern.LATE_PEAK, Pattern.SAME_SIGN))
        if dtype.size == 2:  # an output that is kept in half precision drifts over so many blocks
            calls += [(Call((1, 1), 1, 16_500, 1, 8), Pattern.SAME_SIGN)] * 3
        calls += [(Call((1, 2), 3, 5, size, size), Pattern.ORDINARY) for size in (1, 40, 64, 80, 128, 160, 256)]
        calls.append((Call((2, 4), 3, 5, 8, 16, 2, "float", 0.3), Pattern.ORDINARY))
        return ((case_without_values(op, dtype, self.geometry(call)), pattern) for call, pattern in calls)

    def values_of(self, case: Case, name: str, pattern: Pattern, draw: Seeded) -> Array:
        shape, features = case.inputs[name].shape, case.shape[-1]
        if name == "attn_mask":
            return _mask(case.inputs[name], draw)
        scale = abs(case.params["scale"] or 1 / sqrt(max(features, 1)))
        is_aimed = pattern in _OF_SCORES and features and name in ("query", "key")
        is_own = pattern in (Pattern.INTEGERS, Pattern.SAME_SIGN, Pattern.TIES) and name != "query"
        is_own |= pattern in (Pattern.SPECIALS, Pattern.EXTREMES, Pattern.TINY_SPREAD) and draw.chance(0.4)
        maker = row_maker(pattern if is_own else Pattern.ORDINARY)
        values = along(shape, [len(shape) - 2], maker, draw, case.dtype).copy()
        if name == "query":  # so that the scores are a few units apart, and many keys count
            values /= 2.0 ** round(np.log2(2 * scale * sqrt(max(features, 1))))
        if is_aimed and name == "query":
            values[..., 0] = 2.0 ** -round(np.log2(scale))
        elif is_aimed:
            values[..., 0] = along(shape[:-1], [len(shape) - 2], row_maker(pattern), draw, case.dtype)
        return values


def _mask(mask: Tensor, draw: Seeded) -> Array:
    """A float mask is a bias, or hides keys by -inf or by a large number, as models do."""
    axes = range(len(mask.shape))[-1:]
    kept = along(mask.shape, axes, Rows.kept, draw, mask.dtype)
    if mask.dtype.kind == "bool":
        return kept
    bias = along(mask.shape, axes, Rows.plain, draw, mask.dtype) * draw.choice((0, 1, 1))
    return np.where(kept, bias, draw.choice((-inf, -inf, -inf, mask.dtype.lowest, -1e4, -2)))


def _broadcast_in_part(draw: Draw, geometry: Geometry) -> Geometry:
    """Often gives the mask a size of 1 along some axes, or fewer axes. At times the batch shares its keys."""
    shapes = dict(geometry.shapes)
    if (mask := shapes.get("attn_mask")) and draw.chance(0.7):
        shared = (*(1 if draw.chance(0.5) else n for n in mask[:-1]), mask[-1])
        shapes["attn_mask"] = shared[-2:] if draw.chance(0.3) else shared
    if len(shapes["key"]) > 3 and draw.chance(0.06):
        shapes |= {name: with_size(shapes[name], 0, 1) for name in ("key", "value")}
    return geometry.with_shapes(shapes)
