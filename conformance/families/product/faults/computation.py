"""One result of a product as a kernel computes it, and the fault models that follow from changing that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from math import prod

import numpy as np

from opconform.conformance.core import products
from opconform.conformance.core.arrays import Array, cast, from_numpy, numbers, raw, spacing
from opconform.conformance.core.case import Case
from opconform.conformance.core.contraction import Looped, contract, scatter
from opconform.conformance.diagnose.fault_models.model import Predictor
from opconform.conformance.diagnose.fault_models.reweighting import stored
from opconform.conformance.judge.answers import Expected, ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.finishing import before_fill_or_clamp, with_fill_or_clamp
from opconform.conformance.judge.products import Products
from opconform.conformance.judge.quantized import Rescaled, centred_factors
from opconform.oracle import DType, Precision, Shape, Tensor, bounds
from opconform.oracle.product import Access, Product
from opconform.oracle.quantized import QuantizedProduct


@dataclass(frozen=True)
class Computation:
    case: Case
    plan: Product
    factors: Sequence[Array]  # flat, in float64, and counted from their zero points
    bias: Array  # of each element, scaled
    right: Expected  # the oracle's answer, before any clamp

    @classmethod
    def of(cls, case: Case, plan: Product, right: Expected) -> "Computation":
        operands = case.operands
        factors = (
            centred_factors(plan, operands)
            if isinstance(plan, QuantizedProduct)
            else products.factor_values(plan, operands)
        )
        added = [products.in_float64(each, operands) for each in plan.addends(operands)[1:]]
        return cls(case, plan, factors, added[0] if added else np.zeros(plan.outputs), right)

    def sums(self) -> Array:
        return np.asarray(self.plan.scale * contract(self.plan, [each[None] for each in self.factors])[0] + self.bias)

    def with_factor(self, k: int, values: Array) -> "Computation":
        return replace(self, factors=[values if at == k else each for at, each in enumerate(self.factors)])

    def with_accesses(self, change: Callable[[Access], Access]) -> "Computation | None":
        """Changes the indices of the result and of each factor. It gives None if they all stay as they are."""
        given = [self.plan.result, *self.plan.factors]
        result, *factors = changed = list(map(change, given))
        return None if changed == given else replace(self, plan=replace(self.plan, result=result, factors=factors))

    def numbered(self, access: Access, loops: Sequence[str]) -> Array:
        """Returns, for each element of a tensor, its place in the count through some of the tensor's loops."""
        extents = [self.plan.loops[loop] for loop in loops]
        counted = Looped(np.arange(prod(extents)).reshape(1, *extents), loops)
        return np.asarray(scatter(access, counted, self.plan.loops)[0])

    def holder_of(self, loops: Sequence[str]) -> int | None:
        """Returns a factor that has an element of its own for each point of some loops."""
        plain = [k for k, each in enumerate(self.plan.factors) if not self.plan.is_windowed(each)]
        return next((k for k in plain if {*loops} <= {*self.plan.factors[k].loops}), None)


Edit = Callable[[Computation], Computation | Expected | None]  # gives None where it would change nothing


def editing(*edits: Edit) -> list[Predictor]:
    """Returns each edit as made to every result, and then as made to one result of a backward alone."""
    return [partial(_predict, edit, place) for place in (None, 0, 1, 2) for edit in edits]


def editing_the_forward(*edits: Edit) -> list[Predictor]:
    return [partial(_predict, edit, None) for edit in edits]


def _predict(edit: Edit, place: int | None, case: Case) -> ExpectedResults | None:
    names = case.op.results
    if place is not None and not 1 < len(names) > place:
        return None
    computations, right = _as_computed(_Same(case))
    changed: ExpectedResults = {}
    for name in names if place is None else [names[place]]:
        if computations[name].plan.outputs and (edited := edit(computations[name])):
            changed[name] = edited if isinstance(edited, Expected) else _answer(edited)
    return with_fill_or_clamp(case.base, right | changed) if changed else None


class _Same:
    """Lets a case be the key of a cache, by its identity."""

    def __init__(self, case: Case) -> None:
        self.case = case

    def __hash__(self) -> int:
        return id(self.case)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.case is self.case


@lru_cache(maxsize=64)
def _as_computed(key: _Same) -> tuple[dict[str, Computation], ExpectedResults]:
    """Returns each result's right computation and its answer. Hundreds of models ask this of each case."""
    right = {name: before_fill_or_clamp(each) for name, each in expected(key.case).items()}
    plans = {name: each.plan for name, each in right.items() if isinstance(each, Products | Rescaled)}
    return {name: Computation.of(key.case, plan, right[name]) for name, plan in plans.items()}, right


def _answer(edited: Computation) -> Expected:
    if isinstance(edited.plan, QuantizedProduct):
        return Rescaled(edited.plan, edited.case.operands, edited.sums())
    assert isinstance(edited.right, Products)
    mid, size = contract(edited.plan, [np.stack([each, abs(each)]) for each in edited.factors])
    scale = edited.plan.scale
    are_whole = scale % 1 == 0 and all((each == np.rint(each)).all() for each in (*edited.factors, edited.bias))
    return _Altered(edited.right, scale * mid + edited.bias, abs(scale) * size + abs(edited.bias), are_whole)


@dataclass(frozen=True)
class _Altered(Expected):
    """Other sums, each within the rounding that the right ones are allowed. It is silent where they are not finite."""

    right: Products
    mid: Array
    size: Array
    are_whole: bool  # every factor is an integer

    @property
    def dtype(self) -> DType:  # type: ignore[override]
        return self.right.dtype

    @property
    def shape(self) -> Shape:  # type: ignore[override]
        return self.right.shape

    def typical(self) -> Array:
        return raw(cast(from_numpy(self.mid), self.dtype))

    @np.errstate(all="ignore")
    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        dtype, scheme, values = self.dtype, self.right.scheme, numbers(raw(got), self.dtype)
        narrow, count = precision.operand_format(dtype), self.right.plan.terms_per_element + 2
        magnitude = self.size * (1 + 2.0 ** (1 - narrow.precision)) ** 2 if narrow else self.size
        fractional = np.full(len(values), bool(narrow) or not self.are_whole)
        totals = bounds.Totals(self.mid, self.size, magnitude, count, self.size + 8 * count, fractional)
        radius = bounds.radius(totals, scheme, dtype, precision, float) + self.right.transform_radius(precision)
        if precision.store == "truncate":
            radius = radius + spacing(dtype, abs(self.mid))
        fits = (stored(self.mid - radius, dtype) <= values) & (values <= stored(self.mid + radius, dtype))
        is_wild = ~(self.size < bounds.overflow_from(scheme, dtype, precision))
        if not np.isfinite(values).all():
            is_wild |= ~np.isfinite(values) & self.right.is_wild()
        return ~(fits | is_wild), 0
