"""A cache of bounded size whose look-up is a plain dict's."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class BoundedCache(dict[Key, Value]):
    """A dict that forgets its older half when it is full, so that a hit has nothing to record."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity
        self._older: list[Key] = []
        self._newer: list[Key] = []
        self._newer_weight = 0

    def add(self, key: Key, value: Value, weight: int = 1) -> Value:
        """Stores and returns a value, which takes up as much of the capacity as its weight."""
        if 2 * self._newer_weight >= self.capacity:
            forgotten, self._older, self._newer, self._newer_weight = self._older, self._newer, [], 0
            for old in forgotten:
                self.pop(old, None)
        self._newer.append(key)
        self._newer_weight += weight
        self[key] = value
        return value
