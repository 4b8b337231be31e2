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

__all__ = ["Call", "kernel_calls", "swap_kernels", "unswap_kernels"]

Model = TypeVar("Model", bound=torch.nn.Module)


class _Swap:
    """The two hooks of a swapped model. A compiler that traces them sees nothing."""

    def __init__(self) -> None:
        self.owner = 0
        if interception.intercept_cuda():
            self.native = interception.native()
            self.owner = self.native.opconform_new_owner()
            weakref.finalize(self, self.native.opconform_drop_owner, self.owner)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        # A copy of the model, or one that is unpickled in another process, starts afresh.
        return type(self), ()

    def enter(self, model: Any, inputs: Any) -> None:
        if not torch.compiler.is_dynamo_compiling() and self.owner:
            self.native.opconform_enter(self.owner, sys._getframe(1))

    def leave(self, model: Any, inputs: Any, output: Any) -> None:
        if not torch.compiler.is_dynamo_compiling() and self.owner:
            self.native.opconform_leave(self.owner)

    def calls(self) -> Counter[Call]:
        if not self.owner:
            return Counter()
        counts = {call: self.native.opconform_count(self.owner, number) for call, number in list(CALLS.items())}
        return Counter({call: count for call, count in counts.items() if count})


def swap_kernels(model: Model) -> Model:
    """Changes `model` in place and returns it. Whatever our kernels cannot do as PyTorch does still goes to PyTorch."""
    _check_module(model)
    if isinstance(model, torch.jit.ScriptModule):
        raise TypeError("a TorchScript module takes no hooks: swap torch.nn.Sequential(module) instead")
    if _swap_of(model) is None and _needs_hooks(model):
        unswap_kernels(model)
        swap = _Swap()
        model.register_forward_pre_hook(swap.enter, prepend=True)
        model.register_forward_hook(swap.leave, always_call=True)
    return model


def unswap_kernels(model: Model) -> Model:
    """Undoes `swap_kernels` in place, and returns the model."""
    _check_module(model)
    for hooks in (model._forward_pre_hooks, model._forward_hooks):
        for key in _swaps_among(hooks):
            del hooks[key]
            model._forward_hooks_always_called.pop(key, None)
    return model


def kernel_calls(model: torch.nn.Module) -> Counter[Call]:
    """Counts a swapped model's spatial calls on CUDA tensors so far, by their op and by where they went."""
    _check_module(model)
    if swap := _swap_of(model):
        return swap.calls()
    if hasattr(model, "_orig_mod"):  # what torch.compile was given
        return kernel_calls(model._orig_mod)
    if _needs_hooks(model):
        raise ValueError("this model is not swapped: give it to swap_kernels")
    return Counter()


def _check_module(model: object) -> None:
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, got {type(model).__name__}")


def _needs_hooks(model: torch.nn.Module) -> bool:
    # A transformer's layer makes no spatial call, and a hook would switch off its fused path.
    return getattr(type(model), "forward", None) is not torch.nn.TransformerEncoderLayer.forward


def _swap_of(model: torch.nn.Module) -> _Swap | None:
    # The hooks are the only mark of a swap, since some of PyTorch's copies keep attributes but drop hooks.
    leaving = _swaps_among(model._forward_hooks).values()
    return next((swap for swap in _swaps_among(model._forward_pre_hooks).values() if swap in leaving), None)


def _swaps_among(hooks: dict[int, Any]) -> dict[int, _Swap]:
    return {key: hook.__self__ for key, hook in hooks.items() if isinstance(getattr(hook, "__self__", None), _Swap)}
