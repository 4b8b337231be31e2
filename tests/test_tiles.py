"""The kernels that work in shared memory, under emulation. Tiles are made tiny, so that a small case has many."""

import contextlib
from itertools import count, islice
from unittest import mock

import numpy as np
import pytest
from test_kernels import OPS, _conforms, _kernels

from opconform import gpu_impl
from opconform.conformance.core.case import case_without_values
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.streams import Index, Stream, spec_at
from opconform.conformance.generate.values import filled
from opconform.gpu_impl import (
    dispatch,
    filter_tiles,
    job,
    max_pool,
    max_pool_backward,
    max_pool_tiles,
    separable,
    tiles,
    unpool_tiles,
)
from opconform.gpu_impl.dispatch import Traced
from opconform.gpu_impl.emulation import HostArray
from opconform.oracle import DTYPES

TILED = [
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_pool1d_backward",
    "max_pool2d_backward",
    "max_pool3d_backward",
    "adaptive_max_pool2d_backward",
    "avg_pool2d",
    "avg_pool3d_backward",
    "adaptive_avg_pool2d",
    "upsample_linear1d",
    "upsample_bicubic2d",
    "upsample_bilinear2d_aa_backward",
]


@contextlib.contextmanager
def tiny_tiles():
    def tiled(axes, itemsize, room, kib):
        return tiles.tiled(axes, itemsize, room, 1) or tiles.tiled(axes, itemsize, room, 4)

    with contextlib.ExitStack() as stack:
        for modules, name, value in [
            ([filter_tiles, max_pool_tiles, unpool_tiles], "tiled", tiled),
            ([max_pool, max_pool_backward], "TILED_FROM", 0),
            ([max_pool], "TUNED_FROM", 0),
            ([max_pool], "_suits_sweeps", lambda *_: True),
            ([max_pool_backward, separable], "_suits_tiles", lambda *_: True),
            ([dispatch], "_prepared", {}),
        ]:
            for module in modules:
                stack.enter_context(mock.patch.object(module, name, value))
        yield


def tiled_cases(name):
    """The suite's own cases, in the two dense layouts by turns."""
    for number in count():
        spec = spec_at(0, OPS[name], Index(Stream.REGULAR, 0, number))
        if spec and 400 < spec.case.size < 20_000 and not spec.case.dtype.quantized and not spec.case.violation:
            case = spec.materialize()
            last = number % 2 and len(case.shape) == case.op.rank + 2 > 3
            layouts = dict.fromkeys(case.inputs, Layout.of_kind("channels_last", len(case.shape))) if last else {}
            case = case.with_layouts(layouts, ())
            if any(kernel.tiled for kernel in _kernels(case)):
                yield case


@pytest.mark.parametrize("name", TILED)
def test_cases_cut_into_many_tiles_are_right(name):
    with tiny_tiles():
        for case in islice(tiled_cases(name), 4):
            _conforms(case)


@pytest.mark.parametrize("padding", [[4, 4, 3, 5], [9, -2, -3, 6], [2, 6, 0, 0, 1, 3]])
def test_wide_replicated_edges_are_summed_in_tiles(padding):
    rank = len(padding) // 2
    op, shape = OPS[f"replication_pad{rank}d_backward"], (9, 23, *(2, 7, 6)[-rank:])
    case = filled(case_without_values(op, DTYPES["bfloat16"], shape, {"padding": padding}), Pattern.SPECIALS, 0)
    assert [kernel.name for kernel in _kernels(case)] == ["FilterTiles"]
    _conforms(case)


def test_no_tiles_are_planned_where_shapes_vary(monkeypatch):
    def kernel():
        x = Traced(job.Operand.dense("float16", (8, 64, 20, 20), range(4)))
        return gpu_impl.max_pool2d(x, 9, 1).launch().kernel

    assert kernel().tiled
    monkeypatch.setenv("OPCONFORM_DYNAMIC_SHAPES", "1")
    assert not kernel().tiled


def _channels_last(x):
    return np.moveaxis(np.ascontiguousarray(np.moveaxis(x, 1, -1)), -1, 1)


def test_an_infinity_does_not_spread_past_its_windows():
    """A run's span holds inputs that some of its outputs give a weight of 0."""
    x = np.ones((2, 1, 101, 103), "float32")
    x[:, :, 50, 50] = np.inf
    result = gpu_impl.upsample_bilinear2d(HostArray(x), [152, 155], False).array
    assert not np.isnan(result).any()
    assert np.isinf(result).sum() == 2 * 4 * 3  # four rows and three columns of samples lie within 1 of it


def test_no_output_is_stored_by_two_tiles():
    """The last tile of an axis overlaps the one before, and may round differently. On a GPU they would race."""
    x = _channels_last(np.random.default_rng(0).normal(size=(1, 16, 67, 71)).astype("float32"))
    operand = job.Operand("float32", x.shape, tuple(stride // 4 for stride in x.strides))
    launch = gpu_impl.avg_pool2d(Traced(operand), 9, 1, 4).launch()
    assert launch.kernel.expression.startswith("FilterTiles<i32,float,0,0,Average")
    runtime, before = dispatch._runtime_for(HostArray(x)), np.full(x.size, np.nan, "float32")
    for workers in range(1, launch.workers + 1):
        fewer = launch._replace(geometry=np.int32(workers).tobytes() + launch.geometry[4:])
        after = np.full_like(before, np.nan)
        runtime.launcher(fewer, 0)([x.ctypes.data, after.ctypes.data])
        assert np.array_equal(after[~np.isnan(before)], before[~np.isnan(before)])
        before = after
    assert not np.isnan(before).any()


def test_a_radix_divides_every_number_of_an_item():
    numbers = np.arange(tiles.MOST_ITEMS)
    for value in [*range(1, 300), *range(300, tiles.MOST_ITEMS, 97)]:
        _, magic, shift = tiles.radix(value)
        assert np.array_equal(numbers * magic >> shift, numbers // value)
        assert numbers[-1] * magic < 2**31


def test_only_large_tensors_get_their_sizes_compiled_in(monkeypatch):
    class Recorder:
        def describe(self, operand):
            return operand, 0

        def allocator(self, *_):
            return None

        def launcher(self, launch, device):
            return launch

    def specialised(length):
        operand = job.Operand("float32", (1, length), (length, 1))
        prepared = dispatch._prepare(Recorder(), max_pool.forward, [operand], (1, True, 2, 2, 0, 1, False))
        return bool(prepared.run.kernel.geometry)

    assert (specialised(2**22 - 1), specialised(2**22)) == (False, True)
    monkeypatch.setenv("OPCONFORM_DYNAMIC_SHAPES", "1")
    assert not specialised(2**22)
