"""Where tasks run: on this machine's cores, or on a Dask cluster. Either way they are the same tasks."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from opconform.conformance.backends.target import Target
from opconform.conformance.errors import UsageError, first_line
from opconform.conformance.workers.pool import Pool, shared_pool

Key = TypeVar("Key")
Call = tuple[Any, ...]  # a task, then its arguments after the pool
_SHIPPED = ("*.py", "*.so", "*.c", "*.cpp", "*.cu", "*.cuh", "*.h")
_MOST_SHIPPED_BYTES = 32 * 2**20


class Scheduler:
    def __init__(self, jobs: int) -> None:
        self.jobs, self.pool = jobs, Pool()
        self._executor: Executor = ThreadPoolExecutor(jobs)
        self.unfinished: dict[Future[Any], Any] = {}

    def map(self, calls: Iterable[tuple[Key, Call]], width: int | None = None) -> Iterator[tuple[Key, Any]]:
        """Results as they come. A call is drawn only when there is room for it, so `calls` may look at results."""
        running, waiting = self.unfinished, iter(calls)
        while True:
            while len(running) < (width or self.jobs) and (item := next(waiting, None)):
                running[self._submit(*item[1])] = item[0]
            if not running:
                return
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

    def reachable(self, target: Target) -> Target:
        """The target as this scheduler's workers can load it."""
        return target

    def close(self) -> None:
        self.pool.stop.set()
        self._executor.shutdown(cancel_futures=True)
        self.pool.close()

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(task, self.pool, *arguments)


class Cluster(Scheduler):
    """Dask gives a dead worker's tasks to another. A task's tally comes back whole, so nothing counts twice."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("--scheduler needs Dask: install the `dask` extra") from None
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
            self._client.wait_for_workers(1, timeout=120)
        except (OSError, ValueError) as error:
            raise UsageError(f"no Dask scheduler with a worker answers at {address}: {first_line(error)}") from None
        super().__init__(sum(self._client.nthreads().values()))
        self._executor = self._client.get_executor(pure=False, retries=2)

    def reachable(self, target: Target) -> Target:
        """Sends the backend's file, the sources and libraries beside it, and the packages beside it."""
        if not target.path:
            return target
        folder = Path(target.path).parent
        packages = [path.parent for path in folder.glob("*/__init__.py")]
        paths = {
            path
            for glob in _SHIPPED
            for path in (*folder.glob(glob), *(p for each in packages for p in each.rglob(glob)))
        }
        if sum(path.stat().st_size for path in paths) > _MOST_SHIPPED_BYTES:
            raise UsageError(
                f"{folder} holds over 32 MiB of sources; install the backend on the workers, and name its module"
            )
        return replace(
            target, files=tuple((str(path.relative_to(folder)), path.read_bytes()) for path in sorted(paths))
        )

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        try:
            self._client.run(_close_idle_workers, on_error="ignore")
        finally:
            self._client.close()

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(_Remote(task, arguments))


class _Remote:
    """Hides a task's arguments from Dask, which would search them for futures and rebuild their containers."""

    def __init__(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.task, self.arguments, self.__name__ = task, arguments, task.__name__

    def __call__(self) -> Any:
        return self.task(shared_pool(), *self.arguments)


def _close_idle_workers() -> None:
    shared_pool().close()
