"""The rearrangements of each dialect, and what may mean the same in the others."""

from collections.abc import Iterator
from functools import partial

from opconform.conformance.families.pool.window_spellings import window_sample
from opconform.conformance.formats.spellings import Call, Sample, distinct_values, drawn, integers
from opconform.conformance.generate.draw import Draw

_WINDOW = "kernel_size=kernel_size, dilation=dilation, stride=stride"
_ONNX_WINDOW = "image_shape=size, block_shape=kernel_size, strides=stride, dilations=dilation"


def calls(draw: Draw) -> Iterator[Call]:
    yield from _shuffles(draw, "depth_to_space", "pixel_shuffle", "upscale_factor")
    yield from _shuffles(draw, "space_to_depth", "pixel_unshuffle", "downscale_factor")
    samples = drawn(partial(_columns, draw, is_even=True))
    text = "F.fold(x, size, kernel_size, dilation, padding, stride)"
    node = f"onnx_col2im({_ONNX_WINDOW}, pads=[*padding, *padding])"
    yield Call(f"col2im(output_size=size, {_WINDOW}, padding=padding)", samples, [node], {}, text)
    samples = drawn(partial(_columns, draw, is_even=False))
    even = {"each axis has the same pad at both ends": "(top, left) == (bottom, right)"}
    node = f"onnx_col2im({_ONNX_WINDOW}, pads=[top, left, bottom, right])"
    yield Call(node, samples, [f"col2im(output_size=size, {_WINDOW}, padding=[top, left])"], even)


def _shuffles(draw: Draw, name: str, function: str, factor: str) -> Iterator[Call]:
    """PyTorch and the mode CRD keep a channel together. TensorFlow and the mode DCR interleave the channels."""
    expands = name == "depth_to_space"

    def sample() -> Sample:
        block, channels, sizes = draw.integer(2, 3), draw.integer(1, 3), integers(draw, 2, 1, 3)
        shape = [channels * block**2, *sizes] if expands else [channels, *(n * block for n in sizes)]
        return {"x": distinct_values(draw, 1, *shape), "block": block}

    samples = drawn(sample, 24)
    torch, tf = f"{function}({factor}=block)", f"tf_{name}(block_size=block)"
    dcr, crd = f"onnx_{name}(blocksize=block)", f"onnx_{name}(blocksize=block, mode='CRD')"
    if expands:
        one = {"the output has one channel": "C == block**2"}
        as_tf = f"x = x[..., arange(C).reshape(-1, block**2).T.ravel()]; {tf}"
        as_torch = f"channel_shuffle(groups=block**2); {torch}"
    else:
        one = {"the input has one channel": "C == 1"}
        as_tf = f"{tf}; x = x[..., arange(C * block**2).reshape(-1, C).T.ravel()]"
        as_torch = f"{torch}; channel_shuffle(groups=C)"
    yield Call(torch, samples, [dcr, crd, tf, as_tf], one, f"F.{function}(x, block)")
    yield Call(dcr, samples, [torch, as_torch, tf], one)
    yield Call(crd, samples, [torch, tf, as_tf], one)
    yield Call(tf, samples, [torch, as_torch, dcr], one)


def _columns(draw: Draw, *, is_even: bool) -> Sample:
    window, size = window_sample(draw, 2), integers(draw, 2, 9, 11)
    ends = window["padding"] if is_even else (window["bottom"], window["right"])
    rows, columns = 2, 1
    for axis, kernel in enumerate(window["kernel_size"]):
        span = window["dilation"][axis] * (kernel - 1) + 1
        rows *= kernel
        columns *= (size[axis] + window["padding"][axis] + ends[axis] - span) // window["stride"][axis] + 1
    return {"x": distinct_values(draw, 1, rows, columns), "size": size, **window}
