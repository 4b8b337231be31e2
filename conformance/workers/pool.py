"""Workers to borrow, one per task at a time, spread over the machine's GPUs."""

import atexit
import itertools
import os
import shutil
import subprocess
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from opconform.conformance.backends.target import Target
from opconform.conformance.workers.client import Worker


class Pool:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self._lock = threading.Lock()
        self._idle: defaultdict[Target, list[Worker]] = defaultdict(list)
        self._started: defaultdict[Target, Iterator[int]] = defaultdict(itertools.count)

    @contextmanager
    def borrow(self, target: Target) -> Iterator[Worker]:
        with self._lock:
            idle = self._idle[target]
            worker = idle.pop() if idle else Worker(target, _gpu_for(next(self._started[target])), self.stop)
        try:
            yield worker
        except BaseException:
            worker.close()
            raise
        with self._lock:
            self._idle[target].append(worker)

    def close(self, target: Target | None = None, keep: int = 0) -> None:
        """Closes idle workers: those of one backend, or of all."""
        with self._lock:
            lists = [self._idle[target]] if target else list(self._idle.values())
            workers = [idle.pop() for idle in lists for _ in range(len(idle) - keep)]
        for worker in workers:
            worker.close()


@cache
def shared_pool() -> Pool:
    """The pool of a process that no run owns: a cluster's worker, or a test session."""
    pool = Pool()
    atexit.register(pool.close)
    return pool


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
