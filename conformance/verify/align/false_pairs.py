"""Noise can pair a value with the wrong one of the source's. A stretch then departs though no node is wrong."""

from collections.abc import Iterator, Sequence
from itertools import combinations

from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance

_FAR = 0.2  # of a value's size


def false_pairs(alignment: Alignment, departing: Sequence[str]) -> set[str]:
    """Returns the false pairs of the first sort that has any, since giving them up may clear the others."""
    sorts = _mistaken(alignment, departing), _blurred(alignment, departing), _spoiling(alignment), _too_early(alignment)
    for names in sorts:
        if found := set(names) - set(alignment.graph.outputs):
            return found
    return set()


def _mistaken(alignment: Alignment, departing: Sequence[str]) -> Iterator[str]:
    """Yields the matches that, free of earlier noise, prove far off or to be another of the source's values."""
    for name in departing:
        pair = alignment.pairs[name]
        if pair.basis == "data" and pair.measure and name in alignment.graph.values:
            nearest = alignment.matcher.nearest(alignment.graph.real(name))
            if pair.measure.error > _FAR * pair.measure.size or (nearest and nearest[1] <= pair.measure.allowed):
                yield name


def _blurred(alignment: Alignment, departing: Sequence[str]) -> Iterator[str]:
    """Yields the starts whose noise is larger than what the source's step before or after them changes."""
    pairs, source, origin_of = alignment.pairs, alignment.source, alignment.origin_of
    for name in departing:
        inside = alignment.source_steps(name)[:-1]
        for start in (each for each in alignment.measure_of(name).starts if pairs[each].basis == "data"):
            own = pairs[start].view.name
            before = source.producers[own].inputs if own in source.producers else ()
            near = source.activations.intersection(before) | {step.outputs[0] for step in inside if own in step.inputs}
            copies = [pair for each, pair in pairs.items() if origin_of(each) == origin_of(start)]
            noise = max((each.measure.error for each in copies if each.measure and not each.fails), default=0)
            if any(0 < distance(source.real(each), source.real(own)) < 2 * noise for each in near):
                yield start


def _spoiling(alignment: Alignment) -> Iterator[str]:
    """Yields the matches whose stretch departs, as does the next one."""
    failing = {name: pair.measure.starts for name, pair in alignment.pairs.items() if pair.measure and pair.fails}
    for name, starts in failing.items():
        spoils = starts.isdisjoint(failing) and any(name in later for later in failing.values())
        if spoils and alignment.pairs[name].basis in ("data", "inside"):
            yield name


def _too_early(alignment: Alignment) -> Iterator[str]:
    """Yields the earlier of the nodes that stand for one step of the source, where two of them depart."""
    origin_of = alignment.origin_of
    for first, last in combinations(alignment.departing_values(), 2):
        if origin_of(first) == origin_of(last):
            steps = alignment.graph.steps_for([last])[:-1]
            before = [name for step in steps for name in step.outputs if name in alignment.pairs]
            if first in before:
                yield from (name for name in before if origin_of(name) == origin_of(last))
