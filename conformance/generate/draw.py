"""The source of a generator's choices. Runs drive it with a seed; `strategies` drives it with Hypothesis."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain
from typing import TypeVar

T = TypeVar("T")
_WORDS = struct.Struct("<16I")


class Draw(ABC):
    @abstractmethod
    def integer(self, low: int, high: int) -> int:
        """Draws from `low` to `high`, both included."""

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability: float) -> bool:
        return self.integer(0, 999) >= 1000 * (1 - probability)

    def shuffled(self, options: Sequence[T]) -> list[T]:
        left = list(options)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in options]


class Seeded(Draw):
    """Draws from a chain of hashes. That is the same in every Python, and starts far sooner than a `Random`."""

    def __init__(self, key: str) -> None:
        self._word = chain.from_iterable(_blocks_after(key.encode())).__next__

    def integer(self, low: int, high: int) -> int:
        return low + self._word() % (high - low + 1)

    def choice(self, options: Sequence[T]) -> T:
        return options[self._word() % len(options)]

    def chance(self, probability: float) -> bool:
        return self._word() < probability * 2**32


def _blocks_after(link: bytes) -> Iterator[tuple[int, ...]]:
    while True:
        link = blake2b(link).digest()
        yield _WORDS.unpack(link)
