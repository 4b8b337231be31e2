"""Times calls on the GPU with CUDA events, after checking what they return."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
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
from opconform.conformance.generate.giants import sample_positions
from opconform.conformance.judge.verdict import Outcome, judge
from opconform.conformance.tools.bench.workloads import Workload
from opconform.oracle import Precision
from opconform.oracle.precision import STORAGE

_CALLS, _REPEATS = 8, 7  # calls between two events, and such batches
_COPY_BYTES = 2**30
_MOST_COPIES = 64


def copy_bandwidth() -> float:
    """Bytes read and written a second."""
    source, target = cupy.arange(_COPY_BYTES // 4, dtype=cupy.uint32), cupy.empty(_COPY_BYTES, cupy.uint8)
    return 2 * _COPY_BYTES / _timed(lambda: target.data.copy_from_device_async(source.data, _COPY_BYTES))[0]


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
        seconds, host = _timed(lambda: kept.append(next(calls)()))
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
    results = {
        name: backend.library.sample(array, positions) for name, array in zip(case.op.results, arrays, strict=False)
    }
    standard = backend.capabilities.standard()
    if backend.module.__name__.rpartition(".")[2].startswith("pytorch"):
        standard = replace(standard, precision=Precision(accumulate=STORAGE))
    verdict = judge(case, Outcome(results, positions=positions), standard)
    if len(results) < len(case.op.results):
        return "returns no indices, which the limit counts"
    return f"wrong: {verdict.message}" if verdict.fails else ""


def _timed(call: Callable[[], object]) -> tuple[float, float]:
    """The medians of one call's time on the device and on the host."""
    for _ in range(_CALLS):
        call()
    events, host = [cupy.cuda.Event() for _ in range(_REPEATS + 1)], []
    events[0].record()
    for event in events[1:]:
        started = time.perf_counter()
        for _ in range(_CALLS):
            call()
        host.append(time.perf_counter() - started)
        event.record()
    cupy.cuda.runtime.deviceSynchronize()
    device = [cupy.cuda.get_elapsed_time(a, b) / 1000 for a, b in pairwise(events)]
    return median(device) / _CALLS, median(host) / _CALLS
