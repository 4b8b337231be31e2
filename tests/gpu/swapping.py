"""Lets the tests of `swap_kernels` run on a GPU if there is one, and otherwise on CPU tensors, through emulation."""

import contextlib
import ctypes
from unittest import mock

import torch

from opconform.gpu_impl.emulation import Entry, HostRuntime
from opconform.gpu_impl.runtime.job import Operand
from opconform.gpu_impl.swap import interception, kernel_calls, routing

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
Address = ctypes.c_void_p


class EmulatedTensors(HostRuntime):
    def describe(self, tensor):
        dtype = str(tensor.dtype).removeprefix("torch.")
        return Operand(dtype, tuple(tensor.shape), tensor.stride(), tensor.data_ptr() % 16), -1


@ctypes.CFUNCTYPE(ctypes.c_int, Address, *[ctypes.c_uint] * 7, Address, ctypes.POINTER(Address), Address)
def _launch_on_the_host(function, *rest):
    *_, shared_bytes, _, parameters, _ = rest
    shared = torch.empty(shared_bytes, dtype=torch.uint8)
    Entry(function)(parameters[0], parameters[1], shared.data_ptr())
    return 0


_do_nothing = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)


@contextlib.contextmanager
def swapping(wins_from=0):
    """By default, no tensor is too small for our kernels."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(routing, "WINS_FROM", wins_from))
        stack.callback(interception.native().opconform_forget_routes)
        if DEVICE == "cpu":
            stack.enter_context(mock.patch.object(routing, "runtime_of", lambda _: EmulatedTensors()))
            stack.enter_context(mock.patch.object(interception, "intercept_cuda", lambda: True))
            interception.intercept("CPU", [*[_do_nothing] * 4, _launch_on_the_host])
            stack.callback(interception.native().opconform_stop_intercepting)
        yield


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments, **keywords):
        return self.function(*arguments, **keywords)


def ours(model):
    """Counts the calls of each op that reached our kernels."""
    return {call.op: count for call, count in kernel_calls(model).items() if call.kernel == "opconform"}
