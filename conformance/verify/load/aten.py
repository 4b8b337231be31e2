"""Watches the calls that PyTorch code makes to ATen, and reads them as calls of our ops."""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from opconform.oracle import BUILT_IN_OPS, Op

LOOKALIKE = re.compile(r"upsample_|_pool|max_unpool|grid_sampler|addmm|addbmm|addmv")
_SAMPLING = {
    "mode": ("interpolation_mode", ("bilinear", "nearest", "bicubic")),
    "padding_mode": ("padding_mode", ("zeros", "border", "reflection")),
}
_ADAPTIVE = {getattr(torch.nn.functional, f"adaptive_avg_pool{rank}d"): rank for rank in (1, 2, 3)}


class AtenCall(NamedTuple):
    op: Op
    tensors: list[Any]
    params: dict[str, Any]

    @classmethod
    def of(cls, op: Op, given: Mapping[str, Any]) -> "AtenCall":
        params = {each.name: given.get(each.name) for each in op.parameters}
        return cls(op, [given[name] for name in op.tensors], params)


def op_name(function: Any) -> str:
    name: str = function.overloadpacket.__name__
    return name.removeprefix("_").replace("_with_indices", "").replace("sampler_", "sample")


def arguments_of(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    schema = function._schema.arguments
    defaults = {each.name: each.default_value for each in schema if each.has_default_value()}
    return defaults | dict(zip((each.name for each in schema), args, strict=False)) | dict(kwargs)


def our_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> AtenCall | None:
    op = BUILT_IN_OPS.get(op_name(function))
    if op is None or op.multiplies or not op.is_on_images:  # ATen has its own names for products.
        return None
    given = arguments_of(function, args, kwargs)
    if op.parameter("scale"):
        scales = [given.get(each) for each in ("scales_d", "scales_h", "scales_w")[-(op.rank or 0) :]]
        scales = [given.get("scales")] if op.rank == 1 else scales
        given["scales"] = scales if all(scales) else None
    if op.combines == "sampled":
        given |= {name: values[given[theirs]] for name, (theirs, values) in _SAMPLING.items()}
    given.setdefault("input", given.get("self"))
    if op.is_backward and op.parameter("shape"):
        given["input_shape"] = given.get("input_size") or list(given["self"].shape)
        given.setdefault("output_size", list(given["grad_output"].shape[-(op.rank or 0) :]))
    return AtenCall.of(op, given)


def composite_call(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], result: Any) -> AtenCall | None:
    """Recognizes a circular pad and a global average, which reach ATen as copies and as a mean."""
    given = dict(zip(("input", "pad", "mode"), args, strict=False)) | dict(kwargs)
    if function in (torch.nn.functional.pad, torch.ops.aten.pad.default) and given.get("mode") == "circular":
        return AtenCall.of(BUILT_IN_OPS[f"circular_pad{len(given['pad']) // 2}d"], given | {"padding": given["pad"]})
    if (rank := _ADAPTIVE.get(function)) and max(result.shape[-rank:]) == 1:
        return AtenCall.of(BUILT_IN_OPS[f"adaptive_avg_pool{rank}d"], given | {"output_size": [1] * rank})
    return None


class ModuleTracker:
    """Knows which module is running."""

    def __init__(self) -> None:
        self._stack: list[Any] = []
        self._names: dict[int, str] = {}

    @property
    def current(self) -> str:
        return self._names.get(id(self._stack[-1]), type(self._stack[-1]).__name__) if self._stack else "(no module)"

    def enter(self, module: Any, _: Any) -> None:
        if not self._stack:
            self._names = {id(each): name or type(module).__name__ for name, each in module.named_modules()}
        self._stack.append(module)

    def leave(self, *_: Any) -> None:
        del self._stack[-1:]


class _AtenWatcher(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, make: Callable[..., Any]) -> None:
        super().__init__()
        self._make = make

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        composite = torch._C.DispatchKey.CompositeImplicitAutograd
        if torch.is_inference_mode_enabled() and function.has_kernel_for_dispatch_key(composite):
            with self:  # under inference mode, an op such as F.pad arrives whole
                return function._op_dk(composite, *args, **(kwargs or {}))
        return self._make(function, args, kwargs or {})


class _CompositeWatcher(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, note: Callable[[AtenCall, Any], None]) -> None:
        super().__init__()
        self._note = note

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if call := composite_call(function, args, kwargs or {}, result):
            self._note(call, result)
        return result


@contextlib.contextmanager
def watching(layers: ModuleTracker, make: Callable[..., Any], note: Callable[[AtenCall, Any], None]) -> Iterator[None]:
    """Hands each of ATen's calls to `make`, which has to make it. Tells `note` of each composite and its result."""
    with (
        torch.nn.modules.module.register_module_forward_pre_hook(layers.enter),
        torch.nn.modules.module.register_module_forward_hook(layers.leave, always_call=True),
        _CompositeWatcher(note),
        _AtenWatcher(make),
    ):
        yield
