"""Training steps of whole models, on PyTorch's kernels and on ours. It needs a GPU and torchvision.

Each row has a process of its own. They warm up a few at a time, and are then timed one by one.
"""

import argparse
import contextlib
import copy
import multiprocessing
import sys
import time
import timeit
from collections.abc import Iterator
from statistics import median
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_leaves
from torchvision.models import get_model

from opconform.gpu_impl.swap import interception, kernel_calls, swap_kernels
from opconform.gpu_impl.swap.aten import OPS

# A batch and a size for each.
MODELS = {
    "deeplabv3_resnet50": (4, 512),
    "googlenet": (128, 224),
    "unet": (16, 256),
    "resnet50": (64, 224),
    "densenet121": (32, 224),
    "squeezenet1_1": (128, 224),
    "vgg16": (32, 224),
}
WIDTHS = (32, 64, 128, 256)
FEWEST_PAIRS, MOST_SECONDS, PRECISE_ENOUGH = 11, 5, 0.01
# What is added to the height and the width: ten sizes to have seen, and then five new ones.
SEEN = [(-40, 24), (17, -9), (32, 32), (-21, -30), (6, 45), (-8, 3), (51, -16), (-33, 12), (26, 19), (-14, -44)]
NEW = [(-27, 38), (11, 29), (40, -23), (-5, -18), (22, 7)]


def block(inputs: int, outputs: int) -> Any:
    layers = [(nn.Conv2d(n, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()) for n in (inputs, outputs)]
    return nn.Sequential(*layers[0], *layers[1])


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(block, (3, *WIDTHS[:-1]), WIDTHS))
        self.up = nn.ModuleList(block(a + b, b) for a, b in zip(WIDTHS[:0:-1], WIDTHS[-2::-1], strict=True))
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, x: Any) -> Any:
        skips = [self.down[0](x)]
        for layer in self.down[1:]:
            skips.append(layer(self.pool(skips[-1])))
        x = skips.pop()
        for layer in self.up:
            skip = skips.pop()
            x = layer(torch.cat([nn.functional.interpolate(x, skip.shape[2:], mode="bilinear"), skip], 1))
        return self.head(x)


def built(name: str) -> Any:
    options = {"deeplabv3_resnet50": {"weights_backbone": None}, "googlenet": {"init_weights": False}}
    return UNet() if name == "unet" else get_model(name, **options.get(name, {}))


@contextlib.contextmanager
def pytorch_alone() -> Iterator[None]:
    """Takes the swap out of the dispatcher, so that PyTorch's times include none of its cost."""
    interception.native().opconform_stop_intercepting()
    interception._intercept_cuda_once.cache_clear()
    yield
    interception.intercept_cuda()


class Training:
    """Float32 is row-major, and bfloat16 is autocast in channels-last. The learning rate is 0."""

    def __init__(self, name: str, dtype: str) -> None:
        self.name, self.narrow = name, dtype == "bfloat16"
        self.layout = torch.channels_last if self.narrow else torch.contiguous_format
        model = built(name).to("cuda", memory_format=self.layout)
        self.theirs, self.ours = copy.deepcopy(model), swap_kernels(copy.deepcopy(model))
        self.optimizers = {model: torch.optim.SGD(model.parameters(), 0) for model in (self.theirs, self.ours)}

    def images(self, taller: int = 0, wider: int = 0) -> Any:
        batch, size = MODELS[self.name]
        return torch.randn(batch, 3, size + taller, size + wider, device="cuda").to(memory_format=self.layout)

    def milliseconds(self, model: Any, images: Any) -> float:
        with pytorch_alone() if model is self.theirs else contextlib.nullcontext():
            torch.cuda.synchronize()
            started = time.perf_counter()
            self.optimizers[model].zero_grad()
            with torch.autocast("cuda", torch.bfloat16, self.narrow):
                outputs = tree_leaves(model(images))
            sum(each.float().square().mean() for each in outputs).backward()
            self.optimizers[model].step()
            torch.cuda.synchronize()
            return (time.perf_counter() - started) * 1e3

    def both(self, images: Any, ours_first: bool = False) -> tuple[float, float]:
        models = (self.ours, self.theirs) if ours_first else (self.theirs, self.ours)
        times = {model: self.milliseconds(model, images) for model in models}
        return times[self.theirs], times[self.ours]

    def on_the_gpu(self, images: Any) -> tuple[float, float]:
        """Returns the milliseconds of all the kernels of PyTorch's step, and of those that may be swapped."""
        with torch.profiler.profile(acc_events=True) as profile:
            self.milliseconds(self.theirs, images)
        names, events = {f"aten::{op.name}" for op in OPS}, profile.events()
        every = sum(kernel.duration for event in events for kernel in event.kernels)
        return every / 1e3, sum(event.device_time_total for event in events if event.name in names) / 1e3


def change_of(pairs: list[tuple[float, float]]) -> tuple[float, float]:
    """Returns the median change from PyTorch's step to ours, and the half width of its 95% interval."""
    changes = sorted(ours / theirs - 1 for theirs, ours in pairs)
    outside = max(int(len(changes) / 2 - len(changes) ** 0.5), 0)
    return median(changes), (changes[-1 - outside] - changes[outside]) / 2


def warmed_up(name: str, dtype: str) -> Training:
    """cuDNN plans for a new size too, which would hide a stall of ours. So it gets to see the new ones beforehand."""
    training = Training(name, dtype)
    for model, sizes in ((training.ours, [(0, 0), *SEEN]), (training.theirs, NEW)):
        for size in sizes:
            training.milliseconds(model, training.images(*size))
            torch.cuda.empty_cache()
    return training


def report(name: str, dtype: str, room: Any, warm: Any, turn: Any) -> None:
    try:
        with room:
            training = warmed_up(name, dtype)
    finally:
        warm.wait()
    with turn:
        images = training.images()
        training.both(images)
        pairs, started = [], time.perf_counter()
        while len(pairs) < FEWEST_PAIRS or (
            time.perf_counter() - started < MOST_SECONDS and change_of(pairs)[1] > PRECISE_ENOUGH
        ):
            pairs.append(training.both(images, ours_first=len(pairs) % 2 == 1))
        theirs, (change, margin) = median(each for each, _ in pairs), change_of(pairs)
        new = []
        for other in (training.images(*size) for size in NEW):
            training.milliseconds(training.theirs, other)  # fills the allocator's pool
            their_step, our_step = training.both(other)
            new.append(our_step / their_step)
        busy, swappable = training.on_the_gpu(images)
        calls = kernel_calls(training.ours)
        swapped = sum(count for call, count in calls.items() if call.kernel == "opconform") / calls.total()
        cells = [name, dtype, f"{theirs:.1f}", f"{change:+.1%} ± {margin:.1%}", f"{busy / theirs:.0%}"]
        cells += [f"{swappable / theirs:.0%}", f"{swapped:.0%}", f"{median(new):.2f}", f"{max(new):.2f}"]
        print("|", " | ".join(cells), "|", flush=True)
        torch.cuda.empty_cache()


def small_call() -> str:
    """Times the host's work for one call that is too small for our kernels, and for one that is not."""
    lines = []
    for shape in ((1, 8, 16, 16), (1, 64, 64, 64)):
        x, theirs, ours = torch.randn(shape, device="cuda"), nn.MaxPool2d(2), swap_kernels(nn.MaxPool2d(2))
        with pytorch_alone():
            alone = microseconds(theirs, x)
        times = f"PyTorch {alone:.0f}, swapped {microseconds(ours, x):.0f}, another model {microseconds(theirs, x):.0f}"
        lines.append(f"MaxPool2d of {shape} alone, in microseconds: {times}")
    return "\n".join(lines)


def microseconds(model: Any, x: Any) -> float:
    return min(timeit.repeat(lambda: model(x), number=200, repeat=9)) / 200 * 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS)
    parser.add_argument("--dtype", action="append", choices=("float32", "bfloat16"))
    parser.add_argument("--together", type=int, default=5, help="how many warm up at once; each needs up to 12 GB")
    chosen = parser.parse_args()
    rows = [(name, dtype) for name in chosen.model or MODELS for dtype in chosen.dtype or ("float32", "bfloat16")]
    print("| Model | Dtype | PyTorch, ms | Swapped | GPU busy | In our ops | Calls swapped ", end="")
    print("| New size, median | Worst |", flush=True)
    interception.native()  # built once, before the processes need it
    context = multiprocessing.get_context("fork")
    room, warm, turn = context.Semaphore(chosen.together), context.Barrier(len(rows)), context.Lock()
    processes = [context.Process(target=report, args=(*row, room, warm, turn)) for row in rows]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    print(small_call(), torch.cuda.get_device_name(), sep="\n")
    sys.exit(any(process.exitcode for process in processes))
