"""Other ways to the nearest index."""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import Predictor, by_plan, defined_by, defined_in
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.judge.answers import ExpectedResults
from opconform.oracle.axes import Axis
from opconform.oracle.dtypes import f32
from opconform.oracle.ops.tf.resize import tf_resize_nearest
from opconform.oracle.ops.torch.upsample import upsample_nearest_exact

_STEP, _FACTOR = "(1 / scale if scale else in / out)", "(scale if scale else out / in)"
_OF_PYTORCH = f"""
is-nearest-exact: this is nearest-exact, which samples pixel centres
    x = f32((o + 0.5) * step)
is-nearest: this is plain nearest, which samples pixel corners
    x = f32(o * step)
scale-in-double: the scale is computed in double
    x = (o + centre) * {_STEP}
    x = f32((o + centre) * {_STEP})
    x = (o + centre) * step
reciprocal-in-double: the scale is 1 / (out / in), in double, as in OpenCV's INTER_NEAREST
    x = (o + centre) * (1 / {_FACTOR})
    x = (o + centre) * (1 / (out / in))
scale-in-half: the scale is held in float16 or bfloat16
    step = f16({_STEP})
    step = bf16({_STEP})
index-exact: the index is computed in exact arithmetic, not in float32
    x = (o + centre) / scale if scale else (o + centre) * in // out
scale-inverted-twice: the position is divided by out / in, which rounds otherwise than multiplying by in / out
    x = f32((o + centre) / f32({_FACTOR}))
    x = f32(f32((o + centre) / f32({_FACTOR})) - centre) + centre * (1 + 2e-6)
    step = f32(1 / f32({_FACTOR}))
multiplies-first: the position is multiplied by the input size first, and then divided by the output size
    x = x if sum(scale) else f32(f32((o + centre) * in) / out)
    x = x if sum(scale) else f32(f32((o + centre) * in) * f32(1 / out))
scale-by-reciprocal: the scale is the input size times the rounded reciprocal of the output size
    step = step if scale else f32(in * f32(1 / out))
half-pixel-shifted: half a pixel is subtracted and added back, which rounds twice more
    x = f32(max(f32(x - centre), 0) + centre)
    x = f32(max(f32((o + centre) * step - centre), 0) + centre)
size-shortcut: a shortcut for equal or doubled sizes ignores the given scale
    x = o * in // out if out == in or out == 2 * in else x
    x = o if out == in else x
rounds-to-nearest: the position is rounded, not floored
    x = x + 0.5
    x = round(x)
rounds-up: the position is rounded up, not floored
    x = ceil(x)
ties-round-down: half-pixel ties round down, as in ONNX's default and WebNN
    x = ceil(f32((o + 0.5) * step)) - 1
aligns-corners: corners are aligned: the scale is (in - 1) / (out - 1)
    x = f32(o * f32((in - 1) / max(out - 1, 1)))
    x = f32(o * f32((in - 1) / max(out - 1, 1))) + 0.5
integer-factor: the scale is taken to be a whole number
    x = o // max(out // in, 1)
    x = o // ceil(out / in)
scale-upside-down: the scale is upside down
    step = f32({_FACTOR})
"""
_OF_TENSORFLOW = """
corners-floored: with aligned corners, the position is floored, not rounded
    i = min(floor(x), in - 1)
corners-ties-even: with aligned corners, a tie rounds to even, not up
    x = round(x) if align_corners else x
position-rounded: without aligned corners, the position is rounded, not floored
    x = x if align_corners else x + 0.5
    x = x if align_corners else round(x)
    x = x if align_corners else (o + centre) * in / out + 0.5
position-in-double: the position is computed in double, not in float32
    x = (o + centre) * ((in - align_corners) / max(out - align_corners, 1))
step-in-fixed-point: the step is rounded up to 16 bits of fraction
    x = o * (in * 65536 // out + 1) // 65536
"""


def _inverted(first_output: Callable[[float, float], float]) -> Predictor:
    """Models a backward that finds each input's outputs by a formula of its own, from `i * factor` and the centre."""

    def changed(case: Case, axis: Axis, scale: float | None) -> Axis:
        factor, centre = f32(scale or axis.length / axis.size), 0.5 * (case.op.definition is upsample_nearest_exact)
        starts = [math.ceil(first_output(i * factor, centre)) for i in range(axis.size + 1)]
        return axis._replace(reads=lambda o: [i] if 0 <= (i := bisect_right(starts, o) - 1) < axis.size else [])

    def predict(case: Case) -> ExpectedResults | None:
        along = zip(case.base.axes[2:], case.params["scales"] or [None] * 3, strict=False)
        return by_plan(case, replace(case.base, axes=[*case.base.axes[:2], *(changed(case, *each) for each in along)]))

    return predict


FAULT_MODELS = Table()
FAULT_MODELS.add_rules(defined_in("torch.upsample"), _OF_PYTORCH)
FAULT_MODELS.add(
    "not-the-transpose",
    "the backward is not the forward's transpose: it inverts the index formula, which rounds another way",
    _inverted(lambda x, centre: f32(f32(x) - centre)),
    _inverted(lambda x, centre: f32(x - centre)),
    _inverted(lambda x, centre: math.floor(f32(x))),
    applies=defined_in("torch.upsample", backward=True),
)
FAULT_MODELS.add_rules(defined_by(tf_resize_nearest), _OF_TENSORFLOW)
