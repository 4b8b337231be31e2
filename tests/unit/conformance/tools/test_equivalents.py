"""A spelling is listed as the same only where the oracle finds it so."""

import numpy as np

from opconform.conformance.formats.spellings import Call, distinct_values, small_values
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.tools.equivalents import row_of

DRAW = Seeded("test")
POOL = "max_pool2d(kernel_size=3, stride=2, padding=padding)"
POOLS = [{"x": distinct_values(DRAW, 1, 2, n, n), "padding": p} for n in (4, 5, 6, 8) for p in (0, 1)]
VALID, SAME = (f"tf_max_pool(ksize=3, strides=2, padding={each!r})" for each in ("VALID", "SAME"))
PADDED = "tf_pad(paddings=[[0, 0], [padding] * 2, [padding] * 2, [0, 0]], constant_values={}); " + VALID


def _listed(call, dialect="tf"):
    translation = row_of(call, {})["in"][dialect]
    return [(each["steps"][0]["parts"][-1], each["only_if"]) for each in translation["same"]], translation["differs"]


def test_a_spelling_is_listed_for_the_region_in_which_it_agrees_and_no_other():
    regions = {"padded": "padding == 1", "unpadded": "padding == 0"}
    same, differs = _listed(Call(POOL, POOLS, [SAME, VALID], regions))
    assert same == [("padding='VALID'", "unpadded")]
    assert "shape" in differs["how"]


def test_same_padding_shifts_the_windows_of_an_even_size():
    same, differs = _listed(Call(POOL, [each for each in POOLS if each["padding"]], [SAME]))
    assert (same, differs["how"]) == ([], "its output[0, 0, 0, 0] is 11, and not 6.")


def test_a_region_needs_several_samples():
    assert _listed(Call(POOL, POOLS, [SAME], {"rare": "padding == 1 and H == 5"}))[0] == []


def test_several_steps_are_held_to_the_values():
    negative = [each | {"x": -abs(each["x"])} for each in POOLS]
    assert _listed(Call(POOL, negative, [PADDED.format("0"), PADDED.format("-inf")]))[0] == [
        ("constant_values=-inf", "")
    ]


def test_a_weight_in_the_wrong_order_is_refused_though_its_shape_fits():
    samples = [{"x": small_values(DRAW, 1, 2, 4, 4), "weight": small_values(DRAW, 2, 2, 2, 2)} for _ in range(4)]
    candidates = [f"tf_conv2d(padding='VALID', weight={each})" for each in ("weight", "weight.transpose(0, 2, 3, 1)")]
    assert _listed(Call("conv2d(weight=weight)", samples, candidates))[0] == [
        ("weight=weight.transpose(0, 2, 3, 1)", "")
    ]


def test_indices_are_compared_where_the_call_returns_them():
    samples = [{"x": np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)}] * 4
    call = Call("max_pool2d(kernel_size=2)", samples, ["onnx_max_pool(kernel_shape=[2, 2])"])
    assert _listed(call, "onnx")[0]
    same, differs = _listed(call._replace(with_indices=True), "onnx")
    assert (same, differs["how"]) == ([], "its indices[0, 1, 0, 0] is 7, and not 3.")
