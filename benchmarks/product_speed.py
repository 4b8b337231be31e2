"""Our products' share of cuBLAS's and cuDNN's speed, in float32 with TF32 off. It needs a GPU."""

from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import torch

from opconform import gpu_impl


class Layer(NamedTuple):
    op: str
    input: tuple[int, ...]
    weight: tuple[int, ...]
    params: dict[str, int]


LAYERS = {
    "cuBLAS": [
        Layer("matmul", (4096, 4096), (4096, 4096), {}),
        Layer("matmul", (16, 12, 512, 64), (16, 12, 64, 512), {}),
        Layer("linear", (16, 512, 768), (3072, 768), {}),
        Layer("linear", (32, 4096), (4096, 4096), {}),
    ],
    "cuDNN": [
        Layer("conv2d", (64, 3, 224, 224), (64, 3, 7, 7), {"stride": 2, "padding": 3}),
        Layer("conv2d", (64, 128, 28, 28), (128, 128, 3, 3), {"padding": 1}),
        Layer("conv2d", (64, 1024, 14, 14), (256, 1024, 1, 1), {}),
        Layer("conv2d", (64, 144, 56, 56), (144, 1, 3, 3), {"padding": 1, "groups": 144}),
        Layer("conv_transpose2d", (32, 256, 32, 32), (256, 128, 4, 4), {"stride": 2, "padding": 1}),
        Layer("conv1d", (32, 256, 1000), (256, 256, 5), {"padding": 2}),
        Layer("conv3d", (4, 32, 32, 32, 32), (64, 32, 3, 3, 3), {"padding": 1}),
    ],
}


def milliseconds(call: Callable[[], object]) -> float:
    call()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(10)]
    torch.cuda._sleep(5 * 10**7)  # lets the host run ahead, so that its time does not count
    for event in events:
        call()
        event.record()
    torch.cuda.synchronize()
    return float(median(map(torch.cuda.Event.elapsed_time, events, events[1:])))


def share_of(ours: Callable[[], Any], theirs: Callable[[], Any]) -> float:
    """Returns PyTorch's time over ours, once both have given about the same results."""
    for got, due in zip(*(each if isinstance(each, tuple) else (each,) for each in (ours(), theirs())), strict=True):
        if not (got - due).norm() < 1e-4 * due.norm():
            raise AssertionError("the results differ")
    return milliseconds(theirs) / milliseconds(ours)


def shares_of(layer: Layer) -> tuple[float, float]:
    """Returns the share of the forward, and that of all the gradients."""
    tensors = [torch.randn(shape, device="cuda", requires_grad=True) for shape in (layer.input, layer.weight)]
    if layer.op != "matmul":
        channels = layer.weight[1] if "transpose" in layer.op else layer.weight[0]
        tensors.append(torch.randn(channels, device="cuda", requires_grad=True))
    theirs = partial(getattr(torch.nn.functional, layer.op, torch.matmul), *tensors, **layer.params)
    output = theirs()
    gradient = torch.randn_like(output)
    forward = share_of(partial(getattr(gpu_impl, layer.op), *tensors, **layer.params), theirs)
    our_backward = partial(getattr(gpu_impl, f"{layer.op}_backward"), gradient, *tensors[:2], **layer.params)
    return forward, share_of(our_backward, partial(torch.autograd.grad, output, tensors, gradient, retain_graph=True))


if __name__ == "__main__":
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    print("| Op | Input | Weight | Parameters | Forward | Backward |")
    for library, layers in LAYERS.items():
        shares: list[float] = []
        for layer in layers:
            both = shares_of(layer)
            print("|", " | ".join([*map(str, layer), *(f"{each:.0%}" for each in both)]), "|", flush=True)
            shares += both
        print(f"{library}: geometric mean {geometric_mean(shares):.0%}, from {min(shares):.0%} to {max(shares):.0%}")
    print(torch.cuda.get_device_name())
