"""Random workloads, drawn as models have them. Two in three are pads, max pools and other ops without weights."""

from collections.abc import Callable
from math import prod
from typing import Any

from opconform.conformance.core.case import case_without_values
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.core.layout import Layout
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.tools.bench.workloads import Workload
from opconform.oracle import BUILT_IN_OPS, DTYPES

ELEMENTS = 48_000_000  # in the larger of the input and the output
GROUPS = ("pads, nearest, max pools, space/batch", "averages, interpolation, shuffles, im2col")

Call = tuple[str, int, list[int], dict[str, Any]]  # an op, its channels, its spatial sizes and its parameters

_CHANNELS = (1, 2, 3, 3, 8, 16, 21, 24, 32, 48, 64, 64, 96, 128, 160, 192, 256, 288)
_SIZES: dict[int, list[tuple[int, ...]]] = {
    1: [(128,), (400,), (1000,), (3000,), (16000,)],
    2: [
        (7, 7),
        (14, 14),
        (20, 20),
        (28, 28),
        (40, 40),
        (56, 56),
        (80, 80),
        (112, 112),
        (180, 320),
        (224, 224),
        (360, 640),
    ],
    3: [(8, 14, 14), (16, 28, 28), (8, 56, 56), (32, 32, 32), (16, 112, 112)],
}
_WINDOWS = ((2, 2), (2, 2), (3, 2), (3, 2), (3, 1), (3, 3), (4, 4), (5, 1), (5, 2), (7, 1), (7, 3), (9, 1), (13, 1))
_RATIOS = (0.5, 0.75, 1.25, 1.5, 2, 2, 2, 3, 4)


def random_workloads(count: int, seed: int) -> list[Workload]:
    return [_workload(Seeded(f"bench/{seed}/{number}"), number) for number in range(count)]


def _workload(draw: Seeded, number: int) -> Workload:
    group = number % 3 // 2
    family = draw.choice(_FAMILIES[group])
    dtype, backward = DTYPES[draw.choice(("float32", "bfloat16", "float16"))], draw.choice((False, True))
    while True:
        name, channels, sizes, given = family(draw)
        op = BUILT_IN_OPS[name + "_backward" * backward]
        sample = (*sizes, channels) if op.channels_last else (channels, *sizes)
        unit = given["block_size"] ** 2 if name == "batch_to_space" else 1
        params = BUILT_IN_OPS[name].normalize(given)
        one = case_without_values(op, dtype, Geometry.of(op, (unit, *sample), params))
        if not one.violation and 0 < (size := max(prod(one.shape), prod(one.output_shape))) <= ELEMENTS:
            break
    case = case_without_values(op, dtype, Geometry.of(op, (unit * round(ELEMENTS / size), *sample), params))
    if not op.channels_last and len(sizes) > 1 and draw.choice((False, True)):
        images = [name for name, tensor in case.inputs.items() if len(tensor.shape) == len(case.shape)]
        case = case.with_layouts(dict.fromkeys(images, Layout.of_kind("channels_last", len(case.shape))), ())
    return Workload(f"{number}-{op}", case, GROUPS[group])


def _image(draw: Seeded, ranks: tuple[int, ...] = (1, 2, 2, 2, 2, 3)) -> tuple[int, list[int]]:
    """Half of the sizes are a little off the round ones."""
    sizes, off = draw.choice(_SIZES[draw.choice(ranks)]), draw.choice((False, True))
    return draw.choice(_CHANNELS), [max(n - off * draw.choice((-3, -1, 1, 2, 3)), 7) for n in sizes]


def _pad(draw: Seeded) -> Call:
    (channels, sizes), mode = _image(draw), draw.choice(("constant", "replication", "reflection", "circular"))
    width, uneven = draw.choice((1, 1, 2, 3, 4)), draw.choice((0, 0, 1))
    pads = [width - uneven, width] * len(sizes)
    if mode == "constant":
        return "constant_pad_nd", channels, sizes, {"pad": pads}
    return f"{mode}_pad{len(sizes)}d", channels, sizes, {"padding": pads}


def _resize(draw: Seeded, names: tuple[str, ...]) -> Call:
    (channels, sizes), ratio = _image(draw, (2,)), draw.choice(_RATIOS)
    return f"upsample_{draw.choice(names)}", channels, sizes, {"output_size": [round(n * ratio) for n in sizes]}


def _nearest(draw: Seeded) -> Call:
    return _resize(draw, ("nearest2d", "nearest_exact2d"))


def _interpolation(draw: Seeded) -> Call:
    name, channels, sizes, params = _resize(draw, ("bilinear2d",) * 2 + ("bicubic2d", "bilinear2d_aa", "bicubic2d_aa"))
    return name, channels, sizes, params | {"align_corners": not name.endswith("aa") and draw.choice((False, True))}


def _pool(draw: Seeded, kind: str) -> Call:
    channels, sizes = _image(draw)
    taps, step = draw.choice(_WINDOWS[:6] if len(sizes) == 3 else _WINDOWS)
    window = {"kernel_size": taps, "stride": step, "padding": taps // 2 * (step < taps)}
    return f"{kind}_pool{len(sizes)}d", channels, sizes, {name: [n] * len(sizes) for name, n in window.items()}


def _max_pool(draw: Seeded) -> Call:
    return _pool(draw, "max")


def _avg_pool(draw: Seeded) -> Call:
    return _pool(draw, "avg")


def _adaptive_pool(draw: Seeded) -> Call:
    (channels, sizes), kind = _image(draw, (2,)), draw.choice(("avg", "avg", "avg", "max"))
    size = draw.choice((1, 2, 3, 6, 7, 14, 32))
    return f"adaptive_{kind}_pool2d", channels, sizes, {"output_size": [min(size, n) for n in sizes]}


def _space_batch(draw: Seeded) -> Call:
    (channels, sizes), block = _image(draw, (2,)), draw.choice((2, 2, 3, 4))
    margins = [[0, -n % block] for n in sizes]
    if draw.choice((False, True)):
        return "space_to_batch", channels, sizes, {"block_size": block, "paddings": margins}
    return "batch_to_space", channels, [-(-n // block) for n in sizes], {"block_size": block, "crops": margins}


def _shuffle(draw: Seeded) -> Call:
    (channels, sizes), factor = _image(draw, (2,)), draw.choice((2, 2, 3, 4))
    channels = max(channels // factor**2, 1)
    if draw.choice((False, True)):
        return "pixel_shuffle", channels * factor**2, sizes, {"upscale_factor": factor}
    return "pixel_unshuffle", channels, [-(-n // factor) * factor for n in sizes], {"downscale_factor": factor}


def _im2col(draw: Seeded) -> Call:
    (channels, sizes), (taps, step) = _image(draw, (2,)), draw.choice(_WINDOWS[:11])
    window = {"kernel_size": taps, "stride": step, "padding": taps // 2 * (step < taps)}
    return "im2col", channels, sizes, {name: [n, n] for name, n in window.items()}


_FAMILIES: tuple[tuple[Callable[[Seeded], Call], ...], ...] = (
    (_pad, _pad, _pad, _nearest, _nearest, _max_pool, _max_pool, _max_pool, _space_batch),
    (_avg_pool, _avg_pool, _adaptive_pool, _interpolation, _interpolation, _interpolation, _shuffle, _im2col),
)
