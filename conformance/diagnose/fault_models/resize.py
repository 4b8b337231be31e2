"""Faults of ONNX's and TensorFlow's resizes that no other value of a mode would give."""

import math
from collections.abc import Callable

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import (
    FaultModel,
    Predictor,
    by_plan,
    misreads,
    plan_with,
    remaps,
)
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle import Op
from opconform.oracle.axes import Axis
from opconform.oracle.dtypes import f32


def _at(position: Callable[[float], float], only_corners: bool | None = None, in_double: bool = False) -> Predictor:
    """Of TensorFlow's op: `position` rounds the coordinate."""

    def reads(case: Case, k: int, axis: Axis) -> Callable[[int], list[int]]:
        corners, centre = case.params["align_corners"], 0.5 * case.params["half_pixel_centers"]
        if only_corners not in (None, corners):
            return lambda o: list(axis.reads(o))
        rounded: Callable[[float], float] = float if in_double else f32
        step = rounded((axis.size - corners) / (axis.length - corners)) if axis.length > corners else 0
        shift = 0.5 * corners * in_double
        return lambda o: [min(max(int(position(rounded((o + centre) * step) + shift)), 0), axis.size - 1)]

    return remaps(reads)


def _scale_from_sizes(case: Case) -> ExpectedResults | None:
    if not case.params["scales"] and case.params["keep_aspect_ratio_policy"] == "stretch":
        return None
    axes = case.params["axes"]
    sizes = [case.result_shape[axis] for axis in axes or range(len(case.shape))]
    return by_plan(
        case, plan_with(case, case.params | {"scales": None, "sizes": sizes, "keep_aspect_ratio_policy": "stretch"})
    )


def _size_rounded(rounded: Callable[[float], int]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        olds = [case.shape[axis] for axis in case.params["axes"] or range(len(case.shape))]
        sizes = [rounded(f32(n * scale)) for n, scale in zip(olds, case.params["scales"] or (), strict=False)]
        return by_plan(case, plan_with(case, case.params | {"scales": None, "sizes": sizes})) if sizes else None

    return predict


def _of_tensorflow(op: Op) -> bool:
    return (op.dialect, op.family, op.weighs) == ("tf", "resize", False)


def _of_onnx(op: Op) -> bool:
    return (op.dialect, op.family) == ("onnx", "resize")


FAULT_MODELS = [
    FaultModel(
        "corners-floored",
        "with aligned corners, the position is floored, not rounded",
        [_at(math.floor, True)],
        _of_tensorflow,
    ),
    FaultModel(
        "corners-ties-even", "with aligned corners, a tie rounds to even, not up", [_at(round, True)], _of_tensorflow
    ),
    FaultModel(
        "position-rounded",
        "without aligned corners, the position is rounded, not floored",
        [_at(lambda x: x + 0.5, False), _at(round, False)],
        _of_tensorflow,
    ),
    FaultModel(
        "position-in-double",
        "the position is computed in double, not in float32",
        [_at(math.floor, None, True)],
        _of_tensorflow,
    ),
    FaultModel(
        "scale-from-sizes",
        "the scale is derived from the sizes, and the given one only sets those",
        [_scale_from_sizes],
        _of_onnx,
    ),
    FaultModel(
        "size-not-floored",
        "the output's size is rounded to the nearest, or up, and not down",
        [_size_rounded(lambda x: int(x + 0.5)), _size_rounded(math.ceil)],
        _of_onnx,
    ),
    FaultModel(
        "extrapolation-value-ignored",
        "a sample outside the input gives 0, not extrapolation_value",
        misreads(lambda params: {"extrapolation_value": 0})[:1],
        _of_onnx,
    ),
]
