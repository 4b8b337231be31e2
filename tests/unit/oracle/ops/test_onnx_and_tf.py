"""ONNX's and LiteRT's ops: their worked examples, what they leave open, and their translations."""

import json
import math
import shutil
import subprocess

import numpy as np
import pytest
from support.cases import verdict_on

from opconform import InvalidCase, evaluate
from opconform.conformance.core.comparison import Likeness, likeness
from opconform.conformance.core.interop import case_of
from opconform.conformance.formats.respelling import respelt
from opconform.oracle import OPS

nan, inf = math.nan, math.inf
TRANSFORMATION = "coordinate_transformation_mode"
PAIR = {"ksize": [1, 2], "strides": [1, 1], "padding": "VALID"}


def row(op, values, dtype="float32"):
    """As one row of an image with one channel, in the op's own layout."""
    return np.array(values, dtype).reshape((1, 1, -1, 1) if op.startswith("tf") else (1, 1, -1))


@pytest.mark.parametrize(
    ("op", "dtype", "values", "params", "result"),
    [
        ("onnx_max_pool", "f", [1, 3, 2], {"kernel_shape": [2], "auto_pad": "SAME_UPPER"}, [3, 3, 2]),
        ("onnx_max_pool", "f", [1, 3, 2], {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}, [1, 3, 3]),
        ("onnx_max_pool", "f", [1, 3, 2], {"kernel_shape": [2], "pads": [0, 1], "strides": [2]}, [3, 2]),
        ("onnx_average_pool", "f", [2, 4, 6], {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}, [2, 3, 5]),
        ("onnx_average_pool", "f", [2, 4, 6], {"kernel_shape": [2], "pads": [1, 0], "count_include_pad": 1}, [1, 3, 5]),
        ("onnx_global_average_pool", "f", [2, 4, 9], {}, [5]),
        ("onnx_resize", "f", [0, 4], {"scales": [1, 1, 2]}, [0, 0, 4, 4]),
        ("onnx_resize", "f", [0, 4], {"scales": [1, 1, 2], "mode": "linear"}, [0, 1, 3, 4]),
        ("onnx_resize", "f", [1, 2, 3, 4], {"sizes": [2], "axes": [-1]}, [1, 3]),
        ("onnx_resize", "f", [1, 2, 3, 4], {"sizes": [2], "axes": [-1], "nearest_mode": "round_prefer_ceil"}, [2, 4]),
        ("onnx_resize", "f", [0, 4], {"sizes": [1, 1, 1], "mode": "linear", TRANSFORMATION: "pytorch_half_pixel"}, [0]),
        ("onnx_pad", "f", [1, 2, 3], {"pads": [-1, 2], "axes": [2], "mode": "wrap"}, [2, 3, 2, 3]),
        ("tf_max_pool", "b", [1, 9, 2], PAIR | {"padding": "SAME", "clamp": [3, 6]}, [6, 6, 3]),
        ("tf_avg_pool", "b", [-1, -2, 1, 2], PAIR, [-2, -1, 2]),
        ("tf_resize_nearest", "B", [1, 2, 3], {"size": [1, 2]}, [1, 2]),
        ("tf_resize_nearest", "B", [1, 2, 3], {"size": [1, 2], "align_corners": True}, [1, 3]),
        ("tf_resize_bilinear", "f", [0, 4], {"size": [1, 4]}, [0, 2, 4, 4]),
        ("tf_resize_bilinear", "b", [0, -2], {"size": [1, 4], "half_pixel_centers": True}, [0, -1, -2, -2]),
        (
            "tf_mirror_pad",
            "h",
            [1, 2],
            {"paddings": [[0, 0], [0, 0], [2, 1], [0, 0]], "mode": "SYMMETRIC"},
            [2, 1, 1, 2, 2],
        ),
    ],
)
def test_worked_examples(op, dtype, values, params, result):
    got = evaluate(op, row(op, values, dtype), **params)
    assert (got[0] if isinstance(got, tuple) else got).ravel().tolist() == result


@pytest.mark.parametrize(
    ("op", "dtype", "values", "params", "right", "wrong"),
    [
        ("onnx_max_pool", "f", [nan, 1], {"kernel_shape": [2]}, [[nan], [1], [-inf]], [[0], [inf]]),
        ("onnx_max_pool", "f", [0.0, -0.0], {"kernel_shape": [2]}, [[0.0], [-0.0]], [[1e-45]]),
        ("onnx_max_pool", "f", [-inf, -inf], {"kernel_shape": [2]}, [[-inf]], [[-3.4028235e38]]),
        ("tf_max_pool", "f", [-inf, -inf], PAIR, [[-inf], [-3.4028235e38]], [[0]]),
        ("tf_avg_pool", "b", [1, 2], PAIR, [[2]], [[1]]),
        ("tf_avg_pool", "f", [nan, 2], PAIR | {"clamp": [0, 6]}, [[nan], [0], [6]], [[2]]),
        ("tf_avg_pool", "f", [7, 9], PAIR | {"clamp": [0, 6]}, [[6]], [[8], [0], [5.9999995]]),
        ("onnx_resize", "f", [1] * 10, {"scales": [1, 1, 0.7]}, [[1] * 6, [1] * 7], [[1] * 8]),
        (
            "onnx_resize",
            "B",
            [0, 3],
            {"scales": [1, 1, 2], "mode": "linear"},
            [[0, 1, 2, 3], [0, 0, 2, 3]],
            [[0, 1, 3, 3]],
        ),
        ("onnx_resize", "f", [1, 2], {"sizes": [1, 1, 1]}, [[1]], [[2]]),
        (
            "onnx_resize",
            "f",
            [0] * 7 + [1] * 7,
            {"sizes": [1, 1, 46], TRANSFORMATION: "asymmetric", "nearest_mode": "floor"},
            [[0] * 23 + [1] * 23, [0] * 24 + [1] * 22],
            [[0] * 22 + [1] * 24, [0] * 25 + [1] * 21],
        ),
        (
            "onnx_resize",
            "f",
            [1, 2],
            {"sizes": [3], "axes": [2], "roi": [0, 2], TRANSFORMATION: "tf_crop_and_resize", "extrapolation_value": 9},
            [[1, 2, 9]],
            [[1, 2, 2], [1, 9, 9], [9, 2, 9]],
        ),
        (
            "onnx_average_pool",
            "f",
            [2, 4, 6],
            {"kernel_shape": [2], "strides": [2], "ceil_mode": 1, "count_include_pad": 1},
            [[3, 6], [3, 3]],
            [[3, 4], [3]],
        ),
    ],
)
def test_each_reading_is_accepted_and_nothing_else(op, dtype, values, params, right, wrong):
    for result in [*right, *wrong]:
        state = verdict_on(op, row(op, values, dtype), result=row(op, result, dtype), **params)
        assert (state == "failed") == any(result is each for each in wrong), result


@pytest.mark.parametrize(
    ("op", "params", "constraint"),
    [
        ("onnx_resize", {}, "C1"),
        ("onnx_resize", {"scales": [1, 1, 2], "antialias": 1}, "C6"),
        ("onnx_max_pool", {"kernel_shape": [2], "pads": [1, 0], "auto_pad": "VALID"}, "C6"),
        ("tf_resize_nearest", {"size": [1, 1], "align_corners": True, "half_pixel_centers": True}, "C4"),
        ("tf_max_pool", PAIR | {"clamp": [1, 0]}, "C4"),
    ],
)
def test_a_refusal_names_its_constraint(op, params, constraint):
    with pytest.raises(InvalidCase, match=constraint):
        evaluate(op, row(op, [1, 2]), **params)


def image(op, height, width, **params):
    return case_of(OPS[op], [np.zeros((1, height, width, 4) if op[:2] == "tf" else (1, 4, height, width), "f")], params)


@pytest.mark.parametrize(("size", "alike"), [(7, Likeness.SAME), (8, Likeness.DIFFERENT)])
def test_same_is_explicit_padding_only_at_some_sizes(size, alike):
    explicit = image("max_pool2d", size, size, kernel_size=3, stride=2, padding=1)
    assert likeness(explicit, image("tf_max_pool", size, size, ksize=3, strides=2, padding="SAME")) is alike


@pytest.mark.parametrize(
    ("op", "params", "dialect", "theirs"),
    [
        ("upsample_bilinear2d", {"output_size": [9, 11]}, "onnx", {"mode": "linear", TRANSFORMATION: "half_pixel"}),
        ("upsample_bilinear2d", {"output_size": [9, 11]}, "tf", {"half_pixel_centers": True}),
        ("upsample_bicubic2d_aa", {"output_size": [3, 3]}, "onnx", {"cubic_coeff_a": -0.5, "exclude_outside": True}),
        ("upsample_bicubic2d", {"output_size": [9, 11]}, "tf", None),
        ("pixel_shuffle", {"upscale_factor": 2}, "onnx", {"blocksize": 2}),
        ("avg_pool2d", {"kernel_size": 3, "stride": 1, "padding": 1}, "tf", None),
        ("onnx_pad", {"pads": [0, 0, 1, 2, 0, 0, 3, 4], "mode": "edge"}, "torch", {"padding": [2, 4, 1, 3]}),
    ],
)
def test_a_call_is_respelt_only_as_one_with_the_same_plan(op, params, dialect, theirs):
    found = respelt(image(op, 5, 7, **params), dialect)
    assert (found and {name: found.case.params[name] for name in theirs or ()}) == theirs


@pytest.mark.parametrize(
    ("kind", "opset", "attributes", "scales", "result"),
    [
        ("Upsample", 7, {"scales": [1.0, 1.0, 1.5]}, None, [0, 0, 1, 2, 2, 3]),
        ("Upsample", 9, {"mode": "linear"}, [1, 1, 2], [0, 0.5, 1, 1.5, 2, 2.5, 3, 3]),
        ("Resize", 10, {}, [1, 1, 0.75], [0, 2, 3]),
        ("Pad", 2, {"pads": [0, 0, 1, 0, 0, 0], "value": 7.0}, None, [7, 0, 1, 2, 3]),
    ],
)
def test_an_old_opset_means_what_onnx_runtime_makes_of_it(kind, opset, attributes, scales, result):
    onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    from opconform.conformance.formats.onnx_nodes import case_from_node

    feeds = {"x": row("onnx", range(4))} | ({"scales": np.float32(scales)} if scales else {})
    node = onnx.helper.make_node(kind, list(feeds), ["y"], **attributes)
    described = [[onnx.helper.make_tensor_value_info(name, 1, None) for name in names] for names in (feeds, "y")]
    opsets = [onnx.helper.make_opsetid("", max(opset, 7))]
    model = onnx.helper.make_model(onnx.helper.make_graph([node], "g", *described), opset_imports=opsets, ir_version=7)
    case = case_from_node(node, feeds, opset)
    (theirs,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    assert evaluate(case.op.name, feeds["x"], **case.params).ravel().tolist() == theirs.ravel().tolist() == result


def test_ops_are_listed_by_family_and_dialect(project):
    listing = project("ops")
    assert listing.index("Pooling: ONNX") < listing.index("onnx_max_pool(") < listing.index("Pooling: TensorFlow")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
class TestC:
    def test_the_starter_passes_and_its_faults_show(self, project):
        (project.path / "opconform.toml").unlink()
        project("init", "--c")
        assert project.run("--examples", 300)["summary"]["conforms"] == 300
        source = (project.path / "my_kernels.c").read_text()
        project.write("my_kernels.c", source.rstrip()[:-1] + "*output = 0; }")
        assert [each["kind"] for each in project.run("--examples", 20, status=1)["findings"]] == ["overrun"]
        project.write("my_kernels.c", "int broken(")
        assert "my_kernels.c:1" in project("run", status=2)

    def test_the_header_checks_results_without_python(self, project):
        ops = "tf_avg_pool,onnx_max_pool,onnx_resize,constant_pad_nd,replication_pad1d_backward"
        project("export", "--op", ops, "--examples", 12, "--format", "c", "--out", "v")
        main = """
#include <stdio.h>
#include "v/opconform_vectors.h"
int main(void) {
  static unsigned char spoilt[1 << 18];
  size_t wrong = 0, caught = 0, unchecked = 0;
  for (int k = 0; k < OPCONFORM_CASE_COUNT; ++k) {
    const opconform_tensor* result = opconform_cases[k].results;
    wrong += opconform_check(result, result->data, &unchecked);
    memcpy(spoilt, result->data, result->count * (size_t)result->size);
    for (size_t at = 0; at < result->count; ++at) spoilt[(at + 1) * (size_t)result->size - 1] ^= 0x40;
    caught += opconform_check(result, spoilt, NULL) > 0;
  }
  printf("[%d, %d, %d]", (int)wrong, (int)caught, (int)opconform_find(opconform_cases, "padding")->count);
}"""
        build = [
            "cc",
            "-std=c99",
            "-Wall",
            "-Wextra",
            "-pedantic",
            "-Werror",
            project.write("main.c", main),
            "-o",
            "main",
        ]
        subprocess.run(build, cwd=project.path, check=True)
        cases = json.loads((project.path / "v" / "cases.json").read_text())
        wrong, caught, pads = json.loads(subprocess.check_output(project.path / "main"))
        assert (wrong, pads) == (0, len(cases[0]["params"]["padding"]))
        assert caught >= 0.9 * sum(0 not in next(iter(each["expected"].values()))["shape"] for each in cases)
