"""Faults that change values on their way through, and faults of summation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.conformance.core.arrays import (
    Array,
    cast,
    is_nan,
    is_subnormal,
    magnitudes,
    numbers,
    numpy_type,
    parts,
    raw,
    raw_element,
    raw_type,
    with_raw,
)
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import (
    Alteration,
    Predictor,
    alters_input,
    alters_output,
    filled_with,
)
from opconform.conformance.diagnose.fault_models.precision import (
    ANY_SUMS_IN_STORAGE,
    SUMS_IN_STORAGE,
    THROUGH,
    TRUNCATED,
)
from opconform.conformance.diagnose.fault_models.reweighting import assuming, from_interval, stored
from opconform.conformance.diagnose.fault_models.table import Table
from opconform.conformance.diagnose.fault_models.terms import NOT_CLEARED, OVERWRITTEN, TAP_DROPPED
from opconform.conformance.diagnose.inference.rules import parse_rule
from opconform.conformance.judge.answers import Derived, Expected, ExpectedResults
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.plain_sums import PlainSums
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import DTYPES, DType, Op, Precision, Tensor
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.precision import STORAGE, accumulator_for


def on_parts(change: Callable[[Array, DType], Array]) -> Alteration:
    """A change to each real number of a floating or complex tensor."""

    def alter(elements: Array, dtype: DType) -> Array | None:
        if not dtype.inexact:
            return None
        return np.asarray(change(parts(elements, dtype), dtype.part), raw_type(dtype.part)).view(raw_type(dtype))

    return alter


flushed = on_parts(lambda bits, part: np.where(is_subnormal(bits, part), bits ^ magnitudes(bits, part), bits))
_flushed_to_plus_zero = on_parts(lambda bits, part: np.where(is_subnormal(bits, part), 0, bits))
_unsigned_zeros = on_parts(lambda bits, part: np.where(magnitudes(bits, part) == 0, 0, bits))
_nan_to_zero = on_parts(lambda bits, part: np.where(is_nan(bits, part), 0, bits))
_clamped = on_parts(lambda bits, part: bits - np.isinf(numbers(bits, part)))


def _real_only(elements: Array, dtype: DType) -> Array | None:
    if dtype.kind != "complex":
        return None
    real = parts(elements, dtype).copy()
    real[1::2] = 0
    return real.view(raw_type(dtype))


def through(name: str) -> Alteration:
    def change(elements: Array, dtype: DType) -> Array | None:
        middle = DTYPES[name]
        if (
            dtype.kind in ("bool", "complex")
            or dtype is middle
            or middle.size > dtype.size
            or (dtype.inexact and not middle.inexact)
        ):
            return None
        return raw(cast(cast(Tensor(dtype, elements.shape, elements.tobytes()), middle), dtype))

    return change


def _truncated_to(name: str) -> Alteration:
    def change(elements: Array, dtype: DType) -> Array | None:
        if dtype.kind != "float":
            return None
        return raw(cast(cast(Tensor(dtype, elements.shape, elements.tobytes()), DTYPES[name]), dtype))

    return change


def _of_sums(change: Callable[[PlainSums], Expected | None]) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        sums = expected(case)[case.op.results[0]] if case.op.sums else None
        changed = change(sums) if isinstance(sums, PlainSums) else None
        return None if changed is None else {case.op.results[0]: changed}

    return predict


def _one_term(last: bool) -> Predictor:
    def change(sums: PlainSums) -> PlainSums:
        way = slice(None, None, -1 if last else 1)
        targets, kept = np.unique(sums.targets[way], return_index=True)
        return replace(sums, targets=targets, terms=sums.terms[way][kept])

    return _of_sums(change)


def _onto_garbage(sums: PlainSums) -> PlainSums:
    garbage = filled_with(UNWRITTEN, sums.dtype, sums.count)
    return replace(
        sums, targets=np.concatenate([np.arange(sums.count), sums.targets]), terms=np.concatenate([garbage, sums.terms])
    )


def _totals(sums: PlainSums, accumulator: DType, step: int = 1) -> Array:
    """The sums of a real dtype, added one by one."""
    totals = np.zeros(sums.count, numpy_type(accumulator))
    np.add.at(totals, sums.targets[::step], numbers(sums.terms, sums.dtype)[::step].astype(totals.dtype))
    return totals


def _stored(sums: PlainSums, totals: Array) -> PlainSums:
    wide = totals if totals.dtype == np.float64 else totals.astype(np.float32)
    return replace(
        sums, targets=np.arange(sums.count), terms=wide.astype(numpy_type(sums.dtype)).view(sums.terms.dtype)
    )


def _added_in(narrow: Callable[[DType], DType | None]) -> list[Predictor]:
    def change(sums: PlainSums, step: int) -> PlainSums | None:
        accumulator = narrow(sums.dtype)
        return _stored(sums, _totals(sums, accumulator, step)) if accumulator else None

    return [_of_sums(lambda sums: change(sums, 1)), _of_sums(lambda sums: change(sums, -1))]


def _kept_in(name: str, *dtypes: str) -> list[Predictor]:
    return _added_in(lambda dtype: DTYPES[name] if dtype.name in dtypes else None)


def _is_narrow(dtype: DType) -> bool:
    return dtype.kind == "float" and dtype.size < 4


def _averaged(sums: PlainSums) -> PlainSums:
    counts = np.maximum(np.bincount(sums.targets, minlength=sums.count), 1)
    if sums.dtype.kind == "complex":
        totals = np.zeros(sums.count, sums.dtype.name)
        np.add.at(totals, sums.targets, sums.terms.view(totals.dtype))
        means = totals / counts.astype(totals.dtype)
        return replace(sums, targets=np.arange(sums.count), terms=means.view(sums.terms.dtype))
    accumulator = accumulator_for(sums.dtype)
    return _stored(sums, _totals(sums, accumulator) / counts.astype(accumulator.name))


def _truncated(sums: PlainSums) -> PlainSums | None:
    if not _is_narrow(sums.dtype):
        return None
    totals = _totals(sums, FLOAT32)
    nearest = _stored(sums, totals)
    return replace(nearest, terms=nearest.terms - (np.abs(numbers(nearest.terms, sums.dtype)) > np.abs(totals)))


def _flushed_sums(sums: PlainSums) -> PlainSums | None:
    """Terms, and then totals, as a processor in flush-to-zero mode has them."""
    terms = flushed(sums.terms, sums.dtype)
    if terms is None or sums.dtype.kind != "float":
        return None
    totals = _stored(sums, _totals(replace(sums, terms=terms), accumulator_for(sums.dtype)))
    return replace(totals, terms=np.asarray(flushed(totals.terms, sums.dtype)))


def _flushed_interval(case: Case, answer: Weighted, mid: Array, radius: Array) -> tuple[Array, Array] | None:
    if not case.dtype.inexact:
        return None
    tiny = 2.0 ** (case.dtype.least_exponent + case.dtype.precision - 1)
    low, high = stored(mid - radius, case.dtype), stored(mid + radius, case.dtype)
    return np.where(abs(low) < tiny, 0, low), np.where(abs(high) < tiny, 0, high)


def _flushed_at_both_ends(case: Case) -> ExpectedResults | None:
    elements = flushed(raw(case.primary), case.dtype)
    if elements is None:
        return None
    return from_interval(_flushed_interval)(case.with_inputs({case.op.tensors[0]: with_raw(case.primary, elements)}))


class _Flushing(Derived):
    """Near the subnormals, each addition may lose a term or its result, in whatever order they come."""

    inner: PlainSums

    def typical(self) -> Array:
        return self.inner.typical()

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        part = self.dtype.part
        tiny = 2.0 ** (part.least_exponent + part.precision - 1)
        terms = numbers(self.inner.terms, self.dtype).astype(np.float64).reshape(len(self.inner.targets), -1)
        counts = np.bincount(self.inner.targets, minlength=self.inner.count)[:, None]
        with np.errstate(all="ignore"):
            totals, sizes = (
                np.stack([np.bincount(self.inner.targets, lane, self.inner.count) for lane in each.T], 1)
                for each in (terms, np.abs(terms))
            )
            errors = np.abs(numbers(raw(got), self.dtype).reshape(totals.shape) - totals)
            flushable = (sizes <= 4 * counts * tiny) & (errors <= 2 * counts * tiny)
        return self.inner.check(got, precision)[0] & ~flushable.all(axis=1), 0


def _flushing(sums: PlainSums) -> Expected | None:
    return _Flushing(sums) if len(sums.targets) else None


def _parts_mixed(lanes: tuple[bool, bool]) -> Predictor:
    """Multiplying by 1 + 0j takes 0 times each part, which is NaN for one that is not finite."""

    def change(sums: PlainSums) -> PlainSums | None:
        if sums.dtype.kind != "complex":
            return None
        sizes = np.abs(numbers(sums.terms, sums.dtype)).reshape(-1, 2)
        wild = ~(
            np.stack([np.bincount(sums.targets, lane, sums.count) for lane in sizes.T], 1) <= sums.dtype.part.largest
        )
        tainted = wild.any(axis=1, keepdims=True) & np.array(lanes)
        extra = np.where(tainted, np.nan, 0).astype(sums.dtype.part.name).ravel().view(sums.terms.dtype)
        return replace(
            sums,
            targets=np.concatenate([sums.targets, np.arange(sums.count)]),
            terms=np.concatenate([sums.terms, extra]),
        )

    return _of_sums(change)


def _adds(op: Op) -> bool:
    return op.sums or op.weighs


_any_flushing = assuming(lambda dtype: Precision(subnormals="flush") if dtype.inexact else None)
_in_storage = _of_sums(lambda sums: replace(sums, assumed=Precision(STORAGE)) if _is_narrow(sums.dtype) else None)


def _even_by_zeros(case: Case) -> ExpectedResults | None:
    """Predicts a backward that stores each term, and so also one whose weight is 0."""
    return parse_rule("adds = 0").predict(case) if case.weighs else None


def _rounded_down(case: Case, answer: Weighted, mid: Array, radius: Array) -> tuple[Array, Array] | None:
    return (np.floor(mid - radius), np.floor(mid + radius)) if case.dtype.inexact else None


def _either_end(*changes: Alteration) -> list[Predictor]:
    return [end(change) for change in changes for end in (alters_input, alters_output)]


FAULT_MODELS = Table()
add = FAULT_MODELS.add
add("tap-dropped", "the first or the last tap of each axis is left out", *TAP_DROPPED, applies=lambda op: op.weighs)
add(
    "subnormals-flushed",
    "subnormals are flushed to zero",
    *_either_end(flushed, _flushed_to_plus_zero),
    *(_of_sums(_flushed_sums), from_interval(_flushed_interval), _flushed_at_both_ends),
    loose=lambda case: _of_sums(_flushing)(case) or _any_flushing(case),
    widening=lambda answer: (_flushing(answer) if isinstance(answer, PlainSums) else None) or answer,
    declaration={"subnormals": "flush"},
)
add(
    "negative-zero-lost",
    "-0 becomes +0, as when a value is added to zero instead of copied",
    *_either_end(_unsigned_zeros),
)
add("nan-becomes-zero", "NaN becomes 0", alters_input(_nan_to_zero))
add("infinity-clamped", "infinities become the largest finite value", alters_input(_clamped))
add("imaginary-part-dropped", "the imaginary part is dropped", *_either_end(_real_only))
for name in ("float64", "float32", "float16", "bfloat16", "int32", "int16", "int8", "uint8"):
    add(f"through-{name}", f"values pass through {name}", *_either_end(through(name)), *THROUGH.get(name, ()))
add(
    "through-integer",
    "floating values pass through an integer",
    *_either_end(*map(_truncated_to, ("int32", "int64"))),
    applies=lambda op: not op.multiplies,
)
add = FAULT_MODELS.adder(lambda op: op.weighs, entire=True)
add("result-floored", "each result is rounded down to a whole number", from_interval(_rounded_down))
_of_ones = alters_input(lambda elements, dtype: raw_element(dtype.encode(1), dtype).repeat(len(elements)))
add("values-ignored", "the weights alone are added up, as if every value were 1", _of_ones)
add = FAULT_MODELS.adder(lambda op: op.sums or (op.weighs and op.is_backward))
_overwritten = _one_term(True), _one_term(False), *OVERWRITTEN, _even_by_zeros
add("gradient-overwritten", "gradients are overwritten, not added", *_overwritten)
_uncleared = _of_sums(_onto_garbage), NOT_CLEARED
add("gradient-not-cleared", "the gradient buffer is not cleared before it is added to", *_uncleared)
add = FAULT_MODELS.adder(lambda op: op.sums)
add("gradient-averaged", "gradients are averaged, not summed", _of_sums(_averaged))
add(
    "sums-in-storage",
    "sums are kept in {dtype}, not in float32",
    *_added_in(lambda dtype: dtype if _is_narrow(dtype) else None),
    *SUMS_IN_STORAGE,
    applies=_adds,
    loose=lambda case: _in_storage(case) or ANY_SUMS_IN_STORAGE(case),
    declaration={"accumulate": STORAGE},
)
_mixed = map(_parts_mixed, ((True, False), (False, True), (True, True)))
_MIXED = "an infinity or NaN in one part of a complex sum makes the other part NaN"
add("complex-parts-mix", _MIXED, *_mixed, per_element=True)
add("sums-in-float32", "sums are kept in float32", *_kept_in("float32", "float64"))
add("sums-in-float16", "sums are kept in float16", *_kept_in("float16", "float32", "float64", "bfloat16"))
add("sums-in-bfloat16", "sums are kept in bfloat16", *_kept_in("bfloat16", "float32", "float64", "float16"))
add = FAULT_MODELS.adder(_adds, declaration={"store": "truncate"})
add("sums-truncated", "sums are truncated to {dtype}, not rounded", _of_sums(_truncated), TRUNCATED)
