"""The values of a case: the bits of its operands, which follow from a pattern and a seed, and its fill."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, numbers, raw, raw_type, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.patterns import MAKERS, NAN_TAPS, Noise, Pattern, patterns_for
from opconform.oracle import DType, Tensor
from opconform.oracle.plan import NOWHERE

COUNTING_PERIOD = 97
_PATCH_SIDE = 6
_SWATCH = 256  # elements, so that a random byte picks one


def in_pattern(tensor: Tensor, pattern: Pattern, draw: Seeded) -> Tensor:
    """Fills a tensor with a pattern that needs no geometry."""
    part = tensor.dtype.part
    return with_raw(tensor, MAKERS[pattern](Noise(draw, part, tensor.count * (tensor.dtype.size // part.size))))


def first_operand(case: Case, pattern: Pattern, seed: int) -> Tensor:
    """Fills the first operand of a case whose other operands have their values."""
    primary, part, draw = case.primary, case.dtype.part, Seeded(str(seed))
    noise = Noise(draw, part, primary.count * (case.dtype.size // part.size))
    elements = _patchwork(case, draw) if pattern == Pattern.PATCHWORK else MAKERS[pattern](noise)
    if pattern in NAN_TAPS and case.base.outputs:
        elements = _with_nans(case, elements, NAN_TAPS[pattern], draw)
    elif pattern == Pattern.INTEGERS and case.op.sums and 7 * primary.count > 2**part.precision:
        elements = _thinned(elements, part, case.sources)
    return with_raw(primary, elements)


def periodic(dtype: DType, pattern: Pattern, period: int, seed: int = 0) -> Array | None:
    """Returns one period of raw elements, or None for a pattern that has to know the tensor's geometry."""
    if pattern in NAN_TAPS or pattern == Pattern.PATCHWORK:
        return None
    noise = Noise(Seeded(str(seed)), dtype.part, period * (dtype.size // dtype.part.size))
    return MAKERS[pattern](noise).view(raw_type(dtype))


def counting(dtype: DType, count: int, start: int = 1) -> Array:
    """Returns 1, 2, 3 and so on, as raw elements. Among them a misplaced one is easiest to trace."""
    return np.resize(_counting_periods(dtype, start), count)


def counted_operand(case: Case, name: str) -> Tensor:
    """Returns an operand with counting values, or with zeros if it holds indices. The case may be invalid."""
    tensor = case.inputs[name]
    values = counting(tensor.dtype, tensor.count)
    return with_raw(tensor, np.zeros_like(values) if case.op.roles[name] == "index" else values)


@cache
def _counting_periods(dtype: DType, start: int) -> Array:
    """Returns two periods, so that bools alternate across the seam."""
    part = dtype.part
    period = min(COUNTING_PERIOD, 2**part.precision) if part.kind == "float" else COUNTING_PERIOD
    values = [(start + i) % 2 if part.kind == "bool" else (start - 1 + i) % period + 1 for i in range(2 * period)]
    return raw(Tensor.from_bits(dtype, (), list(map(part.encode, values))))


def _patchwork(case: Case, draw: Seeded) -> Array:
    """Changes the pattern from plane to plane, and within a plane every few elements, so that a window fits in one."""
    op, shape = case.op, case.primary.shape
    swatches = _swatches(patterns_for(op, case.dtype), case.dtype, draw.integer(0, 15))
    patterns = len(swatches) // _SWATCH
    first_spatial = len(shape) - (op.rank or 2) - (1 if op.rank and op.channels_last else 0)
    sides = [(n, _PATCH_SIDE if axis >= first_spatial else 1) for axis, n in enumerate(shape) if n != 1]
    steps = [_swatch_starts(n.bit_length(), side, patterns)[:n] for n, side in sides]
    starts = vectorized.crossed([np.array([_SWATCH * draw.integer(0, patterns - 1)]), *steps])
    return np.asarray(swatches.take(starts + Noise(draw, case.dtype, len(starts)).octets(), mode="wrap"))


@cache
def _swatches(patterns: Sequence[Pattern], dtype: DType, edition: int) -> Array:
    """Returns some elements of each pattern that needs no geometry, end to end."""
    swatches = [periodic(dtype, name, _SWATCH, 100 * edition + k) for k, name in enumerate(dict.fromkeys(patterns))]
    return np.concatenate([each for each in swatches if each is not None])


@cache
def _swatch_starts(bits: int, side: int, patterns: int) -> Array:
    """Returns where the swatch starts for each position along an axis of up to `2**bits`."""
    return np.asarray(np.arange(2**bits) // side % patterns * _SWATCH)


def _with_nans(case: Case, elements: Array, taps: Sequence[int], draw: Seeded) -> Array:
    """Puts NaN in the first window, in the last, which a vector loop leaves to its tail, and in some between."""
    outputs, windows, nan = case.base.outputs, vectorized.taps(case.base), case.dtype.encode(math.nan)
    between = [draw.integer(0, outputs - 1) for _ in range(1 + min(outputs // 16, 6))]
    for position in [0, outputs - 1, *between]:
        window = [tap for tap in windows[position].tolist() if tap != NOWHERE]
        for tap in taps:
            elements[window[tap]] = nan | draw.choice((0, case.dtype.sign_bit))
    return elements


def _thinned(elements: Array, part: DType, sources: Array) -> Array:
    """Zeroes terms until the dtype holds each element's absolute sum, so that every order of addition is exact."""
    if 7 * np.bincount(sources + 1)[1:].max(initial=0) <= 2**part.precision:
        return elements
    lanes = elements.reshape(len(sources), -1)
    order = np.argsort(sources, kind="stable")
    sizes = np.abs(numbers(elements, part)).reshape(lanes.shape).max(axis=1)[order].astype(np.int64)
    running = np.cumsum(sizes)
    starts = np.searchsorted(sources[order], sources[order])
    lanes[order[running - (running - sizes)[starts] > 2**part.precision]] = 0
    return elements


@cache
def fills(dtype: DType) -> Sequence[complex]:
    """Returns fills in range, most of them at an edge of the dtype or of a conversion on the way to it."""
    if dtype.kind == "bool":
        return True, False, 1, 2, 256, -1, 0.5
    if dtype.quantized:
        return 1, -1, 2.0, 0.3, -7.3, 1000, -1000  # none on a tie, where builds of PyTorch differ
    if dtype.kind == "complex":
        return *fills(dtype.part)[:8], 1 + 2j, -0.1j, complex(math.inf, math.nan), complex(-0.0, -0.0)
    if dtype.kind == "float":
        tie = 1 + 2.0**-dtype.precision
        edges = [dtype.largest, dtype.lowest, 2.0**dtype.least_exponent, tie, tie + 2.0**-40, 1e-50]
        big = [2**24 + 1, 2**53 + 2**29 + 1] if dtype.largest > 2**60 else []
        infinities = [math.inf, -math.inf] if dtype.has_infinity else []
        return 1, -3, 0.1, -2.5, -0.0, math.nan, *edges, *big, *infinities
    past_floats = [n for n in (2**24 + 1, 2**31, 2**53 + 1, -(2**53) - 1) if dtype.lowest <= n <= dtype.largest]
    negative_fraction = [-2.7] if dtype.lowest < 0 else []
    return 1, 7, 100, -1, -3, 2.7, 5.0, dtype.largest, dtype.largest - 1, dtype.lowest, *past_floats, *negative_fraction


def fills_out_of_range(dtype: DType) -> list[float]:
    top = dtype.part.largest
    beyond = [top + 1, -top - 2, math.nan, math.inf] if dtype.part.kind != "float" else [2 * top, -2 * top]
    return [value for value in beyond if not isinstance(value, int) or -(2**63) <= value < 2**64]
