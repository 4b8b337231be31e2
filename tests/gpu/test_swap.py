"""A swapped model is the same model, under each of PyTorch's features, and no other model changes."""

import copy
import inspect
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from swapping import DEVICE, Calling, ours, swapping
from torch import nn
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

from opconform.gpu_impl.runtime import specialising
from opconform.gpu_impl.swap import Call, interception, kernel_calls, routing, swap_kernels, unswap_kernels

needs_a_gpu = pytest.mark.skipif(DEVICE != "cuda", reason="there is no GPU")
FORWARDS = {"avg_pool2d", "max_pool2d_with_indices", "upsample_bilinear2d"}
BACKWARDS = {f"{name}_backward" for name in FORWARDS}


@pytest.fixture(autouse=True)
def _any_size():
    torch.manual_seed(0)
    with swapping():
        yield


def image(*shape):
    return torch.randn(shape or (2, 4, 8, 8), device=DEVICE)


def layers(x):
    return F.interpolate(F.max_pool2d(F.avg_pool2d(x, 3, 1, 1).tanh(), 2), scale_factor=2, mode="bilinear").sin()


def gradient(model, x):
    x = x.clone().requires_grad_()
    model(x).square().sum().backward()
    return x.grad


def agrees(function, x, use=lambda model, x: model(x)):
    """Returns the calls that reached our kernels."""
    model = swap_kernels(Calling(function))
    got, expected = tree_leaves(use(model, x)), tree_leaves(use(Calling(function), x))
    torch.testing.assert_close(got, expected, atol=1e-4, rtol=1e-4, check_stride=True)
    return ours(model)


def penalty(model, x):
    x = x.clone().requires_grad_()
    (first,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
    return torch.autograd.grad(first.square().sum(), x)


def tangent(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos()))).tangent


def in_inference_mode(model, x):
    with torch.inference_mode():
        return model(x)


def func_grad(model):
    return torch.func.grad(lambda x: model(x).sum())


@pytest.mark.parametrize(
    ("use", "reached"),
    [
        (gradient, FORWARDS | BACKWARDS),
        (penalty, FORWARDS | BACKWARDS),
        (tangent, FORWARDS),
        (in_inference_mode, FORWARDS),
        (lambda model, x: torch.func.jvp(model, (x,), (x.cos(),)), FORWARDS),
        (lambda model, x: func_grad(model)(x), FORWARDS | BACKWARDS),
        (lambda model, x: torch.vmap(model)(torch.stack([x, -x])), FORWARDS),
        (lambda model, x: torch.vmap(func_grad(model))(torch.stack([x, -x])), FORWARDS | BACKWARDS),
    ],
    ids=["backward", "double backward", "forward-mode AD", "inference", "jvp", "grad", "vmap", "vmap of grad"],
)
def test_differentiation_and_transforms(use, reached):
    assert set(agrees(layers, image(), use)) == reached


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_is_recomputed_by_our_kernels(reentrant):
    def checkpointed(x):
        return checkpoint(layers, x, use_reentrant=reentrant)

    x = image()
    assert agrees(checkpointed, x, gradient) == dict.fromkeys(FORWARDS, 2) | dict.fromkeys(BACKWARDS, 1)
    plain = swap_kernels(Calling(layers))
    expected = gradient(plain, x)
    assert torch.equal(gradient(swap_kernels(Calling(checkpointed)), x), expected)
    assert torch.equal(gradient(lambda x: checkpoint(plain, x, use_reentrant=reentrant), x), expected)


def test_a_checkpoint_is_found_behind_a_structured_output():
    @dataclass
    class Output:
        maps: dict

    model = swap_kernels(Calling(lambda x: Output({"a": [checkpoint(layers, x, use_reentrant=True)]})))
    gradient(lambda x: model(x).maps["a"][0], image())
    assert set(ours(model)) == FORWARDS | BACKWARDS


def test_a_result_that_is_changed_in_place_keeps_its_backward():
    def in_place(x):
        y = F.avg_pool2d(x, 2).mul_(2)
        y[0].add_(1)
        return y

    assert agrees(in_place, image(), gradient) == {"avg_pool2d": 1, "avg_pool2d_backward": 1}


def test_autocast_chooses_the_dtypes():
    def calls(x):
        return F.max_pool2d(x, 2), F.avg_pool3d(x, 2), F.pad(x, [1] * 4, "reflect"), F.interpolate(x, 16)

    def under_autocast(model, x):
        with torch.autocast(DEVICE, torch.bfloat16):
            return model(x)

    assert len(agrees(calls, image().mul(4).round().bfloat16(), under_autocast)) == 4


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool2d_with_indices(x, 2),
        lambda x: F.adaptive_max_pool2d_with_indices(x, 2),
        lambda x: F.pad(x, (1, 1), value=-0.0).signbit(),
        lambda x: F.pad(x, (1, 1), value=x.min()),
        lambda x: F.unfold(x.contiguous(memory_format=torch.channels_last), 2).view(2, -1),
        lambda x: F.avg_pool2d(x, np.int64(2)),
        lambda x: x.roll(np.int64(1), 2),
        lambda x: F.interpolate(x, scale_factor=1.3, mode="bicubic"),
        lambda x: F.avg_pool2d(nn.Parameter(x), 2),
    ],
)
def test_every_spelling_of_a_call_is_swapped(function):
    assert sum(agrees(function, image()).values()) == 1


def test_a_result_can_be_viewed_as_pytorch_s_can():
    agrees(lambda x: F.pad(x.transpose(1, 2), (1, 1)).view(2, -1), image(2, 8, 8))
    agrees(lambda x: F.adaptive_avg_pool2d(x, 1).view(2, -1), image(1, 2, 4, 8, 8))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
@pytest.mark.parametrize("scale", [1.1, (1.1, 2.0), 2.05, 1.7, 3])
def test_scales_mean_what_they_mean_to_pytorch(mode, scale):
    def resize(x):
        return F.interpolate(x, scale_factor=scale, mode=mode)

    reached = agrees(resize, image(), lambda model, x: (model(x), gradient(model, x)))
    assert bool(reached) == (scale in (1.7, 3))


def test_the_user_can_ask_which_calls_went_where(monkeypatch):
    monkeypatch.setattr(routing, "WINS_FROM", 1000)
    model = swap_kernels(Calling(layers))
    gradient(model, image())
    model(image(2, 8, 8, 8))
    calls = kernel_calls(model)
    assert calls[Call("avg_pool2d", "pytorch", "too small to gain")] == calls[Call("avg_pool2d", "opconform")] == 1
    assert calls[Call("upsample_bilinear2d_backward", "opconform")] == 1  # small, but PyTorch's is not deterministic
    assert calls.total() == 9


def test_a_shape_is_specialised_once_that_pays(monkeypatch):
    monkeypatch.setattr(specialising, "SMALLEST", 0)
    monkeypatch.setattr(specialising, "PAYS_AFTER", 3 * 2 * image().nbytes)
    asked, route_of = [], interception.route_of
    monkeypatch.setattr(interception, "route_of", lambda *given: asked.append(route_of(*given)) or asked[-1])
    model, x, results, routes = swap_kernels(nn.AvgPool2d(3, 1, 1)), image(), [], []
    for _ in range(6):
        results.append(model(x))
        routes.append(len(asked))
    assert routes == [1, 1, 1, 2, 2, 2]
    assert [bool(route.launches[0][0].kernel.geometry) for route in asked] == [False, True]
    assert all(torch.equal(each, results[0]) for each in results)


@pytest.mark.parametrize("weight", [1, 100])
def test_the_routes_of_old_shapes_are_released(weight, monkeypatch):
    class Kernel:
        def __del__(self):
            released.append(True)

    def route_of(op, *_):
        launch = SimpleNamespace(cache_weight=weight), SimpleNamespace(kept=[Kernel()]), ()
        return routing.Route(Call(op.name, "pytorch"), launches=[launch])

    released = []
    monkeypatch.setattr(interception, "route_of", route_of)
    model, x = swap_kernels(Calling(torch.roll)), image(1)
    for shift in range(7000 // weight):
        model(x, shift, 0)
    assert 7000 - 4096 <= len(released) * weight < 7000


def test_a_long_signal_is_planned_only_for_a_deterministic_backward():
    model = swap_kernels(nn.Upsample(scale_factor=2, mode="linear"))
    gradient(model, image(1, 16, 2**13 + 1))
    declined = Call("upsample_linear1d", "pytorch", "too long to plan quickly")
    assert set(kernel_calls(model)) == {declined, Call("upsample_linear1d_backward", "opconform")}


def test_without_a_compiler_the_model_stays_on_pytorch(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(interception, "native", interception.native.__wrapped__)
    monkeypatch.setattr(interception, "intercept_cuda", interception._intercept_cuda_once.__wrapped__)
    with pytest.warns(RuntimeWarning, match="install g"):
        model = swap_kernels(nn.MaxPool2d(2))
    assert model(image()).shape == (2, 4, 4, 4)
    assert not kernel_calls(model)


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="Module"):
        swap_kernels(layers)
    with pytest.raises(ValueError, match="swap_kernels"):
        kernel_calls(nn.ReLU())


def test_a_backward_is_deterministic_where_pytorch_would_refuse(request):
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    torch.use_deterministic_algorithms(True)
    model, x = swap_kernels(nn.AdaptiveAvgPool2d(5)), image(3, 1, 37, 41)
    assert torch.equal(gradient(model, x), gradient(model, x))
    assert ours(model)["_adaptive_avg_pool2d_backward"] == 2
    assert torch.are_deterministic_algorithms_enabled()


def test_another_model_in_the_same_graph_is_left_alone():
    model = swap_kernels(Calling(lambda x: checkpoint(layers, x, use_reentrant=False)))
    gradient(lambda x: layers(model(checkpoint(layers, x, use_reentrant=False))), image())
    assert ours(model) == dict.fromkeys(FORWARDS, 2) | dict.fromkeys(BACKWARDS, 1)


def test_another_thread_is_left_alone():
    """Each new thread numbers its autograd nodes from 0, and here both make the same ones at the same time."""
    together = threading.Barrier(2, timeout=60)

    def in_step(x):
        together.wait()
        return layers(x), together.wait()

    model = swap_kernels(Calling(in_step))
    with ThreadPoolExecutor(2) as threads:
        outputs = list(threads.map(lambda each: each(image().requires_grad_())[0], [model, in_step]))
    sum(outputs).sum().backward()
    assert ours(model) == dict.fromkeys(FORWARDS | BACKWARDS, 1)


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_the_swap_ends_with_a_forward_that_raises(error):
    def fail(x):
        raise error

    model = swap_kernels(Calling(fail))
    with pytest.raises(error):
        model(image())
    layers(image())
    assert not kernel_calls(model)


def small_network():
    return nn.Sequential(nn.Conv2d(4, 4, 1), nn.MaxPool2d(2)).to(DEVICE)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_swapped_and_has_its_own_weights_and_counts(duplicate):
    model = swap_kernels(swap_kernels(small_network()))
    other = duplicate(model)
    for parameter in other.parameters():
        nn.init.zeros_(parameter)
    assert not other(image()).any()
    assert (ours(model), ours(other)) == ({}, {"max_pool2d_with_indices": 1})


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("wrap", [torch.fx.symbolic_trace, partial(torch.compile, backend="eager")])
def test_a_copy_that_drops_its_hooks_says_so_and_can_be_swapped(wrap, duplicate):
    other = duplicate(swap_kernels(wrap(small_network())))
    with pytest.raises(ValueError, match="not swapped"):
        kernel_calls(other)
    swap_kernels(other)(image())
    assert ours(other) == {"max_pool2d_with_indices": 1}


def test_a_swap_can_be_undone_and_done_again():
    model, seen = small_network(), []
    model.register_forward_hook(lambda *_: seen.append(1))
    unswap_kernels(swap_kernels(model))(image())
    assert (seen, len(model._forward_hooks), len(model._forward_pre_hooks)) == ([1], 1, 0)
    swap_kernels(model)._forward_hooks.clear()
    swap_kernels(model)(image())
    assert ours(model) == {"max_pool2d_with_indices": 1}
    assert b"opconform" not in pickle.dumps(unswap_kernels(model))


@pytest.mark.parametrize("duplicate", [copy.copy, nn.Module._replicate_for_data_parallel])
def test_a_replica_uses_its_own_attributes(duplicate):
    model = swap_kernels(nn.MaxPool2d(2))
    replica = duplicate(model)
    replica.stride = 1
    assert replica(image()).shape[-1] == 7
    assert ours(model) == {"max_pool2d_with_indices": 1}
    assert type(model) is nn.MaxPool2d
    assert "input" in inspect.signature(model.forward).parameters


@pytest.mark.parametrize("whole", [True, False])
def test_a_transformer_keeps_its_fused_path(whole):
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = (nn.TransformerEncoder(layer, 1) if whole else layer).to(DEVICE).eval()
    x, mask = image(2, 4, 8), torch.arange(8, device=DEVICE).view(2, 4) > 5
    with torch.no_grad():
        before = model(x, src_key_padding_mask=mask)
        assert torch.equal(swap_kernels(model)(x, src_key_padding_mask=mask), before)


def test_a_tensor_of_no_axes():
    assert agrees(lambda x: torch.roll(x, 1), torch.tensor(3.0, device=DEVICE)) == {"roll": 1}


def test_compilation():
    """A compiler takes over the calls of a swapped model. If the compiled model is swapped, we get what it leaves."""
    backend, x = "inductor" if DEVICE == "cuda" else "aot_eager", image()
    expected = gradient(layers, x)
    inside = torch.compile(swap_kernels(Calling(layers)), backend=backend, fullgraph=True)
    outside = swap_kernels(torch.compile(Calling(layers), backend="aot_eager", fullgraph=True))
    for model in (inside, outside):
        torch.testing.assert_close(gradient(model, x), expected, atol=1e-4, rtol=1e-4)
    assert {"avg_pool2d", "avg_pool2d_backward"} <= set(ours(outside))
    assert not ours(inside)


@needs_a_gpu
@pytest.mark.parametrize("warm", [True, False])
def test_a_cuda_graph_outlives_the_caches(warm):
    from opconform.gpu_impl.runtime import cuda

    model, x, graph = swap_kernels(Calling(layers)), image(2, 4, 18, 22 + 2 * warm), torch.cuda.CUDAGraph()
    gradient(model if warm else layers, x)
    with torch.cuda.graph(graph):
        captured = gradient(model, x)
    interception.native().opconform_forget_routes()
    cuda._load_kernel.cache_clear()
    x.normal_()
    graph.replay()
    torch.testing.assert_close(captured, gradient(layers, x), atol=1e-4, rtol=1e-4)
    assert set(ours(model)) == FORWARDS | BACKWARDS


@needs_a_gpu
def test_an_unpickled_model_is_swapped_in_a_new_process(tmp_path):
    torch.save(swap_kernels(small_network()), tmp_path / "model.pt")
    code = (
        "import torch; model = torch.load('model.pt', weights_only=False)\n"
        "model(torch.randn(8, 4, 128, 128, device='cuda'))\n"
        "from opconform.gpu_impl.swap import kernel_calls; print(kernel_calls(model))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ("kernel='opconform'" in done.stdout, done.stderr) == (True, "")
