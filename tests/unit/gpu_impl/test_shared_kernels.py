"""Shapes share kernels until a specialised one pays, and no cache grows without end."""

import os
from functools import partial
from itertools import product
from random import Random

import numpy as np
import pytest

from opconform import gpu_impl
from opconform.gpu_impl.emulation import HostArray
from opconform.gpu_impl.runtime import compiling, dispatch, specialising
from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.gpu_impl.runtime.job import Launch, Operand, ceil_div
from opconform.gpu_impl.runtime.prepared import Prepared
from opconform.gpu_impl.weighted import taps


def layers(height, width):
    """Yields the spatial calls of common networks on one image: an op, a batch, channels, a stride and parameters."""
    yield "max_pool2d", 32, 64, 2, (3, 2, 0, 1, True)
    yield "max_pool2d", 32, 192, 4, (3, 2, 1)
    yield "max_pool2d", 32, 256, 8, (3, 1, 1)
    yield "max_pool2d", 32, 512, 16, (2, 2)
    yield "max_pool2d", 32, 256, 16, (5, 1, 2)
    yield "avg_pool2d", 32, 256, 8, (2, 2)
    yield "avg_pool2d", 32, 256, 8, (3, 1, 1)
    yield "adaptive_avg_pool2d", 128, 512, 16, (4,)
    yield "adaptive_avg_pool2d", 32, 512, 32, (7,)
    yield "upsample_bilinear2d", 4, 21, 8, ((height, width),)
    yield "upsample_bilinear2d", 16, 64, 2, ((height, width),)
    yield "upsample_nearest2d", 16, 64, 2, ((height, width),)
    yield "reflection_pad2d", 16, 64, 4, ([1, 1, 1, 1],)


def kernels_of_a_step(height, width, dtype, order):
    for name, batch, channels, stride, params in layers(height, width):
        shape = (batch, channels, ceil_div(height, stride), ceil_div(width, stride))
        forward = getattr(gpu_impl, name)(Operand.dense(dtype, shape, order), *params)
        given = [Operand.dense(each, forward.shape, order) for each in (dtype, "int64")[: 1 + forward.indices]]
        for work in (forward.launch(), getattr(gpu_impl, f"{name}_backward")(*given, shape, *params).launch()):
            yield from [work.kernel] if isinstance(work, Launch) else (each.kernel for each, _ in work.launches)


@pytest.mark.parametrize(("dtype", "order"), [("float32", (0, 1, 2, 3)), ("bfloat16", (0, 2, 3, 1))])
@pytest.mark.parametrize("size", [224, 512])
def test_after_ten_sizes_a_new_one_compiles_nothing(size, dtype, order):
    random = Random(size)
    sizes = [(size + random.randint(-45, 45), size + random.randint(-45, 45)) for _ in range(30)]
    steps = [set(kernels_of_a_step(*each, dtype, order)) for each in sizes]
    assert set().union(*steps[10:]) <= set().union(*steps[:10])


class Recorder:
    """A runtime that launches nothing, and notes whether each launch would have been specialised."""

    def __init__(self):
        self.specialised = []

    def allocator(self, *_):
        return None

    def launcher(self, launch, device):
        return lambda addresses: self.specialised.append(bool(launch.kernel.geometry))


@pytest.mark.parametrize(
    ("setting", "length", "expected"),
    [("", 2**22, [0, 0, 1, 1]), ("0", 2**22, [1] * 4), ("1", 2**22, [0] * 4), ("0", 2**22 - 1, [0] * 4)],
)
def test_when_a_shape_is_specialised(setting, length, expected, monkeypatch):
    monkeypatch.setenv(specialising.SETTING, setting)
    monkeypatch.setattr(specialising, "PAYS_AFTER", 2 * 8 * length)
    runtime, operand = Recorder(), Operand.dense("float32", (1, length), (0, 1))
    prepared = Prepared(runtime, gpu_impl.roll(operand, [1], [1]), [operand], 0)
    for _ in expected:
        prepared.run(())
    assert runtime.specialised == expected


def test_the_disk_cache_keeps_the_kernels_that_were_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("OPCONFORM_CACHE", str(tmp_path))
    monkeypatch.setattr(compiling, "MOST_BYTES", 1000)
    monkeypatch.setattr(compiling, "_PRUNED_EVERY", 1)

    def file(number):
        return compiling.cached_file(number, ".cubin", lambda path: path.write_bytes(bytes(100)))

    paths = []
    for number in range(30):
        paths.append(file(number))
        os.utime(paths[-1], (number, number))
        file(0)
    assert [number for number, path in enumerate(paths) if path.exists()] == [0, *range(20, 30)]


def test_long_tables_fill_the_cache_of_plans_sooner(monkeypatch):
    plans = BoundedCache(64)
    monkeypatch.setattr(dispatch, "_plans", plans)
    for length in range(2**15, 2**15 + 20):
        gpu_impl.upsample_linear1d(HostArray(np.ones((1, 1, 2**14), "float32")), [length], False)
        assert 0 < len(set(plans.values())) <= 4  # each has half a MiB of weights


def test_a_full_cache_of_plans_forgets_the_oldest(monkeypatch):
    plans, x = BoundedCache(8), np.arange(40.0)
    monkeypatch.setattr(dispatch, "_plans", plans)
    for shift in [*range(20), 0]:
        assert np.array_equal(gpu_impl.roll(HostArray(x), [shift], [0]).array, np.roll(x, shift))
        assert 0 < len(plans) <= 8


def test_the_weights_of_short_axes_are_kept_and_change_no_plan(monkeypatch):
    def plans():
        x, options = Operand.dense("float32", (2, 3, 40, 40), range(4)), (False, True)
        for corners, name in product(options, ["upsample_bilinear2d", "upsample_bicubic2d", "upsample_bicubic2d_aa"]):
            yield partial(getattr(gpu_impl, name), x, [40, 57], corners)
            yield partial(getattr(gpu_impl, f"{name}_backward"), x, [2, 3, 40, 57], [40, 40], corners)
        for counts_padding, divisor in product(options, (None, 1, 5)):
            yield partial(gpu_impl.avg_pool2d, x, 3, 2, 1, False, counts_padding, divisor)

    afresh, kept = [], BoundedCache(taps._KEPT_ENTRIES)
    monkeypatch.setattr(taps, "_kept", kept)
    for plan in plans():
        afresh.append(plan().launch())
        kept.clear()
    assert [plan().launch() for plan in plans()] == afresh
    count = len(kept)
    gpu_impl.upsample_linear1d(Operand.dense("float32", (1, 1, 9), range(3)), [2**15], False).launch()
    assert len(kept) == count > 0
