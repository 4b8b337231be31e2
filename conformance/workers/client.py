"""The run's side of a worker: it starts one, gives it tasks, and turns its death or silence into an outcome."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

import opconform
from opconform.conformance.backends.capabilities import Capabilities
from opconform.conformance.backends.reference import BackendRef, start_method
from opconform.conformance.core.errors import UsageError, first_line
from opconform.conformance.judge.verdict import Killer, Outcome
from opconform.conformance.workers import heartbeat
from opconform.conformance.workers.server import Task

IMPORT_SECONDS = 600.0  # a backend may build an extension
_CHOSEN_LIMIT = os.environ.get("OPCONFORM_MEMORY_MIB", "")
MEMORY_LIMIT = (
    int(_CHOSEN_LIMIT) * 2**20 if _CHOSEN_LIMIT.isdecimal() else min(6 * 2**30, psutil.virtual_memory().total // 4)
)
_RESERVE = 2**30  # a giant may pass the limit, until the machine has only this much left
_RECYCLE_MEMORY = 900 * 2**20
_QUICK_START = 0.25  # seconds
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for torch, without which a giant's time goes on page faults
}


class WorkerDied(Exception):
    """The child crashed or hung on what `beat` says. `own_error` is what our own code raised in it, if it did."""

    def __init__(self, kind: str, message: str, beat: heartbeat.Beat, killer: Killer = "", own_error: str = "") -> None:
        super().__init__(message)
        self.kind, self.beat, self.own_error = kind, beat, own_error
        self.outcome = Outcome(error_kind=kind, message=message, killer=killer)


class Stopped(Exception):
    """The run is ending."""


class Worker:
    """A server, and at most one child of it."""

    def __init__(
        self, ref: BackendRef, environment: Mapping[str, str], stop: threading.Event, preload: Sequence[str]
    ) -> None:
        self.ref, self._stop, self._preload = ref, stop, preload
        self.timeout_factor = 1.0  # multiplies timeouts, once the backend has proved slow rather than hung
        self.has_hung = False
        self._environment, self._forks = environment, start_method() == "fork"
        self._cleanup = contextlib.ExitStack()
        self._channel: Connection | None = None
        self._server: subprocess.Popen[bytes] | None = None
        self._starts_quickly = self._tainted = False
        self._ops: set[str] = set()

    def capabilities(self) -> Capabilities:
        """Returns what the backend declares, or raises UsageError if it cannot run."""
        self._ensure_child()
        return self._declaration

    def stream(self, task: Task, *arguments: Any) -> Iterator[Any]:
        """Yields what `task(session, *arguments)` yields in the child. It must be read to its end."""
        channel = self._ensure_child()
        self._heartbeat.beat(-1, 0, heartbeat.HARNESS_SECONDS)
        with contextlib.suppress(ConnectionError):  # a dead child is noticed below
            channel.send((task, arguments))
        yield from self._replies(channel)

    def ask(self, task: Task, *arguments: Any) -> Any:
        (answer,) = self.stream(task, *arguments)
        return answer

    def prepare(self, op: str = "", *, invalid: bool = False) -> None:
        """Replaces a child that has met invalid cases or has grown. Where that is cheap, it also replaces one that
        has run this op, so that what a batch finds does not depend on which worker it fell to."""
        if self._channel:
            grown = self._memory() > max(_RECYCLE_MEMORY, 1.5 * self._first_memory)
            repeats = op in self._ops and self._starts_quickly and not invalid
            if grown or repeats or (self._tainted and not invalid):
                self.end_child()
        if op:
            self._ops.add(op)
        self._tainted = invalid

    def end_child(self) -> tuple[int, str]:
        """Ends the child, and returns its exit code and the last of its output."""
        channel, self._channel = self._channel, None
        self._ops.clear()
        if channel is None:
            return 0, ""
        try:
            self._control.send("end")
            ending: tuple[int, str] = self._control.recv()
        except (EOFError, OSError):
            with contextlib.suppress(psutil.Error):
                self._child.kill()
            self._close_server()
            ending = -signal.SIGKILL, "its parent process was killed"
        channel.close()
        return ending

    def can_serve(self, ref: BackendRef) -> bool:
        """Returns whether its server is the one that another backend would start."""
        return (ref.python, ref.preload, ref.files) == (self.ref.python, self.ref.preload, ()) and not self.ref.files

    def reassign(self, ref: BackendRef) -> None:
        """Turns to a backend that it can serve. The server stays, since only a child ever loads a backend."""
        self.end_child()
        self.ref = self._local_ref = ref
        self.timeout_factor, self.has_hung = 1.0, False
        self._starts_quickly = self._tainted = False

    def close(self) -> None:
        self.end_child()
        self._close_server()

    def _close_server(self) -> None:
        if self._server:
            self._server.kill()
            self._server.wait()
        self._server = None
        self._cleanup.close()

    def _start_server(self) -> None:
        keep = self._cleanup.enter_context
        shared, self._errors = keep(tempfile.TemporaryFile()), keep(tempfile.TemporaryFile())  # noqa: SIM115
        shared.truncate(heartbeat.SIZE)
        self._heartbeat = heartbeat.Heartbeat(shared.fileno())
        ours, theirs = socket.socketpair()
        self._passing, self._control = keep(ours), keep(Connection(os.dup(ours.fileno())))
        boot, package = Path(__file__).with_name("boot.py"), Path(opconform.__file__).parent
        with theirs:
            descriptors = (theirs.fileno(), shared.fileno())
            self._server = subprocess.Popen(
                [self.ref.python or sys.executable, "-P", str(boot), str(package), "serve", *map(str, descriptors)],
                stdin=subprocess.DEVNULL,
                stdout=self._errors,
                stderr=self._errors,
                pass_fds=descriptors,
                env={**_ENVIRONMENT, **os.environ, **self._environment},
                start_new_session=True,  # Ctrl-C is for the run to handle
            )
        self._local_ref = self._unpack_files()
        for_specs = [module for each in self.ref.specs for module in each.preload]
        self._control.send((self._forks, (*self._preload, *self.ref.preload, *for_specs)))

    def _unpack_files(self) -> BackendRef:
        """Returns the ref that the child loads. On a cluster, this first writes out the files that came with it."""
        if not self.ref.files:
            return self.ref
        folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="opconform-")))
        for name, content in self.ref.files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return replace(self.ref, path=str(folder / Path(self.ref.path).name), files=())

    def _ensure_child(self) -> Connection:
        if self._channel:
            return self._channel
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                if not self._server:
                    self._start_server()
                socket.send_fds(self._passing, [b"."], [theirs.fileno()])
                while not self._control.poll(0.1):
                    self._check_stop()
                self._child = psutil.Process(self._control.recv())
            except (EOFError, ConnectionError):
                self._errors.seek(0)
                said = _last_line(self._errors.read().decode(errors="replace"))
                self._close_server()
                raise UsageError(f"its worker does not start, and needs Python 3.11+ with NumPy: {said}") from None
            channel = self._channel = Connection(ours.detach())
        started = time.monotonic()
        self._heartbeat.beat(-1, 0, IMPORT_SECONDS)
        with contextlib.suppress(ConnectionError):  # a dead child is noticed below
            channel.send(self._local_ref)
        try:
            (capabilities,) = self._replies(channel)
        except WorkerDied as lost:
            raise UsageError(f"importing it fails: {lost}") from None
        self._declaration: Capabilities = capabilities
        self._starts_quickly = time.monotonic() - started < _QUICK_START and capabilities.device == "cpu"
        # A backend with a small budget or a per-shape plan compiles on a first call, so its child is worth keeping.
        self._starts_quickly &= capabilities.budget >= 0.1 and not capabilities.shapes
        self._first_memory = self._memory()
        return channel

    def _replies(self, channel: Connection) -> Iterator[Any]:
        last, since = None, 0.0
        while True:
            self._check_stop()
            if channel.poll(0.05):
                try:
                    kind, item = channel.recv()
                except (EOFError, OSError):
                    beat, (code, output) = self._heartbeat.read(), self.end_child()
                    raise WorkerDied("crash", _describe_exit(code, output), beat, _killer(code)) from None
                except Exception as error:  # what came is not what our code would send
                    kind, item = "internal", first_line(error)
                if kind == "done":
                    return
                if kind != "item":
                    beat = self._heartbeat.read()
                    self.end_child()
                    if kind == "unavailable":
                        raise UsageError(item)
                    said = _last_line(item)
                    raise WorkerDied("crash", f"the process is damaged: {said}", beat, own_error=said or "no message")
                yield item
                continue
            beat = self._heartbeat.read()
            if beat != last:
                last, since = beat, time.monotonic()
            elif time.monotonic() - since > beat.seconds:
                self.end_child()
                raise WorkerDied("hang", f"no answer in {beat.seconds:.2g} s", beat)
            if self._memory() > MEMORY_LIMIT and (not beat.giant or psutil.virtual_memory().available < _RESERVE):
                self.end_child()
                message = f"killed for using over {MEMORY_LIMIT / 2**30:.1f} GiB of memory"
                raise WorkerDied("crash", message, beat, "memory-limit")

    def _check_stop(self) -> None:
        if self._stop.is_set():
            self.close()
            raise Stopped

    def _memory(self) -> int:
        try:
            return int(self._child.memory_info().rss)
        except psutil.Error:
            return 0


def _killer(code: int) -> Killer:
    if code >= 0:
        return "exit"
    return "system" if code == -signal.SIGKILL else ""


def _describe_exit(code: int, output: str) -> str:
    how = f"killed by {signal.Signals(-code).name}" if -code in set(signal.Signals) else f"exited with status {code}"
    return f"{how}: {_last_line(output)}" if output.strip() else how


def _last_line(text: str) -> str:
    return (text.strip().splitlines() or [""])[-1][:200]
