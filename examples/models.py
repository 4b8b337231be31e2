"""Models to try `opconform audit` on."""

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


def resnet18() -> nn.Module:
    """Pretrained. It needs timm."""
    import timm

    return timm.create_model("resnet18.a1_in1k", pretrained=True)
