"""Times `opconform verify` on ResNet-50, and on a thin ResNet with once and ten times its blocks.

python benchmarks/verify_scale.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import torch
from tabulate import tabulate
from torch import nn


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            _conv(inputs, width, 1), nn.ReLU(), _conv(width, width, 3, stride), nn.ReLU(), _conv(width, 4 * width, 1)
        )
        self.skip = nn.Identity() if inputs == 4 * width else _conv(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.body(x) + self.skip(x))


def resnet(width: int = 64, repeats: int = 1) -> nn.Module:
    layers, inputs = [_conv(3, width, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)], width
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks * repeats):
            layers.append(Bottleneck(inputs, width << stage, 2 if stage and not block else 1))
            inputs = 4 * width << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, 1000))


def thin() -> nn.Module:
    return resnet(16)


def thin_and_deep() -> nn.Module:
    return resnet(16, 10)


def time_verify(factory: str, path: Path) -> list[object]:
    torch.manual_seed(0)
    torch.onnx.export(globals()[factory]().eval(), (torch.randn(1, 3, 224, 224),), path, dynamo=False)
    process = subprocess.Popen([sys.executable, "-m", "opconform", "verify", f"{__file__}:{factory}", path])
    _, status, usage = os.wait4(process.pid, 0)
    nodes = len(onnx.load(path).graph.node)
    seconds = usage.ru_utime + usage.ru_stime
    return [factory, nodes, os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss / 2**20]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        rows = [time_verify(name, Path(folder, "model.onnx")) for name in ("resnet", "thin", "thin_and_deep")]
    print(tabulate(rows, ["model", "nodes", "exit status", "CPU seconds", "GiB"], floatfmt=".1f"))
