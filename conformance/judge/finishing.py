"""What a plan does to its result last of all: it fills what lies outside the input, or it clamps."""

from collections.abc import Sequence

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw, raw_element, with_raw
from opconform.conformance.judge.answers import Derived, Exact, Expected, ExpectedResults, Ranges
from opconform.oracle import Plan, Precision, Tensor
from opconform.oracle.evaluate import finished as finished_bits


def with_fill_or_clamp(plan: Plan, results: ExpectedResults, positions: Sequence[int] | None = None) -> ExpectedResults:
    if not (plan.inside or plan.clamp):
        return results
    name, answer = next(iter(results.items()))
    if plan.inside and answer.shape != plan.output.shape:
        return results
    return results | {name: (_Filled if plan.inside else _Clamped)(answer, plan, positions)}


def before_fill_or_clamp(answer: Expected) -> Expected:
    return answer.inner if isinstance(answer, _Finished) else answer


class _Finished(Derived):
    def __init__(self, inner: Expected, plan: Plan, positions: Sequence[int] | None) -> None:
        super().__init__(inner)
        self.plan, self.positions = plan, positions
        self.low, self.high = plan.clamp or (-np.inf, np.inf)

    def bits(self, k: int) -> int:
        return finished_bits(self.plan, self.positions[k] if self.positions else k, self.inner.bits(k), self.dtype)


class _Clamped(_Finished):
    """A clamp may pass a NaN on, or make either of its ends of it."""

    def typical(self) -> Array:
        elements = self.inner.typical()
        values = numbers(elements, self.dtype)
        low, high = (raw_element(self.dtype.encode(end), self.dtype) for end in (self.low, self.high))
        return np.where(values < self.low, low, np.where(values > self.high, high, elements))

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        low, high = self.low, self.high
        (ranges,) = self.inner.allowed(k, precision)
        held = [(a, b) if a != a else (min(max(a, low), high), min(max(b, low), high)) for a, b in ranges]
        may_be_nan = any(a != a for a, _ in ranges)
        return [[*held, (low, low), (high, high)] if may_be_nan else held]

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        low, high, typical = self.low, self.high, self.inner.typical()
        values, right = numbers(raw(got), self.dtype), numbers(typical, self.dtype)
        held = ((values == low) & ~(right > low)) | ((values == high) & ~(right < high))
        elements = np.where(held, typical, raw(got))
        wrong, undecided = self.inner.check(with_raw(got, elements), precision)
        # An end may also stand for another legal result, such as an overflow.
        for k in np.flatnonzero(wrong & ((values == low) | (values == high))).tolist():
            if not any(a <= values[k] <= b for a, b in self.allowed(k, precision)[0]):
                break  # the result is wrong, and ruling on every element of it would take long
            wrong[k] = False
        return wrong | (values < low) | (values > high), undecided


class _Filled(_Finished):
    def _inside(self) -> Array:
        """Returns a row for each of the ranges of `Inside`, which marks the elements within it."""
        assert self.plan.inside is not None
        positions = np.arange(self.plan.outputs) if self.positions is None else np.array(self.positions)
        marks = np.ones((3, len(positions)), bool)
        if marks.size:
            for at, ranges in zip(np.unravel_index(positions, self.shape), self.plan.inside, strict=False):
                marks &= [(each.start <= at) & (at < each.stop) for each in ranges]
        return marks

    def typical(self) -> Array:
        return np.where(self._inside()[0], self.inner.typical(), raw_element(self.plan.fill, self.dtype))

    def allowed(self, k: int, precision: Precision) -> list[Ranges]:
        _, surely, possibly = self._inside()[:, k]
        fill = self.dtype.decode(self.plan.fill)
        ranges = self.inner.allowed(k, precision)[0] if possibly else []
        return [ranges if surely else [*ranges, (fill, fill)]]

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        exactly, surely, possibly = self._inside()
        fills = Exact(self.dtype, self.shape, np.repeat(raw_element(self.plan.fill, self.dtype), len(surely)))
        filled = ~fills.check(got, precision)[0] & ~surely
        elements = np.where(filled | ~possibly, self.inner.typical(), raw(got))
        wrong, undecided = self.inner.check(with_raw(got, elements), precision)
        wrong = np.where(possibly, wrong & ~filled, ~filled)
        return wrong, undecided + int(np.count_nonzero(possibly & ~surely & (filled == exactly)))
