"""The source of a generator's choices. Runs drive it with a seed; `strategies` drives it with Hypothesis."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Draw(ABC):
    @abstractmethod
    def integer(self, low: int, high: int) -> int:
        """Between `low` and `high`, both included."""

    def choice(self, options: Sequence[T]) -> T:
        return options[self.integer(0, len(options) - 1)]

    def chance(self, probability: float) -> bool:
        return self.integer(0, 999) >= 1000 * (1 - probability)

    def shuffled(self, options: Sequence[T]) -> list[T]:
        left = list(options)
        return [left.pop(self.integer(0, len(left) - 1)) for _ in options]


class Seeded(Draw):
    """Uses only `Random.random`, whose sequence Python keeps the same from version to version."""

    def __init__(self, *key: object) -> None:
        self._random = Random("/".join(map(str, key))).random

    def integer(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def choice(self, options: Sequence[T]) -> T:
        return options[int(self._random() * len(options))]

    def chance(self, probability: float) -> bool:
        return int(self._random() * 1000) >= 1000 * (1 - probability)
