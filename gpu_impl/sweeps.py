"""Lays out the sweeps of sweep.cuh in shared memory, and shares each among the threads of a block."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import gcd, inf, prod
from typing import NamedTuple

import numpy as np

from opconform.gpu_impl.checks import Ints
from opconform.gpu_impl.job import Array, Bits, Field, ceil_div
from opconform.gpu_impl.tiles import MOST_ITEMS, Box, Cut, Tiling, dense, radices
from opconform.gpu_impl.windows import Window

_WARP = 32


class Reducer(NamedTuple):
    """One way to make runs of outputs along an axis. Its costs are in instructions."""

    template: str  # with a place for the lanes
    run: int
    span: int
    firsts: Array  # for each tile and run, where its span starts in the box
    setup: int
    work: int  # for one lane of one run
    most_lanes: int
    detail: Callable[[], int | Bits | bytes]  # a number, or a table


class Stage(NamedTuple):
    """What a sweep reads or writes."""

    extents: Ints
    pitches: Ints
    grain: int
    itemsize: int
    bytes: int  # of shared memory; 0 for the tensor itself

    @classmethod
    def of(cls, box: Box, itemsize: int, staged: bool) -> "Stage":
        if staged:
            return cls(box.extents, box.pitches, box.grain, itemsize, box.room * itemsize)
        return cls(box.extents, dense(box.sizes), box.grain, itemsize, 0)

    def cycles(self, places: Array, lanes: int) -> float:
        """For a warp to access these packs. In one, a bank serves one word, and the cache two sectors."""
        size = self.itemsize * lanes
        if not self.bytes:
            return 0.5 + len(set((places[:_WARP] * size // 32).tolist())) / 2
        width = min(max(size, 4), 16)
        words, banks = (places * size // width).tolist(), 128 // width
        turns = [[word % banks for word in set(words[k : k + banks])] for k in range(0, len(words), banks)]
        return sum(max(map(turn.count, turn)) for turn in turns) / len(turns) * max(size / 4, 1)


class Digit(NamedTuple):
    """One of the axes that a sweep leaves alone, with its pitches before and after."""

    length: int
    source: int
    target: int


class Sweep(NamedTuple):
    """See sweep.cuh."""

    axis: int
    before: Stage
    after: Stage
    reducer: Reducer
    lanes: int
    digits: list[Digit]
    runs: int
    lines: int
    groups: int
    abreast: int

    @property
    def steps(self) -> tuple[int, int]:
        return self.before.pitches[self.axis] // self.lanes, self.after.pitches[self.axis] // self.lanes

    def fields(self, room: int, detail: int | Bits) -> list[Field]:
        inputs, firsts = self.before.extents[self.axis], self.reducer.firsts
        lead, trail = max(-int(firsts.min()), 0), max(int(firsts.max()) + self.reducer.span - inputs, 0)
        abreast, runs, _ = radices([self.abreast, self.runs, self.groups // self.abreast])
        fields: list[Field] = [self.axis, inputs, self.after.extents[self.axis], lead, trail, *self.steps, room]
        fields += [self.lines, self.groups, *abreast, *runs]
        digits = self.digits + [Digit(1, 0, 0)] * (4 - len(self.digits))
        for radix, digit in zip(radices([digit.length for digit in digits]), digits, strict=True):
            fields += [*radix, digit.source, digit.target]
        return [*fields, detail]

    def access_cycles(self) -> tuple[float, float]:
        """Of a load and of a store, in the first warps."""
        rest, beside = np.divmod(np.arange(min(self.groups * self.runs, 2 * _WARP)), self.abreast)
        group, run = np.divmod(rest, self.runs)
        line = group * self.abreast + beside
        source, target = self.reducer.firsts[0][run] * self.steps[0], run * self.reducer.run * self.steps[1]
        for digit in self.digits:
            line, i = np.divmod(line, digit.length)
            source, target = source + i * digit.source, target + i * digit.target
        return self.before.cycles(source, self.lanes), self.after.cycles(target, self.lanes)

    def cost(self, block: int, load: float = 1, store: float = 1) -> float:
        """Roughly the cycles of a multiprocessor, which issues four instructions in one. Idle warps count a little."""
        reducer, items = self.reducer, self.groups * self.runs
        instructions = reducer.span + reducer.run + reducer.work * self.lanes + 6 * len(self.digits)
        line = instructions / 4 + 0.7 * (reducer.span * load + reducer.run * store)
        warps = 0.75 * ceil_div(items, _WARP) + 0.25 * ceil_div(items, block) * block / _WARP
        return warps * (reducer.setup / 4 + ceil_div(self.lines, self.groups) * line)


class Chain(NamedTuple):
    """The sweeps of one kernel: their axes, the bytes of what they leave, and whether each tensor is staged."""

    axes: Ints
    between: int
    last: int
    loads: bool = True
    stores: bool = True

    def stages(self, tiling: Tiling) -> list[Stage]:
        found = [Stage.of(tiling.source, tiling.itemsize, self.loads)]
        for axis in self.axes[:-1]:
            extents = [tiling.cuts[a].extent if a == axis else n for a, n in enumerate(found[-1].extents)]
            size = ceil_div(prod(extents) * self.between, 16) * 16
            found.append(Stage(extents, dense(extents), 16, self.between, size))
        return [*found, Stage.of(tiling.result, self.last, self.stores)]

    def room(self, tiling: Tiling) -> int:
        """In bytes, of which each output along an axis counts as one at least, so that their numbers stay small."""
        return max(sum(_rooms(self.stages(tiling))), *(cut.extent for cut in tiling.cuts))


class Planned(NamedTuple):
    reducers: list[str]
    fields: list[Field]  # a SweptGeometry
    table: bytes
    shared: int


def planned(chain: Chain, tiling: Tiling, reducers: Callable[[int, Cut], Sequence[Reducer]], block: int) -> Planned:
    stages = chain.stages(tiling)
    even, odd = _rooms(stages)
    ends = zip(chain.axes, pairwise(stages), strict=True)
    sweeps = [_cheapest(axis, *pair, reducers(axis, tiling.cuts[axis]), block) for axis, pair in ends]
    fields, table = [*tiling.fields(), *tiling.source.fields(), *tiling.result.fields()], b""
    for sweep, room in zip(sweeps, (even, 0, even), strict=False):
        detail = sweep.reducer.detail()
        fields += sweep.fields(room, len(table) if isinstance(detail, bytes) else detail)
        table += detail if isinstance(detail, bytes) else b""
    return Planned([sweep.reducer.template.format(lanes=sweep.lanes) for sweep in sweeps], fields, table, even + odd)


def slides(window: Window, cut: Cut) -> Iterator[tuple[int, int, Array, int]]:
    """Each length of run that slide.cuh may take, with its span, where the spans start, and its joins."""
    for run in range(1, min(cut.extent, 15) + 1):
        span, groups = (run - 1) * window.step + window.taps, ceil_div(run, window.over_an_input)
        firsts = window.first_input(cut.starts[:, None] + np.arange(0, cut.extent, run)) - cut.sources[:, None]
        if span <= 32:
            yield run, span, firsts, groups * (window.taps - 1) + (run - groups) * (window.step + 1)


def _rooms(stages: Sequence[Stage]) -> tuple[int, int]:
    """The stages take turns in two."""
    return max(stage.bytes for stage in stages[::2]), max(stage.bytes for stage in stages[1::2])


def _cheapest(axis: int, before: Stage, after: Stage, reducers: Sequence[Reducer], block: int) -> Sweep:
    options = sorted(_options(axis, before, after, reducers, block), key=lambda sweep: sweep.cost(block))
    least, best = inf, options[0]
    for sweep in options:
        if sweep.cost(block) >= least:  # it would lose even with no bank conflicts, and so would the rest
            break
        if (cost := sweep.cost(block, *sweep.access_cycles())) < least:
            least, best = cost, sweep
    return best


def _options(axis: int, before: Stage, after: Stage, reducers: Sequence[Reducer], block: int) -> Iterator[Sweep]:
    outer = _digits(axis, before, after)
    inner = outer.pop(0).length if outer and outer[0][1:] == (1, 1) else 1
    pitches = [before.pitches[axis], after.pitches[axis], *(pitch for digit in outer for pitch in digit[1:])]
    for lanes in (n for n in (1, 2, 4, 8) if gcd(inner, before.grain, after.grain, *pitches) % n == 0):
        digits = [Digit(inner // lanes, 1, 1)] * (inner > lanes)
        digits += [Digit(length, source // lanes, target // lanes) for length, source, target in outer]
        lines, adjacent = prod(digit.length for digit in digits), prod(after.extents[:axis]) // lanes
        for reducer in (each for each in reducers if lanes <= each.most_lanes):
            runs = ceil_div(after.extents[axis], reducer.run)
            fill = max(block // runs, 1)
            counts = {fill, 2 * block // runs, lines, fill // adjacent * adjacent, fill // _WARP * _WARP} - {0}
            for groups in sorted({min(n, lines) for n in counts if n * runs <= MOST_ITEMS}):
                for abreast in sorted({groups, adjacent if groups % adjacent == 0 else groups}):
                    yield Sweep(axis, before, after, reducer, lanes, digits, runs, lines, groups, abreast)


def _digits(axis: int, before: Stage, after: Stage) -> list[Digit]:
    """The other axes, merged where one carries on from the last."""
    digits: list[Digit] = []
    for a, digit in enumerate(map(Digit, after.extents, before.pitches, after.pitches)):
        if a == axis or digit.length == 1:
            continue
        last = digits[-1] if digits else None
        if last and digit[1:] == (last.length * last.source, last.length * last.target):
            digits[-1] = last._replace(length=last.length * digit.length)
        else:
            digits.append(digit)
    return digits
