"""A planned call that is ready to launch."""

from collections.abc import Sequence
from math import prod
from typing import Any

from opconform.gpu_impl.runtime.job import Job, Launch, Operand, Steps
from opconform.gpu_impl.runtime.protocol import Launcher, Runtime
from opconform.gpu_impl.runtime.read_ahead import work_of
from opconform.gpu_impl.runtime.specialising import shared_calls


class Prepared:
    def __init__(self, runtime: Runtime, job: Job, operands: Sequence[Operand], device: int) -> None:
        self.runtime, self.job, self.operands, self.device = runtime, job, operands, device
        self.dtypes = [operands[0].dtype, "int64"] if job.indices else [operands[0].dtype] * job.results
        results = job.each_result()
        self.allocators = [runtime.allocator(*each, device) for each in zip(results, self.dtypes, strict=True)]
        self._work = work_of(job, operands) if any(prod(each.shape) for each in results) else Steps([])
        self.cache_weight = self._work.cache_weight
        self._calls, self._shared_calls = 0, shared_calls(job, operands[0])
        self._launch: Launcher | None = None

    def results(self, addresses: Sequence[int]) -> Any:
        """Allocates the results, and launches on the inputs at these addresses."""
        if len(self.allocators) == 1:
            result, target = self.allocators[0]()
            self.run((*addresses, target))
            return result
        results, targets = zip(*[allocate() for allocate in self.allocators], strict=True)
        self.run((*addresses, *targets))
        return results

    def run(self, addresses: Sequence[int]) -> None:
        if self._calls == self._shared_calls:
            self._launch = self._launcher(self._work.specialised())
        elif self._launch is None:
            self._launch = self._launcher(self._work)
        self._calls += 1
        self._launch(addresses)

    def _launcher(self, work: Launch | Steps) -> Launcher:
        runtime, device = self.runtime, self.device
        if isinstance(work, Launch):
            return runtime.launcher(work, device)
        launchers = [(runtime.launcher(launch, device), buffers) for launch, buffers in work.launches]
        rooms = [self.job._replace(shape=(size,), order=(0,)) for size in work.scratch]
        allocators = [runtime.allocator(room, "uint8", device) for room in rooms]

        def run(addresses: Sequence[int]) -> None:
            # The libraries reuse memory in the order of the stream, so scratch may be dropped before the kernels end.
            scratch = [allocate() for allocate in allocators]
            every = [*addresses, *(address for _, address in scratch)]
            for launch, buffers in launchers:
                launch([every[k] for k in buffers])

        return run
