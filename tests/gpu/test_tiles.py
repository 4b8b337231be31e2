"""The kernels that work in shared memory, under emulation. Tiles are made tiny, so that a small case has many."""

from itertools import islice

import numpy as np
import pytest
from kernel_cases import OPS, TILED, assert_emulation_conforms, kernels_of, launches_of, tiled_cases, tiny_tiles

from opconform import gpu_impl
from opconform.conformance.core.case import case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.tools.bench.distribution import random_workloads
from opconform.gpu_impl.emulation import HostArray
from opconform.gpu_impl.pool import max_pool
from opconform.gpu_impl.runtime import dispatch, job
from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.oracle import DTYPES


@pytest.mark.parametrize("name", TILED)
def test_cases_cut_into_many_tiles_are_right(name):
    with tiny_tiles():
        for case in islice(tiled_cases(name), 4):
            assert_emulation_conforms(case)


@pytest.mark.parametrize("padding", [[4, 4, 3, 5], [9, -2, -3, 6], [2, 6, 0, 0, 1, 3]])
def test_wide_replicated_edges_are_summed_in_tiles(padding):
    rank = len(padding) // 2
    op, shape = OPS[f"replication_pad{rank}d_backward"], (9, 23, *(2, 7, 6)[-rank:])
    case = with_values(
        case_without_values(op, DTYPES["bfloat16"], Geometry.of(op, shape, {"padding": padding})), Pattern.SPECIALS, 0
    )
    assert [kernel.name for kernel in kernels_of(case)] == ["FilterTiles"]
    assert_emulation_conforms(case)


@pytest.mark.parametrize(
    ("name", "dtype", "shape", "window", "layout"),
    [
        ("avg_pool1d_backward", "float16", (3, 7, 120), [13], "contiguous"),
        ("avg_pool2d", "bfloat16", (2, 2, 23, 41), [7, 8], "contiguous"),
        ("avg_pool2d", "float16", (3, 3, 21, 11), [9, 9], "channels_last"),
        ("avg_pool2d_backward", "bfloat16", (1, 32, 9, 16), [7, 8], "channels_last"),
        ("avg_pool2d_backward", "float32", (2, 2, 24, 25), [5, 5], "contiguous"),
    ],
)
def test_sliding_averages_share_their_sums(name, dtype, shape, window, layout):
    params = {"kernel_size": window, "stride": [1] * len(window), "padding": [taps // 2 for taps in window]}
    case = case_without_values(
        OPS[name], DTYPES[dtype], Geometry.of(OPS[name], shape, OPS[name].forward_op.normalize(params))
    )
    case = case.with_layouts(dict.fromkeys(case.inputs, Layout.of_kind(layout, len(shape))), ())
    with tiny_tiles():
        assert [kernel.name for kernel in kernels_of(case)] == ["AverageTiles"]
        for pattern in (Pattern.ORDINARY, Pattern.PATCHWORK):
            assert_emulation_conforms(with_values(case, pattern, 0))


def _channels_last(x):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


@pytest.mark.parametrize("special", [np.inf, np.nan])
@pytest.mark.parametrize("channels", [1, 3, 8])
def test_a_special_value_does_not_spread_past_its_windows(channels, special):
    """A table fills its rows up with weights of 0, in tiles and without."""
    x = _channels_last(np.ones((2, channels, 101, 103), "float32"))
    x[:, 0, 50, 50] = special
    result = gpu_impl.upsample_bilinear2d(HostArray(x), [152, 155], False).array
    reached = result[~np.isfinite(result)]
    np.testing.assert_array_equal(reached, [special] * 2 * 4 * 3)  # four rows and three columns lie within 1


@pytest.mark.parametrize("name", ["max_pool2d_backward", "upsample_bicubic2d", "avg_pool2d"])
def test_no_result_depends_on_its_tile(name):
    """The last tile of an axis overlaps the one before. If they rounded differently, they would race on a GPU."""
    random, shape = np.random.default_rng(0), (2, 3, 53, 59)
    x = random.normal(size=shape).astype("float32")
    x.flat[::997] = np.inf
    params = [[77, 71]] if "upsample" in name else [5, 1, 2] if "max" in name else [3, 1, 1]
    arguments = [HostArray(x), *params]
    if name.endswith("backward"):
        _, indices = gpu_impl.max_pool2d(HostArray(random.normal(size=shape).astype("float32")), *params)
        arguments = [HostArray(x), indices, shape, *params]
    whole_planes = getattr(gpu_impl, name)(*arguments).array
    with tiny_tiles():
        traced = [job.Operand.dense(str(a.array.dtype), shape, range(4)) for a in arguments[: 1 + ("max" in name)]]
        launch = getattr(gpu_impl, name)(*traced, *arguments[len(traced) :]).launch()
        assert launch.kernel.tiled and launch.workers > 12
        assert getattr(gpu_impl, name)(*arguments).array.tobytes() == whole_planes.tobytes()


def test_the_backward_of_a_fourfold_bicubic_resize_is_right_in_tiles():
    op, params = OPS["upsample_bicubic2d_backward"], {"output_size": [80, 80], "align_corners": True}
    case = case_without_values(op, DTYPES["float16"], Geometry.of(op, (1, 3, 20, 20), op.forward_op.normalize(params)))
    assert [kernel.name for kernel in kernels_of(case)] == ["FilterTiles"]
    assert_emulation_conforms(with_values(case, Pattern.ORDINARY, 0))


def test_a_large_call_has_tiles_for_every_multiprocessor():
    """However small its source is, as in a resize of 2x2 planes."""
    cases = [workload.case for workload in random_workloads(400, 0)]
    for size, dtype in [(2, "float32"), (7, "bfloat16"), (28, "float16")]:
        params = OPS["upsample_bilinear2d"].normalize({"output_size": [224, 224]})
        cases.append(
            case_without_values(
                OPS["upsample_bilinear2d"],
                DTYPES[dtype],
                Geometry.of(OPS["upsample_bilinear2d"], (478, 2, size, size), params),
            )
        )
    assert min(each.blocks for case in cases for each in launches_of(case) if each.kernel.tiled) >= 1000


def test_a_thread_pools_several_planes_as_it_pools_one(monkeypatch):
    """Seventeen planes leave a last group that overlaps the one before."""
    monkeypatch.setattr(max_pool, "_MANY_OUTPUTS", 1)
    monkeypatch.setattr(dispatch, "_plans", BoundedCache(100))
    op = OPS["adaptive_max_pool2d"]
    case = case_without_values(op, DTYPES["float16"], Geometry.of(op, (1, 17, 10, 13), {"output_size": [7, 6]}))
    assert [kernel.expression for kernel in kernels_of(case)] == ["Pool<i32,f16,1,1,4>"]
    for pattern in (Pattern.TIES, Pattern.SPECIALS):
        assert_emulation_conforms(with_values(case, pattern, 0))
