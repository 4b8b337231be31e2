"""A user's ONNX engine, in a worker, so that its crash or its hang is only an error."""

import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from opconform.conformance.backends.reference import backend_named
from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import UsageError
from opconform.conformance.workers.client import IMPORT_SECONDS, Worker, WorkerDied
from opconform.conformance.workers.server import Session


class UsersEngine:
    def __init__(self, backend: str) -> None:
        self._worker = Worker(backend_named(backend), {}, threading.Event(), ())
        weakref.finalize(self, self._worker.close)
        try:
            self._worker.capabilities()
        except UsageError as error:
            raise UsageError(f"backend {backend} cannot run: {error}") from None

    def run(self, model: Any, feeds: Mapping[str, Array]) -> list[Any]:
        """Returns the model's outputs. Raises NotImplementedError if the engine says that it lacks something."""
        try:
            results: list[Any] | Exception = self._worker.ask(_run, model, dict(feeds))
        except WorkerDied as lost:
            raise RuntimeError(f"the engine's process died: {lost}") from None
        if isinstance(results, Exception):
            raise results
        return results


def _run(session: Session, model: Any, feeds: Mapping[str, Array]) -> Iterator[list[Any] | Exception]:
    session.heartbeat.beat(0, 0, IMPORT_SECONDS, giant=True)  # A whole model may be large, and may be compiled.
    try:
        results = session.backend.module.RUN_MODEL(model, {name: np.array(each) for name, each in feeds.items()})
    except (NotImplementedError, MemoryError) as error:
        yield error
    except RuntimeError as error:  # Its type is the engine's, which the other process may not have.
        yield RuntimeError(f"{type(error).__name__}: {error}")
    else:
        yield results
