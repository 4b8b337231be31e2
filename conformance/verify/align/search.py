"""Finds the source's counterpart of a value that is wrong, and so matches none by its elements."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment, Paired
from opconform.conformance.verify.align.false_pairs import false_pairs
from opconform.conformance.verify.align.matching import View, layouts, rms
from opconform.conformance.verify.align.weights import look_alike
from opconform.conformance.verify.load.calls import geometry
from opconform.conformance.verify.load.exported import Exported
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, count_weighted, is_real
from opconform.conformance.verify.load.inputs import Input
from opconform.oracle.registry import family_of

MOST_FAULTS = 8
_MOST_ROUNDS = 200
_MOST_FUSED = 6  # steps of the source in one node, with the reshapes among them
_MOST_LOST, _MOST_CANDIDATES, _MOST_TRIALS, _TRIAL_STEPS = 24, 10, 80, 60  # of the search for one fault


def aligned(source: Graph, export: Exported, inputs: Sequence[Input]) -> Alignment:
    alignment = Alignment(source, export, inputs)
    search = _Search(alignment)
    for _ in range(_MOST_ROUNDS):
        if not (alignment.match() or search.pairs_one()):
            break
        while false := false_pairs(alignment, alignment.measure()):
            for name in false:
                alignment.give_up(name)
    return alignment


class _Search:
    def __init__(self, alignment: Alignment) -> None:
        self.alignment, self.graph, self.source = alignment, alignment.graph, alignment.source
        self.pairs, self.paired, self.origin = alignment.pairs, Paired(alignment), alignment.matcher.origin
        self._looked_into: set[tuple[str, frozenset[str]]] = set()

    def pairs_one(self) -> bool:
        alignment = self.alignment
        return len(alignment.faulty()) < MOST_FAULTS and (self._locate(alignment.lost()) or self._look_inside())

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
                self.alignment.pair(name, view, "trial")
                return True
        guesses = self._guesses(options) or [each for each in options if each[0].outputs[0] in self.graph.outputs]
        for step, view in guesses[:1]:
            self.alignment.pair(step.outputs[0], view, "guess")
        return bool(guesses)

    def _look_inside(self) -> bool:
        """The later nodes of a long stretch may damp a fault, even so much that the stretch passes."""
        for name, pair in self.pairs.items():
            if not pair.measure or (name, pair.measure.starts) in self._looked_into:
                continue
            inside = self.graph.active(pair.measure.steps)[:-1]
            sides = inside, inside and self.alignment.source_steps(name)[:-1]
            if all(sum(1 + bool(step.call) for step in steps if step.kind != "copy") > 1 for steps in sides):
                for step, view in self._options(inside)[:_MOST_LOST]:
                    if self._are_alike(step, view) or self._helps(step.outputs[0], view, inside):
                        self.alignment.pair(step.outputs[0], view, "inside")
                        return True
            self._looked_into.add((name, pair.measure.starts))
        return False

    def _options(self, steps: Sequence[Step]) -> list[tuple[Step, View]]:
        first = [step for step in steps if step.outputs[0] in self.graph.values or step in self.alignment.failed][
            :_MOST_LOST
        ]
        options = ((step, view) for step in first for view in self._counterparts(step))
        # A pair that its elements did not bear out may still be made by a trial.
        refuted = {pair for pair, basis in self.alignment.refuted.items() if basis != "data"}
        open_ = [(step, view) for step, view in options if (step.outputs[0], view.name) not in refuted]
        ranks = {each: self._unlikeness(*each) for each in open_}
        return sorted(open_, key=lambda each: (ranks[each][0], self.graph.order[each[0]], ranks[each][1]))

    def _unlikeness(self, step: Step, view: View) -> tuple[bool, bool]:
        """Elements that are all wrong are no nearer to the right counterpart than to any other, so the graphs decide.

        It is unlikely if the source's side ignores a start, or has no path with as many weights as one of ours.
        Next counts whether it has as many in all.
        """
        origin, (steps, starts) = self.origin, self.alignment.stretch(step.outputs[0])
        ours = self.graph.active(steps)
        theirs = [] if view.name in self.paired else self.alignment.source_steps_to(view.name)
        read = {origin(name) for each in theirs for name in each.inputs} | {origin(view.name)}
        ignores = any(self.alignment.origin_of(name) not in read for name in starts)
        unlikely = ignores or self.graph.depths(ours).isdisjoint(self.source.depths(theirs))
        return unlikely, count_weighted(ours) != count_weighted(theirs)

    def _guesses(self, options: Sequence[tuple[Step, View]]) -> list[tuple[Step, View]]:
        """With two faults side by side, no trial helps. Then a step is taken for one of its kind."""
        return [
            (step, view)
            for step, view in options
            if step.kind in WEIGHTED
            and any(
                each.kind == step.kind and self.source.weight_count(each) == self.graph.weight_count(step)
                for each in self.source.steps_for([view.name], self.paired)
            )
        ]

    def _counterparts(self, step: Step) -> list[View]:
        """The source's values that come soon after what the step is computed from, the nearest in elements first."""
        name = step.outputs[0]
        starts = sorted(self.alignment.stretch(name)[1])
        taken = {self.pairs[each].view.name for each in self.graph.outputs if each in self.pairs}
        free = (
            [each for each in self.alignment.outputs_for(name) if each not in taken]
            if name in self.graph.outputs
            else []
        )
        names = free if name in self.graph.outputs else list(dict.fromkeys(self._following(starts)))
        if step.kind in WEIGHTED and not free:  # it is not an extra step, but may be wired wrongly
            names = [each for each in dict.fromkeys([*names, *self._frontier()]) if each not in self.paired]
            names = list(self._after_its_weights(step)) or names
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
            if (
                got is not None
                and (nearest := self.alignment.matcher.nearest(got, [each]))
                and got.shape in _arrangements(array)
            ):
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

    def _after_its_weights(self, step: Step) -> Iterator[str]:
        """The results of the source's steps that have this one's weights, and of what may be fused with them."""
        if not (ours := self.graph.weights(step)):
            return
        for other in self.source.active(self.source.steps):
            theirs = other.kind == step.kind and other.outputs[0] not in self.paired and self.source.weights(other)
            if theirs and look_alike(self.graph.values[ours], self.source.values[theirs]):
                yield from islice(self._up_to_the_next_weights(other), _MOST_FUSED)

    def _up_to_the_next_weights(self, step: Step | None) -> Iterator[str]:
        """The unpaired values along one path of the source."""
        while step and is_real(self.source.values.get(name := step.outputs[0])) and name not in self.paired:
            yield name
            step = next((each for each in self.source.consumers.get(name, ()) if each.kind not in WEIGHTED), None)

    def _following(self, starts: Sequence[str]) -> Iterator[str]:
        """The starts' own values, and the unpaired ones that the source computes next from those."""
        paired, source = self.paired, self.source
        waiting = list(dict.fromkeys(self.alignment.origin_of(each) for each in starts))
        own, count = set(waiting), 0
        for name in waiting:
            if is_real(source.values.get(name)):
                yield name
                count += self.origin(name) == name
            if count > _MOST_CANDIDATES + len(own):
                return
            for step in source.active(source.consumers.get(name, ())):
                fresh = [each for each in step.outputs[:1] if each not in waiting]
                waiting += [each for each in fresh if self.origin(each) in own or each not in paired]

    def _frontier(self) -> Iterator[str]:
        """The first values of the source that are not paired, each with the next one."""
        source, paired = self.source, self.paired
        lost = source.active(source.steps_for([name for name in source.outputs if name not in paired], paired))
        first = [step for step in lost if all(name in paired for name in step.inputs if name in source.activations)]
        for step in first[:_MOST_CANDIDATES]:
            near = [step, *source.consumers.get(step.outputs[0], ())[:1]]
            yield from (each.outputs[0] for each in near if is_real(source.values.get(each.outputs[0])))

    def _are_alike(self, step: Step, view: View) -> bool:
        """Whether both are spatial ops of one sort, on the same input."""
        theirs = self.source.producers.get(view.name)
        if not (step.call and theirs and theirs.call and step.inputs[0] in self.pairs) or view.name in self.paired:
            return False
        cases = (
            geometry(self.graph, step, self.graph.values | self.alignment.given),
            geometry(self.source, theirs, self.source.values),
        )
        same_input = self.alignment.origin_of(step.inputs[0]) == self.origin(theirs.inputs[0])
        return bool(same_input and cases[0] and cases[1] and family_of(cases[0].op) == family_of(cases[1].op))

    def _helps(self, name: str, view: View, lost: Sequence[Step]) -> bool:
        """Whether some later value matches, once this one is replaced."""
        reached, later = {name}, list[Step]()
        for step in lost:
            if not reached.isdisjoint(step.inputs) and len(later) < _TRIAL_STEPS:
                reached.update(step.outputs)
                later.append(step)
        given = self.alignment.given | {name: self.alignment.stored(name, view)}
        needed = {each for step in later for each in step.inputs if each in self.graph.activations} - reached
        given = {each: self.graph.values[each] for each in needed if each in self.graph.values} | given
        values = self.alignment.export.record(self.graph.steps_for(reached - {name}, given), given)[0]
        other = self.alignment.beside(values)
        other.values = {key: each for key, each in other.values.items() if key not in reached or key in values}
        origin, paired = self.origin(view.name), self.paired
        return any(
            each in self.graph.outputs or (self.origin(found.name) != origin and found.name not in paired)
            for each, found in self.alignment.matches(later, other).items()
        )


def _arrangements(array: Array) -> list[tuple[int, ...]]:
    return [array.transpose(order).shape for order in layouts(array.ndim)]


def _order_for(array: Array, got: Array, nearest: View, orders: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """The layout of what came before, if it gives the right shape. Elements that are wrong say little of it."""
    fitting = [order for order in (*orders, nearest.order, *layouts(array.ndim)) if len(order) == array.ndim]
    return next(order for order in fitting if array.transpose(order).shape == got.shape)
