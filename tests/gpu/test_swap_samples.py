"""PyTorch's own OpInfo samples, swapped and unswapped. The oracle judges each call that reaches our kernels."""

import inspect
import warnings
from collections import Counter
from functools import cache
from random import Random

import pytest
import torch
from swapping import DEVICE, Calling, ours, swapping
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import opconform
from opconform.gpu_impl.swap import swap_kernels
from opconform.gpu_impl.swap.aten import OPS

BY_OVERLOAD = {getattr(torch.ops.aten, op.name).default: op for op in OPS}
RANKS = ("1d", "2d", "3d")
MODES = ("nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area")
SWAPPED = [
    *(f"{kind}_pool{rank}" for kind in ("max", "avg", "adaptive_max", "adaptive_avg") for rank in RANKS),
    *(f"interpolate.{mode}" for mode in MODES),
    *(f"pad.{mode}" for mode in ("constant", "reflect", "replicate", "replicate_negative")),
    *("upsample_bilinear", "upsample_nearest", "_upsample_bilinear2d_aa", "constant_pad_nd", "roll", "unfold"),
    *("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"),
]
LEFT_TO_PYTORCH = ["pad.circular", "grid_sample", "max_unpool2d.grad", "max_unpool3d.grad"]
DTYPES = [torch.float32, torch.bfloat16, torch.float64] if DEVICE == "cuda" else [torch.float32]
MOST_SAMPLES = 10_000 if DEVICE == "cuda" else 12  # of one op; emulation takes a selection


@cache
def op_info(name):
    from torch.testing._internal.common_methods_invocations import op_db

    by_name = {info.full_name: info for info in op_db}
    return by_name.get(f"nn.functional.{name}") or by_name[name]


class Judge(TorchDispatchMode):
    """Sees each ATen call before the swap does, and has the oracle judge those that then reach our kernels."""

    def __init__(self, model):
        super().__init__()
        self.model, self.accepted = model, Counter()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        op = BY_OVERLOAD.get(function)
        before = op and ours(self.model).get(op.name)
        result = function(*arguments, **keywords or {})
        if op and ours(self.model).get(op.name) != before:
            given = inspect.signature(op.function).bind(*op.translate(*arguments)).arguments
            tensors = [given.pop(name).detach() for name in list(given)[: 1 + op.reads_indices]]
            if given.get("stride") == []:
                del given["stride"]
            opconform.assert_conforms(op.function.__name__, *tensors, result=result, **given)
            self.accepted[op.name] += 1
        return result


@pytest.fixture(autouse=True)
def _any_size():
    with swapping(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def outcome(function, input, sample):
    """Returns the results and the input's gradient, or else the error."""
    input = input.detach().requires_grad_(input.is_floating_point())
    try:
        results = tree_leaves(function(input, *sample.args, **sample.kwargs))
        weights = torch.arange(results[0].numel(), device=DEVICE).remainder(7).sub(3).view(results[0].shape)
        return [*results, *torch.autograd.grad(results[0], input, torch.empty_like(results[0]).copy_(weights))]
    except Exception as error:
        return type(error), str(error).splitlines()[0]


def assert_the_same(info, judge, input, sample):
    expected = outcome(info.op, input, sample)
    with judge:
        got = outcome(judge.model, input, sample)
    if isinstance(expected, tuple):
        assert got == expected
        return
    assert isinstance(got, list), got
    assert [(x.dtype, x.shape, x.stride()) for x in got] == [(x.dtype, x.shape, x.stride()) for x in expected]
    # In channels-last, some of PyTorch's gradients are wrong. In 16 bits, its sums are too rough to compare with.
    if input.dtype.itemsize > 2:
        torch.testing.assert_close(got, outcome(info.op, input.contiguous(), sample), atol=1e-4, rtol=1e-4)


def layouts(tensor):
    yield tensor
    if tensor.dim() > 2:
        yield tensor.movedim(1, -1).contiguous().movedim(-1, 1)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", SWAPPED + LEFT_TO_PYTORCH)
def test_samples_and_errors(name, dtype, record_property):
    info = op_info(name)
    model, samples = swap_kernels(Calling(info.op)), list(info.sample_inputs(DEVICE, dtype))
    judge, samples = Judge(model), Random(0).sample(samples, min(len(samples), MOST_SAMPLES))
    if info.error_inputs_func and dtype == torch.float32:
        samples += [each.sample_input for each in info.error_inputs(DEVICE)]
    for sample in samples:
        for input in layouts(sample.input):
            assert_the_same(info, judge, input, sample)
    judged = judge.accepted
    assert ours(model) == judged
    assert (judged.total() >= len(samples) / 4) if name in SWAPPED else not judged
    record_property("samples", len(samples))
    record_property("judged", judged.total())


def test_every_swapped_op_is_reached_and_right():
    """The samples of PyTorch leave a few ops out."""
    functional = torch.nn.functional

    def every_call(x):
        rank = x.dim() - 2
        linear = ("linear", "bilinear", "trilinear")[rank - 1]
        for kind in ("max", "avg", "adaptive_max", "adaptive_avg"):
            yield getattr(functional, f"{kind}_pool{rank}d")(x, 2)
        yield from (functional.interpolate(x, scale_factor=2, mode=mode) for mode in (*MODES[:2], linear))
        yield from (functional.pad(x, [1, 2] * rank, mode) for mode in ("constant", "reflect", "replicate"))
        if rank == 2:
            yield functional.interpolate(x, 5, mode="bicubic")
            yield from (functional.interpolate(x, 3, mode=mode, antialias=True) for mode in ("bilinear", "bicubic"))
            yield from (functional.unfold(x, 2), functional.pixel_shuffle(x, 2), functional.channel_shuffle(x, 2))
            yield x.roll(1, 2)

    model = swap_kernels(Calling(lambda x: sum(y.square().sum() for y in every_call(x))))
    with Judge(model) as judge:
        for rank in (1, 2, 3):
            model(torch.randn(2, 4, *[4] * rank, device=DEVICE, requires_grad=True)).backward()
    assert set(judge.accepted) == {op.name for op in OPS}
