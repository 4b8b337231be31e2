"""The paths of a formula's kernel, as tests of a call."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

from ..steps import Array
from .rowwise import axes_of


class Call(NamedTuple):
    tensors: dict[str, Array]  # those that are present
    params: dict[str, Any]

    @property
    def x(self) -> Array:
        """The input, or the query."""
        return self.tensors["x"]

    @property
    def axes(self) -> list[int]:
        return axes_of(self.params["dim"], self.x.ndim)

    @property
    def length(self) -> int:
        """The elements of a row or a group, or else the number of keys."""
        if "key" in self.tensors:
            return int(self.tensors["key"].shape[-2])
        if "dim" in self.params:
            return prod(size for axis, size in enumerate(self.x.shape) if axis in self.axes)
        if "num_groups" in self.params:
            return int(prod(self.x.shape[1:]) // self.params["num_groups"])
        return prod(self.params.get("normalized_shape", self.x.shape))

    @property
    def rows(self) -> int:
        return int(self.x.shape[-2] if "key" in self.tensors else self.x.size // max(self.length, 1))

    @property
    def mask_kind(self) -> str:
        if "mask" not in self.tensors:
            return "causal" if self.params["is_causal"] else "none"
        return "bool" if self.tensors["mask"].dtype == bool else "additive"


Test = Callable[[Call], Any]


def _has_dtype(name: str) -> Test:
    return lambda call: call.x.dtype.name == name


def _is_longer(length: int) -> Test:
    return lambda call: call.length > length


def _is_strided(name: str) -> Test:
    return lambda call: name in call.tensors and not call.tensors[name].flags.c_contiguous


def _is_channels_last(x: Array) -> bool:
    return bool(x.ndim > 2 and not x.flags.c_contiguous and x.transpose(0, *range(2, x.ndim), 1).flags.c_contiguous)


PATHS: dict[str, Test] = {
    **{name: _has_dtype(name) for name in ("float16", "bfloat16", "float32", "float64")},
    "half": lambda call: call.x.itemsize == 2,
    # Layouts.
    **{f"strided-{name}": _is_strided(name) for name in ("x", "gradient", "weight", "value", "mask")},
    "channels-last": lambda call: _is_channels_last(call.x),
    # Rows.
    **{f"over-{length}": _is_longer(length) for length in (8, 32, 64, 128, 256, 512, 1024, 2048)},
    "under-32": lambda call: call.length < 32,
    "rows-over-32": lambda call: call.rows > 32,
    "rows-over-128": lambda call: call.rows > 128,
    "rank-over-2": lambda call: call.x.ndim > 2,
    "rank-over-3": lambda call: call.x.ndim > 3,
    "last-axis": lambda call: call.axes == [call.x.ndim - 1],
    "outer-axis": lambda call: call.axes[-1] < call.x.ndim - 1,
    "several-axes": lambda call: len(call.params.get("normalized_shape") or call.axes) > 1,
    "all-axes": lambda call: len(call.axes) == call.x.ndim,
    "axes-apart": lambda call: call.axes[-1] - call.axes[0] >= len(call.axes),
    "dropped-axes": lambda call: not call.params["keepdim"],
    # Norms and activations.
    "no-weight": lambda call: "weight" not in call.tensors,
    "no-eps": lambda call: call.params["eps"] is None,
    "several-groups": lambda call: call.params["num_groups"] > 1,
    "exact": lambda call: call.params["approximate"] == "none",
    "tanh": lambda call: call.params["approximate"] == "tanh",
    # Attention.
    "causal": lambda call: call.mask_kind == "causal",
    "unmasked": lambda call: call.mask_kind == "none",
    "bool-mask": lambda call: call.mask_kind == "bool",
    "additive-mask": lambda call: call.mask_kind == "additive",
    "grouped": lambda call: call.params["enable_gqa"] and call.tensors["key"].shape[-3] < call.x.shape[-3],
    "own-scale": lambda call: call.params["scale"] is not None,
    "keys-by-32": lambda call: call.length % 32 == 0,
    "one-query": lambda call: call.rows == 1,
    "fewer-queries": lambda call: call.rows < call.length,
    "unequal-lengths": lambda call: call.rows != call.length,
    "unequal-features": lambda call: call.x.shape[-1] != call.tensors["value"].shape[-1],
    "features-over-32": lambda call: call.x.shape[-1] > 32,
}
