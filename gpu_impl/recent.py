"""A cache of bounded size whose look-up is a plain dict's."""

from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Recent(dict[Key, Value]):
    """When it is full it forgets its older half, so that a hit has nothing to record."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def add(self, key: Key, value: Value) -> Value:
        if len(self) >= self.capacity:
            for old in list(self)[: self.capacity // 2]:
                self.pop(old, None)
        self[key] = value
        return value
