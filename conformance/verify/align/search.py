"""Finds the source's counterpart of a value that is wrong, and so matches none by its elements."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.align.alignment import Alignment, PairedSourceValues
from opconform.conformance.verify.align.false_pairs import false_pairs
from opconform.conformance.verify.align.matching import View, layouts, unmasked_rms
from opconform.conformance.verify.align.originals import weights_look_alike
from opconform.conformance.verify.load.calls import call_without_values
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import WEIGHTED, Graph, Step, count_weighted, is_real
from opconform.conformance.verify.load.inputs import Input
from opconform.oracle import Shape
from opconform.oracle.registry import family_of

MOST_FAULTS = 8
_MOST_ROUNDS = 200
_UNRELATED = 0.8  # From this relative distance on, one value is no likelier a counterpart than another.
_MOST_FUSED = 6  # steps of the source in one node, with the reshapes among them
_MOST_LOST, _MOST_CANDIDATES, _MOST_TRIALS, _TRIAL_STEPS = 24, 10, 80, 60  # of the search for one fault


def align(source: Graph, export: Export, inputs: Sequence[Input]) -> Alignment:
    alignment = Alignment(source, export, inputs)
    search = _Search(alignment)
    for _ in range(_MOST_ROUNDS):
        if not (alignment.match() or search.pair_another()):
            break
        while false := false_pairs(alignment, alignment.measure()):
            for name in false:
                alignment.give_up(name)
    return alignment


class _Search:
    def __init__(self, alignment: Alignment) -> None:
        self.alignment, self.graph, self.source = alignment, alignment.graph, alignment.source
        self.pairs, self.paired, self.origin = alignment.pairs, PairedSourceValues(alignment), alignment.matcher.origin
        self._looked_into: set[tuple[str, frozenset[str]]] = set()

    def pair_another(self) -> bool:
        alignment = self.alignment
        return len(alignment.departing_values()) < MOST_FAULTS and (
            self._pair_an_unmatched_value(alignment.unpaired_steps()) or self._look_inside()
        )

    def _pair_an_unmatched_value(self, lost: Sequence[Step]) -> bool:
        candidates = self._candidates(lost)
        for step, view in islice(candidates, _MOST_TRIALS):
            name = step.outputs[0]
            if name in self.graph.outputs:
                confirmed = step is candidates[0][0] or len(dict(self._guesses(candidates))) < 2
            else:
                confirmed = self._are_the_same_spatial_op(step, view) or self._makes_later_values_match(
                    name, view, lost
                )
            if confirmed:
                self.alignment.pair(name, view, "trial")
                return True
        guesses = self._guesses(candidates) or [each for each in candidates if each[0].outputs[0] in self.graph.outputs]
        for step, view in guesses[:1]:
            self.alignment.pair(step.outputs[0], view, "guess")
        return bool(guesses)

    def _look_inside(self) -> bool:
        """Pairs a value inside a long stretch, whose later nodes may damp a fault so much that it passes."""
        for name, pair in self.pairs.items():
            if not pair.measure or (name, pair.measure.starts) in self._looked_into:
                continue
            inside = self.graph.on_activations(pair.measure.steps)[:-1]
            sides = inside, inside and self.alignment.source_steps(name)[:-1]
            if all(sum(1 + step.is_spatial for step in steps if step.kind != "copy") > 1 for steps in sides):
                for step, view in self._candidates(inside)[:_MOST_LOST]:
                    if self._are_the_same_spatial_op(step, view) or self._makes_later_values_match(
                        step.outputs[0], view, inside
                    ):
                        self.alignment.pair(step.outputs[0], view, "inside")
                        return True
            self._looked_into.add((name, pair.measure.starts))
        return False

    def _candidates(self, steps: Sequence[Step]) -> list[tuple[Step, View]]:
        """Returns the pairs that might be made of the first of the steps, the likeliest first."""
        ran = [step for step in steps if step.outputs[0] in self.graph.values or step in self.alignment.failed]
        # A pair that its elements did not bear out may still be made by a trial.
        refuted = {pair for pair, basis in self.alignment.refuted.items() if basis != "data"}
        pairs = [(step, view) for step in ran[:_MOST_LOST] for view in self._counterparts(step)]
        return sorted(
            ((step, view) for step, view in pairs if (step.outputs[0], view.name) not in refuted), key=self._rank
        )

    def _rank(self, candidate: tuple[Step, View]) -> tuple[bool, int, bool]:
        """Ranks by the two graphs, since elements that are all wrong are no nearer to one counterpart than another.

        A pair is unlikely if the source's side ignores a start, or has no path with as many weights as one of ours.
        """
        (step, view), origin = candidate, self.origin
        steps, starts = self.alignment.stretch(step.outputs[0])
        ours = self.graph.on_activations(steps)
        theirs = [] if view.name in self.paired else self.alignment.source_steps_to(view.name)
        read = {origin(name) for each in theirs for name in each.inputs} | {origin(view.name)}
        ignores = any(self.alignment.origin_of(name) not in read for name in starts)
        unlikely = ignores or self.graph.depths(ours).isdisjoint(self.source.depths(theirs))
        return unlikely, self.graph.order[step], count_weighted(ours) != count_weighted(theirs)

    def _guesses(self, candidates: Sequence[tuple[Step, View]]) -> list[tuple[Step, View]]:
        """Returns the candidates with as many weights, for when two faults lie side by side and no trial helps."""

        def has_as_many_weights(step: Step, view: View) -> bool:
            theirs = [each for each in self.source.steps_for([view.name], self.paired) if each.kind == step.kind]
            return self.graph.weight_count(step) in map(self.source.weight_count, theirs)

        return [(step, view) for step, view in candidates if step.kind in WEIGHTED and has_as_many_weights(step, view)]

    def _counterparts(self, step: Step) -> list[View]:
        """Returns the source's values that come soon after the step's inputs, the nearest in elements first."""
        graph, name = self.graph, step.outputs[0]
        is_output, got = name in graph.outputs, graph.real(name) if name in graph.values else None
        if not is_output and got is not None and not graph.holds_reals(name):
            return []
        starts = sorted(self.alignment.stretch(name)[1])
        taken = {self.pairs[each].view.name for each in graph.outputs if each in self.pairs}
        free = [each for each in self.alignment.outputs_for(name) if each not in taken] if is_output else []
        names = free if is_output else list(dict.fromkeys(self._following(starts)))
        if step.kind in WEIGHTED and not free:  # It is not an extra step, but it may be wired wrongly.
            names = [each for each in dict.fromkeys([*names, *self._frontier()]) if each not in self.paired]
            names = list(self._after_its_weights(step)) or names
        orders, ranks = [self.pairs[each].view.order for each in starts], dict[View, float]()
        for each in names:
            array = self.source.values[each]
            nearest = None if got is None else self.alignment.matcher.nearest(got, [each])
            if got is not None and nearest and _layouts_giving(got.shape, array):
                order = _layouts_giving(got.shape, array, [*orders, nearest[0].order])[0]
                share = nearest[1] / (unmasked_rms(got) or 1)
                ranks[nearest[0]._replace(order=order)] = min(share, _UNRELATED) if share < np.inf else np.inf
            elif got is None or is_output or (array.ndim == got.ndim and (step.is_spatial or step.kind != "mul")):
                order = next((order for order in orders if len(order) == array.ndim), layouts(array.ndim)[0])
                ranks[View(each, order, array.transpose(order).shape)] = np.inf
        return sorted(ranks, key=ranks.__getitem__)

    def _after_its_weights(self, step: Step) -> Iterator[str]:
        """Yields the results of the source's steps that have this one's weights, and of what may fuse with them."""
        if not (ours := self.graph.weights(step)):
            return
        for other in self.source.on_activations(self.source.steps):
            theirs = other.kind == step.kind and other.outputs[0] not in self.paired and self.source.weights(other)
            if theirs and weights_look_alike(self.graph.values[ours], self.source.values[theirs]):
                yield from islice(self._up_to_the_next_weights(other), _MOST_FUSED)

    def _up_to_the_next_weights(self, step: Step | None) -> Iterator[str]:
        """Yields the unpaired values along one path of the source."""
        while step and is_real(self.source.values.get(name := step.outputs[0])) and name not in self.paired:
            yield name
            step = next((each for each in self.source.consumers.get(name, ()) if each.kind not in WEIGHTED), None)

    def _following(self, starts: Sequence[str]) -> Iterator[str]:
        """Yields the starts' own values, and the unpaired ones that the source computes next from those."""
        paired, source = self.paired, self.source
        waiting = list(dict.fromkeys(self.alignment.origin_of(each) for each in starts))
        own, count = set(waiting), 0
        for name in waiting:
            if is_real(source.values.get(name)):
                yield name
                count += self.origin(name) == name
            if count > _MOST_CANDIDATES + len(own):
                return
            for step in source.on_activations(source.consumers.get(name, ())):
                fresh = [each for each in step.outputs[:1] if each not in waiting]
                waiting += [each for each in fresh if self.origin(each) in own or each not in paired]

    def _frontier(self) -> Iterator[str]:
        """Yields the first values of the source that are not paired, each with the next one."""
        source, paired = self.source, self.paired
        lost = source.on_activations(source.steps_for([name for name in source.outputs if name not in paired], paired))
        first = [step for step in lost if all(name in paired for name in step.inputs if name in source.activations)]
        for step in first[:_MOST_CANDIDATES]:
            near = [step, *source.consumers.get(step.outputs[0], ())[:1]]
            yield from (each.outputs[0] for each in near if is_real(source.values.get(each.outputs[0])))

    def _are_the_same_spatial_op(self, step: Step, view: View) -> bool:
        theirs = self.source.producers.get(view.name)
        if (
            not (step.is_spatial and theirs and theirs.is_spatial and step.inputs[0] in self.pairs)
            or view.name in self.paired
        ):
            return False
        our_call = call_without_values(self.graph, step, self.graph.values | self.alignment.given)
        their_call = call_without_values(self.source, theirs, self.source.values)
        same_input = self.alignment.origin_of(step.inputs[0]) == self.origin(theirs.inputs[0])
        return bool(same_input and our_call and their_call and family_of(our_call.op) == family_of(their_call.op))

    def _makes_later_values_match(self, name: str, view: View, lost: Sequence[Step]) -> bool:
        reached, later = {name}, list[Step]()
        for step in lost:
            if not reached.isdisjoint(step.inputs) and len(later) < _TRIAL_STEPS:
                reached.update(step.outputs)
                later.append(step)
        given = self.alignment.given | {name: self.alignment.stored(name, view)}
        needed = {each for step in later for each in step.inputs if each in self.graph.activations} - reached
        given = {each: self.graph.values[each] for each in needed if each in self.graph.values} | given
        values = self.alignment.export.record(self.graph.steps_for(reached - {name}, given), given)[0]
        unchanged = {key: each for key, each in self.graph.values.items() if key not in reached}
        other = self.graph.with_values(unchanged | values)
        origin, paired = self.origin(view.name), self.paired
        return any(
            each in self.graph.outputs or (self.origin(found.name) != origin and found.name not in paired)
            for each, found in self.alignment.matches(later, other).items()
        )


def _layouts_giving(shape: Shape, array: Array, preferred: Sequence[tuple[int, ...]] = ()) -> list[tuple[int, ...]]:
    """Returns the orders of an array's axes that give a shape, the preferred ones first."""
    orders = [order for order in (*preferred, *layouts(array.ndim)) if len(order) == array.ndim]
    return [order for order in orders if array.transpose(order).shape == shape]
