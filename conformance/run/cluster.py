"""Runs the same tasks on a Dask cluster."""

import contextlib
import logging
import pickle
import re
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from opconform.conformance.backends.reference import BackendRef
from opconform.conformance.core.errors import UsageError, first_line
from opconform.conformance.run.scheduler import Scheduler, shared_pool
from opconform.conformance.workers.client import Stopped
from opconform.conformance.workers.pool import Pool

_SHIPPED = ("*.py", "*.so", "*.c", "*.cpp", "*.cu", "*.cuh", "*.h")
_MOST_SHIPPED_BYTES = 32 * 2**20
_GRACE = 20  # seconds for a cluster that has lost its last worker to get another


class ClusterLost(Exception):
    """The run cannot go on, and ends incomplete."""


class Cluster(Scheduler):
    """A scheduler on Dask, which retries a dead worker's tasks. Counts come back whole, so none counts twice."""

    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("--scheduler needs Dask: install the `dask` extra") from None
        for name in ("distributed", "distributed.client", "tornado", "asyncio"):  # we report a loss once, ourselves
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        try:
            self._client = Client(address, timeout=10, set_as_default=False)
            self._client.wait_for_workers(1, timeout=120)
        except (OSError, ValueError) as error:
            raise UsageError(f"no Dask scheduler with a worker answers at {address}: {first_line(error)}") from None
        super().__init__(sum(self._client.nthreads().values()))
        self._last_seen = time.monotonic()

    def reachable(self, ref: BackendRef) -> BackendRef:
        """Sends the backend's file, the sources and libraries beside it, and the packages beside it."""
        if not ref.path:
            return ref
        paths = _files_beside(ref.folder)
        if sum(path.stat().st_size for path in paths) > _MOST_SHIPPED_BYTES:
            raise UsageError(
                f"{ref.folder} holds over 32 MiB of sources; install the backend on the workers, and name its module"
            )
        return replace(ref, files=tuple((str(path.relative_to(ref.folder)), path.read_bytes()) for path in paths))

    def close(self) -> None:
        super().close()
        with contextlib.suppress(Exception):  # the cluster may be gone
            if self._client.status == "running":
                self._client.run(_runner(), pickle.dumps((Pool.close, ())), on_error="ignore")
        with contextlib.suppress(Exception):
            self._client.close(timeout=5)

    def _submit(self, task: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._executor.submit(self._run_remotely, task, arguments)

    def _run_remotely(self, task: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        try:
            future = self._client.submit(_runner(), pickle.dumps((task, arguments)), pure=False, retries=2)
            result, error = pickle.loads(self._wait_for(future))
        except (Stopped, ClusterLost):
            raise
        except ModuleNotFoundError as missing:
            raise UsageError(f"the Dask workers need opconform: {missing}") from None
        except (Exception, CancelledError) as lost:  # the task's own errors come back as values
            raise ClusterLost(f"the Dask cluster was lost: {first_line(lost)[:100]}") from None
        if error:
            raise error
        return result

    def _wait_for(self, future: Any) -> Any:
        while not self.pool.stop.is_set():
            with contextlib.suppress(TimeoutError):
                return future.result(timeout=1)
            if self._client.status != "running":
                raise ClusterLost("the Dask scheduler was lost")
            if self._client.sync(self._client.scheduler.ncores, callback_timeout=_GRACE):
                self._last_seen = time.monotonic()
            elif time.monotonic() - self._last_seen > _GRACE:
                raise ClusterLost("the Dask cluster has no worker left")
        raise Stopped


def _runner() -> Callable[[bytes], bytes]:
    """Returns a function that runs a pickled task. It travels by value, so Dask's scheduler needs no opconform."""

    def opconform_task(task: bytes) -> bytes:
        # As a global, it would be pickled along with this function, and the scheduler would have to import it.
        from opconform.conformance.run.cluster import run_task

        return run_task(task)

    return opconform_task


def run_task(pickled: bytes) -> bytes:
    task, arguments = pickle.loads(pickled)
    try:
        return pickle.dumps((task(shared_pool(), *arguments), None))
    except Exception as error:
        return pickle.dumps((None, error))


def _files_beside(folder: Path) -> list[Path]:
    """Returns the files to send. A folder with no `__init__.py` is a package too, if one of them imports it."""
    paths = {path for glob in _SHIPPED for path in folder.glob(glob)}
    others = {path for path in folder.iterdir() if path.is_dir() and path.name.isidentifier()}
    while True:
        sources = (path.read_bytes() for path in paths if path.suffix == ".py")
        statements = b" ".join(each for source in sources for each in re.findall(rb"(?m)^.*\bimport.*$", source))
        imported = set(re.findall(r"\w+", statements.decode(errors="replace")))
        packages = {path for path in others if path.name in imported or (path / "__init__.py").exists()}
        if not packages:
            return sorted(paths)
        paths |= {path for package in packages for glob in _SHIPPED for path in package.rglob(glob)}
        others -= packages
