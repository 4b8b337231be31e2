"""The convolutions and matrix products of each dialect, and what may mean the same in the others."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opconform.conformance.families.pool.window_spellings import PADS_OF_SAME, TF_PADDINGS, window_sample
from opconform.conformance.formats.spellings import Call, Sample, drawn, integers, small_values
from opconform.conformance.generate.draw import Draw

_TORCH_WINDOW, _WINDOW = "stride=stride, dilation=dilation", "strides=stride, dilations=dilation"
_EVEN_PADS = "pads=[*padding, *padding]"
_KEEPS_SIZE = "max(stride) == 1 and all(2 * array(padding) == (array(kernel_size) - 1) * dilation)"
_REGIONS = {"there is no padding": "not any(padding)", "the stride is 1 and the padding keeps the size": _KEEPS_SIZE}
_UNEVEN_REGIONS = {
    "each axis has the same pad at both ends": "(top, left) == (bottom, right)",
    "there is no padding": "not any([top, left, bottom, right])",
}
_SAME_REGIONS = {"the stride is 1 and each kernel size is odd": "max(stride) == 1 and all(array(kernel_size) % 2)"}
_PLAIN = "groups == 1 and max(dilation) == 1"
_TRANSPOSED_REGIONS = {
    "there is one group and no dilation": _PLAIN,
    "there is one group, and no dilation or padding": f"{_PLAIN} and not any(padding)",
}
# The orders of axes that take PyTorch's weight to LiteRT's, and back.
_TO_TF = {"tf_conv2d": (0, 2, 3, 1), "tf_depthwise_conv2d": (1, 2, 3, 0), "tf_transpose_conv": (1, 2, 3, 0)}
_FROM_TF = {"tf_conv2d": (0, 3, 1, 2), "tf_depthwise_conv2d": (3, 0, 1, 2), "tf_transpose_conv": (3, 0, 1, 2)}
_AS_GIVEN = "weight=weight, bias=bias"


def calls(draw: Draw) -> Iterator[Call]:
    for rank in (1, 2, 3):
        yield from _convolutions(draw, rank)
        yield from _transposed_convolutions(draw, rank)
    yield from _litert_convolutions(draw)
    yield from _matrix_products(draw)
    yield from _quantized_products(draw)


def _sample(draw: Draw, rank: int, kind: str = "") -> Sample:
    window = window_sample(draw, rank)
    groups, inputs, outputs = draw.choice([1, 1, 1, 2]), draw.integer(1, 2), draw.integer(1, 3)
    if kind == "depthwise":
        groups, inputs = draw.integer(2, 3), 1
    channels = (groups * inputs, outputs) if kind == "transposed" else (groups * outputs, inputs)
    sizes = integers(draw, rank, 2, 4) if kind == "transposed" else integers(draw, rank, 4, 9 if rank < 3 else 6)
    return window | {
        "x": small_values(draw, 1, groups * inputs, *sizes),
        "weight": small_values(draw, *channels, *window["kernel_size"]),
        "bias": small_values(draw, groups * outputs),
        "groups": groups,
        "output_padding": [draw.integer(0, n - 1) for n in window["stride"]],
    }


def _tf(op: str, paddings: str) -> list[str]:
    """Returns the convolution of PyTorch's weight with each of its paddings, and then after a pad of its own."""
    call = f"{op}(weight=weight.transpose{_TO_TF[op]}, bias=bias, {_WINDOW}"
    same, valid = f"{call}, padding='SAME')", f"{call}, padding='VALID')"
    return [same, valid, f"tf_pad({paddings}); {valid}"]


def _same_in_torch(call: str) -> list[str]:
    """Returns the ways to give an unfinished call of PyTorch's the padding SAME."""
    span = "(array(kernel_size) - 1) * dilation + 1"
    padded = f"{PADS_OF_SAME.format(span=span)}; constant_pad_nd(pad=[left, right, top, bottom]); {call})"
    return [f"{call}, padding=array(kernel_size) // 2 * dilation)", padded]


def _convolutions(draw: Draw, rank: int) -> Iterator[Call]:
    samples = drawn(partial(_sample, draw, rank), 64 if rank == 2 else 24)
    torch = f"conv{rank}d({_AS_GIVEN}, {_TORCH_WINDOW}, groups=groups"
    onnx = f"onnx_conv({_AS_GIVEN}, {_WINDOW}, group=groups"
    text = f"F.conv{rank}d(x, weight, bias, stride, padding, dilation, groups"
    candidates = [f"{onnx}, {_EVEN_PADS})", *(_tf("tf_conv2d", TF_PADDINGS["even"]) if rank == 2 else [])]
    yield Call(f"{torch}, padding=padding)", samples, candidates, _REGIONS, f"{text})")
    if rank != 2:
        return
    depthwise = f"{torch}, padding=padding)".replace("=groups", "=C")
    candidates = [candidates[0].replace("=groups", "=C"), *_tf("tf_depthwise_conv2d", TF_PADDINGS["even"])]
    yield Call(depthwise, drawn(partial(_sample, draw, 2, "depthwise"), 64), candidates, _REGIONS, f"{text}=C)")
    same, *others = _tf("tf_conv2d", TF_PADDINGS["uneven"])
    candidates = [f"{torch}, padding=[top, left])", f"constant_pad_nd(pad=[left, right, top, bottom]); {torch})"]
    yield Call(f"{onnx}, pads=[top, left, bottom, right])", samples, candidates + others, _UNEVEN_REGIONS)
    yield Call(f"{onnx}, auto_pad='SAME_UPPER')", samples, [*_same_in_torch(torch), same], _SAME_REGIONS)


def _transposed_convolutions(draw: Draw, rank: int) -> Iterator[Call]:
    samples = drawn(partial(_sample, draw, rank, "transposed"), 64 if rank == 2 else 24)
    rest = "output_padding=output_padding"
    torch = f"conv_transpose{rank}d({_AS_GIVEN}, {_TORCH_WINDOW}, groups=groups, padding=padding, {rest})"
    onnx = f"onnx_conv_transpose({_AS_GIVEN}, {_WINDOW}, group=groups, {_EVEN_PADS}, {rest})"
    shape = "[N, *(input_size - 1) * stride + kernel_size + output_padding, len(bias)]"
    weight = f"weight.transpose{_TO_TF['tf_transpose_conv']}"
    valid = f"tf_transpose_conv(weight={weight}, bias=bias, output_shape={shape}, strides=stride, padding='VALID')"
    cropped = f"{valid}; x = x[:, padding[0] : x.shape[1] - padding[0], padding[1] : x.shape[2] - padding[1]]"
    tf = [valid, cropped] if rank == 2 else []
    text = f"F.conv_transpose{rank}d(x, weight, bias, stride, padding, output_padding, groups, dilation)"
    yield Call(torch, samples, [onnx, *tf], _TRANSPOSED_REGIONS, text)
    if rank == 2:
        yield Call(onnx, samples, [torch, *tf], _TRANSPOSED_REGIONS)


def _litert_convolutions(draw: Draw) -> Iterator[Call]:
    def samples_of(op: str, kind: str) -> list[Sample]:
        samples = drawn(partial(_sample, draw, 2, kind))
        return [each | {"weight": each["weight"].transpose(_TO_TF[op])} for each in samples]

    for op, kind, groups in (("tf_conv2d", "", "C // weight.shape[3]"), ("tf_depthwise_conv2d", "depthwise", "C")):
        samples, tensors = samples_of(op, kind), f"weight=weight.transpose{_FROM_TF[op]}, bias=bias"
        torch, onnx = (
            f"conv2d({tensors}, {_TORCH_WINDOW}, groups={groups}",
            f"onnx_conv({tensors}, {_WINDOW}, group={groups}",
        )
        yield Call(f"{op}({_AS_GIVEN}, {_WINDOW}, padding='VALID')", samples, [f"{torch})", f"{onnx})"])
        candidates = [*_same_in_torch(torch), f"{onnx}, auto_pad='SAME_UPPER')"]
        yield Call(f"{op}({_AS_GIVEN}, {_WINDOW}, padding='SAME')", samples, candidates, _SAME_REGIONS)

    op = "tf_transpose_conv"
    samples, tensors = samples_of(op, "transposed"), f"weight=weight.transpose{_FROM_TF[op]}, bias=bias"
    torch, onnx = f"conv_transpose2d({tensors}, stride=stride", f"onnx_conv_transpose({tensors}, strides=stride"
    call = f"{op}({_AS_GIVEN}, strides=stride, output_shape=[N, *"
    valid = f"{call}(input_size - 1) * stride + kernel_size, len(bias)], padding='VALID')"
    yield Call(valid, samples, [f"{torch})", f"{onnx})"])
    even = {
        "each kernel is longer than its stride by an even number, or by none": "min(spare) >= 0 and not any(spare % 2)"
    }
    samples = [each | {"spare": np.subtract(each["kernel_size"], each["stride"])} for each in samples]
    candidates = [f"{torch}, padding=maximum(array(kernel_size) - stride, 0) // 2)", f"{onnx}, auto_pad='SAME_UPPER')"]
    yield Call(f"{call}input_size * stride, len(bias)], padding='SAME')", samples, candidates, even)


def _matrix_products(draw: Draw) -> Iterator[Call]:
    def sample() -> Sample:
        rows, terms, columns = integers(draw, 3, 2, 4)
        x = small_values(draw, *draw.choice([(), (rows,), (rows,), (2, rows), (2, 3, rows)]), terms)
        other = small_values(draw, *draw.choice([(terms,), (terms, columns), (terms, columns), (1, terms, columns)]))
        tensors = {"weight": small_values(draw, columns, terms), "bias": small_values(draw, columns)}
        return {"x": x, "other": other, **tensors}

    samples = drawn(sample)
    regions = {"x is a matrix": "x.ndim == 2"}
    linear, gemm = f"linear({_AS_GIVEN})", "onnx_gemm(other=weight, bias=bias, transB=1)"
    in_onnx = [gemm, "onnx_matmul(other=weight.T); x = x + bias"]
    flat, kept = f"tf_fully_connected({_AS_GIVEN})", f"tf_fully_connected({_AS_GIVEN}, keep_num_dims=True)"
    yield Call(linear, samples, [*in_onnx, flat, kept], regions, "F.linear(x, weight, bias)")
    yield Call(gemm, samples, [linear, flat])
    yield Call(kept, samples, [linear, *in_onnx], regions)
    regions = {"the second operand is a matrix": "other.ndim == 2"}
    torch, onnx = "matmul(other=other)", "onnx_matmul(other=other)"
    connected = "tf_fully_connected(weight=other.T, keep_num_dims=True)"
    yield Call(torch, samples, [onnx, connected], regions, "torch.matmul(x, other)")
    yield Call(onnx, samples, [torch, connected], regions)


def _quantized_products(draw: Draw) -> Iterator[Call]:
    """ONNX and LiteRT round a scaled sum in different ways, which a multiplier of a quarter shows on small sums."""

    def sample(input_shape: list[int], weight_shape: list[int]) -> Sample:
        x, weight = (small_values(draw, *shape).astype(np.int8) for shape in (input_shape, weight_shape))
        scales = {"x_scale": 0.5, "w_scale": 0.5, "y_scale": draw.choice([1.0, 3.0])}
        return {"x": x, "weight": weight, "x_zero_point": draw.integer(-2, 2), "y_zero_point": 0, **scales}

    in_tf = "input_scale=x_scale, weight_scale=[w_scale], output_scale=y_scale"
    in_tf += ", input_zero_point=x_zero_point, output_zero_point=y_zero_point"
    in_onnx = (
        "{x}_scale=x_scale, {w}_scale=w_scale, y_scale=y_scale, {x}_zero_point=x_zero_point, y_zero_point=y_zero_point"
    )
    samples, scales = drawn(partial(sample, [1, 1, 3, 3], [2, 1, 2, 2]), 16), in_onnx.format(x="x", w="w")
    tf = f"tf_conv2d(weight=weight.transpose{_TO_TF['tf_conv2d']}, padding='VALID', {in_tf})"
    yield Call(f"onnx_qlinear_conv(weight=weight, {scales})", samples, [tf])
    samples, scales = drawn(partial(sample, [3, 2], [2, 3]), 16), in_onnx.format(x="a", w="b")
    yield Call(
        f"onnx_qlinear_matmul(other=weight, {scales})", samples, [f"tf_fully_connected(weight=weight.T, {in_tf})"]
    )
