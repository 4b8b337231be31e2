"""Sends a model's spatial calls, and those of its backward, to our kernels.

The swap happens in PyTorch's dispatcher, at the CUDA key. Autograd, autocast, `vmap` and tensor subclasses have done
their work by then, so none of them has to be imitated.
"""

import sys
import weakref
from collections import Counter
from typing import Any, TypeVar

import torch

from opconform.gpu_impl.swap import interception
from opconform.gpu_impl.swap.routing import CALLS, Call

__all__ = ["Call", "kernel_calls", "swap_kernels"]

Model = TypeVar("Model", bound=torch.nn.Module)

_ATTRIBUTE = "_opconform_swap"


class _Swap:
    """The two hooks of a swapped model. A compiler that traces them sees nothing."""

    def __init__(self) -> None:
        self.owner = 0
        if interception.intercept_cuda():
            self.native = interception.native()
            self.owner = self.native.opconform_new_owner()
            weakref.finalize(self, self.native.opconform_drop_owner, self.owner)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A copy of the model, or one that is unpickled in another process, starts afresh."""
        return type(self), ()

    def enter(self, model: Any, inputs: Any) -> None:
        if not torch.compiler.is_dynamo_compiling() and self.owner:
            self.native.opconform_enter(self.owner, sys._getframe(1))

    def leave(self, model: Any, inputs: Any, output: Any) -> None:
        if not torch.compiler.is_dynamo_compiling() and self.owner:
            self.native.opconform_leave(self.owner)

    def calls(self) -> Counter[Call]:
        counts = {call: self.native.opconform_count(self.owner, k) for call, k in list(CALLS.items()) if self.owner}
        return +Counter(counts)


def swap_kernels(model: Model) -> Model:
    """Changes `model` in place and returns it. Whatever our kernels cannot do as PyTorch does still goes to PyTorch."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"swap_kernels takes a torch.nn.Module, not {type(model).__name__}")
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("a TorchScript module takes no hooks: swap torch.nn.Sequential(module) instead")
    if _ATTRIBUTE not in vars(model):
        swap = vars(model)[_ATTRIBUTE] = _Swap()
        # This layer makes no spatial call, and a hook would switch off its fused path.
        if type(model).forward is not torch.nn.TransformerEncoderLayer.forward:
            model.register_forward_pre_hook(swap.enter, prepend=True)
            model.register_forward_hook(swap.leave, always_call=True)
    return model


def kernel_calls(model: torch.nn.Module) -> Counter[Call]:
    """Counts a swapped model's spatial calls on CUDA tensors so far, by their op and by where they went."""
    swap: _Swap | None = getattr(model, _ATTRIBUTE, None)
    if swap is None:
        raise ValueError("this model has not been given to swap_kernels")
    return swap.calls()
