"""The paths of a product's kernel, as tests of a call."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from ..steps import Array
from .steps import SPLIT_FROM


class Call(NamedTuple):
    x: Array
    w: Array  # the second factor
    bias: Array | None
    params: dict[str, Any]

    @property
    def terms(self) -> int:
        """The length of a matrix product's sums."""
        return int(self.x.shape[0 if self.params.get("transA") else -1])

    @property
    def rows(self) -> int:
        return int(self.x.shape[-2]) if self.x.ndim > 1 else 1

    @property
    def columns(self) -> int:
        return int(self.w.shape[0 if self.params.get("transB") else -1]) if self.w.ndim > 1 else 1

    @property
    def groups(self) -> int:
        return int(self.params.get("groups") or self.params["group"])

    def most(self, name: str) -> int:
        """Returns the largest entry of a list, which ONNX and LiteRT name in the plural."""
        return int(max(self.params.get(name) or self.params.get(f"{name}s") or [0]))

    def varies(self, name: str) -> bool:
        return len(set(self.params.get(name) or self.params.get(f"{name}s") or ())) > 1


def _steps_of(x: Array) -> list[int]:
    return [stride // x.itemsize for stride, size in zip(x.strides, x.shape, strict=True) if size > 1]


def _is_scattered(x: Array | None) -> bool:
    """Returns whether reading a tensor as if it were contiguous takes other elements, from within its own span."""
    if x is None or x.flags.c_contiguous or min(_steps_of(x)) <= 0:
        return False
    return bool(
        sum(stride * (size - 1) for stride, size in zip(x.strides, x.shape, strict=True)) >= x.nbytes - x.itemsize
    )


def _is_transposed(x: Array) -> bool:
    return bool(x.ndim > 1 and not x.flags.c_contiguous and x.swapaxes(-1, -2).flags.c_contiguous)


def _is_sliced_channels_last(x: Array) -> bool:
    return bool(x.ndim == 4 and x.strides[1] == x.itemsize and _is_scattered(x.transpose(0, 2, 3, 1)))


def _matrices(x: Array) -> int:
    return prod(x.shape[:-2])


def _has_dtype(name: str) -> Callable[[Call], bool]:
    return lambda call: call.x.dtype.name == name


PATHS: dict[str, Callable[[Call], Any]] = {
    **{name: _has_dtype(name) for name in ("float32", "float64", "bfloat16", "int8", "uint8")},
    "half": lambda call: call.x.itemsize == 2,
    "int8-weight": lambda call: call.w.dtype.name == "int8",
    "uint8-weight": lambda call: call.w.dtype.name == "uint8",
    "no-bias": lambda call: call.bias is None,
    # Layouts.
    "transposed-input": lambda call: _is_transposed(call.x),
    "transposed-weight": lambda call: _is_transposed(call.w),
    "strided-weight": lambda call: _is_scattered(call.w),
    "strided-bias": lambda call: _is_scattered(call.bias),
    "sliced-channels-last": lambda call: _is_sliced_channels_last(call.x),
    "channels-last-weight": lambda call: call.w.strides[1] == call.w.itemsize and prod(call.w.shape[2:]) > 1,
    # Matrices.
    "no-terms": lambda call: call.terms == 0,
    "terms-over-16": lambda call: call.terms > 16,
    "terms-over-32": lambda call: call.terms > 32,
    "split": lambda call: call.terms >= SPLIT_FROM,
    "one-row": lambda call: call.rows == 1,
    "one-column": lambda call: call.columns == 1,
    "rows-over-32": lambda call: call.rows > 32 and call.w.ndim > 1,
    "columns-under-4": lambda call: call.columns < 4,
    "columns-over-128": lambda call: call.columns > 128,
    "features-over-8": lambda call: len(call.w) > 8,
    "batched": lambda call: call.x.ndim > 2,
    "broadcast": lambda call: call.x.shape[:-2] != call.w.shape[:-2],
    "broadcast-input": lambda call: _matrices(call.x) == 1 < _matrices(call.w),
    "one-bias": lambda call: call.bias is not None and call.bias.size == 1,
    "bias-by-row": lambda call: call.bias is not None and call.bias.shape[1:] == (1,) and len(call.bias) > 1,
    # Convolutions. The taps of a weight in LiteRT's order have paths of their own.
    "1x1": lambda call: prod(call.w.shape[2:]) == 1,
    "3x3": lambda call: call.w.shape[2:] == (3, 3),
    "litert-3x3": lambda call: call.w.shape[1:3] == (3, 3),
    "litert-multiplier": lambda call: call.w.shape[3] > call.x.shape[3],
    "unbatched": lambda call: call.x.ndim < call.w.ndim,
    "one-channel": lambda call: call.w.shape[1] * call.groups == 1,
    "grouped": lambda call: call.groups > 1,
    "ungrouped": lambda call: call.groups == 1,
    "depthwise": lambda call: call.groups > 1 and call.w.shape[1] == 1,
    "multiplier": lambda call: len(call.w) > call.groups,
    "outputs-by-8": lambda call: len(call.w) // call.groups % 8 == 0,
    "strided": lambda call: call.most("stride") > 1,
    "dilated": lambda call: call.most("dilation") > 1,
    "padded": lambda call: call.most("padding") > 0,
    "uneven-strides": lambda call: call.varies("stride"),
    "uneven-dilations": lambda call: call.varies("dilation"),
    "taller-than-wide": lambda call: call.x.shape[-2] > call.x.shape[-1],
    "output-padding": lambda call: call.most("output_padding") > 0,
    "same": lambda call: (call.params.get("auto_pad") or call.params["padding"]).startswith("SAME"),
    "clamped": lambda call: call.params["clamp"] is not None,
    # Quantization.
    "scale-by-channel": lambda call: len(call.params["weight_scale"]) > 1,
    "zero-point-by-channel": lambda call: len(call.params["w_zero_point"]) > 1,
}
