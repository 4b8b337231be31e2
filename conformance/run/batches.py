"""A run's work, cut into batches. What a batch holds does not depend on who runs it, or when."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import NamedTuple

from opconform.conformance.backends.capabilities import MOST_SHAPES, Capabilities, Support
from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.edges import edges
from opconform.conformance.generate.giants import POWERS, has_giants, has_long_axes
from opconform.conformance.generate.invalid import constraint_cycle
from opconform.conformance.generate.paths import LONG_AXES, axis_products, usual_count
from opconform.conformance.generate.per_shape import VALUES_PER_SHAPE, best_shapes, with_values_of_turn
from opconform.conformance.generate.pinned import Pin, at_a_bearable_cost, pinned_spec, spec_in_layout, turns_to_cover
from opconform.conformance.generate.specs import CaseSpec
from opconform.conformance.generate.streams import Index, Stream, dtype_at, spec_at
from opconform.conformance.generate.sweeps import sweep_size
from opconform.conformance.run.pins import aim_of, pins_for
from opconform.conformance.run.settings import PROFILES, Settings
from opconform.oracle import DTYPES, DType, Op

GIVEN, REPLAYED, PER_SHAPE = -1, -2, -3  # streams that list their cases, or their shapes
PINNED, PINNED_PER_SHAPE = -4, -5  # streams that are aimed at some sizes
_ELEMENTS_PER_EXAMPLE = 40_000  # pinned cases that are larger than this come in smaller numbers
_CHUNK, _SHAPES_PER_CHUNK = 1000, 15
_CANDIDATES_PER_SHAPE, _LEAST_CANDIDATES = 12, 320
_LEAST_FOR_CONSTRUCTED = 200  # examples, from which some of them are made by construction
_MOST_PASSED_OVER = 60  # for each case taken; past this a narrow domain gets fewer cases


class Cursor(NamedTuple):
    number: int = 0
    taken: int = 0


@dataclass(frozen=True)
class Batch:
    op: Op
    stream: int
    chunk: int
    count: int
    seed: int
    shard: tuple[int, int] = (1, 1)
    cases: tuple[Case, ...] = ()
    shapes: tuple[Index, ...] = ()  # the specs whose shapes a per-shape plan has chosen
    alone: bool = False  # an invalid case comes after the plain example, and not after a shape of its own
    pin: Pin | None = None
    dtype: DType | None = None  # of pinned cases

    @property
    def key(self) -> str:
        return f"{self.op.name}/{self.stream}/{self.chunk}"

    @property
    def share(self) -> int:
        """About how many cases this shard has."""
        return -(-self.count // self.shard[1])

    def scan(self, support: Support, cursor: Cursor, left_out: Counter[str]) -> Iterator[tuple[Cursor, CaseSpec]]:
        """Yields this shard's specs from `cursor` on, each with the cursor that points at it."""
        fixed = (self.stream < 0 and self.stream != PINNED) or self.stream >= Stream.EDGES
        end = self.count if fixed else (self.count + 9) * _MOST_PASSED_OVER * (4 if self.stream else 20)
        taken, drawn = cursor.taken, 0
        for number in range(cursor.number, end):
            if not fixed and (taken == self.count or drawn > (taken - cursor.taken + 9) * _MOST_PASSED_OVER):
                return
            index = Index(self.stream, self.chunk, number)
            if self.stream >= 0 and not support.has(dtype_at(self.seed, self.op, index)):
                continue
            spec, drawn = self._spec(index, support), drawn + 1
            if spec is None:
                continue
            per_shape = self.stream in (PER_SHAPE, PINNED_PER_SHAPE)
            turn = number // VALUES_PER_SHAPE if per_shape else number if fixed and self.stream < 0 else taken
            ours = in_shard(self.op, turn + self.chunk, self.shard)  # so that small batches do not all go to one
            reason = support.excludes(spec.case, values=False)
            if not reason and support.looks_at_values:
                reason = support.excludes(spec.materialize())
            if reason:
                left_out[reason] += ours
                continue
            if ours:
                yield Cursor(number, taken), spec
            taken += 1

    def case(self, number: int, support: Support) -> Case:
        spec = self._spec(Index(self.stream, self.chunk, number), support)
        assert spec is not None
        return spec.materialize()

    def _spec(self, index: Index, support: Support) -> CaseSpec | None:
        if self.stream == PER_SHAPE:
            shape = spec_at(self.seed, self.op, self.shapes[index.number // VALUES_PER_SHAPE])
            assert shape is not None  # it was chosen among the specs
            fitted = shape._replace(case=support.fitted(shape.case))
            spec: CaseSpec | None = with_values_of_turn(fitted, index.number % VALUES_PER_SHAPE)
        elif self.pin:
            spec = self._pinned_spec(index.number)
        else:
            spec = CaseSpec(self.cases[index.number]) if self.stream < 0 else spec_at(self.seed, self.op, index)
        if spec is None:
            return None
        case = support.with_sibling(support.fitted(spec.case.with_layouts({}, ()) if self.alone else spec.case))
        return spec if case is spec.case else spec._replace(case=case)

    def _pinned_spec(self, number: int) -> CaseSpec | None:
        assert self.pin is not None and self.dtype is not None
        call, turn = divmod(number, VALUES_PER_SHAPE) if self.stream == PINNED_PER_SHAPE else (number, None)
        draw = Seeded(f"{self.seed}/{self.op.name}/{self.pin.name or self.chunk}/{self.dtype}/{call}")
        if turn is None:
            return pinned_spec(draw, self.op, self.dtype, self.pin, call)
        spec = spec_in_layout(draw, self.op, self.dtype, self.pin, call)
        return spec and at_a_bearable_cost(with_values_of_turn(spec, turn))


def in_shard(op: Op, turn: int, shard: tuple[int, int]) -> bool:
    return (turn + len(op.name)) % shard[1] == shard[0] - 1


def shapes_for(capabilities: Capabilities, settings: Settings) -> int | None:
    """Returns how many distinct shapes each op gets, on a backend that compiles for each."""
    scaled = max(round(capabilities.shapes * PROFILES[settings.profile].shapes), 1) if capabilities.shapes else 0
    if scaled and settings.examples:
        scaled = min(-(-settings.examples // VALUES_PER_SHAPE), scaled)
    return min(settings.shapes or scaled, MOST_SHAPES) or None


def batches_for(op: Op, capabilities: Capabilities, settings: Settings) -> Iterator[Batch]:
    support, batch = capabilities.ops[op], partial(Batch, op, seed=settings.seed, shard=settings.shard)
    if settings.cases is not None:
        if cases := tuple(capabilities.fitted(case) for case in settings.cases if case.op is op):
            yield batch(GIVEN, 0, len(cases), cases=cases)
        return
    dtypes = [dtype for dtype in op.dtypes if support.has(dtype)]
    if not dtypes:
        return
    pinned = list(_pinned_batches(op, capabilities, settings, dtypes))
    yield from pinned
    if settings.pinned_shapes:
        return
    if shapes := shapes_for(capabilities, settings):
        if left := max(shapes - sum(each.count for each in pinned) // VALUES_PER_SHAPE, 0):
            yield from _per_shape_batches(op, support, settings, left)
        return
    first, counts = op.dtypes.index(dtypes[0]), _counts(op, capabilities, settings, len(dtypes))
    at_edges = list(_edge_batches(op, support, settings, dtypes))
    regular = counts.pop(Stream.REGULAR)
    if settings.examples:
        regular -= sum(_cases_in(each, support) for each in at_edges)
    for chunk, done in enumerate(range(0, regular, _CHUNK)):
        yield batch(Stream.REGULAR, chunk, min(regular - done, _CHUNK))
    yield from (batch(stream, first if stream == Stream.PRODUCTS else 0, n) for stream, n in counts.items() if n)
    yield from at_edges
    if PROFILES[settings.profile].exhaustive and capabilities.budget >= 0.1:
        yield batch(Stream.SWEEP, first, sweep_size(op))
        if has_long_axes(op):
            yield batch(Stream.LONG, first, LONG_AXES)
        # The narrowest dtype that a kernel is likely to have, to spare memory.
        narrow = [DTYPES[name] for name in ("float16" if op.selects else "uint8", "float16", "bfloat16", "float32")]
        dtype = next((each for each in narrow if each in dtypes), dtypes[0])
        if has_giants(op):
            yield batch(Stream.GIANT, op.dtypes.index(dtype), len(POWERS))


def _pinned_batches(op: Op, capabilities: Capabilities, settings: Settings, dtypes: Sequence[DType]) -> Iterator[Batch]:
    """Yields a batch for each pin and dtype. Without `examples`, each meets every kind of value and layout."""
    pins = list(pins_for(op, capabilities.ops[op], dtypes[0], settings.pinned_shapes))
    parts, shapes = len(pins) * len(dtypes), shapes_for(capabilities, settings)
    aims = [aim_of(op, pin) for pin, _ in pins]
    for chunk, (((pin, example), aim), dtype) in enumerate(product(zip(pins, aims, strict=True), dtypes)):
        if shapes:
            stream, count = PINNED_PER_SHAPE, max(shapes // parts, 1) * VALUES_PER_SHAPE
        elif settings.examples:
            stream, count = PINNED, max(len(range(chunk, settings.examples, parts)), 1)
        else:
            total = PROFILES[settings.profile].examples * capabilities.budget / len(dtypes) / aims.count(aim)
            affordable = int(total / max(example.size / _ELEMENTS_PER_EXAMPLE, 1))
            stream, count = PINNED, max(affordable, turns_to_cover(op, dtype, pin))
        yield Batch(op, stream, chunk, count, settings.seed, settings.shard, pin=pin, dtype=dtype)


def _counts(op: Op, capabilities: Capabilities, settings: Settings, dtypes: int) -> dict[Stream, int]:
    """Counts the cases of each stream. Those made by construction add to a profile's, and are part of `examples`."""
    support, profile, budget = capabilities.ops[op], PROFILES[settings.profile], capabilities.budget
    total = settings.examples or max(round(profile.examples * budget), 1)
    takes_large = support.allows("elements", 2**16 + 1)
    turns = len(constraint_cycle(op))
    takes_invalid = turns > 0 and support.allows("invalid", True)
    one_in = 18 if turns <= len(op.constraints) else 7  # more where a constraint is to be broken in each dtype
    counts = {
        Stream.LARGE: min(total // 100, 90) if takes_large else 0,
        Stream.INVALID: min(max(total // one_in, turns), 400) if total >= 40 and takes_invalid else 0,
    }
    usual = max(usual_count(op) * dtypes, profile.usual)
    large_products = len(axis_products(op)) if takes_large else 0
    if settings.examples:
        counts[Stream.USUAL] = min(usual, total // 4) if total >= _LEAST_FOR_CONSTRUCTED else 0
        counts[Stream.PRODUCTS] = min(large_products, total // 40) if total >= 900 else 0
        return {Stream.REGULAR: total - sum(counts.values()), **counts}
    share = min(budget, 1) if profile.usual else 0
    constructed = {Stream.USUAL: int(usual * share), Stream.PRODUCTS: int(large_products * share)}
    return {Stream.REGULAR: total - sum(counts.values()), **counts, **constructed}


def _edge_batches(op: Op, support: Support, settings: Settings, dtypes: Sequence[DType]) -> Iterator[Batch]:
    """Yields the edges, which no budget thins. With `examples`, they take up to a quarter of that number."""
    wanted = settings.examples >= _LEAST_FOR_CONSTRUCTED if settings.examples else PROFILES[settings.profile].usual
    if not wanted:
        return
    room = settings.examples // 4 if settings.examples else sys.maxsize
    streams = [Stream.EDGES, Stream.INVALID_EDGES] if support.allows("invalid", True) else [Stream.EDGES]
    for dtype, stream in product(dtypes, streams):
        listed = list(edges(op, dtype, valid=stream == Stream.EDGES, of_geometry=dtype is dtypes[0]))
        if count := min(len(listed), room):
            room -= count
            yield Batch(op, stream, op.dtypes.index(dtype), count, settings.seed, settings.shard)


def _cases_in(batch: Batch, support: Support) -> int:
    """Returns how many of a batch's cases lie in the domain, over all shards."""
    return sum(1 for _ in replace(batch, shard=(1, 1)).scan(support, Cursor(), Counter()))


def _per_shape_batches(op: Op, support: Support, settings: Settings, shapes: int) -> Iterator[Batch]:
    batch = partial(Batch, op, seed=settings.seed, shard=settings.shard)
    invalid = min(len(constraint_cycle(op)), shapes // 7) if support.allows("invalid", True) else 0
    regular = max(shapes * _CANDIDATES_PER_SHAPE, _LEAST_CANDIDATES)
    candidates = {
        Index(stream, 0, at.number): spec
        for stream, count in ((Stream.REGULAR, regular), (Stream.USUAL, regular // 6), (Stream.LARGE, 9))
        for at, spec in Batch(op, stream, 0, count, settings.seed).scan(support, Cursor(), Counter())
    }
    # The invalid cases count as shapes, and so does the valid example that comes before them.
    plan = best_shapes(candidates, shapes - invalid - 1 if invalid else shapes)
    for chunk, start in enumerate(range(0, len(plan), _SHAPES_PER_CHUNK)):
        some = tuple(plan[start : start + _SHAPES_PER_CHUNK])
        yield batch(PER_SHAPE, chunk, len(some) * VALUES_PER_SHAPE, shapes=some)
    if invalid:
        yield batch(Stream.INVALID, 0, invalid, alone=True)
