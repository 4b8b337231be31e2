"""Pairs an export's values with the source's, and measures each stretch of nodes between pairs on its own.

Once a value is paired, the nodes after it are given the source's elements in its place. So rounding does not pile up
along the graph, and a fault has no consequences: what departs later has a fault of its own.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align import noise
from opconform.conformance.verify.align.matching import LEAST_ELEMENTS, Matcher, View, distance, unmasked_rms
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Graph, Step, is_real
from opconform.conformance.verify.load.inputs import Input

_MOST_GROWTH = 3  # times the error of the pair before
_FARTHEST = 0.4  # the largest relative error that is still taken for a match

# Why two values are paired. "data": their elements agree. "trial": their ops are alike, or later values match once
# this one is replaced. "inside": as by a trial, but within a stretch that has been measured already.
Basis = Literal["input", "data", "trial", "inside", "guess"]


class Measure(NamedTuple):
    """The error of one stretch, when it is run on the source's values."""

    steps: Sequence[Step]
    starts: frozenset[str]  # the paired values that it reads
    error: float  # a root mean square, as are the next two
    allowed: float
    size: float
    roundoff: float


@dataclass
class Pair:
    view: View
    basis: Basis
    measure: Measure | None = None

    @property
    def fails(self) -> bool:
        return self.measure is not None and not self.measure.error <= self.measure.allowed


class Alignment:
    def __init__(self, source: Graph, export: Export, inputs: Sequence[Input]) -> None:
        self.source, self.export, self.graph = source, export, export.graph
        self.matcher = Matcher(source)
        self.pairs: dict[str, Pair] = {}
        self.given: dict[str, Array] = {}  # what the readers of each paired value get
        self.origins: Counter[str] = Counter()  # how many pairs each of the source's values is in
        self.failed: dict[Step, str] = {}
        self._fresh: set[Step] = set()  # those that have run since values were last matched
        self.refuted: dict[tuple[str, str], Basis] = {}  # pairs that were given up, and why they had been made
        declared = {each.name: each.dtype for each in export.declared}
        for name, each in zip(source.inputs, inputs, strict=True):
            if each.name:
                self.graph.values[each.name] = np.zeros((), declared[each.name])
                self.pair(each.name, View(name, each.order, each.array.transpose(each.order).shape), "input")
        self.graph.values |= self.given
        self.inputs = dict(self.given)
        self._compute(self.graph.outputs)
        # These are the outputs before any value but the inputs is replaced by the source's.
        self.own_outputs = {name: self.graph.real(name) for name in self.graph.outputs if name in self.graph.values}

    def match(self) -> bool:
        """Pairs the new values that match one of the source's, and says whether there were any."""
        matches = self.matches(self.graph.on_activations(sorted(self._fresh, key=self.graph.order.__getitem__)))
        for name, view in matches.items():
            self.pair(name, view, "data")
        self._fresh.clear()
        return bool(matches)

    def unpaired_steps(self) -> list[Step]:
        """Returns the steps between the last pairs and the outputs."""
        unpaired = [name for name in self.graph.outputs if name not in self.pairs]
        return self.graph.on_activations(self.graph.steps_for(unpaired, self.pairs))

    def departing_values(self) -> list[str]:
        """Returns the value at the end of each stretch that departs, in the order of the graph."""
        names = [name for name, pair in self.pairs.items() if pair.fails]
        return sorted(names, key=lambda name: self.graph.order[self.graph.producers[name]])

    def origin_of(self, name: str) -> str:
        """Returns the first of the source's values that has the elements of a paired one."""
        return self.matcher.origin(self.pairs[name].view.name)

    def expected(self, name: str) -> Array:
        """Returns the source's elements for a paired value, within the range that the export can hold."""
        array, grid = self.pairs[name].view.of(self.source), self.graph.grids.get(name)
        return np.clip(array, *grid.ends) if grid else array

    def measure_of(self, name: str) -> Measure:
        measure = self.pairs[name].measure
        assert measure is not None
        return measure

    def layer_of(self, name: str) -> Step | None:
        """Returns the source's step that gives a value, if the value is paired."""
        return self.source.producers.get(self.pairs[name].view.name) if name in self.pairs else None

    def source_steps(self, name: str) -> list[Step]:
        """Returns the source's side of the stretch that ends in a value."""
        if self.origin_of(name) in map(self.origin_of, self.measure_of(name).starts):
            return []
        return self.source_steps_to(self.pairs[name].view.name)

    def source_constant_steps(self, name: str) -> list[Step]:
        """Returns the steps that work out the constants of the source's side of a stretch."""
        read = [each for step in self.source_steps(name) for each in self.source.constants(step)]
        return self.source.on_constants(self.source.steps_for(read, self.source.activations))

    def source_steps_to(self, name: str) -> list[Step]:
        """Returns the steps that lead to one of the source's values from the paired ones before it."""
        return self.source.on_activations(self.source.steps_for([name], PairedSourceValues(self, name)))

    def pair(self, name: str, view: View, basis: Basis) -> None:
        self.given[name] = self.stored(name, view)
        self.origins[self.matcher.origin(view.name)] += 1
        self.pairs[name] = Pair(view, basis)

    def stored(self, name: str, view: View, real: Array | None = None) -> Array:
        own, theirs = self.graph.values.get(name), self.source.values[view.name]
        dtype, grid = (theirs if own is None else own).dtype, self.graph.grids.get(name)
        if not is_real(theirs) and view.name not in self.source.grids:
            return theirs.transpose(view.order).reshape(view.shape).astype(dtype)
        real = view.of(self.source) if real is None else real
        with np.errstate(over="ignore"):
            return grid.stored(real) if grid and dtype.kind in "iu" else real.astype(dtype, order="C", copy=False)

    def _compute(self, targets: Sequence[str]) -> None:
        steps = self.graph.steps_for(targets, self.given)
        for step in self.graph.on_activations(steps):
            self.failed.pop(step, None)
            for name in step.outputs:
                self.graph.values.pop(name, None)
        values, failed = self.export.record(steps, self.given)
        self.graph.values |= values
        self.failed |= failed
        self._fresh.update(steps)

    def matches(self, steps: Sequence[Step], graph: Graph | None = None) -> dict[str, View]:
        """Returns the values that are as near to one of the source's as the error of their inputs explains."""
        graph = graph or self.graph
        nearest = {name: found for step in steps for name in step.outputs if (found := self._nearest(graph, name))}
        origin, best = self.matcher.origin, dict[str, float]()
        for name, (view, drift) in nearest.items():
            if graph.producers[name].kind != "copy":
                best[origin(view.name)] = min(best.get(origin(view.name), drift), drift)
        matches, inherited, roundoffs = {}, dict[str, float](), dict[str, float]()
        for step in steps:
            before = max((inherited.get(name, 0) for name in step.inputs), default=0)
            weights = graph.steps_for([name for name in step.inputs if name not in graph.activations], self.given)
            own = noise.roundoff_of(graph, [*step.inputs, *step.outputs, *(n for each in weights for n in each.inputs)])
            roundoff = max([own, *(roundoffs.get(name, 0) for name in step.inputs)])
            for name in step.outputs:
                inherited[name], roundoffs[name] = (0, 0) if name in self.pairs else (before, roundoff)
                if name in nearest:
                    view, drift = nearest[name]
                    nearer = 0 if self.origins[origin(view.name)] else best.get(origin(view.name), drift)
                    mutual = step.kind == "copy" or drift <= max(nearer, 2 * roundoff) or name in graph.outputs
                    roundoff = max(roundoff, noise.roundoff_of(self.source, [view.name]))
                    if mutual and drift <= min(noise.margin(roundoff) * roundoff + _MOST_GROWTH * before, _FARTHEST):
                        matches[name], inherited[name], roundoffs[name] = view, drift, 0
        return matches

    def _nearest(self, graph: Graph, name: str) -> tuple[View, float] | None:
        array, is_output = graph.values.get(name), name in graph.outputs
        if array is None or name in self.pairs:
            return None
        if not is_output and (array.size < LEAST_ELEMENTS or not graph.holds_reals(name)):
            return None
        real = graph.real(name)
        found = self.matcher.nearest(real, self.outputs_for(name) if is_output else None)
        if not found or (name, found[0].name) in self.refuted or not ((size := unmasked_rms(real)) or is_output):
            return None
        if grid := graph.grids.get(name):
            return found[0], distance(real, np.clip(found[0].of(self.source), *grid.ends)) / (size or 1)
        return found[0], found[1] / (size or 1)

    def outputs_for(self, name: str) -> list[str]:
        """Returns the source's outputs, starting with the one in the same place as this output."""
        place, outputs = list(self.graph.outputs).index(name), self.source.outputs
        return list(dict.fromkeys([*outputs[place : place + 1], *outputs]))

    def measure(self) -> list[str]:
        """Measures each stretch that is new or has new starts. Returns the ends of those that depart."""
        stale = {}
        for name, pair in self.pairs.items():
            if pair.basis != "input":
                steps, starts = self.stretch(name)
                if pair.measure is None or pair.measure.starts != starts:
                    stale[name] = steps, starts
        self._compute([*stale, *(name for name in self.graph.outputs if name not in self.pairs)])
        for name, (steps, starts) in stale.items():
            self.pairs[name].measure = self._measured(name, steps, starts)
        self._allow_for_conditioning([name for name in stale if self.pairs[name].fails])
        return [name for name in stale if self.pairs[name].fails]

    def give_up(self, name: str) -> None:
        pair = self.pairs.pop(name)
        self.refuted[name, pair.view.name] = pair.basis
        self.origins[self.matcher.origin(pair.view.name)] -= 1
        del self.given[name]

    def stretch(self, name: str) -> tuple[list[Step], frozenset[str]]:
        steps = self.graph.steps_for([name], self.pairs)
        return steps, frozenset(
            each for step in self.graph.on_activations(steps) for each in step.inputs if each in self.pairs
        )

    def _measured(self, name: str, steps: Sequence[Step], starts: frozenset[str]) -> Measure:
        expected, graph = self.expected(name), self.graph
        error = distance(graph.real(name), expected) if name in graph.values else np.inf
        touched = [each for step in steps for each in (*step.inputs, *step.outputs)]
        roundoff = max(noise.roundoff_of(graph, touched), noise.roundoff_of(self.source, [self.pairs[name].view.name]))
        size = unmasked_rms(expected)
        step = grid.scale / 12**0.5 if (grid := graph.grids.get(name)) else 0
        floor = noise.least_size(steps) if roundoff < noise.BYTE else 0
        allowed = noise.margin(roundoff) * max(roundoff * max(size, floor), step)
        return Measure(steps, starts, error, allowed, size, roundoff)

    def _allow_for_conditioning(self, names: Sequence[str]) -> None:
        """Allows more to a stretch that magnifies the rounding of its inputs, as measured by shaking those."""
        measures = {name: each for name in names if (each := self.pairs[name].measure) and np.isfinite(each.error)}
        finest_first = sorted(measures.values(), key=lambda each: each.roundoff)
        roundoffs = {start: each.roundoff for each in finest_first for start in each.starts}
        given, random = dict(self.given), np.random.default_rng(0)
        for start in sorted(roundoffs):
            view, grid = self.pairs[start].view, self.graph.grids.get(start)
            # What its range has clipped off cannot be put back, but taking it off once more has as large an effect.
            real = 2 * self.expected(start) - view.of(self.source) if grid else view.of(self.source)
            shaken = noise.shaken(real, roundoffs[start], grid.scale if grid else 0, random)
            given[start] = self.stored(start, view, shaken)
        values, _ = self.export.record(self.graph.steps_for(measures, given), given)
        other = self.graph.with_values(self.graph.values | values)
        for name, each in measures.items():
            moved = distance(other.real(name), self.graph.real(name))
            extra = noise.margin(each.roundoff) * moved if np.isfinite(moved) else 0
            self.pairs[name].measure = each._replace(allowed=each.allowed + extra)


class PairedSourceValues:
    """Holds the source's values that some value of the export stands for, except the copies of `but`."""

    def __init__(self, alignment: Alignment, but: str = "") -> None:
        self._origin, self._origins, self._but = alignment.matcher.origin, alignment.origins, but

    def __contains__(self, name: object) -> bool:
        return (own := self._origin(str(name))) != self._origin(self._but) and self._origins[own] > 0
