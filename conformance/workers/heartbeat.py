"""Shared memory in which a worker says what it is doing, so that a crash or a hang can be pinned on its case."""

import itertools
import mmap
import struct
from typing import NamedTuple

_LAYOUT = struct.Struct("qqqd?")
SIZE = _LAYOUT.size
HARNESS_SECONDS = 300.0  # allowed while our own code runs, rather than the backend


class Beat(NamedTuple):
    serial: int
    number: int  # of the case within its batch, or -1
    route: int
    seconds: float  # until the worker counts as hung
    giant: bool  # exempt from the memory limit


class Heartbeat:
    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, SIZE)
        self._serials = itertools.count()

    def beat(self, number: int, route: int, seconds: float, giant: bool = False) -> None:
        # Not pack_into, which first clears the memory: a reader could then see a timeout of 0.
        self._memory[:] = _LAYOUT.pack(next(self._serials), number, route, seconds, giant)

    def read(self) -> Beat:
        return Beat(*_LAYOUT.unpack_from(self._memory))
