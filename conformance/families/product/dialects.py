"""The calls of each dialect that may mean what a floating product does."""

from collections.abc import Iterator

from opconform.conformance.core.case import Case
from opconform.conformance.formats.respelling import Guess
from opconform.oracle.product import Product


def guesses(case: Case) -> Iterator[Guess]:
    if case.dtype.inexact and isinstance(plan := case.base, Product):
        yield from _convolutions(plan) if plan.slides else _matrix_products(case)


def _matrix_products(case: Case) -> Iterator[Guess]:
    if "bias" not in case.inputs:
        yield from (("matmul", {}), ("onnx_matmul", {}))
    yield from (("linear", {}), ("onnx_gemm", {"transB": True}), ("tf_fully_connected", {"keep_num_dims": True}))


def _convolutions(plan: Product) -> Iterator[Guess]:
    """Reads the windows from the plan, so that it does not matter how the call spells them."""
    transposed, groups, rank = plan.is_windowed(plan.result), plan.loops["group"], len(plan.slides)
    windowed = plan.result if transposed else plan.factors[0]
    strides, dilations, before, after = [], [], [], []
    for tap, position in plan.slides.items():
        ((size, index),) = (each for each in zip(windowed.shape, windowed.indices, strict=True) if tap in each[1].steps)
        last = index.at({tap: plan.loops[tap] - 1, position: plan.loops[position] - 1})
        strides.append(index.steps[position])
        dilations.append(index.steps[tap])
        before.append(-index.offset)
        after.append(last + 1 - size)  # It is negative if no window reaches the end.

    in_torch = {"stride": strides, "padding": before, "dilation": dilations, "groups": groups}
    pads = before + [max(each, 0) for each in after]
    in_onnx = {"strides": strides, "dilations": dilations, "group": groups}
    if transposed:
        extras = [start - end for start, end in zip(before, after, strict=True)]
        yield f"conv_transpose{rank}d", in_torch | {"output_padding": extras}
        yield "onnx_conv_transpose", in_onnx | {"pads": before + before, "output_padding": extras}
        return
    yield f"conv{rank}d", in_torch
    yield from (("onnx_conv", in_onnx | {"pads": each}) for each in (before + before, pads))
    for padding in ("VALID", "SAME"):
        yield "tf_conv2d", {"strides": strides, "padding": padding, "dilations": dilations}
