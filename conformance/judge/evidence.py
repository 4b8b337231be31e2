"""Whether a result that was not found wrong is evidence: would a wrong one have been told from it?

An element is *decisive* if it is judged exactly, if its interval excludes zero, or if its radius is tiny beside the
result's typical size.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, raw, real_parts, with_int64_indices
from opconform.conformance.core.case import Case
from opconform.conformance.judge.answers import Expected, OneOf
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.judge.finishing import before_fill_or_clamp
from opconform.conformance.judge.formulas import Enclosed
from opconform.conformance.judge.sums import Sums
from opconform.conformance.judge.verdict import Trial
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import Precision, Tensor
from opconform.oracle.precision import DEFAULT_PRECISION

_TINY = 1 / 16  # of a result's typical size
_CANCELLED, _SHARP = 2.0**-45, 2.0**-10  # of an element's absolute sum: a middle that is zero, and its largest radius


class Evidence(NamedTuple):
    """How much of one result was decisive."""

    name: str
    decisive: int  # of its elements
    elements: int
    trivial: bool  # a kernel that returned zeros, NaN or its input would have been as right
    unusual: int = 0  # elements that only the worst case of a long sum accounts for

    @property
    def conclusive(self) -> bool:
        return (2 * self.decisive > self.elements or not self.elements) and not self.unusual

    def __str__(self) -> str:
        if self.unusual:
            return (
                f"{self.unusual:,} of {self.elements:,} elements of {self.name} are off by more than rounding usually "
                "explains, in sums that are too long to judge so closely; try shorter sums, or small integers"
            )
        blunt = f"{self.elements - self.decisive:,} of {self.elements:,}"
        return f"for {blunt} elements of {self.name}, a wrong value would have passed too"


def evidence_of(trial: Trial, precision: Precision, noise: Mapping[str, Array] | None = None) -> Iterator[Evidence]:
    """Yields the evidence of each result that came back. `noise` widens the radii of some of them."""
    case, outcome, _ = trial
    answers = expected(case, outcome.positions)
    for name, returned in outcome.results.items():
        got, answer = with_int64_indices(case.op, name, returned), answers[name]
        with np.errstate(all="ignore"):
            decisive = decisive_elements(answer, got, precision, (noise or {}).get(name, 0))
            right = real_parts(answer.typical(), answer.dtype)
            unusual = _count_unusual(answer, got, precision) if name not in (noise or {}) else 0
        telling = decisive & np.isfinite(right) & (right != 0)
        trivial = not telling.any() or (got.shape, got.data) == (case.primary.shape, case.primary.data)
        yield Evidence(name, int(np.count_nonzero(decisive)), len(decisive), trivial, unusual)


def is_conclusive(case: Case) -> bool:
    """Whether every legal result of a case is evidence, under the default precision."""
    for answer in expected(case).values():
        inner, right = before_fill_or_clamp(answer), as_tensor(answer)
        with np.errstate(all="ignore"):
            decisive = decisive_elements(answer, right, DEFAULT_PRECISION)
            if isinstance(inner, Sums) and len(decisive):  # a legal kernel may make NaN of these
                decisive &= ~inner.is_wild() | np.isnan(real_parts(raw(right), right.dtype))
        if not Evidence("", int(np.count_nonzero(decisive)), len(decisive), trivial=False).conclusive:
            return False
    return True


def decisive_elements(answer: Expected, got: Tensor, precision: Precision, noise: Array | float = 0) -> Array:
    inner = before_fill_or_clamp(answer)
    values, right = real_parts(raw(got), answer.dtype), real_parts(answer.typical(), answer.dtype)
    if isinstance(inner, OneOf) and inner.free is not None:
        return ~inner.free
    if isinstance(inner, Sums) and inner.is_unbounded(precision):
        return np.zeros(len(values), bool)

    mid, radius, size = _interval(answer, right, precision)
    radius = radius + noise
    zero = (np.abs(mid) <= _CANCELLED * size) & ((radius <= _SHARP * size) | (size + noise == 0))
    sizes = np.abs(mid[np.isfinite(mid) & ~zero])
    tiny = _TINY * np.median(sizes) if len(sizes) else 0
    sharp = zero | (radius < np.abs(mid)) | (radius <= (tiny if answer.dtype.inexact else max(tiny, 0.5)))
    # An infinity or NaN is decisive only where the exact result is the same.
    same = (values == right) | (np.isnan(values) & np.isnan(right))
    return np.asarray(np.where(np.isfinite(values), sharp, same) & (radius < np.inf))


def _count_unusual(answer: Expected, got: Tensor, precision: Precision) -> int:
    inner, values = before_fill_or_clamp(answer), real_parts(raw(got), answer.dtype)
    if not isinstance(inner, Sums | Enclosed) or not len(values):
        return 0
    is_ours = values == real_parts(answer.typical(), answer.dtype)
    return int(np.count_nonzero(inner.is_unusual(values, precision) & ~is_ours))


def _interval(answer: Expected, right: Array, precision: Precision) -> tuple[Array, Array, Array]:
    """Returns each element's middle, its radius, and the sum of the sizes of its terms."""
    inner, finite = before_fill_or_clamp(answer), np.where(np.isfinite(right), right, 0)
    if isinstance(inner, Enclosed):
        mid, radius = inner.interval(precision)
        return mid, radius, np.abs(mid) + radius
    if not isinstance(inner, Sums) or not len(right):
        return finite, np.zeros(len(right)), np.abs(finite)
    if isinstance(inner, Weighted) and inner.positions is not None:  # a giant has no arrays of sums
        low, high = np.array([(answer.allowed(k, precision)[0] or [(0, 0)])[0] for k in range(len(right))]).T
        return finite, (high - low) / 2, np.abs(finite)
    mid, radius = inner.interval(precision)
    replaced = answer.typical() != inner.typical() if inner is not answer else False  # by a fill or a clamp
    return np.where(replaced, finite, mid), np.where(replaced, 0, radius), inner.absolute_sums()
