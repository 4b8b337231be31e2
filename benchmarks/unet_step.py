"""One training step of a U-Net with bilinear upsampling, on PyTorch's kernels and on ours. It needs a GPU."""

import copy
from statistics import median
from typing import Any

import torch
from torch import nn

from opconform.gpu_impl.swap import swap_kernels

WIDTHS, BATCH, SIZE = (32, 64, 128, 256), 16, 256


def block(inputs: int, outputs: int) -> Any:
    layers = [(nn.Conv2d(n, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()) for n in (inputs, outputs)]
    return nn.Sequential(*layers[0], *layers[1])


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(block, (3, *WIDTHS[:-1]), WIDTHS))
        self.up = nn.ModuleList(block(a + b, b) for a, b in zip(WIDTHS[:0:-1], WIDTHS[-2::-1], strict=True))
        self.pool, self.upsample = nn.MaxPool2d(2), nn.Upsample(scale_factor=2, mode="bilinear")
        self.head = nn.Conv2d(WIDTHS[0], 1, 1)

    def forward(self, x: Any) -> Any:
        skips = [self.down[0](x)]
        for layer in self.down[1:]:
            skips.append(layer(self.pool(skips[-1])))
        x = skips.pop()
        for layer in self.up:
            x = layer(torch.cat([self.upsample(x), skips.pop()], 1))
        return self.head(x)


def measure(model: Any, x: Any) -> str:
    """The learning rate is 0, so every step should give the same gradients."""
    optimizer, times, gradients = torch.optim.SGD(model.parameters(), 0), [], set()
    for _ in range(20):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        optimizer.zero_grad()
        nn.functional.mse_loss(model(x), x[:, :1]).backward()
        optimizer.step()
        end.record()
        gradients.add(torch.cat([p.grad.flatten() for p in model.parameters()]).float().cpu().numpy().tobytes())
        times.append(start.elapsed_time(end))
    return f"{median(times):.1f} ms, {len(gradients)} different gradients in 20 steps"


if __name__ == "__main__":
    torch.backends.cudnn.deterministic = True
    for dtype, layout in ((torch.float32, torch.contiguous_format), (torch.bfloat16, torch.channels_last)):
        theirs = UNet().to("cuda", dtype, memory_format=layout)
        images = torch.randn(BATCH, 3, SIZE, SIZE).to("cuda", dtype, memory_format=layout)
        for name, each in (("PyTorch", theirs), ("opconform", swap_kernels(copy.deepcopy(theirs)))):
            print(f"{dtype}, {layout}, {name}: {measure(each, images)}")
