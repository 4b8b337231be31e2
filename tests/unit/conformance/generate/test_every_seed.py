"""What one seed finds, every seed finds."""

from collections import Counter

import pytest
from support.cases import everything

from opconform.conformance.core.facts import fact
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.batches import Cursor, batches_for
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS


def _cases(op, seed, streams):
    capabilities = everything(op)
    batches = (each for each in batches_for(op, capabilities, Settings(seed=seed)) if each.stream in streams)
    return [spec.case for batch in batches for _, spec in batch.scan(capabilities.ops[op], Cursor(), Counter())]


def _is_scaled_to_its_own_size(case):
    return fact(case, "scaled") and case.shape == case.output_shape and fact(case, "strides") == "channels_last"


@pytest.mark.parametrize(
    ("op", "is_the_edge"),
    [
        ("channel_shuffle_backward", lambda case: not case.violation and case.shape[1] == 0),
        ("adaptive_max_pool2d", lambda case: len(case.shape) == 3 and case.shape[0] == 0),
        ("max_unpool2d", lambda case: len(case.shape) == 3 and case.shape[0] == 0),
        ("upsample_nearest3d", lambda case: not case.violation and _is_scaled_to_its_own_size(case)),
        ("upsample_bicubic2d", lambda case: not case.violation and case.output_shape[-1] == 1),
        ("onnx_average_pool", lambda case: case.params["auto_pad"] == "VALID" and case.params["ceil_mode"]),
        ("onnx_qlinear_conv", lambda case: (case.params["w_scale"], case.params["y_zero_point"]) == ([0.5], 1)),
        ("onnx_qlinear_matmul", lambda case: (case.params["b_scale"], case.params["y_zero_point"]) == ([0.5], 1)),
        ("tf_conv2d", lambda case: case.dtype.name == "int8" and case.params["output_zero_point"] == 1),
        ("onnx_conv_transpose", lambda case: case.params["output_shape"] and case.params["output_padding"] == [2, 2]),
        ("onnx_resize", lambda case: not case.violation and case.params["scales"] and case.shape[-1] == 0),
        ("col2im", lambda case: max(case.params["dilation"]) > 2**31),
        ("reflection_pad3d_backward", lambda case: max(case.params["padding"]) == 2**63 - 1),
        ("reflection_pad1d", lambda case: case.shape and case.params["padding"][1] == case.shape[-1] > 0),
        ("reflection_pad1d", lambda case: not case.violation and case.params["padding"][1] == case.shape[-1] - 1),
        ("constant_pad_nd", lambda case: case.dtype.name == "int64" and case.params["value"] == 2**63 - 1),
    ],
)
def test_an_edge_is_among_the_cases_that_every_seed_has(op, is_the_edge):
    one, other = (_cases(OPS[op], seed, (Stream.EDGES, Stream.INVALID_EDGES)) for seed in (1, 94718436))
    assert [case.specialization for case in one] == [case.specialization for case in other]
    assert any(map(is_the_edge, one))


@pytest.mark.parametrize("op", ["onnx_resize", "onnx_depth_to_space", "matmul", "softmax_backward"])
def test_each_dtype_meets_an_empty_result(op):
    met = {case.dtype for case in _cases(OPS[op], 1, [Stream.EDGES]) if 0 in case.output_shape}
    assert met == {dtype for dtype in OPS[op].dtypes if not dtype.quantized}


@pytest.mark.parametrize("seed", range(4))
def test_each_fast_path_meets_a_channel_tail_at_an_odd_width(seed):
    op = OPS["max_pool2d"]
    met = {
        (case.dtype, fact(case, "strides"))
        for case in _cases(op, seed, [Stream.USUAL])
        if [case.params[name][0] for name in ("kernel_size", "stride", "padding")] == [3, 2, 1]
        and case.shape[-1] % 2
        and case.shape[1] > 8
        and case.shape[1] % 8
    }
    assert met >= {(dtype, strides) for dtype in op.dtypes for strides in ("contiguous", "channels_last")}


@pytest.mark.parametrize("seed", [99, 2417, 5, 6])
def test_a_quick_run_crops_both_sides_of_an_axis(seed):
    op = OPS["replication_pad1d"]
    capabilities = everything(op)
    batch = next(batches_for(op, capabilities, Settings(seed=seed, profile="quick")))
    specs = batch.scan(capabilities.ops[op], Cursor(), Counter())
    assert any(max(spec.case.params["padding"]) < 0 and spec.case.size for _, spec in specs)
