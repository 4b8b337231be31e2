"""Value patterns. A case draws a pattern and a seed, and the elements follow from those, as bit patterns."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from random import Random

import numpy as np

from opconform.conformance import bulk
from opconform.conformance.arrays import Array, numbers, raw, raw_type
from opconform.conformance.case import Case
from opconform.conformance.memory import settled
from opconform.oracle import DType, Op, Tensor
from opconform.oracle.dtypes import FLOAT32, INT64
from opconform.oracle.pointwise import Pointwise

COUNTING_PERIOD = 97
PATCHWORK = "patches of every pattern"
_PATCH_SIDE, _PATCH_PERIOD = 6, 251


class Noise:
    """Random raw arrays of `count` real elements. It avoids NumPy's generators, whose streams may change."""

    def __init__(self, seed: int, dtype: DType, count: int) -> None:
        self.random, self.dtype, self.count = Random(seed), dtype, count
        self.word = raw_type(dtype).type

    def bits(self) -> Array:
        bits = np.frombuffer(self.random.randbytes(self.count * self.dtype.size), raw_type(self.dtype))
        return bits & self.word(1) if self.dtype.kind == "bool" else bits

    def below(self, limit: int) -> Array:
        return np.frombuffer(self.random.randbytes(2 * self.count), np.uint16) % np.uint16(limit)

    def among(self, values: Sequence[float]) -> Array:
        return encoded(self.dtype, values).take(self.below(len(values)))

    def mixed(self, rare: Array, common: Array, one_in: int) -> Array:
        return np.where(self.below(one_in) == 0, rare, common)


def encoded(dtype: DType, values: Sequence[float]) -> Array:
    return _encoded_list(dtype, repr(values), *values)


@cache
def _encoded_list(dtype: DType, spelling: str, *values: float) -> Array:
    """`spelling` keeps the two zeros apart in the cache."""
    return np.array([bool(value) if dtype.kind == "bool" else dtype.encode(value) for value in values], raw_type(dtype))


def _ordinary(noise: Noise) -> Array:
    """Floats of either sign between 1/4 and 4, with every fraction bit in use; integers of up to 8 bits."""
    dtype, word = noise.dtype, noise.word
    if dtype.kind != "float":
        small = noise.below(251).astype(np.int64) - (125 if dtype.kind == "int" else 0)
        return noise.bits() if dtype.kind == "bool" else small.astype(raw_type(dtype))
    kept = dtype.sign_bit | ((1 << (dtype.precision + 1)) - 1)
    result: Array = (noise.bits() & word(kept)) + encoded(dtype, [0.25])
    return result


def _negative(noise: Noise) -> Array:
    if noise.dtype.kind == "float":
        return np.asarray(_ordinary(noise) | noise.word(noise.dtype.sign_bit))
    return (-1 - noise.below(100).astype(np.int64)).astype(raw_type(noise.dtype))


def _lowest(noise: Noise) -> Array:
    floor = -math.inf if noise.dtype.has_infinity else noise.dtype.lowest
    return noise.mixed(
        noise.among([noise.dtype.lowest, 1, floor]), noise.among([floor]), noise.random.choice((3, 8, 999))
    )


def _specials(noise: Noise) -> Array:
    infinities = [math.inf, -math.inf] if noise.dtype.has_infinity else []
    return noise.mixed(
        noise.among([math.nan, 0.0, -0.0, *infinities]), _ordinary(noise), noise.random.choice((1, 3, 9))
    )


def _subnormal(noise: Noise) -> Array:
    dtype = noise.dtype
    return np.asarray(
        noise.bits() & noise.word(dtype.sign_bit | ((1 << (dtype.precision - noise.random.choice((0, 1, 1)))) - 1))
    )


def _last_bit(noise: Noise) -> Array:
    dtype = noise.dtype
    centres = [1.5, -3, 100] if dtype.kind == "float" else [dtype.largest - 3, dtype.lowest, dtype.largest // 2 - 1]
    result: Array = noise.among([noise.random.choice(centres)]) + noise.below(3).astype(raw_type(dtype))
    return result


def _extremes(noise: Noise) -> Array:
    dtype = noise.dtype
    return noise.mixed(noise.among([dtype.largest, dtype.lowest, dtype.largest // 2 + 1]), _ordinary(noise), 2)


Pattern = Callable[[Noise], Array]
_FOR_ALL: dict[str, Pattern] = {
    "ordinary values": _ordinary,
    "ties": lambda noise: noise.among(noise.random.choice(([1, 2], [0, 1, 2], [3]))),
}
_FOR_NUMBERS: dict[str, Pattern] = {
    "negative values": _negative,
    "lowest values": _lowest,
    "last-bit neighbours": _last_bit,
    "extremes": _extremes,
    "random bits": Noise.bits,
}
_FOR_FLOATS: dict[str, Pattern] = {
    "NaN and infinities": _specials,
    "both zeros": lambda noise: noise.among([0.0, -0.0, 0.0, -0.0, -1]),
    "subnormals": _subnormal,
}
_NAN_TAPS = {"NaN first": [0], "NaN last": [-1], "NaN twice": [0, -1]}
_FOR_SUMS: dict[str, Pattern] = {
    "exact integers": lambda noise: noise.among([1, 2, 3, 4, 5, 6, 7, -1, -2, -3, -5, 0]),
    "same-sign terms": lambda noise: noise.among([1]) if noise.random.random() < 0.5 else _negative(noise),
}
_PATTERNS = _FOR_ALL | _FOR_NUMBERS | _FOR_FLOATS | _FOR_SUMS | dict.fromkeys(_NAN_TAPS, _ordinary)


@cache
def patterns_for(op: Op, dtype: DType) -> tuple[str, ...]:
    """The patterns to draw from. Plain ones come often, since they show best where an element came from."""
    if op.sums:
        plain = ["exact integers"] * 5 + ["ordinary values"] * 4 + ["same-sign terms"] * 2
        return (*plain, *_FOR_FLOATS, "extremes")
    names = ["ordinary values"] * (2 if op.selects else 6) + ["ties"] * (2 if op.selects else 1)
    if dtype.kind != "bool":
        names += _FOR_NUMBERS
    if dtype.inexact:
        names += [*_FOR_FLOATS, *(_NAN_TAPS if op.selects else ())]
    return (*names, PATCHWORK)


def filled(case: Case, pattern: str, seed: int) -> Case:
    """A valid case with new values."""
    first, part = case.first, case.dtype.part
    noise = Noise(seed, part, first.count * (case.dtype.size // part.size))
    elements = _patchwork(case, noise.random) if pattern == PATCHWORK else _PATTERNS[pattern](noise)
    inputs = {"indices": winning_indices(case, _primal(case, seed))} if "indices" in case.inputs else {}
    if pattern in _NAN_TAPS and case.plan.outputs:
        elements = _with_nans(case, elements, _NAN_TAPS[pattern], noise.random)
    elif pattern == "exact integers" and 7 * first.count > 2**part.precision:
        elements = _thinned(case, elements, inputs)
    tensor = Tensor(first.dtype, first.shape, elements.tobytes(), first.quantization)
    return case.with_inputs(settled({case.op.tensors[0]: tensor, **inputs}, case.layouts))


def periodic(dtype: DType, pattern: str, period: int, seed: int = 0) -> Array | None:
    """One period of raw elements. None for a pattern that has to know the tensor's geometry."""
    if pattern in _NAN_TAPS or pattern == PATCHWORK:
        return None
    return _PATTERNS[pattern](Noise(seed, dtype.part, period * (dtype.size // dtype.part.size))).view(raw_type(dtype))


def counting(dtype: DType, count: int, start: int = 1) -> Array:
    """1, 2, 3 and so on, as raw elements: the values in which a misplaced one is easiest to trace."""
    return np.resize(_counting_periods(dtype, start), count)


@cache
def _counting_periods(dtype: DType, start: int) -> Array:
    """Two periods, so that bools alternate across the seam."""
    part = dtype.part
    period = min(COUNTING_PERIOD, 2**part.precision) if part.kind == "float" else COUNTING_PERIOD
    values = [(start + i) % 2 if part.kind == "bool" else (start - 1 + i) % period + 1 for i in range(2 * period)]
    return raw(Tensor.from_bits(dtype, (), encoded(part, values).tolist()))


def winning_indices(case: Case, primal: Array) -> Tensor:
    """The indices that the forward op returns for a float32 input."""
    plan = case.plan
    sources = bulk.sources(plan, {"input": Tensor(FLOAT32, case.shape, primal.tobytes())})
    return Tensor(INT64, plan.output.shape, (sources % plan.plane).tobytes())


def _primal(case: Case, seed: int) -> Array:
    noise = Noise(seed + 1, FLOAT32, case.plan.inputs)
    if seed % 4:
        return _ordinary(noise)
    plane = case.plan.plane  # one peak in the middle of each plane, so that many windows choose it
    return -np.abs(np.arange(noise.count) % plane - plane // 2).astype(np.float32)


def _patchwork(case: Case, random: Random) -> Array:
    """The pattern changes from plane to plane, and within a plane every few elements, so that a window fits in one."""
    dtype, shape = case.dtype, case.first.shape
    noise = Noise(random.getrandbits(32), dtype.part, _PATCH_PERIOD * (dtype.size // dtype.part.size))
    names = [name for name in dict.fromkeys(patterns_for(case.op, dtype)) if name not in (*_NAN_TAPS, PATCHWORK)]
    periods = np.concatenate([_PATTERNS[name](noise) for name in names]).view(raw_type(dtype))
    patches = np.array([random.getrandbits(8)])
    for axis, n in enumerate(shape, -len(shape)):
        side = _PATCH_SIDE if axis >= -(case.op.rank or 2) else 1
        patches = np.add.outer(patches, np.arange(n) // side).ravel()
    result: Array = periods[patches % len(names) * _PATCH_PERIOD + np.arange(len(patches)) % _PATCH_PERIOD]
    return result


def _with_nans(case: Case, elements: Array, taps: Sequence[int], random: Random) -> Array:
    """NaN in the first window, in the last, which a vector loop leaves to its tail, and in some between."""
    outputs, oracle = case.plan.outputs, Pointwise(case.plan, {})
    between = [int(random.random() * outputs) for _ in range(1 + min(outputs // 16, 6))]
    for position in [0, outputs - 1, *between]:
        window = oracle.window(position)
        elements[[window[tap] for tap in taps]] = (
            case.dtype.encode(math.nan) | random.getrandbits(1) * case.dtype.sign_bit
        )
    return elements


def _thinned(case: Case, elements: Array, inputs: dict[str, Tensor]) -> Array:
    """Zeroes terms until the dtype holds each element's absolute sum, so that every order of addition is exact."""
    part, sources = case.dtype.part, bulk.sources(case.plan, inputs)
    lanes = elements.reshape(len(sources), -1)
    order = np.argsort(sources, kind="stable")
    sizes = np.abs(numbers(elements, part)).reshape(lanes.shape).max(axis=1)[order].astype(np.int64)
    running = np.cumsum(sizes)
    starts = np.searchsorted(sources[order], sources[order])
    lanes[order[running - (running - sizes)[starts] > 2**part.precision]] = 0
    return elements
