"""When a call of one dialect means the same as a call of another."""

import numpy as np
import pytest

from opconform.conformance.core.comparison import Likeness, likeness
from opconform.conformance.core.interop import case_of
from opconform.conformance.formats.respelling import respelt
from opconform.oracle import OPS

TRANSFORMATION = "coordinate_transformation_mode"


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
