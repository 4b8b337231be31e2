"""A call in another dialect's words. Candidates are only guessed here: it is their plans that say which are right."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from opconform.conformance.core.arrays import raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.comparison import Likeness, likeness
from opconform.conformance.core.facts import by_role, spatial_axes
from opconform.oracle import BUILT_IN_OPS, InvalidCase, Op, Params, Shape, Tensor
from opconform.oracle.axes import Margins, Window
from opconform.oracle.ops.onnx.resize import TRANSFORMATIONS
from opconform.oracle.registry import DIALECTS, topic_of

Guess = tuple[str, Params]


class Respelt(NamedTuple):
    case: Case
    likeness: Likeness


def respellings(case: Case, dialect: str) -> Iterator[Respelt]:
    """The calls of a dialect that mean what a valid forward call does, on its tensors, the plainest first."""
    return (Respelt(other, alike) for other in relatives(case, [dialect]) if (alike := likeness(case, other)))


def relatives(case: Case, dialects: Container[str] = DIALECTS) -> Iterator[Case]:
    """Valid calls of the same sort as a forward one. They may mean the same, or be easy to mix up with it."""
    return filter(None, (call_on(case, op, params) for op, params in guesses(case, dialects)))


def guesses(case: Case, dialects: Container[str]) -> Iterator[tuple[Op, Params]]:
    """What `relatives` tries, valid or not."""
    guess = None if case.op.is_backward else _GUESSES.get(topic_of(case.op))
    named = guess(case) if guess else ()
    return ((op, params) for name, params in named if (op := BUILT_IN_OPS.get(name)) and op.dialect in dialects)


def respelt(case: Case, dialect: str) -> Respelt | None:
    """The first that is the same, or else the first that is so in one reading."""
    found = None
    for each in respellings(case, dialect):
        if each.likeness is Likeness.SAME:
            return each
        found = found or each
    return found


def call_on(case: Case, op: Op, params: Params) -> Case | None:
    """Another op's call on the same tensors, if it is valid."""
    if op.tensors != case.op.tensors or case.dtype not in op.dtypes:
        return None
    inputs = dict(case.inputs)
    if op.channels_last != case.op.channels_last and len(case.shape) >= 3:
        inputs = {name: _transposed(each, op.channels_last) for name, each in inputs.items()}
    try:
        other = Case(op, op.normalize(params), inputs)
    except InvalidCase:
        return None
    return None if other.violation else other


def _transposed(tensor: Tensor, channels_last: bool) -> Tensor:
    rank = len(tensor.shape)
    order = (0, *range(2, rank), 1) if channels_last else (0, rank - 1, *range(1, rank - 1))
    shape = tuple(tensor.shape[k] for k in order)
    if tensor.repeats:
        return replace(tensor, shape=shape)
    return with_raw(tensor, raw(tensor).reshape(tensor.shape).transpose(order), shape)


def _spatial(case: Case, shape: Shape) -> list[int]:
    return [shape[k] for k in spatial_axes(case.op, len(shape))]


def _as_channels_first(case: Case, each_axis: Sequence[Any]) -> list[Any]:
    moves = case.op.channels_last and len(each_axis) >= 3
    return [each_axis[0], each_axis[-1], *each_axis[1:-1]] if moves else list(each_axis)


def _pads(case: Case) -> Iterator[Guess]:
    forms = [axis.form if isinstance(axis.form, Margins) else Margins(0, 0) for axis in case.base.axes]
    pairs, value = _as_channels_first(case, [list(each) for each in forms]), by_role(case, "fill", 0)
    flat = [n for pair in pairs[::-1] for n in pair]
    while flat[-2:] == [0, 0]:
        del flat[-2:]
    yield "constant_pad_nd", {"pad": flat, "value": value}
    rank = max(len(flat) // 2, len(pairs) - 2, 1)
    for mode in ("replication", "reflection", "circular"):
        yield f"{mode}_pad{rank}d", {"padding": flat + [0] * (2 * rank - len(flat))}
    halves = [pair[side] for side in (0, 1) for pair in pairs]
    yield "onnx_pad", {"pads": halves, "constant_value": value}
    yield from (("onnx_pad", {"pads": halves, "mode": mode}) for mode in ("edge", "reflect", "wrap"))
    last = [pairs[0], *pairs[2:], pairs[1]] if len(pairs) >= 3 else pairs
    yield "tf_pad", {"paddings": last, "constant_values": value}
    yield from (("tf_mirror_pad", {"paddings": last, "mode": mode}) for mode in ("REFLECT", "SYMMETRIC"))


def _resizes(case: Case) -> Iterator[Guess]:
    sizes, whole = _spatial(case, case.result_shape), _as_channels_first(case, case.result_shape)
    rank, given = len(sizes), by_role(case, "scale")
    scales = given[-rank:] if given and len(given) in (rank, rank + 2) and not case.params.get("axes") else None
    names = [f"upsample_nearest{rank}d", f"upsample_nearest_exact{rank}d"]
    filters = [f"upsample_{name}" for name in ("linear1d", "bilinear2d", "trilinear3d", "bicubic2d")]
    filters += ["upsample_bilinear2d_aa", "upsample_bicubic2d_aa"]
    for scaled in dict.fromkeys([None, tuple(scales) if scales else None]):
        yield from ((name, {"output_size": sizes, "scales": scaled}) for name in names)
        for name, corners in product(filters, (False, True)):
            yield name, {"output_size": sizes, "scales": scaled, "align_corners": corners}
    extents: list[Params] = [{"scales": [1, 1, *scales]}] if scales else []
    if scales and (effective := scales_of_resized_axes(case, scales)) != list(scales):
        extents.append({"scales": [1, 1, *effective]})
    for extent, sampling in product([*extents, {"sizes": whole}], _onnx_samplings(case.weighs or case.rounds)):
        yield "onnx_resize", extent | sampling
    for name, (corners, centres) in product(("nearest", "bilinear"), ((False, False), (False, True), (True, False))):
        yield f"tf_resize_{name}", {"size": sizes, "align_corners": corners, "half_pixel_centers": centres}


def scales_of_resized_axes(case: Case, scales: Sequence[float]) -> list[float]:
    """Returns the scales with 1 for each axis that keeps its size, which some resizes leave alone."""
    axes = zip(_spatial(case, case.shape), _spatial(case, case.result_shape), scales, strict=True)
    return [1 if old == new else scale for old, new, scale in axes]


def _onnx_samplings(weighs: bool) -> Iterator[Params]:
    name = "coordinate_transformation_mode"
    if not weighs:
        roundings = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
        usual = [("asymmetric", "floor"), ("half_pixel", "round_prefer_ceil")]
        for each, way in dict.fromkeys([*usual, *product(TRANSFORMATIONS[:-1], roundings)]):
            yield {"mode": "nearest", name: each, "nearest_mode": way}
        return
    cubics: list[Params] = [{"mode": "cubic", "cubic_coeff_a": a} for a in (-0.75, -0.5)]
    edges: list[Params] = [
        {},
        {"antialias": True, "exclude_outside": True},
        {"exclude_outside": True},
        {"antialias": True},
    ]
    for edge, kernel, transformation in product(edges, [{"mode": "linear"}, *cubics], TRANSFORMATIONS[:-1]):
        yield {**kernel, name: transformation, **edge}


def _windows(case: Case) -> Iterator[list[Window]]:
    """As they were given; with what ceil_mode adds as padding; and, for an adaptive pool, as they would be if even."""
    axes = [case.base.axes[k] for k in spatial_axes(case.op, len(case.base.axes))]
    if not all(axis.length for axis in axes):
        return
    even = [Window(a.size - (a.length - 1) * (a.size // a.length), max(a.size // a.length, 1), 0, 0) for a in axes]
    given = [axis.form if isinstance(axis.form, Window) else other for axis, other in zip(axes, even, strict=True)]
    yield given
    yield [each._replace(after=each.before) for each in given]
    ends = [(a.length - 1) * w.stride + w.span - w.before - a.size for a, w in zip(axes, given, strict=True)]
    yield [each._replace(after=max(end, 0)) for each, end in zip(given, ends, strict=True)]


def _pools(case: Case) -> Iterator[Guess]:
    if case.op.index_operand:
        return
    kind, sizes = "avg" if case.op.weighs else "max", _spatial(case, case.result_shape)
    name = "average" if case.op.weighs else "max"
    yield f"onnx_global_{name}_pool", {}
    counting: list[Params] = [{"count_include_pad": each} for each in (False, True)] if case.op.weighs else [{}]
    for windows, ceil_mode, counts in product(_windows(case), (False, True), counting):
        kernel, stride, before, after, dilation = map(list, zip(*windows, strict=True))
        own = {"kernel_size": kernel, "stride": stride, "padding": before, "ceil_mode": ceil_mode, **counts}
        yield f"{kind}_pool{len(sizes)}d", own | ({} if case.op.weighs else {"dilation": dilation})
        attributes = {"kernel_shape": kernel, "strides": stride, "pads": before + after, "dilations": dilation}
        yield f"onnx_{name}_pool", {**attributes, "ceil_mode": ceil_mode, **counts}
        if not ceil_mode and not counts.get("count_include_pad") and max(dilation) == 1:
            for padding in ("VALID", "SAME"):
                yield f"tf_{kind}_pool", {"ksize": kernel, "strides": stride, "padding": padding}
    yield f"adaptive_{kind}_pool{len(sizes)}d", {"output_size": sizes}


def _rearrangements(case: Case) -> Iterator[Guess]:
    if case.op.sums:
        windows = [axis.form for axis in case.base.axes if isinstance(axis.form, Window)]
        kernel, stride, before, after, dilation = map(list, zip(*windows, strict=True))
        image = list(case.result_shape[-len(windows) :])
        own = {"kernel_size": kernel, "dilation": dilation, "padding": before, "stride": stride}
        yield "col2im", {"output_size": image, **own}
        attributes = {"block_shape": kernel, "strides": stride, "pads": before + after, "dilations": dilation}
        yield "onnx_col2im", {"image_shape": image, **attributes}
    elif isinstance(block := by_role(case, "block"), int):
        yield from (("pixel_shuffle", {"upscale_factor": block}), ("pixel_unshuffle", {"downscale_factor": block}))
        for name in ("depth_to_space", "space_to_depth"):
            yield from ((f"onnx_{name}", {"blocksize": block, "mode": mode}) for mode in ("DCR", "CRD"))
            yield f"tf_{name}", {"block_size": block}


def _samplings(case: Case) -> Iterator[Guess]:
    mode = case.params["mode"].removeprefix("bi")
    yield "grid_sample2d", case.params | {"mode": mode if mode == "nearest" else f"bi{mode}"}
    yield "onnx_grid_sample", case.params | {"mode": mode}


_GUESSES = {
    "padding": _pads,
    "resizing": _resizes,
    "pooling": _pools,
    "rearranging": _rearrangements,
    "sampling": _samplings,
}
