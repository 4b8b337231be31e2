"""Our memory-bound formulas against the copy limit, eager PyTorch and torch.compile. It needs a GPU."""

import argparse
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, cycle, pairwise
from statistics import geometric_mean, median
from typing import Any

import torch
from formula_workloads import Workload, random_workloads
from torch.nn import functional

from opconform import gpu_impl
from opconform.conformance.tools.bench.timing import copy_bandwidth

Function = Callable[..., Any]

_SETS = 3  # of buffers, used in turn, so that a call finds nothing in the L2 cache
_CALLS, _REPLAYS = 6, 5
_LINEAR = ("cumsum", "reduce_sum", "reduce_mean")  # whose backwards need not read the input
_PYTORCH: dict[str, Function] = {
    "softmax": torch.softmax,
    "log_softmax": torch.log_softmax,
    "cumsum": torch.cumsum,
    "reduce_sum": torch.sum,
    "reduce_mean": torch.mean,
    "reduce_var": torch.var,
    "layer_norm": lambda x, w, b, normalized_shape, eps: functional.layer_norm(x, normalized_shape, w, b, eps),
    "rms_norm": lambda x, w, normalized_shape, eps: functional.rms_norm(x, normalized_shape, w, eps),
    "group_norm": lambda x, w, b, num_groups: functional.group_norm(x, num_groups, w, b),
    "gelu": functional.gelu,
    "silu": functional.silu,
}


def random_tensors(workload: Workload) -> list[torch.Tensor]:
    """Returns the forward's tensors, and before them the gradient of its output if the workload is a backward."""
    dtype = getattr(torch, workload.dtype)
    tensors = [torch.randn(shape, dtype=dtype, device="cuda") for shape in (workload.shape, *workload.weights)]
    if workload.channels_last:
        tensors[0] = tensors[0].contiguous(memory_format=torch.channels_last)
    if workload.backward:
        return [getattr(gpu_impl, workload.op)(*tensors, **workload.params).normal_(), *tensors]
    return tensors


def our_call(workload: Workload, tensors: Sequence[torch.Tensor]) -> Function:
    return partial(getattr(gpu_impl, workload.name), *tensors[:3], **workload.params)


def pytorch_call(workload: Workload, function: Function, tensors: Sequence[torch.Tensor]) -> Function:
    """Returns the forward, or the backward alone, which may use whatever the forward saved."""
    if not workload.backward:
        return partial(function, *tensors)
    leaves = [each.detach().requires_grad_() for each in tensors[1:]]
    output = function(*leaves)

    def backward() -> tuple[torch.Tensor, ...]:
        first, *rest = torch.autograd.grad(output, leaves, tensors[0], retain_graph=True)
        return first.contiguous() if 0 in first.stride() else first, *rest  # a sum's would be only a view

    return backward


def eager(workload: Workload) -> Function:
    return lambda *tensors: _PYTORCH[workload.op](*tensors, **workload.params)


def compiled(workload: Workload) -> Function:
    torch.compiler.reset()
    torch._functorch.config.donated_buffer = False  # so that a backward can run again
    function: Function = torch.compile(eager(workload), dynamic=False, fullgraph=True)
    return function


def listed(results: Any) -> list[torch.Tensor]:
    return list(results) if isinstance(results, tuple) else [results]


def check_results(workload: Workload, tensors: Sequence[torch.Tensor]) -> None:
    """Raises unless each of our results is within a rounding of PyTorch's in float64, in the 2-norm."""
    exact = pytorch_call(workload, eager(workload), [each.double() for each in tensors])()
    limits = torch.finfo(tensors[0].dtype)
    for got, due in zip(listed(our_call(workload, tensors)()), listed(exact), strict=True):
        underflow = limits.tiny * limits.eps * due.numel() ** 0.5
        if not (got - due).norm() <= max(limits.eps, 1e-4) * due.norm() + underflow:
            raise AssertionError(f"{workload} is wrong")


def least_bytes(workload: Workload, tensors: Sequence[torch.Tensor]) -> int:
    read = tensors[:1] if workload.op in _LINEAR else tensors[:3]
    return sum(each.nbytes for each in (*read, *listed(our_call(workload, tensors)())))


def seconds_of(calls: Sequence[Function]) -> float:
    """Returns the median time of a call in a CUDA graph. Results are kept, so that each has a buffer of its own."""
    for call in calls:
        call()
    graph, turns = torch.cuda.CUDAGraph(), cycle(calls)
    graph.capture_begin()
    kept = [next(turns)() for _ in range(_CALLS)]
    graph.capture_end()
    events = [torch.cuda.Event(enable_timing=True) for _ in range(_REPLAYS + 1)]
    for event in events:
        graph.replay()
        event.record()
    torch.cuda.synchronize()
    return float(median(a.elapsed_time(b) for a, b in pairwise(events))) / 1000 / len(kept)


def shares_of(workload: Workload, bandwidth: float) -> list[float]:
    """Returns the share of the limit of our kernels, of eager PyTorch and of torch.compile."""
    sets = [random_tensors(workload) for _ in range(_SETS)]
    check_results(workload, sets[0])
    times = [seconds_of([our_call(workload, each) for each in sets])]
    for function in (eager(workload), compiled(workload)):
        times.append(seconds_of([pytorch_call(workload, function, each) for each in sets]))
    return [least_bytes(workload, sets[0]) / bandwidth / each for each in times]


def summary_of(rows: Sequence[Sequence[float]]) -> str:
    ours, eagers, compileds = zip(*rows, strict=True)
    means = [geometric_mean(each) for each in (ours, eagers, compileds, map(max, eagers, compileds))]
    cells = [f"{each:.1%}" for each in (means[0], min(ours), *means[1:])]
    return " | ".join([str(len(rows)), *cells, str(sum(first > max(rest) for first, *rest in rows))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=110)
    parser.add_argument("--seed", type=int, required=True)
    arguments = parser.parse_args()
    bandwidth, by_op = copy_bandwidth(), defaultdict(list)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}: a copy moves {bandwidth / 1e9:,.0f} GB/s")
    with torch.cuda.stream(torch.cuda.Stream()):  # a graph cannot be captured on the default stream
        for workload in random_workloads(arguments.count, arguments.seed):
            by_op[workload.op].append(shares := shares_of(workload, bandwidth))
            layout = ["channels-last"] * workload.channels_last
            print(*(f"{each:4.0%}" for each in shares), workload.name, *workload[2:4], *layout, workload.params)
            torch.cuda.empty_cache()
    print("| Op | Workloads | Ours | Worst | Eager | Compiled | The better of those | Ours is fastest in |")
    for op, rows in {**by_op, "All": [*chain(*by_op.values())]}.items():
        print(f"| {op} | {summary_of(rows)} |")
    print(f"A copy now moves {copy_bandwidth() / 1e9:,.0f} GB/s")


if __name__ == "__main__":
    main()
