"""Value patterns. A case draws a pattern and a seed, and the elements follow from those, as bit patterns."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from opconform.conformance import bulk
from opconform.conformance.arrays import Array, numbers, raw, raw_type
from opconform.conformance.case import Case
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.noise import Noise
from opconform.conformance.memory import settled
from opconform.oracle import DType, Op, Tensor
from opconform.oracle.dtypes import FLOAT32, INT64

COUNTING_PERIOD = 97
PATCHWORK = "patches of every pattern"
_PATCH_SIDE = 6
_SWATCH = 256  # elements, so that a random byte picks one


def _ordinary(noise: Noise) -> Array:
    """Floats of either sign between 1/4 and 4, with every fraction bit in use; integers of up to 8 bits."""
    dtype = noise.dtype
    if dtype.kind == "bool":
        return noise.among((0, 1))
    if dtype.kind != "float":
        return noise.among(range(-125, 126) if dtype.kind == "int" else range(251))
    kept, quarter = _ordinary_bits(dtype)
    result: Array = (noise.bits() & kept) + quarter
    return result


@cache
def _ordinary_bits(dtype: DType) -> tuple[Array, Array]:
    kept = dtype.sign_bit | ((1 << (dtype.precision + 1)) - 1)
    return np.array(kept, raw_type(dtype)), np.array(dtype.encode(0.25), raw_type(dtype))


def _negative(noise: Noise) -> Array:
    if noise.dtype.kind == "float":
        return _ordinary(noise) | noise.dtype.sign_bit
    return noise.among(range(-100, 0))


def _lowest(noise: Noise) -> Array:
    floor = -math.inf if noise.dtype.has_infinity else noise.dtype.lowest
    floors = noise.draw.choice((7, 22, 0))
    return noise.among((noise.dtype.lowest, 1, *[floor] * floors) if floors else (floor,))


def _specials(noise: Noise) -> Array:
    infinities = [math.inf, -math.inf] if noise.dtype.has_infinity else []
    return noise.mixed(noise.among((math.nan, 0.0, -0.0, *infinities)), _ordinary(noise), noise.draw.choice((1, 3, 9)))


def _subnormal(noise: Noise) -> Array:
    dtype = noise.dtype
    return noise.bits() & (dtype.sign_bit | ((1 << (dtype.precision - noise.draw.choice((0, 1, 1)))) - 1))


def _last_bit(noise: Noise) -> Array:
    dtype = noise.dtype
    centres = [1.5, -3, 100] if dtype.kind == "float" else [dtype.largest - 3, dtype.lowest, dtype.largest // 2 - 1]
    result: Array = noise.among((noise.draw.choice(centres),)) + noise.octets() % 3
    return result


def _extremes(noise: Noise) -> Array:
    dtype = noise.dtype
    return noise.mixed(noise.among((dtype.largest, dtype.lowest, dtype.largest // 2 + 1)), _ordinary(noise), 2)


Pattern = Callable[[Noise], Array]
_FOR_ALL: dict[str, Pattern] = {
    "ordinary values": _ordinary,
    "ties": lambda noise: noise.among(noise.draw.choice(((1, 2), (0, 1, 2), (3,)))),
}
_FOR_NUMBERS: dict[str, Pattern] = {
    "negative values": _negative,
    "lowest values": _lowest,
    "last-bit neighbours": _last_bit,
    "extremes": _extremes,
    "random bits": lambda noise: noise.bits() ^ noise.bits(),  # any pattern, and not only the pool's
}
_FOR_FLOATS: dict[str, Pattern] = {
    "NaN and infinities": _specials,
    "both zeros": lambda noise: noise.among((0.0, -0.0, 0.0, -0.0, -1)),
    "subnormals": _subnormal,
}
_NAN_TAPS = {"NaN first": [0], "NaN last": [-1], "NaN twice": [0, -1]}
_FOR_SUMS: dict[str, Pattern] = {
    "exact integers": lambda noise: noise.among((1, 2, 3, 4, 5, 6, 7, -1, -2, -3, -5, 0)),
    "same-sign terms": lambda noise: noise.among((1,)) if noise.draw.chance(0.5) else _negative(noise),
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
    first, part, draw = case.first, case.dtype.part, Seeded(str(seed))
    noise = Noise(draw, part, first.count * (case.dtype.size // part.size))
    elements = _patchwork(case, draw) if pattern == PATCHWORK else _PATTERNS[pattern](noise)
    inputs = {"indices": winning_indices(case, _primal(case, seed))} if "indices" in case.inputs else {}
    if pattern in _NAN_TAPS and case.plan.outputs:
        elements = _with_nans(case, elements, _NAN_TAPS[pattern], draw)
    elif pattern == "exact integers" and 7 * first.count > 2**part.precision:
        elements = _thinned(elements, part, bulk.sources(case.plan, inputs) if inputs else case.sources)
    tensor = Tensor(first.dtype, first.shape, elements.tobytes(), first.quantization)
    inputs = {case.op.tensors[0]: tensor, **inputs}
    return case.with_inputs(settled(inputs, case.layouts) if case.layouts else inputs)


def periodic(dtype: DType, pattern: str, period: int, seed: int = 0) -> Array | None:
    """One period of raw elements. None for a pattern that has to know the tensor's geometry."""
    if pattern in _NAN_TAPS or pattern == PATCHWORK:
        return None
    noise = Noise(Seeded(str(seed)), dtype.part, period * (dtype.size // dtype.part.size))
    return _PATTERNS[pattern](noise).view(raw_type(dtype))


def counting(dtype: DType, count: int, start: int = 1) -> Array:
    """1, 2, 3 and so on, as raw elements: the values in which a misplaced one is easiest to trace."""
    return np.resize(_counting_periods(dtype, start), count)


@cache
def _counting_periods(dtype: DType, start: int) -> Array:
    """Two periods, so that bools alternate across the seam."""
    part = dtype.part
    period = min(COUNTING_PERIOD, 2**part.precision) if part.kind == "float" else COUNTING_PERIOD
    values = [(start + i) % 2 if part.kind == "bool" else (start - 1 + i) % period + 1 for i in range(2 * period)]
    return raw(Tensor.from_bits(dtype, (), list(map(part.encode, values))))


def winning_indices(case: Case, primal: Array) -> Tensor:
    """The indices that the forward op returns for an input with these float32 values."""
    plan = case.plan
    return Tensor(INT64, plan.output.shape, (bulk.maxima(bulk.taps(plan), primal.ravel()) % plan.plane).tobytes())


def _primal(case: Case, seed: int) -> Array:
    count, plane = case.plan.inputs, case.plan.plane
    if seed % 4:
        return _ordinary(Noise(Seeded(f"primal/{seed}"), FLOAT32, count)).view(np.float32)
    # One peak in the middle of each plane, so that many windows choose it.
    return -np.abs(np.arange(count) % plane - plane // 2).astype(np.float32)


def _patchwork(case: Case, draw: Seeded) -> Array:
    """The pattern changes from plane to plane, and within a plane every few elements, so that a window fits in one."""
    shape, swatches = case.first.shape, _swatches(patterns_for(case.op, case.dtype), case.dtype, draw.integer(0, 15))
    spatial, patterns = len(shape) - (case.op.rank or 2), len(swatches) // _SWATCH
    steps = [
        _swatch_starts(n.bit_length(), _PATCH_SIDE if axis >= spatial else 1, patterns)[:n]
        for axis, n in enumerate(shape)
        if n != 1
    ]
    starts = bulk.crossed([np.array([_SWATCH * draw.integer(0, patterns - 1)]), *steps])
    result: Array = swatches.take(starts + Noise(draw, case.dtype, len(starts)).octets(), mode="wrap")
    return result


@cache
def _swatches(patterns: Sequence[str], dtype: DType, edition: int) -> Array:
    """Some elements of each pattern that needs no geometry, end to end."""
    swatches = [periodic(dtype, name, _SWATCH, 100 * edition + k) for k, name in enumerate(dict.fromkeys(patterns))]
    return np.concatenate([each for each in swatches if each is not None])


@cache
def _swatch_starts(bits: int, side: int, patterns: int) -> Array:
    """For each position along an axis of up to `2**bits`."""
    return np.asarray(np.arange(2**bits) // side % patterns * _SWATCH)


def _with_nans(case: Case, elements: Array, taps: Sequence[int], draw: Seeded) -> Array:
    """NaN in the first window, in the last, which a vector loop leaves to its tail, and in some between."""
    outputs, windows, nan = case.plan.outputs, bulk.taps(case.plan), case.dtype.encode(math.nan)
    between = [draw.integer(0, outputs - 1) for _ in range(1 + min(outputs // 16, 6))]
    for position in [0, outputs - 1, *between]:
        window = [tap for tap in windows[position].tolist() if tap != bulk.NOWHERE]
        for tap in taps:
            elements[window[tap]] = nan | draw.choice((0, case.dtype.sign_bit))
    return elements


def _thinned(elements: Array, part: DType, sources: Array) -> Array:
    """Zeroes terms until the dtype holds each element's absolute sum, so that every order of addition is exact."""
    if 7 * np.bincount(sources).max() <= 2**part.precision:
        return elements
    lanes = elements.reshape(len(sources), -1)
    order = np.argsort(sources, kind="stable")
    sizes = np.abs(numbers(elements, part)).reshape(lanes.shape).max(axis=1)[order].astype(np.int64)
    running = np.cumsum(sizes)
    starts = np.searchsorted(sources[order], sources[order])
    lanes[order[running - (running - sizes)[starts] > 2**part.precision]] = 0
    return elements
