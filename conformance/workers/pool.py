"""Workers to borrow, one per task at a time, spread over the machine's GPUs."""

import itertools
import os
import shutil
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from opconform.conformance.backends.reference import BackendRef
from opconform.conformance.workers.client import Worker


class Pool:
    def __init__(self, preload: Sequence[str]) -> None:
        """Starts with no worker. `preload` names the modules that a worker imports before it forks."""
        self.stop, self._preload = threading.Event(), preload
        self._lock = threading.Lock()
        self._idle: defaultdict[BackendRef, list[Worker]] = defaultdict(list)
        self._spare: list[Worker] = []
        self._started: defaultdict[BackendRef, Iterator[int]] = defaultdict(itertools.count)

    @contextmanager
    def borrow(self, ref: BackendRef) -> Iterator[Worker]:
        with self._lock:
            idle = self._idle[ref]
            worker = idle.pop() if idle else self._new_worker(ref)
        try:
            yield worker
        except BaseException:
            worker.close()
            raise
        with self._lock:
            self._idle[ref].append(worker)

    def _new_worker(self, ref: BackendRef) -> Worker:
        if worker := next((each for each in self._spare if each.can_serve(ref)), None):
            self._spare.remove(worker)
            worker.reassign(ref)
            return worker
        return Worker(ref, _gpu_for(next(self._started[ref])), self.stop, self._preload)

    def release(self, ref: BackendRef) -> None:
        """Is done with a backend, but keeps its idle workers' servers for later ones, which then start at once."""
        with self._lock:
            for worker in self._idle.pop(ref, []):
                worker.end_child()
                self._spare.append(worker)

    def close(self, ref: BackendRef | None = None, keep: int = 0) -> None:
        """Closes idle workers: those of one backend, or of all."""
        with self._lock:
            lists = [self._idle[ref]] if ref else [*self._idle.values(), self._spare]
            workers = [idle.pop() for idle in lists for _ in range(len(idle) - keep)]
        for worker in workers:
            worker.close()


def _gpu_for(number: int) -> dict[str, str]:
    gpus = visible_gpus()
    if len(gpus) < 2:
        return {}
    first = number % len(gpus)  # rotated rather than cut, so that a backend may still name a second device
    return {"CUDA_VISIBLE_DEVICES": ",".join(gpus[first:] + gpus[:first])}


def visible_gpus() -> list[str]:
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [each for each in chosen.split(",") if each]
    return _installed_gpus()


@cache
def _installed_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False).stdout
    return [str(number) for number in range(sum(line.startswith("GPU ") for line in listed.splitlines()))]
