"""A backend's results for one case, held up against fault models."""

from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from functools import cached_property

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, with_int64_indices
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models.model import FaultModel, outcome_of
from opconform.conformance.judge.answers import Exact, ExpectedResults
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import Precision, Tensor
from opconform.oracle.precision import DEFAULT_PRECISION


class Fit(IntEnum):
    NONE = 0
    PART = 1  # it gives every wrong element, but would have made others wrong too
    WHOLE = 2


class Observation:
    def __init__(
        self, case: Case, results: Mapping[str, Tensor], precision: Precision = DEFAULT_PRECISION, *, loose: bool = True
    ) -> None:
        self.case, self.precision, self.loose = case, precision, loose
        self.results = {name: with_int64_indices(case.op, name, got) for name, got in results.items()}

    @cached_property
    def right(self) -> ExpectedResults:
        return expected(self.case)

    @cached_property
    def wrong(self) -> Array:
        """Marks the wrong elements of all the results, one result after another."""
        wrong = self.misses_of(self.right)
        return np.ones(sum(got.count for got in self.results.values()), bool) if wrong is None else wrong

    @property
    def is_misshapen(self) -> bool:
        return any(got.shape != self.case.shape_of(name) for name, got in self.results.items())

    @cached_property
    def fails(self) -> bool:
        return self.is_misshapen or bool(self.wrong.any())

    def follows(self, model: FaultModel) -> bool:
        """Returns whether the results, right or wrong, are just what the model's first variant says."""
        predicted = outcome_of(model.variants[0], self.case)
        if not isinstance(predicted, dict):
            return predicted is None and not self.fails
        misses = self.misses_of(predicted)
        return misses is not None and not misses.any()

    def fit(self, rule: FaultModel) -> Fit:
        best = Fit.NONE
        for misses in self.misses(rule, as_evidence=True):
            if not misses.any():
                return Fit.WHOLE
            if not rule.entire and not (misses & self.wrong).any():
                best = Fit.PART
        return best

    def explained_by(self, rules: Iterable[FaultModel]) -> bool:
        """Whether each wrong element is what one of the rules gives."""
        left = self.wrong
        for rule in rules:
            for misses in self.misses(rule):
                left = left if rule.entire and misses.any() else left & misses
                if not left.any():
                    return True
        return False

    def misses(self, rule: FaultModel, *, as_evidence: bool = False) -> Iterator[Array]:
        """For each of the rule's predictions that has the right shape, the elements that it does not give.

        A per-element rule's predictions count as one, which misses an element only if they all do.
        """
        tried = map(self.misses_of, rule.predictions(self.case, loose=self.loose))
        if as_evidence and self.case.weighs and not (rule.vague or (rule.loose and self.loose)):
            tried = map(self._misses_if_evidence, rule.predictions(self.case, loose=False))
        each = (misses for misses in tried if misses is not None)
        if not rule.per_element:
            yield from each
        elif variants := list(each):
            yield np.logical_and.reduce(variants)

    def _misses_if_evidence(self, predicted: ExpectedResults) -> Array | None:
        """Returns None for intervals that also hold the right answers, or any answer, where the results are wrong."""
        misses = self.misses_of(predicted)
        if misses is None or not self.wrong.any() or (misses & self.wrong).any():
            return misses
        for other in self._decoys:
            refuted = other.misses_of(predicted)
            if refuted is not None and 3 * (refuted & self.wrong).sum() < self.wrong.sum():
                return None
        return misses

    @cached_property
    def _decoys(self) -> list["Observation"]:
        """The right results, and results that are all one number which every dtype can hold."""
        right = {name: as_tensor(each) for name, each in expected(self.case).items() if name in self.results}
        constant = {name: cast(from_numpy(np.full(each.shape, 96.0)), each.dtype) for name, each in right.items()}
        return [Observation(self.case, each, self.precision) for each in (right, constant)]

    def misses_of(self, predicted: ExpectedResults) -> Array | None:
        """Marks the elements that a prediction does not give. Returns None if a result has another shape or dtype."""
        if any(
            (got.dtype, got.shape) != (predicted[name].dtype, predicted[name].shape)
            for name, got in self.results.items()
        ):
            return None
        misses = {name: predicted[name].check(got, self.precision)[0] for name, got in self.results.items()}
        name = self.case.op.index_result or ""
        if name in misses and isinstance(indices := predicted[name], Exact) and indices.free is not None:
            misses[name] |= indices.free & misses[self.case.op.results[0]]  # open only where the rule gave the value
        return np.concatenate(list(misses.values()))
