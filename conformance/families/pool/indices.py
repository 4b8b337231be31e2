"""The values of the indices that unpools and the backwards of max pools take."""

from itertools import count
from math import gcd

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.generate.cases import Cases, Cut
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.patterns import MAKERS, Noise, Pattern
from opconform.oracle import Tensor
from opconform.oracle.dtypes import FLOAT32, INT64


class PoolCases(Cases):
    def later_operand(self, case: Case, name: str, seed: int) -> Tensor:
        if case.op.selects:
            return _winning_indices(case, _forward_input(case, seed))
        return with_raw(case.inputs[name], _scattered_indices(case, Seeded(f"{name}/{seed}")))

    def carried_over(self, old: Case, new: Case, name: str, cut: Cut) -> Tensor:
        if name != old.op.index_operand:
            return super().carried_over(old, new, name, cut)
        if old.op.selects:  # an input that the old indices chose is made to win again
            votes = np.bincount(old.sources, minlength=old.base.inputs).astype(np.float32)
            return _winning_indices(new, cut(votes.reshape(old.shape), old.op.results[0], new.shape))
        indices = super().carried_over(old, new, name, cut)
        return with_raw(indices, raw(indices) % np.uint64(new.base.plane))


def _scattered_indices(case: Case, draw: Seeded) -> Array:
    """Returns indices that mostly differ within a plane, if it has room for that."""
    plan = case.base
    starts = Noise(draw, INT64, plan.outputs).bits() % plan.plane
    if draw.chance(0.2) or not plan.outputs:
        return starts
    each = plan.outputs // (plan.inputs // plan.plane)
    step = next(n for n in count(draw.integer(1, plan.plane)) if gcd(n, plan.plane) == 1)
    return np.asarray((starts[::each, None].astype(np.int64) + np.arange(each) * step) % plan.plane)


def _winning_indices(case: Case, primal: Array) -> Tensor:
    """Returns the indices that the forward op returns for an input with these float32 values."""
    winners = vectorized.maxima(vectorized.taps(case.base), primal.ravel())
    return Tensor(INT64, case.base.output.shape, (winners % case.base.plane).tobytes())


def _forward_input(case: Case, seed: int) -> Array:
    count, plane = case.base.inputs, case.base.plane
    if seed % 4:
        return MAKERS[Pattern.ORDINARY](Noise(Seeded(f"primal/{seed}"), FLOAT32, count)).view(np.float32)
    # One peak in the middle of each plane, so that many windows choose it.
    return -np.abs(np.arange(count) % plane - plane // 2).astype(np.float32)
