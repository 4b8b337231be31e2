"""Small pools that show how a backend treats NaN, ties and indices."""

from collections.abc import Sequence
from math import inf, nan

from opconform.conformance.core.case import Case
from opconform.conformance.families.pool.faults import FAULT_MODELS
from opconform.conformance.generate.variations import in_layout
from opconform.conformance.investigate.probes import Convention, Probe, Question, in_each_channel, probe_case

_NAN = ("first-nan-wins", "nan-only-first", "nan-ignored", "nan-overwritten")
_TIES = ("plus-zero-wins", "last-tie-wins", "any-zero-wins")
_LOWEST = ("starts-at-lowest-finite", "index-starts-at-zero", "index-starts-at-minus-one")
_FLUSHING = ("subnormals-flushed", "compares-flushed")


def probes() -> list[Probe]:
    nans = [nan, 1, 2], [1, nan, 2], [1, 2, nan]
    zeros, lowest = ([0.0, -0.0, -1], [-0.0, 0.0, -1]), [-inf, -inf]
    frames = [each.id for each in FAULT_MODELS if each.about_indices]
    scrambled = probe_case("max_pool2d", [2, 3, 4, 6], [n * 37 % 97 for n in range(1, 98)], kernel_size=2)
    in_onnx, in_tf = {"kernel_shape": [1, 3]}, {"ksize": [1, 3], "strides": [1, 1], "padding": "VALID"}
    overhanging = {"kernel_shape": [1, 2], "strides": [1, 2], "ceil_mode": True, "count_include_pad": True}
    of_nan = {"nan nan nan": "NaN wins", "2 2 2": "NaN is ignored", "nan 2 2": "NaN wins only as the first tap"}
    of_nan["2 2 nan"] = "NaN is replaced by whatever follows it"
    of_zeros = {"0 -0": "the first wins", "-0 0": "the last wins", "0 0": "+0 wins", "-0 -0": "-0 wins"}
    ties = in_each_channel("onnx_max_pool", [[5, 5, 1], [1, 5, 5]], strides=[1, 2], **in_onnx)
    return [
        Convention(
            "NaN in a window", _rows(*nans, [nan, 1, nan], [nan] * 3), _NAN, "NaN wins; the last of several", "NaN wins"
        ),
        Convention("ties", _rows([0.0, -0.0, -0.0], [-0.0, 0.0, -1], [5, 5, 1], [1, 5, 5]), _TIES, "the first wins"),
        Convention(
            "all -inf windows", _rows(lowest, lowest, [1, 2], *[lowest] * 20), _LOWEST, "-inf, at the first tap", "-inf"
        ),
        Convention("subnormals in a window", _rows([1e-45, 3e-45], [-3e-45, -1e-45]), _FLUSHING, "kept"),
        Convention("index frame", [scrambled], frames, "within one plane", "no indices", native=True),
        Question("ONNX MaxPool: NaN", in_each_channel("onnx_max_pool", nans, **in_onnx), of_nan),
        Question("ONNX MaxPool: +0 and -0", in_each_channel("onnx_max_pool", zeros, **in_onnx), of_zeros),
        Question("ONNX MaxPool: index of a tie", ties, {"0 1": "the first", "1 2": "the last"}, result=1),
        Question(
            "ONNX AveragePool: what ceil_mode adds",
            in_each_channel("onnx_average_pool", [[2, 4, 6]], **overhanging),
            {"3 6": "not counted", "3 3": "counted with the padding"},
        ),
        Question("TensorFlow max pool: NaN", in_each_channel("tf_max_pool", nans, **in_tf), of_nan),
        Question("TensorFlow max pool: +0 and -0", in_each_channel("tf_max_pool", zeros, **in_tf), of_zeros),
    ]


def _rows(*rows: Sequence[float]) -> list[Case]:
    """Returns a pool with each row as a window, and the same values under the windows that have fast paths."""
    values, width = [x for row in rows for x in row], len(rows[0])
    windows = [
        {"kernel_size": k, "stride": s, "padding": p} for k, s, p in ((2, 2, 0), (2, 1, 0), (3, 2, 1), (3, 1, 1))
    ]
    large = [probe_case("max_pool2d", [8, 8, 9, 9], values, kernel_size=2)]  # another library may take this one over
    large += [probe_case("max_pool2d", [1, 9, 2 * width + 1, 6 * width], values, **each) for each in windows]
    return [
        probe_case("max_pool2d", [1, 1, len(rows), width], values, kernel_size=[1, width]),
        *large,
        *(in_layout(case, "channels_last") for case in large),
        *(probe_case("max_pool2d", [1, 1, 2, 2], values[:4], **each) for each in windows),
    ]
