"""Times calls inside a CUDA graph, so that no host time counts, after checking what they return."""

import contextlib
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle, pairwise
from math import prod
from statistics import median
from typing import Any

import cupy

from opconform.conformance.backends.harness import bound_function
from opconform.conformance.backends.loading import Backend
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import first_line
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.generate.giants import sample_positions
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.conformance.tools.bench.workloads import Workload
from opconform.gpu_impl.runtime.dispatch import forget_plans
from opconform.gpu_impl.runtime.specialising import SETTING
from opconform.oracle.precision import STORAGE
from opconform.reports.bench import SHARED

_CALLS, _REPEATS = 8, 7  # calls between two events, and such batches
_COPY_BYTES = 2**30
_MOST_COPIES = 64


_COPY = cupy.RawKernel(
    """extern "C" __global__ void copy(const uint4* source, uint4* target) {
  const unsigned k = blockIdx.x * blockDim.x + threadIdx.x;
  target[k] = source[k];
}""",
    "copy",
)


def copy_bandwidth() -> float:
    """Bytes read and written a second by a kernel. In a graph, the library's own copy becomes a slower copy node."""
    source, target = cupy.arange(_COPY_BYTES // 4, dtype=cupy.uint32), cupy.empty(_COPY_BYTES, cupy.uint8)
    return 2 * _COPY_BYTES / _in_graph(lambda: _COPY((_COPY_BYTES // 16 // 256,), (256,), (source, target)), "cupy")


def timed_row(workload: Workload, contestants: Mapping[str, Backend], bandwidth: float) -> dict[str, Any]:
    case, results = workload.with_values(), {}
    for name, backend in contestants.items():
        with _shapes_sharing_kernels(name == SHARED):
            results[name] = measure(backend, workload, case, bandwidth)
    row = {
        "name": workload.name,
        "group": workload.group,
        "dtype": case.dtype.name,
        "call": call_text(case),
        "bytes": workload.least_bytes,
        "results": results,
        "bandwidth_after": copy_bandwidth(),
    }
    for backend in contestants.values():
        backend.library.free_memory()  # each library keeps its own pool
    return row


@contextlib.contextmanager
def _shapes_sharing_kernels(shared: bool) -> Iterator[None]:
    """A benchmark is too short for a shape to be specialised in the usual way, so it says which kernel it wants."""
    before = os.environ.get(SETTING, "")
    os.environ[SETTING] = "1" if shared else before or "0"
    forget_plans()
    try:
        yield
    finally:
        os.environ[SETTING] = before


def measure(backend: Backend, workload: Workload, case: Case, bandwidth: float) -> dict[str, Any]:
    """The time of one call, and its share of the limit; or the problem that there was."""
    support, library = backend.capabilities.ops.get(case.op), backend.library
    if support is None or support.excludes(case, values=False) not in (None, "elements"):
        return {"problem": "unsupported"}
    cache = cupy.cuda.Device().attributes["L2CacheSize"]
    copies = min(-(-4 * cache // workload.least_bytes), _MOST_COPIES)
    try:
        inputs = [
            [library.tiled(tensor, case.layouts.get(name)) for name, tensor in case.inputs.items()]
            for _ in range(copies)
        ]
        library.synchronize()
        started = time.perf_counter()
        function = bound_function(backend, case, timed_on=inputs[0])
        returned = function(*inputs[0])
        library.synchronize()
        first = time.perf_counter() - started
        if problem := _problem(backend, case, returned if isinstance(returned, tuple | list) else [returned]):
            return {"problem": problem}
        del returned
        # Results are kept for a while, so that the allocator rotates their buffers too.
        kept: deque[Any] = deque(maxlen=copies)
        calls = cycle([partial(function, *each) for each in inputs])
        host = _on_host(lambda: kept.append(next(calls)()))
        kept.clear()
        seconds = _in_graph(lambda: kept.append(next(calls)()), getattr(backend.module, "ARRAYS", "torch"))
    except Exception as error:
        return {"problem": "unsupported" if isinstance(error, NotImplementedError) else first_line(error)}
    return {
        "seconds": seconds,
        "share": workload.least_bytes / bandwidth / seconds,
        "host_seconds": host,
        "first_call_seconds": first,
    }


def _problem(backend: Backend, case: Case, arrays: Sequence[Any]) -> str:
    """Sums in the storage dtype pass here, since PyTorch has no other kind to be timed."""
    positions = sample_positions(prod(case.result_shape), case.primary.count)
    if case.op.weighs:  # each takes exact arithmetic over a whole window
        window = max(prod(case.shape), prod(case.output_shape)) // prod(case.result_shape)
        positions = positions[:: min(16 + window, len(positions) // 2)]
    results = {
        name: backend.library.sample(array, positions) for name, array in zip(case.op.results, arrays, strict=False)
    }
    standard = backend.capabilities.standard()
    if backend.module.__name__.rpartition(".")[2].startswith("pytorch"):
        standard = Standard(precision=standard.precision_for(case)._replace(accumulate=STORAGE))
    verdict = judge(case, Outcome(results, positions=positions), standard)
    if len(results) < len(case.op.results):
        return "returns no indices, which the limit counts"
    return f"wrong: {verdict.message}" if verdict.fails else ""


def _on_host(call: Callable[[], object]) -> float:
    times = []
    for _ in range(_CALLS):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times)


def _in_graph(call: Callable[[], object], library: str) -> float:
    """The median time of one call on the device."""
    cupy.cuda.runtime.deviceSynchronize()
    replay = (_torch_graph if library == "torch" else _cupy_graph)(lambda: [call() for _ in range(_CALLS)])
    replay()
    events = [cupy.cuda.Event() for _ in range(_REPEATS + 1)]
    events[0].record()
    for event in events[1:]:
        replay()
        event.record()
    cupy.cuda.runtime.deviceSynchronize()
    return float(median(cupy.cuda.get_elapsed_time(a, b) for a, b in pairwise(events))) / 1000 / _CALLS


def _cupy_graph(work: Callable[[], object]) -> Callable[[], object]:
    with cupy.cuda.Stream(non_blocking=True) as stream:
        work()  # fills this stream's memory pool
        stream.synchronize()
        stream.begin_capture()
        try:
            work()
        finally:
            graph = stream.end_capture()
    return partial(graph.launch, cupy.cuda.Stream.null)


def _torch_graph(work: Callable[[], object]) -> Callable[[], object]:
    import torch

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        try:
            work()
        finally:
            graph.capture_end()
    return partial(graph.replay)
