"""The pools of each dialect, and what may mean the same in the others."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from opconform.conformance.families.pool.window_spellings import PADS_OF_SAME, TF_PADDINGS, window_sample
from opconform.conformance.formats.spellings import Call, Sample, distinct_values, drawn, integers
from opconform.conformance.generate.draw import Draw

_TORCH_WINDOW = "kernel_size=kernel_size, stride=stride"
_ONNX_WINDOW = "kernel_shape=kernel_size, strides=stride"
_TF_WINDOW = "ksize=kernel_size, strides=stride"
_EVEN_PADS, _ANY_PADS = "pads=[*padding, *padding]", "pads=[top, left, bottom, right]"
_IN_ONNX = {"max": "max", "avg": "average"}
_FILL = {"max": "-inf", "avg": "0"}
_KEEPS_SIZE = "max(stride) == 1 and all(2 * array(padding) + 1 == kernel_size)"
_REGIONS = {"there is no padding": "not any(padding)", "the stride is 1 and the padding keeps the size": _KEEPS_SIZE}
_UNEVEN_REGIONS = {
    "each axis has the same pad at both ends, of at most half the kernel": (
        "(top, left) == (bottom, right) and all(2 * array([top, left]) <= kernel_size)"
    ),
    "there is no padding": "not any([top, left, bottom, right])",
}
_SAME_REGIONS = {"the stride is 1 and each kernel size is odd": "max(stride) == 1 and all(array(kernel_size) % 2)"}


def calls(draw: Draw) -> Iterator[Call]:
    for rank in (1, 2, 3):
        samples = drawn(partial(_sample, draw, rank))
        yield from _max_pools(rank, samples)
        yield from _average_pools(rank, samples)
        yield from _adaptive_pools(draw, rank)
    samples = drawn(partial(_sample, draw, 2))
    for kind in _IN_ONNX:
        yield from _onnx_and_tf_pools(kind, samples)
    yield from _unpools(draw)


def _sample(draw: Draw, rank: int) -> Sample:
    x = distinct_values(draw, 1, 2, *integers(draw, rank, 4, 9 if rank < 3 else 6))
    return {"x": x, "divisor_override": 2, **window_sample(draw, rank)}


def _tf(kind: str, rank: int, paddings: str) -> list[str]:
    """Returns the pool with each of its paddings, and then after a pad of its own."""
    same, valid = (f"tf_{kind}_pool({_TF_WINDOW}, padding={each!r})" for each in ("SAME", "VALID"))
    return [same, valid, f"tf_pad({paddings}, constant_values={_FILL[kind]}); {valid}"] if rank == 2 else []


def _max_pools(rank: int, samples: list[Sample]) -> Iterator[Call]:
    op, tf = f"max_pool{rank}d", _tf("max", rank, TF_PADDINGS["even"])
    torch, onnx = f"{op}({_TORCH_WINDOW}, padding=padding", f"onnx_max_pool({_ONNX_WINDOW}, {_EVEN_PADS}"
    text = f"F.{op}(x, kernel_size, stride, padding"
    yield Call(f"{torch})", samples, [f"{onnx})", *tf], _REGIONS, f"{text})")
    ceil = ", ceil_mode=True)"
    added = "extra = -(input_size + 2 * array(padding) - kernel_size) % stride"
    longer = f"{added}; tf_pad({TF_PADDINGS['longer']}, constant_values=-inf); {tf[1]}" if tf else ""
    regions = {"no stride is longer than its kernel less the padding": "all(array(stride) + padding <= kernel_size)"}
    candidates = [f"{onnx}, ceil_mode=1)", *tf, *filter(None, [longer])]
    yield Call(torch + ceil, samples, candidates, regions, text + ceil)
    candidates = [f"{onnx}, dilations=dilation)", *tf]
    yield Call(f"{torch}, dilation=dilation)", samples, candidates, {}, f"{text}, dilation)")
    candidates = [f"{onnx})", f"{onnx}); indices = indices % input_size.prod()"]
    yield Call(f"{torch})", samples, candidates, {}, f"{text}, return_indices=True)", with_indices=True)


def _average_pools(rank: int, samples: list[Sample]) -> Iterator[Call]:
    op, tf = f"avg_pool{rank}d", _tf("avg", rank, TF_PADDINGS["even"])
    settings = [
        f"ceil_mode={ceil}, count_include_pad={counts}" for ceil, counts in product((False, True), (True, False))
    ]
    for setting in settings + (["divisor_override=divisor_override"] if rank > 1 else []):
        node = f"onnx_average_pool({_ONNX_WINDOW}, {_EVEN_PADS}" + (", ceil_mode=1" if "mode=True" in setting else "")
        counted = f"{node}, count_include_pad=1)"
        candidates = [
            f"{node})",
            counted,
            f"{counted}; x = x * (array(kernel_size, x.dtype).prod() / divisor_override)",
        ]
        spelling = f"{op}({_TORCH_WINDOW}, padding=padding, {setting})"
        yield Call(spelling, samples, candidates + tf, _REGIONS, f"F.{op}(x, kernel_size, stride, padding, {setting})")


def _adaptive_pools(draw: Draw, rank: int) -> Iterator[Call]:
    def sample() -> Sample:
        size = integers(draw, rank, 1, 3)
        multiples = [n * draw.integer(1, 3) for n in size]
        return {"x": distinct_values(draw, 1, 2, *draw.choice([multiples, integers(draw, rank, 3, 7)])), "size": size}

    samples, step = drawn(sample), "input_size // size"
    regions = {"the output size divides the input size": "not any(input_size % size)"}
    for kind, name in _IN_ONNX.items():
        op, is_planar = f"adaptive_{kind}_pool{rank}d", rank == 2
        whole = [f"onnx_global_{name}_pool()"]
        whole += [f"tf_{kind}_pool(ksize=input_size, strides=1, padding='VALID')"] if is_planar else []
        yield Call(f"{op}(output_size=1)", samples, whole, {}, f"F.{op}(x, 1)")
        candidates = [f"onnx_{name}_pool(kernel_shape={step}, strides={step})"]
        candidates += [f"tf_{kind}_pool(ksize={step}, strides={step}, padding='VALID')"] if is_planar else []
        yield Call(f"{op}(output_size=size)", samples, candidates, regions, f"F.{op}(x, size)")
        if is_planar:
            yield Call(whole[0], samples, [f"{op}(output_size=1)", whole[1]])


def _onnx_and_tf_pools(kind: str, samples: list[Sample]) -> Iterator[Call]:
    onnx, torch = f"onnx_{_IN_ONNX[kind]}_pool({_ONNX_WINDOW}", f"{kind}_pool2d({_TORCH_WINDOW}"
    uncounted = ", count_include_pad=False" if kind == "avg" else ""
    same, valid, padded = _tf(kind, 2, TF_PADDINGS["uneven"])
    after_pad = f"constant_pad_nd(pad=[left, right, top, bottom], value={_FILL[kind]}); {torch})"
    candidates = [
        f"{torch}, padding=[top, left])",
        f"{torch}, padding=[top, left]{uncounted})",
        after_pad,
        valid,
        padded,
    ]
    for counted in ["", ", count_include_pad=1"] if kind == "avg" else [""]:
        yield Call(f"{onnx}, {_ANY_PADS}{counted})", samples, candidates, _UNEVEN_REGIONS)
    half = f"{torch}, padding=array(kernel_size) // 2"
    in_torch = [f"{half})", f"{half}{uncounted})", f"{PADS_OF_SAME.format(span='kernel_size')}; {after_pad}"]
    upper = f"{onnx}, auto_pad='SAME_UPPER')"
    yield Call(upper, samples, [*in_torch, same], _SAME_REGIONS)
    yield Call(same, samples, [*in_torch, upper], _SAME_REGIONS)
    yield Call(valid, samples, [f"{torch})", f"{onnx})"])


def _unpools(draw: Draw) -> Iterator[Call]:
    def sample(rank: int, *, across_planes: bool = False) -> Sample:
        sizes = integers(draw, rank, 1, 3)
        x, plane = distinct_values(draw, draw.integer(1, 2), 2, *sizes), 2**rank * int(np.prod(sizes))
        planes = len(x) * 2
        indices = np.array([draw.shuffled(range(plane))[: x.size // planes] for _ in range(planes)], np.int64)
        indices += plane * np.arange(planes)[:, None] * across_planes
        window = {"kernel_size": [2] * rank, "stride": [2] * rank}
        return {"x": x, "indices": indices.reshape(x.shape), "size": [2 * n for n in sizes], **window}

    for rank in (2, 3):
        op, ones = f"max_unpool{rank}d", ", 1" * rank
        starts = f"arange(N * C).reshape(N, C{ones}) * array(size).prod()"
        node = f"onnx_max_unpool(indices={{}}, {_ONNX_WINDOW}, output_shape=[N, C, *size])"
        candidates = [node.format("indices"), node.format(f"indices + {starts}")]
        text = f"F.{op}(x, indices, kernel_size, stride, output_size=size)"
        yield Call(f"{op}(indices=indices, output_size=size)", drawn(partial(sample, rank), 12), candidates, {}, text)
        if rank == 2:
            within = f"{op}(indices=indices % array(size).prod(), output_size=size)"
            yield Call(candidates[0], drawn(partial(sample, rank, across_planes=True), 12), [within])
