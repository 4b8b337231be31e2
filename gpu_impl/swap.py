"""Sends a model's spatial calls to our kernels, whether it makes them through modules or through functions."""

from collections.abc import Callable
from functools import partial
from math import floor
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

import opconform.gpu_impl.torch_ops  # noqa: F401  (registers the ops)
from opconform.gpu_impl.checks import per_axis

Model = TypeVar("Model", bound=torch.nn.Module)
Tensor = Any

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_PADS = {"replicate": "replication", "reflect": "reflection", "circular": "circular"}
_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


def swap_kernels(model: Model) -> Model:
    """Changes `model` in place and returns it. Calls on other than floating CUDA tensors still go to PyTorch."""
    model.forward = partial(_with_our_kernels, model.forward)
    return model


def _with_our_kernels(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with _Swapped():
        return forward(*args, **kwargs)


class _Swapped(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        ours, kwargs = _CALLS.get(func), kwargs or {}
        if ours and args and args[0].is_cuda and args[0].dtype in _DTYPES:
            result = ours(*args, **kwargs)
            if result is not None:  # None leaves a form that we do not know, or an invalid one, to PyTorch
                return result
        return func(*args, **kwargs)


def _op(name: str) -> Any:
    return getattr(torch.ops.opconform, name)


def _pad(input: Tensor, pad: Any, mode: str = "constant", value: float | None = None) -> Any:
    if mode == "constant":
        return _op("constant_pad_nd")(input, pad, value or 0)
    known = mode in _PADS and len(pad) in (2, 4, 6) and not value
    return _op(f"{_PADS[mode]}_pad{len(pad) // 2}d")(input, pad) if known else None


def _interpolate(
    input: Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Any:
    rank, scales = input.dim() - 2, None
    if (size is None) == (scale_factor is None) or rank not in (1, 2, 3):
        return None
    if size is None:
        scales = [float(s) for s in (scale_factor if isinstance(scale_factor, list | tuple) else [scale_factor] * rank)]
        size = [floor(n * scale) for n, scale in zip(input.shape[2:], scales, strict=True)]
    size, scales = per_axis("size", size, rank), None if recompute_scale_factor else scales
    if _RANKS.get(mode) == rank and (rank == 2 or not antialias):
        return _op(f"upsample_{mode}{rank}d{'_aa' * antialias}")(input, size, bool(align_corners), scales)
    if align_corners is not None or antialias or mode not in ("area", "nearest", "nearest-exact"):
        return None
    if mode == "area":
        return _op(f"adaptive_avg_pool{rank}d")(input, size)
    return _op(f"upsample_{mode.replace('-', '_')}{rank}d")(input, size, scales)


def _maximum(name: str, input: Tensor, return_indices: bool, *params: Any) -> Any:
    if return_indices:
        return _op(name)(input, *params)
    if torch.is_grad_enabled() and input.requires_grad:
        return _op(name)(input, *params)[0]
    return _op(f"{name}_values")(input, *params)


def _max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    return _maximum(f"max_pool{rank}d", input, return_indices, kernel_size, stride or [], padding, dilation, ceil_mode)


def _sizes(input: Tensor, rank: int, output_size: Any) -> list[int]:
    sizes = output_size if isinstance(output_size, list | tuple) else [output_size] * rank
    return [n if size is None else size for n, size in zip(input.shape[-rank:], sizes, strict=True)]


def _adaptive_max_pool(rank: int, input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
    return _maximum(f"adaptive_max_pool{rank}d", input, return_indices, _sizes(input, rank, output_size))


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Any:
    return _op(f"adaptive_avg_pool{rank}d")(input, _sizes(input, rank, output_size))


def _avg_pool(rank: int, input: Tensor, kernel_size: Any, stride: Any = None, *args: Any, **kwargs: Any) -> Any:
    return _op(f"avg_pool{rank}d")(input, kernel_size, stride or [], *args, **kwargs)


def _max_unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Any:
    windows = (per_axis("the window", each, rank) for each in (kernel_size, stride or kernel_size, padding))
    usual = [(n - 1) * s + k - 2 * p for n, k, s, p in zip(input.shape[-rank:], *windows, strict=True)]
    return _op(f"max_unpool{rank}d")(input, indices, (output_size or usual)[-rank:])


def _fold(input: Tensor, output_size: Any, *args: Any, **kwargs: Any) -> Any:
    return _op("col2im")(input, _sizes(input, 2, output_size), *args, **kwargs)


def _roll(input: Tensor, shifts: Any, dims: Any = ()) -> Any:
    return _op("roll")(input, *([each] if isinstance(each, int) else each for each in (shifts, dims)))


def _grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Any:
    known = input.dim() == 4 and grid.dtype == input.dtype
    return _op("grid_sample2d")(input, grid, mode, padding_mode, bool(align_corners)) if known else None


_BY_RANK: dict[str, Callable[..., Any]] = {
    "max_pool{}d": _max_pool,
    "max_pool{}d_with_indices": _max_pool,
    "adaptive_max_pool{}d": _adaptive_max_pool,
    "adaptive_max_pool{}d_with_indices": _adaptive_max_pool,
    "avg_pool{}d": _avg_pool,
    "adaptive_avg_pool{}d": _adaptive_avg_pool,
}
_CALLS: dict[Any, Callable[..., Any]] = {
    **{getattr(F, name.format(rank)): partial(call, rank) for name, call in _BY_RANK.items() for rank in (1, 2, 3)},
    **{getattr(F, name): _op(name) for name in ("pixel_shuffle", "pixel_unshuffle", "channel_shuffle")},
    F.max_unpool2d: partial(_max_unpool, 2),
    F.max_unpool3d: partial(_max_unpool, 3),
    F.pad: _pad,
    F.interpolate: _interpolate,
    F.unfold: _op("im2col"),
    F.fold: _fold,
    F.grid_sample: _grid_sample,
    torch.roll: _roll,
    torch.Tensor.roll: _roll,
}
