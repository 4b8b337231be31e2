"""Runs the rig in a process of its own, and turns that one's death or silence into an error."""

import contextlib
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

import opconform
from opconform.conformance.check.trials import Refused
from opconform.conformance.core.errors import UsageError

BUILD_SECONDS = 600.0  # for a compiler, and for the reference
_RESERVE = 2**29  # bytes of the machine's memory, which the rig may not take


class Died(Exception):
    """`kind` is "crash", "hang" or "memory"."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Damaged(Exception):
    """The rig's own code raised an error. The message is its traceback."""


def available_memory() -> int:
    """Returns the bytes that are free, within a container's limit if there is one."""
    free, group = int(psutil.virtual_memory().available), Path("/sys/fs/cgroup")
    with contextlib.suppress(OSError, ValueError, KeyError):
        used = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))["anon"]
        free = min(free, int((group / "memory.max").read_text()) - int(used))
    return free


class RigProcess:
    """`ask` calls a method of the rig, which is started again if it has died."""

    def __init__(self, reference: Path, device: str) -> None:
        self._opening = reference, device
        self._child: subprocess.Popen[bytes] | None = None
        self.starts = 0

    @property
    def is_running(self) -> bool:
        return self._child is not None

    def ask(self, method: str, *arguments: Any, seconds: float = BUILD_SECONDS) -> Any:
        if not self.is_running:
            self.start()
        with contextlib.suppress(ConnectionError):  # a dead child is noticed below
            self._channel.send((method, arguments))
        self._wait(seconds)
        try:
            kind, answer = self._channel.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if kind == "answer":
            return answer
        if kind == "memory":
            self.close()
            raise Died(kind, answer)
        raise {"usage": UsageError, "refused": Refused}.get(kind, Damaged)(answer)

    def close(self) -> None:
        if self._child:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
            self._channel.close()
            self._output.close()
        self._child = None

    def start(self, seconds: float = BUILD_SECONDS) -> None:
        ours, theirs = socket.socketpair()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        root = str(Path(opconform.__file__).parent.parent)
        start = f"import sys; sys.path.insert(0, {root!r}); from {__name__} import serve; del sys.path[0]; serve()"
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", start, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._channel = Connection(ours.detach())
        self.starts += 1
        self.ask("open", *self._opening, seconds=seconds)

    def _wait(self, seconds: float) -> None:
        """The time in which a process that the rig started is busy, as a compiler is, does not count."""
        assert self._child is not None
        started = since = time.monotonic()
        helpers_time = None
        while not self._channel.poll(0.1):
            if self._child.poll() is not None:
                raise self._death()
            if available_memory() < _RESERVE:
                self.close()
                raise Died("memory", "the machine ran short of memory")
            with contextlib.suppress(psutil.Error):
                helpers = psutil.Process(self._child.pid).children(recursive=True)
                before, helpers_time = helpers_time, sum(each.cpu_times().user for each in helpers)
                if before is not None and abs(helpers_time - before) > 0.015:
                    since = time.monotonic()
            if time.monotonic() > min(since + seconds, started + seconds + BUILD_SECONDS):
                self.close()
                raise Died("hang", f"it gave no answer in {seconds:,.0f} s")

    def _death(self) -> Died:
        assert self._child is not None
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        code = self._child.returncode or 0
        self._output.seek(max(self._output.seek(0, os.SEEK_END) - 2000, 0))
        said = (self._output.read().decode(errors="replace").strip().splitlines() or [""])[-1][:200]
        self.close()
        how = (
            f"was killed by {signal.Signals(-code).name}"
            if -code in set(signal.Signals)
            else f"exited with status {code}"
        )
        return Died("crash", f"its process {how}" + (f": {said}" if said else ""))


def serve() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    warnings.simplefilter("ignore")
    channel = Connection(int(sys.argv.pop()))
    os.set_inheritable(channel.fileno(), False)
    threading.Thread(target=_end_with_parent, args=[os.getppid()], daemon=True).start()
    rig = None
    while True:
        method, arguments = channel.recv()
        try:
            if method == "open":
                from opconform.conformance.check.rig.rig import Rig

                rig, answer = Rig(*arguments), None
            else:
                answer = getattr(rig, method)(*arguments)
            channel.send(("answer", answer))
        except (UsageError, Refused) as error:
            channel.send(("usage" if isinstance(error, UsageError) else "refused", str(error)))
        except Exception as error:
            is_short = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
            channel.send(("memory", "the device ran out of memory") if is_short else ("fault", traceback.format_exc()))


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(1)
    os.killpg(0, signal.SIGKILL)
