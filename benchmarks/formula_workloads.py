"""Random calls of the memory-bound formulas, drawn as models have them."""

from collections.abc import Callable
from math import prod
from random import Random
from typing import Any, NamedTuple

ELEMENTS = 48_000_000  # of each input, about

_LENGTHS = (64, 128, 196, 256, 384, 512, 1024, 1500, 2048, 4096, 8192)  # of sequences
_VOCABULARIES = (1000, 10000, 30522, 32000, 50257, 65536, 128256, 151936)
_WIDTHS = (96, 128, 192, 256, 384, 512, 768, 1024, 1152, 1280, 2048, 2560, 3584, 4096, 5120, 8192, 12288)
_CLASSES, _CHANNELS = (8, 19, 21, 80, 150), (32, 64, 128, 256, 320, 512, 640, 1280)
_SIDES = (7, 14, 16, 28, 32, 56, 64, 96, 128, 256)


class Call(NamedTuple):
    sample: tuple[int, ...]  # the input's shape, without its batch
    params: dict[str, Any]
    weights: tuple[tuple[int, ...], ...] = ()


class Workload(NamedTuple):
    op: str
    backward: bool
    dtype: str
    shape: tuple[int, ...]
    channels_last: bool
    params: dict[str, Any]
    weights: tuple[tuple[int, ...], ...]

    @property
    def name(self) -> str:
        return self.op + "_backward" * self.backward


def random_workloads(count: int, seed: int) -> list[Workload]:
    """Returns workloads that take each op and its backward in turn."""
    return [_workload(Random(f"formulas/{seed}/{number}"), number) for number in range(count)]


def _workload(draw: Random, number: int) -> Workload:
    op = list(_CALLS)[number // 2 % len(_CALLS)]
    call = _CALLS[op](draw)
    while prod(call.sample) > ELEMENTS // 2:
        call = _CALLS[op](draw)
    shape = (round(ELEMENTS / prod(call.sample)), *call.sample)
    dtype, channels_last = draw.choice(("float32", "bfloat16", "float16")), len(shape) == 4 and draw.random() < 0.5
    return Workload(op, bool(number % 2), dtype, shape, channels_last, call.params, call.weights)


def _off(draw: Random, sizes: tuple[int, ...]) -> int:
    """Returns one of the sizes. One time in three, it is a little off."""
    return max(draw.choice(sizes) + draw.choice((-3, -1, 1, 2, 4)) * (draw.random() < 1 / 3), 7)


def _image(draw: Random, channels: tuple[int, ...] = _CHANNELS) -> tuple[int, int, int]:
    side = _off(draw, _SIDES)
    return draw.choice(channels), side, side


def _tokens(draw: Random) -> tuple[int, int]:
    return _off(draw, _LENGTHS), draw.choice(_WIDTHS)


def _softmax(draw: Random) -> Call:
    scores, logits = Call((_off(draw, _LENGTHS),), {"dim": -1}), Call((draw.choice(_VOCABULARIES),), {"dim": -1})
    return draw.choice([scores, scores, logits, Call(_image(draw, _CLASSES), {"dim": 1})])


def _cumsum(draw: Random) -> Call:
    rows = Call((draw.choice([_off(draw, _LENGTHS), draw.choice(_VOCABULARIES)]),), {"dim": -1})
    return draw.choice([rows, rows, Call(_tokens(draw), {"dim": 1})])


def _reduction(draw: Random) -> Call:
    if draw.random() < 0.5:
        return Call(_image(draw), {"dim": draw.choice([[2, 3], [0, 2, 3], [1], [1, 2, 3]])})
    return Call(_tokens(draw), {"dim": draw.choice([[-1], [-1], [1], [0, 1], [0, 1, 2]])})


def _norm(parameters: int) -> Callable[[Random], Call]:
    def call(draw: Random) -> Call:
        width = draw.choice(_WIDTHS)
        return Call((width,), {"normalized_shape": [width], "eps": 1e-5}, ((width,),) * parameters)

    return call


def _group_norm(draw: Random) -> Call:
    image = _image(draw)
    return Call(image, {"num_groups": draw.choice((8, 32, 32))}, (image[:1],) * 2)


_CALLS: dict[str, Callable[[Random], Call]] = {
    "softmax": _softmax,
    "log_softmax": _softmax,
    "cumsum": _cumsum,
    "reduce_sum": _reduction,
    "reduce_mean": _reduction,
    "reduce_var": _reduction,
    "layer_norm": _norm(2),
    "rms_norm": _norm(1),
    "group_norm": _group_norm,
    "gelu": lambda draw: Call(_tokens(draw), {"approximate": draw.choice(("none", "tanh"))}),
    "silu": lambda draw: Call(draw.choice([_tokens(draw), _image(draw)]), {}),
}
