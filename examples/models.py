"""Models to try `opconform audit` on."""

from collections import OrderedDict
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import nn


class Pyramid(nn.Module):
    """A feature pyramid. With odd sizes, its upsampling is not by a whole factor."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect")
        self.pools = nn.ModuleList(nn.MaxPool2d(3, 2, 1, ceil_mode=True) for _ in range(2))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(image).relu()]
        for pool in self.pools:
            levels.append(pool(levels[-1]))
        merged = levels.pop()
        for level in reversed(levels):
            merged = level + F.interpolate(merged, level.shape[2:])
        return merged


class CausalConv3d(nn.Conv3d):
    def forward(self, video: torch.Tensor) -> torch.Tensor:
        return super().forward(F.pad(video, (1, 1, 1, 1, 2, 0), mode="replicate"))


class UpsampleFrames(nn.Module):
    def forward(self, video: torch.Tensor) -> torch.Tensor:
        return F.interpolate(video.flatten(1, 2), scale_factor=2).unflatten(1, video.shape[1:3])


def causal_decoder() -> nn.Module:
    return nn.Sequential(CausalConv3d(4, 8, 3), nn.SiLU(), UpsampleFrames(), CausalConv3d(8, 3, 3))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)]
        self.downsample = nn.Sequential(*shortcut) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18() -> nn.Module:
    """With the weights of timm/resnet18.a1_in1k. It needs huggingface_hub and safetensors."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    stem = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64), "relu": nn.ReLU()}
    widths = enumerate(pairwise((64, 64, 128, 256, 512)), 1)
    stages = {f"layer{k}": nn.Sequential(_Block(a, b), _Block(b, b)) for k, (a, b) in widths}
    head = {"average": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    model = nn.Sequential(OrderedDict(**stem, maxpool=nn.MaxPool2d(3, 2, 1), **stages, **head))
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    return model
