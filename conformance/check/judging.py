"""Judges part of a candidate's result by the balls of the reference's formula."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf, nan
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.backends.precision import precision_from
from opconform.conformance.check.boxes import Piece
from opconform.conformance.check.trials import DENSE, SPECIAL, Box
from opconform.conformance.core.arrays import Array
from opconform.conformance.judge.balls import enclose
from opconform.conformance.judge.balls.arithmetic import Arithmetic, Balls, distance
from opconform.conformance.judge.formulas import is_outside
from opconform.oracle import DType, Precision
from opconform.oracle.formulas.extras import terms_of
from opconform.oracle.formulas.nodes import Node, absolute, either, in_order, less, rewritten, where

_SHARP = 1 / 8  # of an element, or of the result's typical size: the widest radius that is decisive
_SHARP_ZERO = 2.0**-8  # the widest in a result that is 0 throughout, on inputs of about 1
_NO_WORSE = 2  # a candidate may be this many times as far off as a reference that leaves the interval
_COMMON = 0.02  # of the elements: a reference that strays on so many has another arithmetic
_SUMS = ("sum", "mean", "cumsum", "squared_deviations")


@dataclass(frozen=True)
class Sample:
    """A box of one result, with all that it takes to judge it."""

    result: int
    box: Box
    formula: Node
    operands: Mapping[Any, Array]  # by their `Piece`
    got: Array  # flat, like the next
    reference: Array
    dtype: DType
    storage: DType
    pattern: str

    def balls(self, precision: Precision, is_usual: bool = False) -> Balls:
        """An element is open where the formula is not defined, as a root of a negative number is not."""
        formula = rewritten([self.formula], _open_if_infinite)[0] if self.pattern in SPECIAL else self.formula
        (balls,) = enclose([formula], self.operands, Arithmetic(self.storage, precision, is_usual, is_forward=True))
        balls = balls.moved(np.ravel)
        return balls if self.pattern == "NaN" else balls.opened(np.isnan(balls.mid))

    def outside(self, values: Array, balls: Balls, precision: Precision) -> Array:
        if not self.dtype.inexact:
            with np.errstate(all="ignore"):
                return np.asarray(np.abs(values - balls.mid) > balls.radius)
        wrong = is_outside(values, balls, self.dtype, precision)
        if self.pattern in SPECIAL and precision.non_finite == "plane":
            wrong &= np.isfinite(values)
        return wrong & ~(np.isinf(balls.mid) & np.isnan(values)) if self.pattern == "infinite" else wrong


def _open_if_infinite(node: Node) -> Node | None:
    """A compensated sum, or a running mean, makes NaN of an infinity."""
    return (
        where(less(absolute(node), inf), node, where(less(0, absolute(node)), either(0, nan), node))
        if node.primitive in _SUMS
        else None
    )


class WrongElement(NamedTuple):
    result: int
    place: tuple[int, ...]
    got: float
    due: float
    radius: float
    outside: int  # elements of the sample
    among: int  # that were judged


class Judgement(NamedTuple):
    wrong: WrongElement | None = None
    is_decisive: bool = False
    is_zero: bool = False  # the right result is 0 throughout
    unusual: int = 0  # elements that only the worst case of a long sum accounts for
    reference_strays: bool = False


@np.errstate(all="ignore")
def judge(sample: Sample, precision: Precision) -> Judgement:
    balls, strays = _widened_to_reference(sample, sample.balls(precision), precision)
    wrong = sample.outside(sample.got, balls, precision)
    if wrong.any():
        return Judgement(_worst(sample, balls, wrong), reference_strays=strays)
    unusual = 0
    if _has_long_random_sums(sample):
        balls, _ = _widened_to_reference(sample, sample.balls(precision, is_usual=True), precision)
        unusual = int(np.count_nonzero(sample.outside(sample.got, balls, precision)))
    return Judgement(None, *decisiveness(balls, sample.dtype), unusual, strays)


def _has_long_random_sums(sample: Sample) -> bool:
    """Values far from 0 show a one-pass variance. They round at random too, until the sum outgrows their spread."""
    nodes = in_order([sample.formula])
    longest = max(map(terms_of, nodes))
    if sample.pattern == "far offset":
        return 128 < longest <= 8192 and any(each.primitive == "squared_deviations" for each in nodes)
    return longest > 128 and sample.pattern in DENSE


def _widened_to_reference(sample: Sample, balls: Balls, precision: Precision) -> tuple[Balls, bool]:
    """Where the reference leaves the balls, they grow until a candidate that does no worse is within them."""
    strays = sample.outside(sample.reference, balls, precision)
    if not strays.any():
        return balls, False
    ratios = distance(sample.reference, balls.mid) / balls.radius
    is_measurable = strays & np.isfinite(ratios) & (sample.pattern not in SPECIAL)
    factor = max(_NO_WORSE * ratios[is_measurable].max(initial=0), 1)
    return Balls(balls.mid, balls.radius * factor).opened(strays & ~is_measurable), True


def _worst(sample: Sample, balls: Balls, wrong: Array) -> WrongElement:
    at = np.flatnonzero(wrong)
    k = int(at[np.argmax(distance(sample.got[at].astype(balls.mid.dtype), balls.mid[at]))])
    within = np.unravel_index(k, tuple(map(len, sample.box)))
    index = tuple(each[int(offset)] for each, offset in zip(sample.box, within, strict=True))
    got, due, radius = map(float, (sample.got[k], balls.mid[k], balls.radius[k]))
    return WrongElement(sample.result, index, got, due, radius, len(at), len(wrong))


def decisiveness(balls: Balls, dtype: DType) -> tuple[bool, bool]:
    """Returns whether most elements would show a wrong value, and whether the result is 0 throughout.

    Zeros that are exact do not make up for the other elements.
    """
    sizes = np.abs(balls.finite)
    is_zero = sizes <= balls.radius * 2.0**-20
    counts = ~is_zero | balls.is_open
    if not dtype.inexact:
        return bool(np.mean(balls.radius < 0.5) > 0.5), False
    if not counts.any():
        return bool(np.all(balls.radius <= _SHARP_ZERO)), True
    typical = np.median(sizes[counts & ~balls.is_open]) if (counts & ~balls.is_open).any() else 0
    is_sharp = balls.radius <= _SHARP * np.maximum(sizes, typical)
    return bool(np.mean(is_sharp[counts]) > 0.5), False


def other_arithmetics(sample: Sample) -> Iterator[dict[str, str]]:
    """Yields the declarations that could matter to a formula, from the mildest."""
    used = {node.primitive for node in in_order([sample.formula])}
    if "squared_deviations" in used:
        yield {"variance": "one-pass"}
    if used & {"matmul", "product"}:
        yield {"operands": "tf32"}
        yield {"operands": "bfloat16"}
    if "product" in used:
        yield {"algorithm": "transform"}
    if sample.storage.size < 4:
        yield {"intermediates": "storage"}
        yield {"accumulate": "storage"}


@np.errstate(all="ignore")
def arithmetic_of_reference(sample: Sample, precision: Precision) -> dict[str, str]:
    """Returns a declaration under which a reference that often strays does not, if there is one."""

    if sample.pattern in SPECIAL:
        return {}
    if np.mean(sample.outside(sample.reference, sample.balls(precision), precision)) < _COMMON:
        return {}
    for declared in other_arithmetics(sample):
        held = precision_from(declared, precision)
        is_blunt = held.operands and held.algorithm == "transform"  # the two together allow almost anything
        if not is_blunt and not sample.outside(sample.reference, sample.balls(held), held).any():
            return declared
    return {}


@np.errstate(all="ignore")
def with_own_mask(sample: Sample, precision: Precision) -> tuple[Sample, bool] | None:
    """Where each element has its own draw of a dropout, reads the candidate's mask off its result.

    It returns the sample with that mask, and whether as many elements are kept as in the reference.
    """
    draws = [each for each in sample.operands if isinstance(each, Piece) and each.name.startswith("draw ")]
    if len(draws) != 1 or draws[0].box != sample.box or (mask := sample.operands[draws[0]]).dtype != bool:
        return None

    def under(values: Array) -> Sample:
        return replace(sample, operands={**sample.operands, draws[0]: values})

    dropped, kept = (under(np.full_like(mask, each)).balls(precision) for each in (False, True))
    follows = np.where(mask.ravel(), kept.mid, dropped.mid)
    if distance(follows, sample.balls(precision).mid).any():  # an element depends on other draws than its own
        return None
    is_kept = distance(sample.got, kept.mid) < distance(sample.got, dropped.mid)
    tells = np.abs(kept.mid - dropped.mid) > 4 * (kept.radius + dropped.radius)
    ours, theirs, count = mask.ravel()[tells].sum(), is_kept[tells].sum(), max(tells.sum(), 1)
    share = (ours + theirs) / (2 * count)
    is_as_often = abs(int(ours) - int(theirs)) <= 6 * np.sqrt(2 * count * share * (1 - share))
    return replace(under(is_kept.reshape(mask.shape)), reference=np.where(is_kept, kept.mid, dropped.mid)), bool(
        is_as_often
    )
