"""Pairs an export's values with the source's, and measures each stretch of nodes between pairs on its own.

Once a value is paired, the nodes after it are given the source's elements in its place. So rounding does not pile up
along the graph, and a fault has no consequences: what departs later has a fault of its own.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Literal, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.models import noise
from opconform.conformance.models.calls import geometry
from opconform.conformance.models.exported import Exported
from opconform.conformance.models.graph import WEIGHTED, Graph, Step, count_weighted, is_real
from opconform.conformance.models.inputs import Input
from opconform.conformance.models.matching import LEAST_ELEMENTS, Matcher, View, distance, layouts, rms
from opconform.oracle.registry import topic_of

MOST_FAULTS = 8
_MOST_ROUNDS = 200
_MOST_LOST, _MOST_CANDIDATES, _MOST_TRIALS, _TRIAL_STEPS = 24, 10, 80, 60  # of the search for one fault
_GROWTH, _FARTHEST = 3, 0.4  # of the error from one pair to the next, and of any that is taken for a match


# Why two values are paired: by their elements; by their ops, or a trial in which the next values matched once this one
# was replaced; likewise, but inside a stretch that has been measured; or by a guess.
Basis = Literal["input", "data", "trial", "inside", "guess"]


class Measure(NamedTuple):
    """Of one stretch, on the source's values."""

    steps: Sequence[Step]
    starts: frozenset[str]  # the paired values that it reads
    error: float  # a root mean square, as are the next two
    allowed: float
    size: float
    roundoff: float

    @property
    def fails(self) -> bool:
        return not self.error <= self.allowed


@dataclass
class Pair:
    view: View
    basis: Basis
    measure: Measure | None = None

    @property
    def fails(self) -> bool:
        return self.measure is not None and self.measure.fails


class Alignment:
    def __init__(self, source: Graph, export: Exported, inputs: Sequence[Input]) -> None:
        self.source, self.export, self.graph, self.matcher = source, export, export.graph, Matcher(source)
        self.pairs: dict[str, Pair] = {}
        self.given: dict[str, Array] = {}  # what the readers of each paired value get
        self.origins: Counter[str] = Counter()  # how many pairs each of the source's values is in
        self.failed: dict[Step, str] = {}
        self._fresh: set[Step] = set()  # those that have run since values were last matched
        self._looked_into: set[tuple[str, frozenset[str]]] = set()
        self._refuted: set[tuple[str, str]] = set()
        declared = {each.name: each.dtype for each in export.declared}
        for name, each in zip(source.inputs, inputs, strict=True):
            self.graph.values[each.name] = np.zeros((), declared[each.name])
            self._pair(each.name, View(name, each.order, each.array.transpose(each.order).shape), "input")
        self.graph.values |= self.given
        self.inputs = dict(self.given)
        self._compute(self.graph.outputs)
        self.unaided = {name: self.graph.real(name) for name in self.graph.outputs if name in self.graph.values}
        for _ in range(_MOST_ROUNDS):
            if matches := self._matches(self.graph.active(sorted(self._fresh, key=self.graph.order.__getitem__))):
                for name, view in matches.items():
                    self._pair(name, view, "data")
            elif len(self.faulty()) >= MOST_FAULTS or not (self._locate(self.lost()) or self._look_inside()):
                break
            self._fresh.clear()
            self._measure()

    def lost(self) -> list[Step]:
        """The steps between the last pairs and the outputs."""
        unpaired = [name for name in self.graph.outputs if name not in self.pairs]
        return self.graph.active(self.graph.steps_for(unpaired, self.pairs))

    def faulty(self) -> list[str]:
        """The values at the end of each stretch that departs, in the order of the graph."""
        names = [name for name, pair in self.pairs.items() if pair.fails]
        return sorted(names, key=lambda name: self.graph.order[self.graph.producers[name]])

    def right(self, name: str) -> Array:
        """The source's elements, within the range that the export can hold."""
        array, grid = self.pairs[name].view.of(self.source), self.graph.grids.get(name)
        return np.clip(array, *grid.ends) if grid else array

    def source_steps(self, name: str) -> list[Step]:
        """The source's side of a stretch."""
        origin, pair = self.matcher.origin, self.pairs[name]
        assert pair.measure is not None
        starts = {origin(self.pairs[each].view.name) for each in pair.measure.starts}
        if origin(pair.view.name) in starts:
            return []
        return self.source_steps_to(pair.view.name)

    def source_constant_steps(self, name: str) -> list[Step]:
        """Those that work out the constants of the source's side."""
        read = [each for step in self.source_steps(name) for each in self.source.constants(step)]
        return self.source.passive(self.source.steps_for(read, self.source.activations))

    def source_steps_to(self, name: str) -> list[Step]:
        """From the paired values before one of the source's."""
        return self.source.active(self.source.steps_for([name], _Paired(self, name)))

    def _pair(self, name: str, view: View, basis: Basis) -> None:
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
        for step in self.graph.active(steps):
            self.failed.pop(step, None)
            for name in step.outputs:
                self.graph.values.pop(name, None)
        values, failed = self.export.record(steps, self.given)
        self.graph.values |= values
        self.failed |= failed
        self._fresh.update(steps)

    def _matches(self, steps: Sequence[Step], graph: Graph | None = None) -> dict[str, View]:
        """The values that are no further from one of the source's than what they were computed from would explain."""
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
                    if mutual and drift <= min(noise.margin(roundoff) * roundoff + _GROWTH * before, _FARTHEST):
                        matches[name], inherited[name], roundoffs[name] = view, drift, 0
        return matches

    def _nearest(self, graph: Graph, name: str) -> tuple[View, float] | None:
        array, is_output = graph.values.get(name), name in graph.outputs
        if array is None or name in self.pairs:
            return None
        if not is_output and (array.size < LEAST_ELEMENTS or not (is_real(array) or name in graph.grids)):
            return None
        real = graph.real(name)
        found = self.matcher.nearest(real, self._outputs_for(name) if is_output else None)
        if not found or (name, found[0].name) in self._refuted or not ((size := rms(real)) or is_output):
            return None
        if grid := graph.grids.get(name):
            return found[0], distance(real, np.clip(found[0].of(self.source), *grid.ends)) / (size or 1)
        return found[0], found[1] / (size or 1)

    def _outputs_for(self, name: str) -> list[str]:
        """The source's outputs, the one in the same place first."""
        place, outputs = list(self.graph.outputs).index(name), self.source.outputs
        return list(dict.fromkeys([*outputs[place : place + 1], *outputs]))

    def _measure(self) -> None:
        """Measures each stretch that is new or has new starts. A match that spoils the next one is given up."""
        while True:
            stretches = {name: self._stretch(name) for name, pair in self.pairs.items() if pair.basis != "input"}
            stale = {
                name: each
                for name, each in stretches.items()
                if (old := self.pairs[name].measure) is None or old.starts != each[1]
            }
            self._compute([*stale, *(name for name in self.graph.outputs if name not in self.pairs)])
            for name, (steps, starts) in stale.items():
                self.pairs[name].measure = self._measured(name, steps, starts)
            self._allow_for_conditioning([name for name in stale if self.pairs[name].fails])
            false = self._spoiling() or self._too_early()
            if not false:
                return
            for name in false:
                theirs = self.pairs.pop(name).view.name
                self._refuted.add((name, theirs))
                self.origins[self.matcher.origin(theirs)] -= 1
                del self.given[name]

    def _spoiling(self) -> list[str]:
        """Matches whose stretch departs, as does the next one."""
        failing = {name: pair.measure.starts for name, pair in self.pairs.items() if pair.measure and pair.fails}
        return [
            name
            for name, starts in failing.items()
            if starts.isdisjoint(failing)
            and self.pairs[name].basis in ("data", "inside")
            and name not in self.graph.outputs
            and any(name in later for later in failing.values())
        ]

    def _too_early(self) -> list[str]:
        """One step of the source may be several nodes. If two of those stand for it and depart, only the last does."""
        origins = {name: self.matcher.origin(pair.view.name) for name, pair in self.pairs.items()}
        for first, last in combinations(self.faulty(), 2):
            if origins[first] == origins[last]:
                between = [name for step in self.graph.steps_for([last])[:-1] for name in step.outputs]
                if first in between and first not in self.graph.outputs:
                    return [name for name in between if origins.get(name) == origins[last]]
        return []

    def _stretch(self, name: str) -> tuple[list[Step], frozenset[str]]:
        steps = self.graph.steps_for([name], self.pairs)
        return steps, frozenset(each for step in self.graph.active(steps) for each in step.inputs if each in self.pairs)

    def _measured(self, name: str, steps: Sequence[Step], starts: frozenset[str]) -> Measure:
        right, graph = self.right(name), self.graph
        error = distance(graph.real(name), right) if name in graph.values else np.inf
        touched = [each for step in steps for each in (*step.inputs, *step.outputs)]
        roundoff = max(noise.roundoff_of(graph, touched), noise.roundoff_of(self.source, [self.pairs[name].view.name]))
        size = rms(right)
        step = grid.scale / 12**0.5 if (grid := graph.grids.get(name)) else 0
        floor = noise.floor_of(steps) * (roundoff < noise.BYTE)
        return Measure(
            steps, starts, error, noise.margin(roundoff) * max(roundoff * max(size, floor), step), size, roundoff
        )

    def _allow_for_conditioning(self, names: Sequence[str]) -> None:
        """Some stretches magnify the rounding of their inputs. That is measured, by shaking those."""
        measures = {name: each for name in names if (each := self.pairs[name].measure) and np.isfinite(each.error)}
        roundoffs = {
            start: each.roundoff
            for each in sorted(measures.values(), key=lambda m: m.roundoff)
            for start in each.starts
        }
        given, random = dict(self.given), np.random.default_rng(0)
        for start in sorted(roundoffs):
            view, grid = self.pairs[start].view, self.graph.grids.get(start)
            shaken = noise.shaken(view.of(self.source), roundoffs[start], grid.scale if grid else 0, random)
            given[start] = self.stored(start, view, shaken)
        other = self._beside(self.export.record(self.graph.steps_for(measures, given), given)[0])
        for name, each in measures.items():
            moved = distance(other.real(name), self.graph.real(name))
            extra = noise.margin(each.roundoff) * moved if np.isfinite(moved) else 0
            self.pairs[name].measure = each._replace(allowed=each.allowed + extra)

    def _beside(self, values: dict[str, Array]) -> Graph:
        """The export's graph, with some values from another run."""
        other = object.__new__(Graph)
        vars(other).update(vars(self.graph), values=self.graph.values | values)
        return other

    def _locate(self, lost: Sequence[Step]) -> bool:
        """Pairs one of the first values that match nothing."""
        options = self._options(lost)
        for step, view in islice(options, _MOST_TRIALS):
            name = step.outputs[0]
            if name in self.graph.outputs:
                confirmed = step is options[0][0] or len(dict(self._guesses(options))) < 2
            else:
                confirmed = self._are_alike(step, view) or self._helps(name, view, lost)
            if confirmed:
                self._pair(name, view, "trial")
                return True
        guesses = self._guesses(options) or [each for each in options if each[0].outputs[0] in self.graph.outputs]
        for step, view in guesses[:1]:
            self._pair(step.outputs[0], view, "guess")
        return bool(guesses)

    def _look_inside(self) -> bool:
        """The later nodes of a long stretch may damp a fault, even so much that the stretch passes."""
        for name, pair in self.pairs.items():
            if not pair.measure or (name, pair.measure.starts) in self._looked_into:
                continue
            inside = self.graph.active(pair.measure.steps)[:-1]
            sides = inside, inside and self.source_steps(name)[:-1]
            if all(sum(1 + bool(step.call) for step in steps if step.kind != "copy") > 1 for steps in sides):
                for step, view in self._options(inside)[:_MOST_LOST]:
                    if self._are_alike(step, view) or self._helps(step.outputs[0], view, inside):
                        self._pair(step.outputs[0], view, "inside")
                        return True
            self._looked_into.add((name, pair.measure.starts))
        return False

    def _options(self, steps: Sequence[Step]) -> list[tuple[Step, View]]:
        first = [step for step in steps if step.outputs[0] in self.graph.values or step in self.failed][:_MOST_LOST]
        options = ((step, view) for step in first for view in self._counterparts(step))
        open_ = [(step, view) for step, view in options if (step.outputs[0], view.name) not in self._refuted]
        ranks = {each: self._unlikeness(*each) for each in open_}
        return sorted(open_, key=lambda each: (ranks[each][0], self.graph.order[each[0]], ranks[each][1]))

    def _unlikeness(self, step: Step, view: View) -> tuple[bool, bool]:
        """Whether the two sides differ in how many ops with weights lie on any path, and in how many they have in all.

        Elements that are all wrong are no nearer to the right counterpart than to any other, so the ops decide.
        """
        ours = self.graph.active(self._stretch(step.outputs[0])[0])
        theirs = [] if view.name in _Paired(self) else self.source_steps_to(view.name)
        return self.graph.depths(ours).isdisjoint(self.source.depths(theirs)), count_weighted(ours) != count_weighted(
            theirs
        )

    def _guesses(self, options: Sequence[tuple[Step, View]]) -> list[tuple[Step, View]]:
        """With two faults side by side, no trial helps. Then a step is taken for one of its kind."""
        return [
            (step, view)
            for step, view in options
            if step.kind in WEIGHTED
            and any(
                each.kind == step.kind and self.source.weight_count(each) == self.graph.weight_count(step)
                for each in self.source.steps_for([view.name], _Paired(self))
            )
        ]

    def _counterparts(self, step: Step) -> list[View]:
        """The source's values that come soon after what the step is computed from, the nearest in elements first."""
        name = step.outputs[0]
        starts = sorted(self._stretch(name)[1])
        taken = {self.pairs[each].view.name for each in self.graph.outputs if each in self.pairs}
        free = [each for each in self._outputs_for(name) if each not in taken] if name in self.graph.outputs else []
        names = free if name in self.graph.outputs else list(dict.fromkeys(self._following(starts)))
        if step.kind in WEIGHTED and not free:  # it is not an extra step, but may be wired wrongly
            names = [each for each in dict.fromkeys([*names, *self._frontier()]) if each not in _Paired(self)]
        got = self.graph.real(name) if name in self.graph.values else None
        if (
            name not in self.graph.outputs
            and got is not None
            and not (is_real(self.graph.values[name]) or name in self.graph.grids)
        ):
            return []
        orders = [self.pairs[each].view.order for each in starts]
        found = []
        for each in names:
            array = self.source.values[each]
            if got is not None and (nearest := self.matcher.nearest(got, [each])) and got.shape in _arrangements(array):
                found.append(
                    (
                        nearest[1] / (rms(got) or 1),
                        nearest[0]._replace(order=_order_for(array, got, nearest[0], orders)),
                    )
                )
            elif (
                got is None
                or name in self.graph.outputs
                or (array.ndim == got.ndim and (step.call or step.kind != "mul"))
            ):
                order = next((order for order in orders if len(order) == array.ndim), layouts(array.ndim)[0])
                found.append((np.inf, View(each, order, array.transpose(order).shape)))
        return [view for _, view in sorted(found, key=lambda each: min(each[0], 0.8 + (each[0] == np.inf)))]

    def _following(self, starts: Sequence[str]) -> Iterator[str]:
        """The starts' own values, and the unpaired ones that the source computes next from those."""
        paired, source = _Paired(self), self.source
        waiting = list(dict.fromkeys(self.matcher.origin(self.pairs[each].view.name) for each in starts))
        own, count = set(waiting), 0
        for name in waiting:
            if is_real(source.values.get(name)):
                yield name
                count += self.matcher.origin(name) == name
            if count > _MOST_CANDIDATES + len(own):
                return
            for step in source.active(source.consumers.get(name, ())):
                fresh = [each for each in step.outputs[:1] if each not in waiting]
                waiting += [each for each in fresh if self.matcher.origin(each) in own or each not in paired]

    def _frontier(self) -> Iterator[str]:
        """The first values of the source that are not paired, each with the next one."""
        source, paired = self.source, _Paired(self)
        lost = source.active(source.steps_for([name for name in source.outputs if name not in paired], paired))
        first = [step for step in lost if all(name in paired for name in step.inputs if name in source.activations)]
        for step in first[:_MOST_CANDIDATES]:
            near = [step, *source.consumers.get(step.outputs[0], ())[:1]]
            yield from (each.outputs[0] for each in near if is_real(source.values.get(each.outputs[0])))

    def _are_alike(self, step: Step, view: View) -> bool:
        """Whether both are spatial ops of one sort, on the same input."""
        theirs = self.source.producers.get(view.name)
        if not (step.call and theirs and theirs.call and step.inputs[0] in self.pairs) or view.name in _Paired(self):
            return False
        origin = self.matcher.origin
        cases = (
            geometry(self.graph, step, self.graph.values | self.given),
            geometry(self.source, theirs, self.source.values),
        )
        same_input = origin(self.pairs[step.inputs[0]].view.name) == origin(theirs.inputs[0])
        return bool(same_input and cases[0] and cases[1] and topic_of(cases[0].op) == topic_of(cases[1].op))

    def _helps(self, name: str, view: View, lost: Sequence[Step]) -> bool:
        """Whether some later value matches, once this one is replaced."""
        reached, later = {name}, list[Step]()
        for step in lost:
            if not reached.isdisjoint(step.inputs) and len(later) < _TRIAL_STEPS:
                reached.update(step.outputs)
                later.append(step)
        given = self.given | {name: self.stored(name, view)}
        needed = {each for step in later for each in step.inputs if each in self.graph.activations} - reached
        given = {each: self.graph.values[each] for each in needed if each in self.graph.values} | given
        values = self.export.record(self.graph.steps_for(reached - {name}, given), given)[0]
        other = self._beside(values)
        other.values = {key: each for key, each in other.values.items() if key not in reached or key in values}
        origin, paired = self.matcher.origin(view.name), _Paired(self)
        return any(
            each in self.graph.outputs or (self.matcher.origin(found.name) != origin and found.name not in paired)
            for each, found in self._matches(later, other).items()
        )


class _Paired:
    """The source's values that some value of the export stands for."""

    def __init__(self, alignment: Alignment, but: str = "") -> None:
        self._origin, self._origins, self._but = alignment.matcher.origin, alignment.origins, but

    def __contains__(self, name: object) -> bool:
        return (own := self._origin(str(name))) != self._origin(self._but) and self._origins[own] > 0


def _arrangements(array: Array) -> list[tuple[int, ...]]:
    return [array.transpose(order).shape for order in layouts(array.ndim)]


def _order_for(array: Array, got: Array, nearest: View, orders: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """The layout of what came before, if it gives the right shape. Elements that are wrong say little of it."""
    fitting = [order for order in (*orders, nearest.order, *layouts(array.ndim)) if len(order) == array.ndim]
    return next(order for order in fitting if array.transpose(order).shape == got.shape)
