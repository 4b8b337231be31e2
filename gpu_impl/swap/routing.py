"""Decides whether a call goes to our kernel or to PyTorch's. interception.cpp asks once for each shape."""

import ctypes
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import torch

from opconform.gpu_impl.runtime.dispatch import runtime_of
from opconform.gpu_impl.runtime.job import Job, Launch, Operand, Steps, order_of
from opconform.gpu_impl.runtime.protocol import Loaded
from opconform.gpu_impl.runtime.read_ahead import work_of
from opconform.gpu_impl.runtime.specialising import shared_calls
from opconform.gpu_impl.swap.aten import Arguments, AtenOp, Declined
from opconform.gpu_impl.swap.layouts import gives_channels_last

WINS_FROM = 2**18  # elements; with fewer, either kernel takes less time than its launch
_LONGEST_TABLE = 2**14  # rows; working out more weights for each new size would take longer than they save
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Call(NamedTuple):
    """Where calls of one ATen op went: to "opconform", or to "pytorch" for a reason."""

    op: str
    kernel: str
    reason: str = ""


CALLS: defaultdict[Call, int] = defaultdict(itertools.count().__next__)  # the number under which each is counted


class Route(NamedTuple):
    call: Call
    job: Job | None = None
    reads_indices: bool = False
    rearranged: Sequence[int] = ()  # the strides of a copy of the first tensor, if the kernel needs one
    scratch: Sequence[int] = ()
    launches: Sequence[tuple[Launch, Loaded, Sequence[int]]] = ()
    shared_calls: int | None = None

    def rows(self) -> list[Sequence[int]]:
        """Returns this in the form that route.h reads. Its Route takes over a reference, which keeps the kernels."""
        # The plan is not kept. Objects that outlive a step bring on a full collection, which takes longer than a step.
        kept = [each for _, loaded, _ in self.launches for each in loaded.kept]
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
        shared = -1 if self.shared_calls is None else self.shared_calls
        weight = sum(each.cache_weight for each, _, _ in self.launches) or 1
        header = [CALLS[self.call], id(kept), shared, weight]
        if self.job is None:
            return [[*header, 0]]
        header += [self.job.results, self.reads_indices, self.launches[0][1].context]
        launches = [
            [loaded.function, each.blocks, each.threads, each.shared, loaded.geometry, loaded.table, *buffers]
            for each, loaded, buffers in self.launches
        ]
        return [header, self.job.shape, self.job.strides, self.rearranged, self.scratch, *launches]


def route_of(op: AtenOp, arguments: Arguments, pytorch: Callable[..., Any], specialised: bool) -> Route:
    try:
        return _our_route(op, arguments, pytorch, specialised)
    except Declined as declined:
        return Route(Call(op.name, "pytorch", str(declined)))


def _our_route(op: AtenOp, arguments: Arguments, pytorch: Callable[..., Any], specialised: bool) -> Route:
    first = arguments[0]
    if first.dtype not in _DTYPES:
        raise Declined("not a float of 16 bits or more")
    device = first.device
    for each in arguments:
        if isinstance(each, torch.Tensor) and _is_unusual(each, device):
            raise Declined("unusual arguments")
    runtime = runtime_of(first)
    read = (first, arguments[-1]) if op.reads_indices else (first,)
    operands, params = [runtime.describe(each)[0] for each in read], op.translate(*arguments)[len(read) :]
    job = _plan(op, operands, params)
    sizes = prod(job.shape), first.numel()
    if min(sizes) == 0 or (max(sizes) < WINS_FROM and not op.atomic):
        raise Declined("too small to gain")
    if op.needs_weights and not op.atomic and max(job.shape[-1], first.shape[-1]) > _LONGEST_TABLE:
        raise Declined("too long to plan quickly")

    last = gives_channels_last(op, arguments, job, lambda: pytorch(*arguments))
    order = order_of(len(job.shape), last)
    rearranged: Sequence[int] = ()
    if not _has_order(job, order):
        operands[0] = Operand.dense(operands[0].dtype, operands[0].shape, order_of(first.dim(), last))
        job, rearranged = _plan(op, operands, params), operands[0].strides
        if op.copies or not _has_order(job, order):
            raise Declined("PyTorch gives another layout")
    try:
        work = work_of(job, operands)
    except (ValueError, NotImplementedError):
        raise Declined("unusual arguments") from None

    calls = shared_calls(job, operands[0])
    if specialised or calls == 0:
        work, calls = work.specialised(), None
    steps = Steps([(work, tuple(range(len(read) + job.results)))]) if isinstance(work, Launch) else work
    launches = [(each, runtime.load(each, first.get_device()), buffers) for each, buffers in steps.launches]
    call = Call(op.name, "opconform")
    return Route(
        call,
        job if job.order == order else job._replace(order=order),
        op.reads_indices,
        rearranged,
        steps.scratch,
        launches,
        calls,
    )


def _is_unusual(tensor: Any, device: Any) -> bool:
    return bool(tensor.device != device or tensor.is_neg() or any(getattr(tensor, "names", ())))


def _plan(op: AtenOp, operands: Sequence[Operand], params: Arguments) -> Job:
    # A call that we would refuse is PyTorch's to answer, with its own result or its own error.
    try:
        job: Job = op.function(*operands, *params)
    except (ValueError, TypeError, OverflowError):
        raise Declined("unusual arguments") from None
    return job


def _has_order(job: Job, order: tuple[int, ...]) -> bool:
    return job.order == order or Operand("", job.shape, job.strides).is_dense(order)
