"""Where a specification is silent, any reading is right. These probes find out which one a backend takes."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import case_of
from opconform.conformance.judge.verdict import Trial
from opconform.oracle import BUILT_IN_OPS

nan = float("nan")


class Question(NamedTuple):
    topic: str
    cases: Sequence[Case]  # one for each of a kernel's likely paths
    answers: Mapping[str, str]  # by what `_seen` gives
    result: int = 0

    def answer(self, trial: Trial) -> str:
        results = list(trial.outcome.results.values())
        if len(results) <= self.result:
            return "no indices" if results else trial.verdict.kind or "unsupported"
        seen = _seen(trial.case, to_numpy(results[self.result]), bool(self.result))
        return self.answers.get(seen[0], f"gives {seen[0]}") if len(set(seen)) == 1 else "varies"


def _seen(case: Case, result: Any, indices: bool) -> list[str]:
    """What each channel holds. Every channel of a probe has the same input."""
    planes = np.moveaxis(result[0], -1, 0) if case.op.channels_last else result[0]
    planes = planes % case.shape[-1] if indices else planes
    return [" ".join(f"{x:g}" for x in plane.ravel().tolist()) for plane in planes]


def _calls(op: str, rows: Sequence[Sequence[float]], dtype: str = "float32", /, **params: Any) -> list[Case]:
    """With one channel, and with enough of them for a vector loop."""
    images = [np.tile(np.array(rows, dtype), (1, channels, 1, 1)) for channels in (1, 19)]
    images = [np.moveaxis(each, 1, -1).copy() if BUILT_IN_OPS[op].channels_last else each for each in images]
    return [case_of(BUILT_IN_OPS[op], [each], params) for each in images]


@cache
def questions() -> list[Question]:
    nans, zeros = [[nan, 1, 2], [1, nan, 2], [1, 2, nan]], [[0.0, -0.0, -1], [-0.0, 0.0, -1]]
    of_nan = {
        "nan nan nan": "NaN wins",
        "2 2 2": "NaN is ignored",
        "nan 2 2": "NaN wins only as the first tap",
        "2 2 nan": "NaN is replaced by whatever follows it",
    }
    of_zeros = {"0 -0": "the first wins", "-0 0": "the last wins", "0 0": "+0 wins", "-0 -0": "-0 wins"}
    in_onnx, in_tf = {"kernel_shape": [1, 3]}, {"ksize": [1, 3], "strides": [1, 1], "padding": "VALID"}
    floored = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    mirrored = {"mode": "nearest", "padding_mode": "reflection"}
    overhanging = {"kernel_shape": [1, 2], "strides": [1, 2], "ceil_mode": True, "count_include_pad": True}
    return [
        Question("ONNX MaxPool: NaN", _calls("onnx_max_pool", nans, **in_onnx), of_nan),
        Question("ONNX MaxPool: +0 and -0", _calls("onnx_max_pool", zeros, **in_onnx), of_zeros),
        Question(
            "ONNX MaxPool: index of a tie",
            _calls("onnx_max_pool", [[5, 5, 1], [1, 5, 5]], strides=[1, 2], **in_onnx),
            {"0 1": "the first", "1 2": "the last"},
            result=1,
        ),
        Question(
            "ONNX AveragePool: what ceil_mode adds",
            _calls("onnx_average_pool", [[2, 4, 6]], **overhanging),
            {"3 6": "not counted", "3 3": "counted with the padding"},
        ),
        Question(
            "ONNX Resize: 10 by a scale of 0.7",
            _calls("onnx_resize", [[1] * 10], scales=[1, 1, 1, 0.7]),
            {" ".join("1" * 7): "7 long", " ".join("1" * 6): "6 long"},
        ),
        Question(
            "ONNX Resize: nearest, 14 to 46, on a boundary",
            _calls("onnx_resize", [[0] * 7 + [1] * 7], sizes=[1, 46], axes=[2, 3], **floored),
            {
                " ".join("0" * n + "1" * (46 - n)): said
                for n, said in ((23, "as in exact arithmetic"), (24, "just below"))
            },
        ),
        Question(
            "ONNX Resize: integer results",
            _calls("onnx_resize", [[0, 3]], "uint8", scales=[1, 1, 1, 2], mode="linear"),
            {"0 1 2 3": "rounded", "0 0 2 3": "truncated"},
        ),
        Question(
            "ONNX GridSample: nearest, a reflected tie",
            [
                case_of(
                    BUILT_IN_OPS["onnx_grid_sample"],
                    [np.array([[[[0, 1, 2, 3]]]], "f"), np.array([[[[1.5, 0]]]], "f")],
                    mirrored,
                )
            ],
            {"2": "reflected first", "3": "rounded first"},
        ),
        Question("TensorFlow max pool: NaN", _calls("tf_max_pool", nans, **in_tf), of_nan),
        Question("TensorFlow max pool: +0 and -0", _calls("tf_max_pool", zeros, **in_tf), of_zeros),
    ]
