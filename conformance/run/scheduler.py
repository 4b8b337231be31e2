"""Runs tasks on this machine's cores."""

import atexit
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

from opconform.conformance.backends.reference import BackendRef
from opconform.conformance.workers.pool import Pool

Key = TypeVar("Key")
Call = tuple[Any, ...]  # a task, then its arguments after the pool
_PRELOAD = ["opconform.conformance.run.execute"]


@cache
def shared_pool() -> Pool:
    """Returns the pool of a process that no run owns: a cluster's worker, or a test session."""
    pool = Pool(_PRELOAD)
    atexit.register(pool.close)
    return pool


class Scheduler:
    def __init__(self, jobs: int) -> None:
        self.jobs, self.pool = jobs, Pool(_PRELOAD)
        self._executor: Executor = ThreadPoolExecutor(jobs)
        self.unfinished: dict[Future[Any], Any] = {}

    def map(self, calls: Iterable[tuple[Key, Call]], width: int | None = None) -> Iterator[tuple[Key, Any]]:
        """Yields results as they come. A call is drawn only once there is room, so `calls` may look at results."""
        running, waiting = self.unfinished, iter(calls)
        while True:
            while len(running) < (width or self.jobs) and (item := next(waiting, None)):
                key, call = item
                running[self._submit(*call)] = key
            if not running:
                return
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                yield running.pop(future), future.result()

    def reachable(self, ref: BackendRef) -> BackendRef:
        """Returns the ref as this scheduler's workers can load it."""
        return ref

    def close(self) -> None:
        self.pool.stop.set()
        self._executor.shutdown(cancel_futures=True)
        self.pool.close()

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(task, self.pool, *arguments)
