"""A worker's server and its children.

The server never runs a backend or starts CUDA, so it can kill a child whatever state that is in. If the run dies, the
server sees its socket close, and takes the child with it. Where forking is safe, the server imports the libraries
once, and forks a clean child in milliseconds. Elsewhere it spawns each child, which imports them for itself.
"""

import contextlib
import ctypes
import gc
import importlib
import os
import resource
import signal
import socket
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from opconform.conformance.backends.loading import Backend, load
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.core.errors import UsageError
from opconform.conformance.generate.family import cases_of
from opconform.conformance.workers.heartbeat import Heartbeat
from opconform.oracle import OPS

_TAIL = 2000  # bytes of a child's output that are kept, for the message if it dies
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_PERTURB = -1, -3, -6
_mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
is_worker = False  # in this process


class Session(NamedTuple):
    """What a task is given in the child. A task is a generator function, and what it yields goes to the run."""

    backend: Backend
    heartbeat: Heartbeat


Task = Callable[..., Iterator[Any]]


def serve(control_descriptor: int, heartbeat_descriptor: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    control, passing = Connection(control_descriptor), socket.socket(fileno=os.dup(control_descriptor))
    os.set_inheritable(control_descriptor, False)
    with contextlib.suppress(EOFError, ConnectionError):
        forks, preload = control.recv()
        if forks:
            _prepare(preload)
        gc.enable()
        while passed := socket.recv_fds(passing, 1, 1)[1]:
            (channel,) = passed
            output, sink = os.pipe()
            child = os.fork() if forks else _spawn(channel, heartbeat_descriptor, sink)
            if not child:
                control.close()
                passing.close()
                os.close(output)
                _work(channel, heartbeat_descriptor, sink)
            os.close(channel)
            os.close(sink)
            _supervise(control, child, output)


def _spawn(*descriptors: int) -> int:
    for each in descriptors:
        os.set_inheritable(each, True)
    _, boot, package = sys.orig_argv[1:4]
    command = [sys.executable, "-P", boot, package, work_alone.__name__, *map(str, descriptors)]
    return os.posix_spawn(sys.executable, command, os.environ)


def work_alone(channel_descriptor: int, heartbeat_descriptor: int, sink: int) -> None:
    """Runs a child that was spawned, and so inherits nothing from the server."""
    _prepare(())
    _work(channel_descriptor, heartbeat_descriptor, sink)


def _prepare(preload: Iterable[str]) -> None:
    global is_worker
    is_worker = True
    warnings.simplefilter("ignore")
    for module in preload:
        with contextlib.suppress(Exception):  # the child meets the same error, and reports it
            importlib.import_module(module)
    for op in OPS.values():
        cases_of(op)
    if _mallopt:  # freed memory is kept, since faulting it in again costs more than most cases
        _mallopt(_M_MMAP_THRESHOLD, 2**25)
        _mallopt(_M_TRIM_THRESHOLD, 2**28)
    gc.freeze()  # or each forked child's first collection would copy every page
    gc.set_threshold(20_000)
    gc.enable()


def _supervise(control: Connection, child: int, output: int) -> None:
    """Drains the child's output until the run is done with it, then kills it and reports how it ended."""
    tail, watched = b"", [output, control.fileno()]
    try:
        control.send(child)
        while control.fileno() not in wait(watched):
            chunk = os.read(output, 1 << 16)
            tail = (tail + chunk)[-_TAIL:]
            if not chunk:
                watched.remove(output)
        control.recv()
    finally:
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(child, signal.SIGKILL)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if wait([output], 0):
        tail = (tail + os.read(output, 1 << 16))[-_TAIL:]
    os.close(output)
    control.send((status, tail.decode(errors="replace")))


def _work(channel_descriptor: int, heartbeat_descriptor: int, sink: int) -> None:
    channel = Connection(channel_descriptor)
    try:
        os.setpgid(0, 0)
        os.set_inheritable(channel.fileno(), False)
        os.dup2(sink, 1)
        os.dup2(sink, 2)
        session = Session(load(channel.recv()), Heartbeat(heartbeat_descriptor))
        channel.send(("item", session.backend.capabilities))
        channel.send(("done", None))
        while True:
            task, arguments = channel.recv()
            for item in task(session, *arguments):
                channel.send(("item", item))
            channel.send(("done", None))
    except (EOFError, ConnectionError):
        pass
    except UsageError as error:
        channel.send(("unavailable", str(error)))
    except ModuleNotFoundError as error:  # what a kernel raises is caught where it is called
        channel.send(("unavailable", f"opconform needs {error.name} for these cases; install it for {sys.executable}"))
    except BaseException:
        channel.send(("internal", traceback.format_exc()))
    finally:
        os._exit(0)


@lru_cache(maxsize=1)  # so that it acts only on a change
def mark_fresh_memory(on: bool) -> None:
    """Has glibc fill each allocation with UNWRITTEN, so that an unwritten output is the same on every run."""
    if _mallopt:
        _mallopt(_M_PERTURB, UNWRITTEN ^ 0xFF if on else 0)
