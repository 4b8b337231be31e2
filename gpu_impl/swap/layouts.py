"""Learns how PyTorch lays out the result of a call, by asking it once for each kind of call.

Its rules differ from op to op and from release to release, and a program may depend on them through `view`.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from operator import mul
from typing import Any

import torch

from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.gpu_impl.runtime.job import Job, order_of
from opconform.gpu_impl.swap.aten import AtenOp, Declined

_channels_last: BoundedCache[Hashable, bool | None] = BoundedCache(4096)


def gives_channels_last(op: AtenOp, arguments: Sequence[Any], job: Job, pytorch: Callable[[], Any]) -> bool:
    """Returns whether PyTorch's result is channels-last and not row-major. If PyTorch raises, so does this."""
    kind = op.name, tuple(map(_kind_of, arguments)), _size_classes(job.shape)
    if kind not in _channels_last:
        _channels_last.add(kind, _is_channels_last(job, _without_determinism(pytorch) if op.atomic else pytorch()))
    last = _channels_last.get(kind)
    if last is None:
        raise Declined("PyTorch gives another layout")
    return last


def _is_channels_last(job: Job, returned: Any) -> bool | None:
    results = returned if isinstance(returned, tuple) else (returned,)
    for last in (False, True):
        strides = job._replace(order=order_of(len(job.shape), last)).strides
        if all((each.shape, each.stride()) == (job.shape, strides) for each in results):
            return last
    return None


def _without_determinism(pytorch: Callable[[], Any]) -> Any:
    """Calls PyTorch even if its kernel is not deterministic, since only the layout of the result is used."""
    if not torch.are_deterministic_algorithms_enabled():
        return pytorch()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(False)
    try:
        return pytorch()
    finally:
        torch._C._set_deterministic_algorithms(True, warn_only=warn_only)


def _kind_of(value: Any) -> Hashable:
    """Returns what PyTorch's rules look at: dtypes, signs, sizes of 1, and how the axes nest in memory."""
    if isinstance(value, list):
        return _size_classes(value)
    if isinstance(value, int):
        return 2 if value > 1 else max(value, -1)
    if isinstance(value, torch.Tensor):
        return value.dtype, _layout_kind(value.shape, value.stride())
    return type(value).__name__


@lru_cache(256)  # a backward has the shapes of its forward
def _layout_kind(shape: tuple[int, ...], strides: tuple[int, ...]) -> Hashable:
    spans = list(map(mul, shape, strides))
    nesting = [(stride > span) - (stride < span) for stride in strides for span in spans]
    return *_size_classes((*shape, *strides)), *nesting


def _size_classes(numbers: Sequence[int]) -> tuple[int, ...]:
    return tuple([2 if n > 1 else -1 if n < 0 else n for n in numbers])
