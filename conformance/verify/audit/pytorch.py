"""Records the calls that PyTorch code makes to our ops, forward and backward."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.interop import case_of
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.verify.audit.recording import Recording
from opconform.conformance.verify.load.aten import LOOKALIKE, AtenCall, ModuleTracker, op_name, our_call, watching
from opconform.oracle import BUILT_IN_OPS, InvalidCase
from opconform.oracle.op import INPUT_SHAPE


@contextlib.contextmanager
def record() -> Iterator[Recording]:
    """Within this context, collects each distinct call of our ops with its real shapes, strides and values."""
    recorder = _Recorder()
    with watching(recorder.layers, recorder.make, recorder.note_composite):
        yield recorder.recording


class _Recorder:
    def __init__(self) -> None:
        self.recording, self.layers = Recording(), ModuleTracker()
        self.forwards: dict[str, str] = {}  # the layer of each forward call, to name its backward by

    def make(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if call := our_call(function, args, kwargs):
            self.note(call)
        elif LOOKALIKE.search(name := op_name(function)):
            self.recording._passed_over[self.layers.current] = f"{name} is not one of our ops"
        return function(*args, **kwargs)

    def note_composite(self, call: AtenCall, result: Any) -> None:
        self.note(call)
        params = {INPUT_SHAPE.name: list(call.tensors[0].shape), **call.params}
        if result.requires_grad:
            backward = BUILT_IN_OPS[f"{call.op}_backward"]
            result.register_hook(lambda gradient: self.note(AtenCall(backward, [gradient], params)))

    def note(self, call: AtenCall) -> None:
        layer = self.layers.current
        try:
            with torch.utils._python_dispatch._disable_current_modes():
                case = case_of(*call)
            if not case.violation:
                check_coordinates(case)
        except (InvalidCase, UsageError, NotImplementedError) as error:  # as for a tensor on the meta device
            self.recording._passed_over[layer] = f"{call.op}: {str(error).splitlines()[0]}"
            return
        key = repr((case.op.forward_op, case.shape, case.geometry.params))
        if not case.op.is_backward:
            self.forwards[key] = layer
        self.recording._add(case, self.forwards.get(key, layer))
