"""The ATen ops that are swapped, and how the arguments of each become those of our function."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from opconform import gpu_impl
from opconform.gpu_impl.runtime.checks import Ints

Arguments = tuple[Any, ...]

# Where an axis grows by one of these, float32 inverts the index formula of a nearest resize exactly.
_EXACT_RATIOS = (1, 2, 3, 4, 5, 6, 7, 8, 16, 32)


class Declined(Exception):
    """A call is left to PyTorch, for the reason given."""


class AtenOp(NamedTuple):
    name: str
    function: Callable[..., Any]
    translate: Callable[..., Arguments]
    atomic: bool = False  # whether PyTorch adds in no fixed order
    copies: bool = False  # whether PyTorch's kernel is one pass over any layout, so that two passes would lose
    reads_indices: bool = False  # which are then ATen's last argument

    @property
    def needs_weights(self) -> bool:
        """Returns whether our kernel needs a table of weights for each axis."""
        return any(word in self.name for word in ("avg", "linear", "cubic"))


def _unchanged(*arguments: Any) -> Arguments:
    return arguments


def _with_input_shape(gradient: Any, input: Any, *params: Any) -> Arguments:
    return gradient, input.shape, *params


def _max_pool_backward(gradient: Any, input: Any, *rest: Any) -> Arguments:
    *params, indices = rest
    return gradient, indices, input.shape, *params


def _adaptive_max_pool_backward(rank: int, gradient: Any, input: Any, indices: Any) -> Arguments:
    return gradient, indices, input.shape, gradient.shape[-rank:]


def _adaptive_avg_pool_backward(rank: int, gradient: Any, input: Any) -> Arguments:
    return gradient, input.shape, gradient.shape[-rank:]


def _nearest(input: Any, sizes: Ints, *scales: float | None) -> Arguments:
    return input, sizes, _checked_scales(input.shape, sizes, scales)


def _nearest_backward(gradient: Any, sizes: Ints, shape: Ints, *scales: float | None) -> Arguments:
    given = _checked_scales(shape, sizes, scales)
    ratios = [size / max(n, 1) for n, size in zip(shape[2:], sizes, strict=False)]
    if given not in (None, ratios) or max(sizes, default=0) > 2**20 or not set(ratios) <= set(_EXACT_RATIOS):
        raise Declined("PyTorch rounds this ratio in its own way")
    return gradient, shape, sizes, given


def _interpolation(input: Any, sizes: Ints, corners: bool, *scales: float | None) -> Arguments:
    return input, sizes, corners, _checked_scales(input.shape, sizes, scales)


def _interpolation_backward(gradient: Any, sizes: Ints, shape: Ints, corners: bool, *scales: float | None) -> Arguments:
    return gradient, shape, sizes, corners, _checked_scales(shape, sizes, scales)


def _checked_scales(shape: Ints, sizes: Ints, scales: Sequence[float | None]) -> list[float | None] | None:
    # Some of PyTorch's kernels ignore the scale of an axis that keeps its size or doubles it, and some do not.
    for n, size, scale in zip(shape[2:], sizes, scales, strict=False):
        if scale is not None and size in (n, 2 * n) and size != n * scale:
            raise Declined("PyTorch may ignore this scale")
    return list(scales) if any(scale is not None for scale in scales) else None


def _our_function(name: str) -> Any:
    return getattr(gpu_impl, name.lstrip("_").replace("_with_indices", ""))


def _forward(name: str, translate: Callable[..., Arguments] = _unchanged, *, copies: bool = False) -> AtenOp:
    return AtenOp(name, _our_function(name), translate, copies=copies)


def _backward(name: str, translate: Callable[..., Arguments], *, atomic: bool) -> AtenOp:
    return AtenOp(f"{name}_backward", _our_function(f"{name}_backward"), translate, atomic, reads_indices="max" in name)


def _pools(rank: int) -> Iterator[AtenOp]:
    backwards: dict[str, tuple[Callable[..., Arguments], bool]] = {
        f"max_pool{rank}d_with_indices": (_max_pool_backward, rank == 3),
        f"adaptive_max_pool{rank}d": (partial(_adaptive_max_pool_backward, rank), True),
        f"avg_pool{rank}d": (_with_input_shape, rank == 3),
        f"_adaptive_avg_pool{rank}d": (partial(_adaptive_avg_pool_backward, rank), True),
    }
    for name, (translate, atomic) in backwards.items():
        yield _forward(name)
        yield _backward(name, translate, atomic=atomic)


def _resizes() -> Iterator[AtenOp]:
    for rank in (1, 2, 3):
        for name in (f"upsample_nearest{rank}d", f"_upsample_nearest_exact{rank}d"):
            yield _forward(name, _nearest)
            yield _backward(name, _nearest_backward, atomic=False)
    plain = ["upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d", "upsample_bicubic2d"]
    for name in (*plain, "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
        yield _forward(name, _interpolation)
        yield _backward(name, _interpolation_backward, atomic=True)


def _edge_pads() -> Iterator[AtenOp]:
    for name in (f"{mode}_pad{rank}d" for mode in ("reflection", "replication") for rank in (1, 2, 3)):
        yield _forward(name, copies=True)
        yield _backward(name, _with_input_shape, atomic=True)


# A pool of one axis arrives as one of two. The backward of each op from `im2col` on is among those ops too.
OPS = [
    *_pools(2),
    *_pools(3),
    *_resizes(),
    *_edge_pads(),
    _forward("im2col"),
    _forward("col2im"),
    *(_forward(name, copies=True) for name in ("constant_pad_nd", "roll")),
    *(_forward(name, copies=True) for name in ("pixel_shuffle", "pixel_unshuffle", "channel_shuffle")),
]
