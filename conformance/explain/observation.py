"""A backend's results for one case, held up against rival rules."""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum

import numpy as np

from opconform.conformance.answers import Answers, Moves, answers
from opconform.conformance.arrays import Array
from opconform.conformance.case import Case
from opconform.conformance.explain.rules import Rule
from opconform.conformance.verdict import comparable
from opconform.oracle import Tensor


class Fit(IntEnum):
    NONE = 0
    PART = 1  # it gives every wrong element, but would have made others wrong too
    WHOLE = 2


class Observation:
    def __init__(self, case: Case, results: Mapping[str, Tensor], *, storage: bool = False, loose: bool = True) -> None:
        self.case, self.storage, self.loose = case, storage, loose
        self.results = {name: comparable(name, got) for name, got in results.items()}
        wrong = self._misses(answers(case))
        self.wrong = np.ones(sum(got.count for got in results.values()), bool) if wrong is None else wrong

    def fit(self, rule: Rule) -> Fit:
        best = Fit.NONE
        for misses in self.misses(rule):
            if not misses.any():
                return Fit.WHOLE
            if not rule.entire and not (misses & self.wrong).any():
                best = Fit.PART
        return best

    def explained_by(self, rules: Iterable[Rule]) -> bool:
        """Whether each wrong element is what one of the rules gives."""
        left = self.wrong
        for rule in rules:
            for misses in self.misses(rule):
                left = left if rule.entire and misses.any() else left & misses
                if not left.any():
                    return True
        return False

    def misses(self, rule: Rule) -> Iterator[Array]:
        """For each of the rule's predictions that has the right shape, the elements that it does not give.

        A piecemeal rule's predictions count as one, which misses an element only if they all do.
        """
        tried = map(self._misses, rule.predictions(self.case, loose=self.loose))
        each = (misses for misses in tried if misses is not None)
        if not rule.piecemeal:
            yield from each
        elif variants := list(each):
            yield np.logical_and.reduce(variants)

    def _misses(self, predicted: Answers) -> Array | None:
        if any(
            (got.dtype, got.shape) != (predicted[name].dtype, predicted[name].shape)
            for name, got in self.results.items()
        ):
            return None
        misses = {name: predicted[name].check(got, self.storage)[0] for name, got in self.results.items()}
        indices = predicted.get("indices")
        if {"output", "indices"} <= misses.keys() and isinstance(indices, Moves) and indices.free is not None:
            misses["indices"] |= indices.free & misses["output"]  # an index is open only where the rule gave the value
        return np.concatenate(list(misses.values()))
