"""Records the calls that PyTorch code makes to our ops, forward and backward."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from opconform.conformance.core.errors import Inexpressible, UsageError
from opconform.conformance.core.interop import case_of
from opconform.conformance.core.sampling import check_coordinates
from opconform.conformance.verify.audit.aten_formulas import formula_call
from opconform.conformance.verify.audit.aten_products import product_call
from opconform.conformance.verify.audit.recording import Recording
from opconform.conformance.verify.load.aten import LOOKALIKE, AtenCall, ModuleTracker, op_name, our_call, watching
from opconform.conformance.verify.load.calls import check_size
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
        self.products: dict[int, str] = {}  # likewise, by autograd's number for the call

    def make(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if call := our_call(function, args, kwargs) or formula_call(function, args, kwargs):
            self.note(call)
        elif call := product_call(function, args, kwargs):
            self.note(call, self.layer_of_a_product())
        elif LOOKALIKE.search(name := op_name(function)):
            self.recording._passed_over[self.layers.current] = f"{name} is not one of our ops"
        return function(*args, **kwargs)

    def layer_of_a_product(self) -> str:
        """A matrix product's gradients are further matrix products, so only autograd knows whose they are."""
        if node := torch._C._current_autograd_node():
            return self.products.get(node._sequence_nr(), self.layers.current)
        self.products.setdefault(torch.autograd._get_sequence_nr() - 1, self.layers.current)
        return self.layers.current

    def note_composite(self, call: AtenCall, result: Any) -> None:
        self.note(call)
        params = {INPUT_SHAPE.name: list(call.tensors[0].shape), **call.params}
        if result.requires_grad:
            backward = BUILT_IN_OPS[f"{call.op}_backward"]
            result.register_hook(lambda gradient: self.note(AtenCall(backward, [gradient], params)))

    def note(self, call: AtenCall, known_layer: str = "") -> None:
        layer = known_layer or self.layers.current
        try:
            with torch.utils._python_dispatch._disable_current_modes():
                case = case_of(*call)
            if not case.violation:
                check_coordinates(case)
                check_size(case)
        except (InvalidCase, Inexpressible, UsageError, NotImplementedError) as error:  # as for a meta tensor
            self.recording._passed_over[layer] = f"{call.op}: {str(error).splitlines()[0]}"
            return
        key = repr((case.op.forward_op, case.shape, case.geometry.params))
        if not case.op.is_backward:
            self.forwards[key] = layer
        self.recording._add(case, known_layer or self.forwards.get(key, layer))
