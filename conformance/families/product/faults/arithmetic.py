"""Narrow arithmetic in a floating product, and its handling of NaN. Each model gives the declaration that allows it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod

import numpy as np

from opconform.conformance.core.arrays import Array, numbers, raw, raw_element, spacing, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.contraction import contract
from opconform.conformance.diagnose.fault_models.model import Predictor, before_finishing
from opconform.conformance.diagnose.fault_models.reweighting import Between, assuming, stored
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.families.product.faults.blocks import taps_outermost
from opconform.conformance.families.product.faults.computation import Computation, editing
from opconform.conformance.judge.answers import Derived, Expected, ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.products import Products
from opconform.oracle import DTYPES, DType, Precision, Tensor
from opconform.oracle.precision import OPERAND_FORMATS, STORAGE
from opconform.oracle.product import Product

_MOST_PARTIAL_SUMS = 4_000_000  # that a model of a narrow sum works out, in all
Narrow = Callable[[DType], DType | None]  # the format that a kernel uses for a tensor's dtype


def _half_up(steps: Array) -> Array:
    return np.asarray(np.sign(steps) * np.floor(abs(steps) + 0.5))


def _rounded(values: Array, narrow: DType, rounding: Callable[[Array], Array] = np.rint) -> Array:
    step = spacing(narrow, abs(values))
    rounded = rounding(values / step) * step
    return np.where(np.isfinite(values), np.where(abs(rounded) > narrow.largest, rounded * np.inf, rounded), values)


def _with_operands_in(name: str, rounding: Callable[[Array], Array], of: Computation) -> Computation | None:
    narrow = Precision(operands=name).operand_format(of.case.dtype)
    if narrow is None or len(of.factors) < 2:
        return None
    factors = [_rounded(each, narrow, rounding) for each in of.factors]
    return None if all(map(np.array_equal, factors, of.factors)) else replace(of, factors=factors)


def _partial_sums(of: Computation, loops: Sequence[str], length: Callable[[int], int]) -> Array | None:
    """Returns a row for each run of terms, with the exact sum of that run for each element."""
    count, k = prod(of.plan.loops[loop] for loop in loops), of.holder_of(loops)
    parts = -(-count // max(length(count), 1))
    if not loops or k is None or not 0 < parts * of.case.size <= _MOST_PARTIAL_SUMS:
        return None
    masks = of.numbered(of.plan.factors[k], loops) // length(count) == np.arange(parts)[:, None]
    layers = [np.where(masks, each, 0) if at == k else each[None] for at, each in enumerate(of.factors)]
    return np.asarray(of.plan.scale * contract(of.plan, layers))


def _added_narrowly(
    narrow_for: Narrow,
    order: Callable[[Product], Sequence[str]],
    length: Callable[[int], int],
    rounds: str,
    of: Computation,
) -> Expected | None:
    """Rounds each part of a sum, the running total, or both. The bias comes last."""
    narrow = narrow_for(of.case.dtype) if of.case.dtype.inexact else None
    if narrow is None or (parts := _partial_sums(of, order(of.plan), length)) is None:
        return None
    parts = _rounded(parts, narrow) if rounds != "total" else parts
    total = parts.sum(axis=0) if rounds == "parts" else parts[0] * 0
    for part in parts if rounds != "parts" else ():
        total = _rounded(total + part, narrow)
    results = [stored(each, of.case.dtype) for each in (total + of.bias, _rounded(total, narrow) + of.bias)]
    low, high = np.minimum(*results), np.maximum(*results)
    return Between(of.case.dtype, of.plan.result.shape, low, high, ~np.isfinite(low + high))


def _narrow_sums(narrow: Narrow, lengths: Sequence[Callable[[int], int]], *rounds: str) -> Iterator[Predictor]:
    orders = (lambda plan: plan.summed_loops), taps_outermost
    for length, order, each in product(lengths, orders, rounds):
        yield editing(partial(_added_narrowly, narrow, order, length, each))[0]


def _blocks_of(*sizes: int) -> list[Callable[[int], int]]:
    return [partial(lambda size, count: size, size) for size in sizes]


def _in_storage(dtype: DType) -> DType | None:
    return dtype if dtype.size < 4 else None


def _narrower_than(narrow: DType, dtype: DType) -> DType | None:
    return narrow if narrow.size < dtype.size else None


def _zeros_skipped(k: int, of: Computation) -> Expected | None:
    """Leaves out each term in which factor `k` is 0, even if the other is an infinity or NaN."""
    if len(of.factors) < 2 or np.isfinite(other := of.factors[1 - k]).all():
        return None

    def meets(own: Array, others: Array) -> Array:
        marked = of.with_factor(k, own * 1.0).with_factor(1 - k, others * 1.0)
        return np.asarray(contract(of.plan, [each[None] for each in marked.factors])[0] > 0)

    own, sums = of.factors[k], of.with_factor(1 - k, np.where(np.isfinite(other), other, 0)).sums()
    slack = np.nan_to_num(abs(sums), posinf=0) * 2.0 ** (4 - of.case.dtype.precision)
    for end in (np.inf, -np.inf):
        sums += np.where(meets(own > 0, other == end) | meets(own < 0, other == -end), end * of.plan.scale, 0)
    is_nan = np.isnan(sums) | meets(own != 0, np.isnan(other))
    return Between(of.case.dtype, of.plan.result.shape, sums - slack, sums + slack, is_nan)


class _Leaking(Derived):
    """The right result, except that any element may be an infinity or NaN."""

    def typical(self) -> Array:
        return np.repeat(raw_element(self.dtype.encode(np.nan), self.dtype), prod(self.shape))

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        elements = np.where(np.isfinite(numbers(raw(got), self.dtype)), raw(got), self.inner.typical())
        return self.inner.check(with_raw(got, elements), precision)


@before_finishing
def _leaking(case: Case) -> ExpectedResults | None:
    if all((abs(numbers(raw(each), each.dtype)) < each.dtype.largest).all() for each in case.inputs.values()):
        return None
    return {name: _Leaking(each) for name, each in expected(case).items() if isinstance(each, Products)}


def _free_where_not_finite(case: Case) -> ExpectedResults:
    return {name: _FiniteOnly(each) for name, each in expected(case).items()}


class _FiniteOnly(Derived):
    """The right result, except that an element which should be an infinity or NaN may be anything."""

    def typical(self) -> Array:
        return self.inner.typical()

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        return self.inner.check(got, precision)[0] & np.isfinite(numbers(self.typical(), self.dtype)), 0


def _bounded_by(**declared: str) -> Predictor:
    precision = Precision()._replace(**declared)  # type: ignore[arg-type]
    return assuming(lambda dtype: precision if precision.in_effect(dtype) != Precision() else None)


_OPERANDS = {
    "tf32": "10 bits (TF32)",
    "bfloat16": "7 bits (bfloat16)",
    "float16": "10 bits (float16)",
    "float32": "23 bits (float32)",
}
FAULT_MODELS = Table()
add = FAULT_MODELS.adder(lambda op: op.multiplies)
for _name, _kept in _OPERANDS.items():
    _edits = (partial(_with_operands_in, _name, each) for each in (np.rint, np.trunc, _half_up))
    _said = f"operands keep {_kept}; the sum is in {'float64' if _name == 'float32' else 'float32 or wider'}"
    add(f"operands-in-{_name}", _said, *editing(*_edits), declaration={"operands": _name})
_SPLITS: list[Callable[[int], int]] = [
    *(partial(lambda parts, count: -(-count // parts), n) for n in (2, 4, 8)),
    *_blocks_of(16, 32, 64, 128, 256, 512),
]
add(
    "stored-before-bias",
    "the sum is rounded to {dtype} before the bias is added",
    *_narrow_sums(_in_storage, [lambda count: count], "parts"),
    applies=lambda op: op.multiplies and "bias" in op.tensors,
    declaration={"intermediates": STORAGE},
)
add(
    "parts-in-storage",
    "the parts of a split sum are rounded to {dtype} before they are added up",
    *_narrow_sums(_in_storage, _SPLITS, "parts"),
    declaration={"intermediates": STORAGE},
)
add(
    "total-in-storage",
    "the running total is kept in {dtype}, not in float32",
    *_narrow_sums(_in_storage, _blocks_of(1, 8, 16, 32, 64), "total", "both"),
    declaration={"accumulate": STORAGE},
)
for _name in ("float16", "bfloat16", "float32"):
    _variants = _narrow_sums(partial(_narrower_than, DTYPES[_name]), _blocks_of(1, 16, 32), "total", "both")
    add(f"total-in-{_name}", f"the running total is kept in {_name}", *_variants, declaration={"accumulate": _name})
_SKIPPED = "a term with a factor of 0 is skipped, so 0 times an infinity or NaN does not give NaN"
add("zeros-skipped", _SKIPPED, *editing(partial(_zeros_skipped, 0), partial(_zeros_skipped, 1)))

add("non-finite-results", "only the elements differ that should not be finite", _free_where_not_finite, nameable=False)

# Of these, the first that holds every failure is named, so each comes before those that allow more.
add = FAULT_MODELS.adder(lambda op: op.multiplies, vague=True)
add(
    "non-finite-fills-plane",
    "an infinity or NaN reaches outputs of its plane that do not read it",
    _bounded_by(non_finite="plane"),
    declaration={"non_finite": "plane"},
)
_LEAKS = "an infinity or NaN reaches outputs that do not read it, as when a stray load is multiplied by 0"
add("non-finite-leaks", _LEAKS, _leaking)
for _name in ("tf32x3", "bfloat16x3"):
    _said = f"the errors are no larger than operands of {OPERAND_FORMATS[_name].precision - 1} bits would make"
    add(f"operands-in-{_name}", _said, _bounded_by(operands=_name), declaration={"operands": _name})
add(
    "transform",
    "the errors are no larger than a Winograd or FFT transform would make, which go by a plane's largest values",
    _bounded_by(algorithm="transform"),
    applies=lambda op: op.multiplies and op.is_on_images,
    declaration={"algorithm": "transform"},
)
add(
    "sums-within-storage",
    "the errors are no larger than sums or partial sums in {dtype} would make",
    _bounded_by(accumulate=STORAGE),
    declaration={"accumulate": STORAGE},
)
