"""Records the calls that PyTorch code makes to our ops, forward and backward."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.interop import case_of
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.models.recording import Recording
from opconform.oracle import OPS, InvalidCase

_LOOKALIKE = re.compile(r"upsample_|_pool|max_unpool|grid_sampler")
_SAMPLING = {
    "mode": ("interpolation_mode", ("bilinear", "nearest", "bicubic")),
    "padding_mode": ("padding_mode", ("zeros", "border", "reflection")),
}
_ADAPTIVE = {getattr(torch.nn.functional, f"adaptive_avg_pool{rank}d"): rank for rank in (1, 2, 3)}


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Within this context, collects each distinct call of our ops with its real shapes, strides and values."""
    recorder = _Recorder()
    hooks = torch.nn.modules.module
    with (
        hooks.register_module_forward_pre_hook(recorder.enter),
        hooks.register_module_forward_hook(recorder.leave, always_call=True),
        _Composites(recorder),
        _AtenCalls(recorder),
    ):
        yield recorder.recording


class _Recorder:
    def __init__(self) -> None:
        self.recording = Recording()
        self.stack: list[Any] = []
        self.names: dict[int, str] = {}
        self.forwards: dict[str, str] = {}  # the layer of each forward call, to name its backward by

    def enter(self, module: Any, _: Any) -> None:
        if not self.stack:
            self.names = {id(each): name or type(module).__name__ for name, each in module.named_modules()}
        self.stack.append(module)

    def leave(self, *_: Any) -> None:
        del self.stack[-1:]

    @property
    def layer(self) -> str:
        return self.names.get(id(self.stack[-1]), type(self.stack[-1]).__name__) if self.stack else "(no module)"

    def note(self, name: str, tensors: list[Any], given: dict[str, Any]) -> None:
        op = OPS[name]
        try:
            with torch.utils._python_dispatch._disable_current_modes():
                case = case_of(op, tensors, {each.name: given.get(each.name) for each in op.parameters})
            if not case.violation:
                check_coordinates(case)
        except (InvalidCase, UsageError, NotImplementedError) as error:  # as for a tensor on the meta device
            self.recording._passed_over[self.layer] = f"{name}: {str(error).splitlines()[0]}"
            return
        call = repr((op.forward_op, case.shape, case.forward_params))
        if not op.is_backward:
            self.forwards[call] = self.layer
        self.recording._add(case, self.forwards.get(call, self.layer))


class _AtenCalls(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with self:  # under inference mode, an op such as F.pad arrives whole
            whole = (
                function.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
                and torch.is_inference_mode_enabled()
            )
            if whole:
                return function._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
        name = (
            function.overloadpacket.__name__.removeprefix("_")
            .replace("_with_indices", "")
            .replace("sampler_", "sample")
        )
        if name in OPS:
            given = dict(zip((each.name for each in function._schema.arguments), args, strict=False)) | kwargs
            self._note(name, given)
        elif _LOOKALIKE.search(name):
            self.recorder.recording._passed_over[self.recorder.layer] = f"{name} is not one of our ops"
        return function(*args, **kwargs)

    def _note(self, name: str, given: dict[str, Any]) -> None:
        op = OPS[name]
        if op.parameter("scale"):
            scales = [given.get(each) for each in ("scales_d", "scales_h", "scales_w")[-(op.rank or 0) :]]
            scales = [given.get("scales")] if op.rank == 1 else scales
            given["scales"] = scales if all(scales) else None
        if op.coordinates_operand:
            given |= {name: values[given[theirs]] for name, (theirs, values) in _SAMPLING.items()}
        given.setdefault("input", given.get("self"))
        if op.is_backward and op.parameter("shape"):
            given["input_shape"] = given.get("input_size") or list(given["self"].shape)
            given.setdefault("output_size", list(given["grad_output"].shape[-(op.rank or 0) :]))
        self.recorder.note(name, [given[each] for each in op.tensors], given)


class _Composites(TorchFunctionMode):  # type: ignore[misc]
    """By the time that ATen sees them, a circular pad has become copies, and a global average a mean."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        given = dict(zip(("input", "pad", "mode"), args, strict=False)) | (kwargs or {})
        if function is torch.nn.functional.pad and given.get("mode") == "circular":
            self._note(f"circular_pad{len(given['pad']) // 2}d", given["input"], {"padding": given["pad"]}, result)
        elif (rank := _ADAPTIVE.get(function)) and max(result.shape[-rank:]) == 1:
            self._note(f"adaptive_avg_pool{rank}d", given["input"], {"output_size": [1] * rank}, result)
        return result

    def _note(self, name: str, input: Any, params: dict[str, Any], result: Any) -> None:
        params["input_shape"] = list(input.shape)
        self.recorder.note(name, [input], params)
        if result.requires_grad:
            result.register_hook(lambda gradient: self.recorder.note(f"{name}_backward", [gradient], params))
