"""Compares what an export gives with what the source gives, output by output."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import first_line
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.exported import Exported
from opconform.conformance.verify.load.graph import Values, is_real
from opconform.conformance.verify.load.inputs import feeds_for
from opconform.conformance.verify.load.masks import masked_elements
from opconform.conformance.verify.outputs.binding import Binding, bound_outputs, in_the_source_s_layout
from opconform.conformance.verify.outputs.error import OutputError, output_error
from opconform.conformance.verify.outputs.reference import Reference, Trial

Runner = Callable[[Values], Mapping[str, Any]]

_CLASSES = re.compile(r"logit|prob|class", re.IGNORECASE)
_NO_CLASSES = re.compile(r"embed|hidden|pool|box|feat", re.IGNORECASE)
_MOST_AXES = 5
_FEWEST_TO_VARY, _MUCH_OF_THE_SPREAD = 16, 0.5


@dataclass
class Outcome:
    """What one run of the export gave on one sample."""

    trial: Trial
    refusal: str = ""  # why it did not run
    got: dict[Binding, Array] = field(default_factory=dict)  # as reals, in the source's layout
    errors: dict[Binding, OutputError] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def error(self) -> float:
        """The worst of the outputs that the export has."""
        return np.inf if self.refusal else max((each.error for each in self.errors.values()), default=0.0)


class OutputJudge:
    def __init__(self, reference: Reference, export: Exported, budget: float) -> None:
        self.reference, self.export, self.budget = reference, export, budget
        self.bindings = bound_outputs(reference.labels, export.output_labels)

    def outcome(self, trial: Trial, run: Runner) -> Outcome:
        try:
            results = run(feeds_for(self.export, trial.sample.inputs))
        except Exception as error:  # each runtime has errors of its own
            return Outcome(trial, first_line(error))
        outcome = Outcome(trial)
        moved = any(each.order != tuple(sorted(each.order)) for each in trial.sample.inputs)
        for binding in (each for each in self.bindings if each.name):
            expected, got = trial.expected[binding.place], results.get(binding.name)
            if not isinstance(got, np.ndarray | np.generic) or got.dtype.kind in "OSU":
                outcome.errors[binding] = OutputError(np.inf, "its type, which is no tensor of numbers")
                continue
            got, grid = np.asarray(got), self.export.graph.grids.get(binding.name)
            if grid and got.dtype.kind in "iu" and is_real(expected.array):
                got = grid.real(got)
            outcome.got[binding], change = in_the_source_s_layout(got, expected, moved)
            outcome.errors[binding] = output_error(outcome.got[binding], expected)
            if change:
                outcome.notes.append(f"The output {binding.label} {change}.")
        return outcome

    def binding_faults(self, outcome: Outcome) -> Iterator[Fault]:
        """Yields the outputs that are missing, or that are within the budget once they are taken for another."""
        if missing := [each.label for each in self.bindings if not each.name]:
            cause = f"the source has {len(self.bindings)} outputs, and the export lacks {', '.join(missing)}"
            yield Fault(None, "output", cause, "export every output, or have the source return only those exported")
        for binding, got in outcome.got.items():
            if outcome.errors[binding].error > self.budget and (fault := self._misplaced(binding, got, outcome.trial)):
                yield replace(fault, step=self.export.graph.producers.get(binding.name))

    def _misplaced(self, binding: Binding, got: Array, trial: Trial) -> Fault | None:
        for other in self.bindings:
            if output_error(got, trial.expected[other.place]).error <= self.budget:
                theirs = self.reference.labels[other.place] or f"output {other.place + 1}"
                cause = f"the output {binding.label} holds the source's {theirs}"
                return Fault(None, "output", cause, "give the outputs the source's order and names")
        expected = trial.expected[binding.place]
        shape = expected.array.shape
        if got.size == expected.array.size and output_error(got.reshape(shape), expected).error <= self.budget:
            cause = f"the output {binding.label} has the source's elements, but the shape {list(got.shape)}"
            return Fault(None, "output", cause, f"reshape it to {list(shape)}")
        for order in permutations(range(got.ndim)) if got.ndim <= _MOST_AXES else ():
            if output_error(got.transpose(order), expected).error <= self.budget:
                cause = f"the output {binding.label} is the source's, but transposed"
                return Fault(None, "output", cause, f"transpose it by {list(order)}")
        return None

    def documents(self, outcomes: Sequence[Outcome]) -> Iterator[dict[str, Any]]:
        """Yields each output's worst error over the samples. It is None where there is no such number."""
        for binding in self.bindings:
            ran = [each for each in outcomes if binding in each.errors]
            document: dict[str, Any] = {"name": binding.label, "error": None, "budget": self.budget}
            if not ran:
                yield document | {"where": "it did not run" if binding.name else "the export lacks it", "sample": ""}
                continue
            worst = max(ran, key=lambda each: each.errors[binding].error)
            error, where = worst.errors[binding]
            document |= {"error": rounded(error), "where": where, "sample": worst.trial.sample.label}
            yield document | _top_1(binding, ran)


def offset_notes(outcomes: Sequence[Outcome], budget: float) -> Iterator[str]:
    """Names the outputs that are within the budget only because they lie far from zero."""
    shares: dict[str, float] = {}
    for outcome in outcomes:
        for binding, got in outcome.got.items():
            right = outcome.trial.expected[binding.place].array
            if outcome.errors[binding].error <= budget and is_real(right) and right.size >= _FEWEST_TO_VARY:
                got, right = got.astype(float), right.astype(float)
                if np.isfinite(right).all() and masked_elements(right) is None and (spread := right.std()):
                    share = np.sqrt(np.square(got - right).mean()) / spread
                    shares[binding.label] = max(shares.get(binding.label, 0), share)
    for label, share in shares.items():
        if share >= max(_MUCH_OF_THE_SPREAD, budget):
            yield (
                f"Warning: {label} lies far from zero, and its error is {share:.2g} times its standard deviation."
                " If its variation matters, give a smaller --max-error."
            )


def vacuous_outputs(bindings: Sequence[Binding], trials: Sequence[Trial]) -> list[str]:
    """Returns the outputs on which a wrong export would agree too: empty or not finite, or all of them zeros."""
    arrays = {each.label: [trial.expected[each.place].array for trial in trials] for each in bindings}
    blank = [label for label, some in arrays.items() if not any(np.isfinite(each).any() for each in some)]
    only_zeros = all(is_real(each) and not each.any() for some in arrays.values() for each in some)
    return list(arrays) if only_zeros else blank


def _top_1(binding: Binding, outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Counts the rows whose largest element is in the source's place, for an output that looks like class scores."""
    agree = rows = 0
    for outcome in outcomes:
        got, right = outcome.got.get(binding), outcome.trial.expected[binding.place].array
        named = bool(_CLASSES.search(binding.label))
        scores = (right.ndim == 2 and not _NO_CLASSES.search(binding.label)) or (right.ndim == 3 and named)
        if scores and got is not None and got.shape == right.shape and is_real(right) and right.shape[-1] > 1:
            agree += int(np.count_nonzero(got.argmax(-1) == right.argmax(-1)))
            rows += right.size // right.shape[-1]
    return {"top_1": {"agree": agree, "of": rows}} if rows else {}


def rounded(error: float) -> float | None:
    return float(f"{error:.3g}") if np.isfinite(error) else None
