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
from opconform.conformance.models.recording import Recording
from opconform.oracle import OPS, InvalidCase

_LOOKALIKE = re.compile(r"upsample_nearest|max_pool|max_unpool")


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Within this context, collects each distinct call of our ops with its real shapes, strides and values."""
    recorder = _Recorder()
    hooks = torch.nn.modules.module
    with (
        hooks.register_module_forward_pre_hook(recorder.enter),
        hooks.register_module_forward_hook(recorder.leave, always_call=True),
        _CircularPads(recorder),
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
        name = function.overloadpacket.__name__.removeprefix("_").replace("_with_indices", "")
        if name in OPS:
            given = dict(zip((each.name for each in function._schema.arguments), args, strict=False)) | kwargs
            self._note(name, given)
        elif _LOOKALIKE.search(name):
            self.recorder.recording._passed_over[self.recorder.layer] = f"{name} is not one of our ops"
        return function(*args, **kwargs)

    def _note(self, name: str, given: dict[str, Any]) -> None:
        scales = [given.get("scales_h"), given.get("scales_w")]
        given["scales"] = scales if all(scales) else None
        if not OPS[name].is_backward:
            self.recorder.note(name, [given["self"]], given)
            return
        given["input_shape"] = given.get("input_size") or list(given["self"].shape)
        self.recorder.note(name, [given[each] for each in OPS[name].tensors], given)


class _CircularPads(TorchFunctionMode):  # type: ignore[misc]
    """A circular pad has become slices and copies by the time that ATen sees it."""

    def __init__(self, recorder: _Recorder) -> None:
        super().__init__()
        self.recorder = recorder

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        given = dict(zip(("input", "pad", "mode"), args, strict=False)) | (kwargs or {})
        if function is torch.nn.functional.pad and given.get("mode") == "circular":
            name = f"circular_pad{len(given['pad']) // 2}d"
            params = {"padding": given["pad"], "input_shape": list(given["input"].shape)}
            self.recorder.note(name, [given["input"]], params)
            if result.requires_grad:
                result.register_hook(lambda gradient: self.recorder.note(f"{name}_backward", [gradient], params))
        return result
