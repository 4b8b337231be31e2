"""Small resizes that show how a backend rounds."""

from opconform.conformance.families.resize.faults import nearest
from opconform.conformance.investigate.probes import Convention, Probe, Question, in_each_channel, probe_case
from opconform.oracle import BUILT_IN_OPS


def probes() -> list[Probe]:
    formulas = [each.id for each in nearest.FAULT_MODELS if each.applies(BUILT_IN_OPS["upsample_nearest2d"])]
    plain = probe_case("upsample_nearest2d", [1, 1, 20, 26], range(1, 98), output_size=[48, 22])
    exact = probe_case("upsample_nearest_exact2d", [1, 1, 40, 2], range(1, 81), output_size=[12, 41])
    sizes = {"input_shape": [1, 1, 1, 1], "output_size": [1, 4096]}
    long = probe_case("upsample_nearest_exact2d_backward", [1, 1, 1, 4096], [1], "float16", **sizes)
    floored = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return [
        Convention("nearest rounding", [plain], formulas, "floor, in float32"),
        Convention("nearest-exact rounding", [exact], formulas, "pixel centres, ties up, in float32"),
        Convention("float16 sums: upsampling", [long], ["sums-in-storage"], "float32 or wider"),
        Question(
            "ONNX Resize: 10 by a scale of 0.7",
            in_each_channel("onnx_resize", [[1] * 10], scales=[1, 1, 1, 0.7]),
            {" ".join("1" * 7): "7 long", " ".join("1" * 6): "6 long"},
        ),
        Question(
            "ONNX Resize: nearest, 14 to 46, on a boundary",
            in_each_channel("onnx_resize", [[0] * 7 + [1] * 7], sizes=[1, 46], axes=[2, 3], **floored),
            {" ".join("0" * 23 + "1" * 23): "as in exact arithmetic", " ".join("0" * 24 + "1" * 22): "just below"},
        ),
        Question(
            "ONNX Resize: integer results",
            in_each_channel("onnx_resize", [[0, 3]], "uint8", scales=[1, 1, 1, 2], mode="linear"),
            {"0 1 2 3": "rounded", "0 0 2 3": "truncated"},
        ),
    ]
