"""Calls a model, and looks at what it did."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from operator import attrgetter
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from opconform.conformance.check.rig.reference import seed_everything
from opconform.conformance.check.trials import Outcome

_CHUNK = 2**24  # elements that are compared at once
_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# The settings by which a process lets PyTorch multiply in TF32. Setting one of the first two sets the others too.
_SWITCHES = ("matmul", "cudnn.allow_tf32", "cuda.matmul.fp32_precision", "cudnn.conv.fp32_precision")
_SWITCHES_OF_THE_CPU = ("mkldnn.matmul.fp32_precision", "mkldnn.conv.fp32_precision")


def _switch(name: str) -> Any:
    """Returns None for one that this version lacks, or refuses to read since the newer ones contradict it."""
    with suppress(AttributeError, RuntimeError):
        return torch.get_float32_matmul_precision() if name == "matmul" else attrgetter(name)(torch.backends)
    return None


def arithmetic_switches() -> dict[str, Any]:
    return {name: _switch(name) for name in (*_SWITCHES, *_SWITCHES_OF_THE_CPU)}


def _set_switches(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if value is None or _switch(name) == value:
            continue
        if name == "matmul":
            torch.set_float32_matmul_precision(value)
        else:
            owner, _, attribute = name.rpartition(".")
            setattr(attrgetter(owner)(torch.backends), attribute, value)


@contextmanager
def switched(settings: Mapping[str, Any]) -> Iterator[None]:
    """Keeps a candidate that turns TF32 on from making the reference less precise, and so excusing itself."""
    before = arithmetic_switches()
    _set_switches(settings)
    try:
        yield
    finally:
        _set_switches(before)


class _ZeroingFreshMemory(TorchDispatchMode):  # type: ignore[misc]
    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        return result.zero_() if "empty" in function.overloadpacket.__name__.split("_") else result


@contextmanager
def fresh_memory_marked(is_marked: bool) -> Iterator[None]:
    """Has `torch.empty` and its like give NaN, on any device. PyTorch ties that to its deterministic mode.

    Otherwise they give zeros, since memory that is left as it is may hold the NaN of an earlier call.
    """
    before = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
    torch._C._set_deterministic_algorithms(is_marked, warn_only=True)
    try:
        with nullcontext() if is_marked else _ZeroingFreshMemory():
            yield
    finally:
        torch._C._set_deterministic_algorithms(before[0], warn_only=before[1])


def results_of(model: Any, arguments: Sequence[Any], seed: int, device: Any) -> list[Any]:
    seed_everything(seed)
    with torch.no_grad():
        returned = model(*arguments)
    if device.type != "cpu":
        torch.get_device_module(device).synchronize(device)
    return [each for each in tree_leaves(returned) if each is not None]


def has_same_bits(a: Any, b: Any) -> bool:
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return False
    return bool(torch.equal(a.view(_BITS[a.itemsize]), b.view(_BITS[b.itemsize])))


def fingerprint(results: Sequence[Any]) -> list[bytes]:
    """Returns a sample of each result, by which to tell whether a later call gives the same."""
    samples = [x.flatten()[:: max(x.numel() // 4096, 1) | 1] for x in results]
    return [each.double().cpu().numpy().tobytes() for each in samples]


def misshapen(got: Sequence[Any], due: Sequence[Any]) -> Outcome | None:
    if odd := [each for each in got if not isinstance(each, torch.Tensor)]:
        return Outcome("wrong results", f"it returned {type(odd[0]).__name__}, and not a tensor")
    if len(got) != len(due):
        return Outcome("wrong results", f"it returned {len(got)} tensors, where the reference returns {len(due)}")
    for ours, theirs in zip(due, got, strict=True):
        if ours.shape != theirs.shape:
            return Outcome("wrong shape", f"it returned the shape {list(theirs.shape)}, and not {list(ours.shape)}")
        if ours.dtype != theirs.dtype:
            return Outcome("wrong dtype", f"it returned {theirs.dtype}, and not {ours.dtype}")
    return None


def furthest_apart(got: Any, due: Any) -> int:
    """Returns the row-major position at which two results differ most, for their size there."""
    worst, position = -1.0, 0
    for k, (theirs, ours) in enumerate(zip(got.flatten().split(_CHUNK), due.flatten().split(_CHUNK), strict=True)):
        theirs, ours = (x if x.dtype == torch.float64 else x.float() for x in (theirs, ours))
        sizes = ours.abs().nan_to_num_(0, 0, 0)
        gaps = (theirs - ours).abs_().div_(sizes.add_(sizes.mean() + 1e-30)).nan_to_num_(1e30, 1e30)
        gaps.masked_fill_((theirs == ours) | (theirs.isnan() & ours.isnan()), 0)
        if (gap := float(gaps.max())) > worst:
            worst, position = gap, k * _CHUNK + int(gaps.argmax())
    return position
