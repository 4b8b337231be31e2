"""Each factory gives a PyTorch model, with the statistics that training would have left in its normalizations."""

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.ModuleDict):
    def __init__(self, function, **layers):
        super().__init__(layers)
        self.function = function
        for each in self.modules():
            if isinstance(each, nn.BatchNorm2d):
                for tensor, low, high in ((each.running_mean, -0.3, 0.3), (each.running_var, 0.02, 0.3)):
                    tensor.uniform_(low, high)
                each.weight.data.uniform_(0.4, 0.9)
        self.eval()

    def forward(self, x, y=None):
        return self.function(self, x, *[y] * (y is not None))


def conv(inputs, outputs, kernel=3, stride=1, act=nn.ReLU, dilation=1, **options):
    layer = nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, bias=False, **options)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), act())


def bilinear(x, like, **options):
    return F.interpolate(x, like.shape[2:], mode="bilinear", **options)


def resnet():
    def forward(m, x):
        x = m.pool(m.stem(x))
        x = (m.b(m.a(x)) + x).relu()
        x = (m.d(m.c(x)) + m.down(x)).relu()
        return m.fc(m.average(x).flatten(1))

    blocks = {
        "a": conv(8, 8),
        "b": conv(8, 8, act=nn.Identity),
        "c": conv(8, 16, 3, 2),
        "d": conv(16, 16, act=nn.Identity),
    }
    ends = {"pool": nn.MaxPool2d(3, 2, 1), "average": nn.AdaptiveAvgPool2d(1), "fc": nn.Linear(16, 10)}
    return Net(forward, stem=conv(3, 8, 7, 2), down=conv(8, 16, 1, 2, nn.Identity), **blocks, **ends)


def unet():
    def forward(m, x):
        one = m.one(x)
        two = m.two(F.max_pool2d(one, 2))
        low = m.low(F.max_pool2d(two, 2))
        two = m.up_two(torch.cat([m.grow(low), two], 1))
        return m.head(m.up_one(torch.cat([m.grow(two), one], 1))).sigmoid()

    ups = {"up_two": conv(16, 4), "up_one": conv(8, 4), "grow": nn.Upsample(scale_factor=2, mode="bilinear")}
    return Net(forward, one=conv(3, 4), two=conv(4, 8), low=conv(8, 8), head=nn.Conv2d(4, 2, 1), **ups)


def fpn():
    def forward(m, x):
        levels = [x := m.stem(x), x := m.two(x), m.three(x)]
        top = m.lateral(levels.pop())
        outputs = [top]
        for level in reversed(levels):
            outputs.append(top := m.lateral(level) + F.interpolate(top, level.shape[2:]))
        return [m.smooth(each) for each in outputs]

    stages = {"stem": conv(3, 8, 3, 2), "two": conv(8, 8, 3, 2), "three": conv(8, 8, 3, 2)}
    return Net(forward, lateral=nn.Conv2d(8, 4, 1), smooth=nn.Conv2d(4, 4, 3, padding=1), **stages)


def sppf():
    def forward(m, x):
        pooled = [m.stem(x)]
        for _ in range(3):
            pooled.append(m.pool(pooled[-1]))
        return m.head(F.interpolate(m.mix(torch.cat(pooled, 1)), scale_factor=2.0))

    layers = {"stem": conv(3, 4, 3, 2, nn.SiLU), "mix": conv(16, 8, 1, act=nn.SiLU), "head": nn.Conv2d(8, 6, 1)}
    return Net(forward, pool=nn.MaxPool2d(5, 1, 2), **layers)


def deeplab():
    def forward(m, x):
        low = m.stem(x)
        context = bilinear(m.context(F.adaptive_avg_pool2d(low, 1)), low)
        return bilinear(m.head(torch.cat([m.near(low), m.far(low), context], 1)), x, align_corners=True)

    branches = {"near": conv(8, 4, dilation=2), "far": conv(8, 4, dilation=4), "context": conv(8, 4, 1)}
    return Net(forward, stem=conv(3, 8, 3, 2), head=nn.Conv2d(12, 3, 1), **branches)


def pspnet():
    def forward(m, x):
        x = m.stem(x)
        return m.head(torch.cat([x, *(bilinear(m.thin(F.adaptive_avg_pool2d(x, n)), x) for n in (2, 4, 8))], 1))

    return Net(forward, stem=conv(3, 8, 3, 2), thin=conv(8, 2, 1), head=nn.Conv2d(14, 3, 1))


def super_resolution():
    def forward(m, x):
        detail = m.shuffle(m.last(F.leaky_relu(m.first(x), 0.2)))
        return detail + F.interpolate(x, scale_factor=2.0, mode="bicubic")

    return Net(
        forward, first=nn.Conv2d(3, 8, 5, padding=2), last=nn.Conv2d(8, 12, 3, padding=1), shuffle=nn.PixelShuffle(2)
    )


def spatial_transformer():
    def forward(m, x):
        theta = m.fc(F.avg_pool2d(m.features(x), 8).flatten(1)).view(-1, 2, 3) / 4 + torch.eye(2, 3)
        line = torch.linspace(-1.1, 1.1, 20)
        points = torch.stack([*torch.meshgrid(line, line, indexing="xy"), torch.ones(20, 20)], -1)
        grid = (points.view(1, -1, 3) @ theta.transpose(1, 2)).view(-1, 20, 20, 2)
        return m.head(F.grid_sample(x, grid, padding_mode="border", align_corners=False))

    return Net(forward, features=conv(3, 2, 3, 2), fc=nn.Linear(8, 6), head=nn.Conv2d(3, 2, 3))


def style_transfer():
    def block(inputs, outputs, stride):
        layers = nn.ReflectionPad2d(1), nn.Conv2d(inputs, outputs, 3, stride), nn.InstanceNorm2d(outputs, affine=True)
        return nn.Sequential(*layers, nn.ReLU())

    def forward(m, x):
        return m.last(m.up(F.interpolate(m.down(x), scale_factor=2.0))).tanh()

    return Net(
        forward, down=block(3, 6, 2), up=block(6, 4, 1), last=nn.Conv2d(4, 3, 3, padding=1, padding_mode="replicate")
    )


def inception():
    def forward(m, x):
        x = F.max_pool2d(m.stem(x / 2.5), 3, 2, ceil_mode=True)
        joined = torch.cat([m.one(x), m.three(x), m.pooled(F.avg_pool2d(x, 3, 1, 1))], 1)
        return m.fc(joined.mean((2, 3))).softmax(1)

    return Net(forward, stem=conv(3, 8), one=conv(8, 4, 1), three=conv(8, 4), pooled=conv(8, 4, 1), fc=nn.Linear(12, 5))


def mobilenet():
    def forward(m, x):
        x = m.stem(x)
        wide = m.depthwise(m.expand(x))
        wide = wide * F.hardsigmoid(m.excite(wide.mean((2, 3), keepdim=True)))
        x = x + m.project(wide)
        return m.head(x.view(-1, 2, 4, 16, 16).transpose(1, 2).reshape(-1, 8, 16, 16))

    block = {"expand": conv(8, 16, 1, act=nn.ReLU6), "depthwise": conv(16, 16, groups=16, act=nn.Hardswish)}
    others = {"excite": nn.Conv2d(16, 16, 1), "project": conv(16, 8, 1, act=nn.Identity), "head": nn.Conv2d(8, 4, 1)}
    return Net(forward, stem=conv(3, 8, 3, 2), **block, **others)


def vision_transformer():
    def forward(m, x):
        tokens = m.patches(x).flatten(2).transpose(1, 2)
        q, k, v = m.qkv(m.norm(tokens)).chunk(3, -1)
        tokens = tokens + (q @ k.transpose(1, 2) / 4).softmax(-1) @ v
        return tokens + m.out(F.gelu(m.hidden(m.norm(tokens))))

    linear = {"qkv": nn.Linear(16, 48), "hidden": nn.Linear(16, 32), "out": nn.Linear(32, 16)}
    return Net(forward, patches=nn.Conv2d(3, 16, 8, 8), norm=nn.LayerNorm(16, 1e-6), **linear)


def audio():
    def forward(m, x, y):
        x = F.max_pool1d(m.first(F.pad(x, (4, 0), mode="replicate")), 3, 2, 1)
        return m.last(F.interpolate(F.avg_pool1d(x, 2), y.shape[2], mode="linear") * y), x

    return Net(forward, first=nn.Conv1d(2, 4, 5), last=nn.Conv1d(4, 1, 3))


IMAGE = [(1, 3, 32, 32)]
SHAPES = dict.fromkeys(
    (resnet, unet, sppf, deeplab, pspnet, super_resolution, spatial_transformer, style_transfer, inception, mobilenet),
    IMAGE,
) | {vision_transformer: IMAGE, fpn: [(1, 3, 38, 50)], audio: [(1, 2, 40), (1, 4, 33)]}
