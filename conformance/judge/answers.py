"""What one result may hold, in a form that can say which of its elements are wrong."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from opconform.conformance.core.arrays import Array, is_nan, numbers, parts, raw, with_raw
from opconform.oracle import DType, Precision, Shape, Tensor

Ranges = list[tuple[float, float]]  # with NaN as a range of its own


class Expected(ABC):
    """What one result may hold. Elements are counted among those that are judged."""

    dtype: DType
    shape: Shape

    @abstractmethod
    def typical(self) -> Array:
        """Returns the raw elements of one result that is right."""

    @abstractmethod
    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        """Marks the wrong elements, and counts the undecided ones."""

    def bits(self, k: int) -> int:
        """Returns the oracle's own answer for one element."""
        return int.from_bytes(self.typical()[k : k + 1].tobytes(), "little")

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        """Returns the values that an element may have, for each of its parts."""
        return _points(self.typical()[k : k + 1], self.dtype)


class Derived(Expected):
    """An answer that follows from another one, and has its dtype and shape."""

    def __init__(self, inner: Expected) -> None:
        self.inner, self.dtype, self.shape = inner, inner.dtype, inner.shape


ExpectedResults = dict[str, Expected]


@dataclass(frozen=True)
class Exact(Expected):
    """Elements that must match bit for bit, except that any NaN matches any NaN."""

    dtype: DType
    shape: Shape
    elements: Array  # raw and flat
    free: Array | None = None  # marks the elements on which a fault model is silent

    @classmethod
    def of(cls, tensor: Tensor) -> "Exact":
        return cls(tensor.dtype, tensor.shape, raw(tensor))

    def typical(self) -> Array:
        return self.elements

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        if got.data == self.elements.tobytes():
            return np.zeros(len(self.elements), bool), 0
        part = self.dtype.part
        ours, theirs = parts(self.elements, self.dtype), parts(raw(got), self.dtype)
        wrong = (ours != theirs) & ~(is_nan(ours, part) & is_nan(theirs, part))
        wrong = wrong.reshape(len(self.elements), self.dtype.size // part.size).any(axis=1)
        return wrong if self.free is None else wrong & ~self.free, 0


@dataclass(frozen=True)
class OneOf(Expected):
    """Each element is one of those that arrive at it, or zero if none does."""

    dtype: DType
    shape: Shape
    count: int
    targets: Array  # the element that each candidate arrives at
    candidates: Array  # raw; the last for an element is the oracle's own answer
    free: Array | None = None  # marks the elements that may hold anything

    def options(self, k: int) -> Array:
        arriving: Array = self.candidates[self.targets == k]
        return arriving if len(arriving) else np.zeros(1, arriving.dtype)

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        if self.free is not None and self.free[k]:
            return [[(self.dtype.lowest, self.dtype.largest)]]
        return _points(self.options(k), self.dtype)

    def typical(self) -> Array:
        elements = np.zeros(self.count, self.candidates.dtype)
        elements.put(self.targets, self.candidates)
        return elements

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        wrong = Exact(self.dtype, self.shape, self.typical()).check(got, precision)[0]
        at_targets = with_raw(got, raw(got)[self.targets])
        lost = Exact(self.dtype, self.shape, self.candidates).check(at_targets, precision)[0]
        wrong[self.targets[~lost]] = False
        if self.free is not None:
            wrong &= ~self.free
        return wrong, len(np.unique(self.targets[lost & ~wrong[self.targets]]))


def _points(elements: Array, dtype: DType) -> list[Ranges]:
    lanes = numbers(elements, dtype).reshape(len(elements), -1).T.tolist()
    return [[(x, x) for x in lane] for lane in lanes]
