"""Other ways to the nearest index."""

import math
from bisect import bisect_right
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, Predictor, as_defined_by, defined_in, remaps
from opconform.oracle import DTYPES, DType
from opconform.oracle.axes import Axis
from opconform.oracle.dtypes import f32
from opconform.oracle.ops.torch.upsample import upsample_nearest, upsample_nearest_exact


class Resize(NamedTuple):
    inputs: int
    outputs: int
    scale: float | None
    centre: float

    @property
    def step(self) -> float:
        """In double."""
        return 1 / self.scale if self.scale else self.inputs / self.outputs

    @property
    def factor(self) -> float:
        return f32(self.scale or self.outputs / self.inputs)


def _resize(case: Case, k: int, axis: Axis) -> Resize:
    return Resize(
        axis.size,
        axis.length,
        (case.params["scales"] or [None] * 3)[k],
        0.5 * (case.op.definition is upsample_nearest_exact),
    )


def _at(position: Callable[[Resize, int], float]) -> Predictor:
    def reads(case: Case, k: int, axis: Axis) -> Callable[[int], list[int]]:
        r = _resize(case, k, axis)
        return lambda o: [min(max(math.floor(position(r, o)), 0), r.inputs - 1)]

    return remaps(reads)


def _inverted(first: Callable[[Resize, int], float]) -> Predictor:
    """A backward that finds each input's outputs by a formula of its own."""

    def reads(case: Case, k: int, axis: Axis) -> Callable[[int], list[int]]:
        r = _resize(case, k, axis)
        starts = [math.ceil(first(r, i)) for i in range(r.inputs + 1)]
        return lambda o: [bisect_right(starts, o) - 1]

    return remaps(reads)


def _unscaled(predict: Predictor) -> Predictor:
    """For a formula that has no place for a given scale. Ignoring one is another rule."""
    return lambda case: None if case.params["scales"] else predict(case)


def _exactly(r: Resize, o: int) -> int:
    return (2 * o + int(2 * r.centre)) * r.inputs // (2 * r.outputs) if not r.scale else int((o + r.centre) / r.scale)


def _with_narrow_step(dtype: DType, r: Resize, o: int) -> float:
    return f32((o + r.centre) * dtype.decode(dtype.encode(r.step)))


def _shortcuts(*factors: int) -> Predictor:
    def position(r: Resize, o: int) -> float:
        whole = r.outputs in [factor * r.inputs for factor in factors]
        return o * r.inputs // r.outputs if whole else f32((o + r.centre) * f32(r.step))

    return _at(position)


def _shifted(first_rounding: Callable[[float], float]) -> Predictor:
    return _at(lambda r, o: f32(max(f32(first_rounding((o + r.centre) * f32(r.step)) - r.centre), 0) + r.centre))


def _rule(id: str, description: str, *variants: Predictor) -> FaultModel:
    return FaultModel(id, description, variants, defined_in("torch.upsample"))


FAULT_MODELS = [
    _rule(
        "is-nearest-exact",
        "this is nearest-exact, which samples pixel centres",
        as_defined_by(upsample_nearest_exact),
    ),
    _rule(
        "is-nearest",
        "this is plain nearest, which samples pixel corners",
        as_defined_by(upsample_nearest),
    ),
    _rule(
        "scale-in-double",
        "the scale is computed in double",
        _at(lambda r, o: (o + r.centre) * r.step),
        _at(lambda r, o: f32((o + r.centre) * r.step)),
        _at(lambda r, o: (o + r.centre) * f32(r.step)),
    ),
    _rule(
        "reciprocal-in-double",
        "the scale is 1 / (out / in), in double, as in OpenCV's INTER_NEAREST",
        _at(lambda r, o: (o + r.centre) * (1 / (r.scale or r.outputs / r.inputs))),
        _at(lambda r, o: (o + r.centre) * (1 / (r.outputs / r.inputs))),
    ),
    _rule(
        "scale-in-half",
        "the scale is held in float16 or bfloat16",
        *(_at(partial(_with_narrow_step, DTYPES[name])) for name in ("float16", "bfloat16")),
    ),
    _rule("index-exact", "the index is computed in exact arithmetic, not in float32", _at(_exactly)),
    _rule(
        "scale-inverted-twice",
        "the position is divided by out / in, which rounds otherwise than multiplying by in / out",
        _at(lambda r, o: f32((o + r.centre) / r.factor)),
        _at(lambda r, o: f32(f32((o + r.centre) / r.factor) - r.centre) + r.centre * (1 + 2e-6)),
        _at(lambda r, o: f32((o + r.centre) * f32(1 / r.factor))),
    ),
    _rule(
        "multiplies-first",
        "the position is multiplied by the input size first, and then divided by the output size",
        _unscaled(_at(lambda r, o: f32(f32((o + r.centre) * r.inputs) / r.outputs))),
        _unscaled(_at(lambda r, o: f32(f32((o + r.centre) * r.inputs) * f32(1 / r.outputs)))),
    ),
    _rule(
        "scale-by-reciprocal",
        "the scale is the input size times the rounded reciprocal of the output size",
        _unscaled(_at(lambda r, o: f32((o + r.centre) * f32(r.inputs * f32(1 / r.outputs))))),
    ),
    _rule(
        "half-pixel-shifted",
        "half a pixel is subtracted and added back, which rounds twice more",
        _shifted(f32),
        _shifted(float),
    ),
    _rule(
        "size-shortcut",
        "a shortcut for equal or doubled sizes ignores the given scale",
        _shortcuts(1, 2),
        _shortcuts(1),
    ),
    _rule(
        "rounds-to-nearest",
        "the position is rounded, not floored",
        _at(lambda r, o: f32((o + r.centre) * f32(r.step)) + 0.5),
        _at(lambda r, o: round(f32((o + r.centre) * f32(r.step)))),
    ),
    _rule(
        "rounds-up",
        "the position is rounded up, not floored",
        _at(lambda r, o: math.ceil(f32((o + r.centre) * f32(r.step)))),
    ),
    _rule(
        "ties-round-down",
        "half-pixel ties round down, as in ONNX's default and WebNN",
        _at(lambda r, o: math.ceil(f32((o + 0.5) * f32(r.step))) - 1),
    ),
    _rule(
        "aligns-corners",
        "corners are aligned: the scale is (in - 1) / (out - 1)",
        _at(lambda r, o: f32(o * f32((r.inputs - 1) / max(r.outputs - 1, 1)))),
        _at(lambda r, o: f32(o * f32((r.inputs - 1) / max(r.outputs - 1, 1))) + 0.5),
    ),
    _rule(
        "integer-factor",
        "the scale is taken to be a whole number",
        _at(lambda r, o: o // max(r.outputs // r.inputs, 1)),
        _at(lambda r, o: o // -(-r.outputs // r.inputs)),
    ),
    _rule("scale-upside-down", "the scale is upside down", _at(lambda r, o: f32((o + r.centre) * r.factor))),
    FaultModel(
        "not-the-transpose",
        "the backward is not the forward's transpose: it inverts the index formula, which rounds another way",
        [
            _inverted(lambda r, i: f32(f32(i * r.factor) - r.centre)),
            _inverted(lambda r, i: f32(i * r.factor - r.centre)),
            _inverted(lambda r, i: math.floor(f32(i * r.factor))),
        ],
        defined_in("torch.upsample", backward=True),
    ),
]
