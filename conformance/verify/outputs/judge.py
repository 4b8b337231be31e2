"""Compares what an export gives with what the source gives, output by output."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.errors import first_line
from opconform.conformance.verify.align.matching import axis_orders, layouts
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Values, is_real
from opconform.conformance.verify.load.inputs import feeds_for
from opconform.conformance.verify.load.masks import masked_elements
from opconform.conformance.verify.outputs.error import Expected, OutputError, output_error
from opconform.conformance.verify.outputs.reference import Reference, Trial
from opconform.reports.results.verification import Agreement, OutputResult
from opconform.reports.text import listed

Runner = Callable[[Values], Mapping[str, Any]]

_CLASSES = re.compile(r"logit|prob|class", re.IGNORECASE)
_NO_CLASSES = re.compile(r"embed|hidden|pool|box|feat", re.IGNORECASE)
_FEWEST_TO_VARY, _MUCH_OF_THE_SPREAD = 16, 0.5


class Binding(NamedTuple):
    """One of the source's outputs, and the export's that stands for it."""

    place: int  # among the source's outputs
    name: str  # in the export's graph, or empty if the export lacks it
    label: str
    by_name: bool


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
        """The largest error among the outputs that the export has."""
        return np.inf if self.refusal else max((each.error for each in self.errors.values()), default=0.0)


class OutputJudge:
    """Holds each run of an export against the source's outputs and the budget."""

    def __init__(self, reference: Reference, export: Export, budget: float) -> None:
        self.reference, self.export, self.budget = reference, export, budget
        self.bindings = _bind_outputs(reference.labels, export.output_labels)

    def outcome(self, trial: Trial, run: Runner) -> Outcome:
        try:
            results = run(feeds_for(self.export, trial.sample.inputs))
        except Exception as error:  # Each runtime has errors of its own.
            return Outcome(trial, first_line(error))
        outcome = Outcome(trial)
        moved = any(each.is_transposed for each in trial.sample.inputs)
        for binding in (each for each in self.bindings if each.name):
            expected, got = trial.expected[binding.place], results.get(binding.name)
            if not isinstance(got, np.ndarray | np.generic) or got.dtype.kind in "OSU":
                outcome.errors[binding] = OutputError(np.inf, "its type, which is no tensor of numbers")
                continue
            got, grid = np.asarray(got), self.export.graph.grids.get(binding.name)
            if grid and got.dtype.kind in "iu" and is_real(expected.array):
                got = grid.real(got)
            outcome.got[binding], change = _in_source_layout(got, expected, moved)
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
            if outcome.errors[binding].error > self.budget:
                for cause, remedy in islice(self._misplacements(binding, got, outcome.trial), 1):
                    yield Fault(self.export.graph.producers.get(binding.name), "output", cause, remedy)

    def _misplacements(self, binding: Binding, got: Array, trial: Trial) -> Iterator[tuple[str, str]]:
        """Yields a cause and a remedy for each way in which a wrong output is a right one out of place."""
        output, expected = f"the output {binding.label}", trial.expected[binding.place]
        for other in self.bindings:
            if output_error(got, trial.expected[other.place]).error <= self.budget:
                theirs = self.reference.labels[other.place] or f"output {other.place + 1}"
                yield f"{output} holds the source's {theirs}", "give the outputs the source's order and names"
        shape = list(expected.array.shape)
        if got.size == expected.array.size and output_error(got.reshape(shape), expected).error <= self.budget:
            yield f"{output} has the source's elements, but the shape {list(got.shape)}", f"reshape it to {shape}"
        for order in axis_orders(got.ndim):
            if output_error(got.transpose(order), expected).error <= self.budget:
                yield f"{output} is the source's, but transposed", f"transpose it by {list(order)}"

    def worst_error(self, binding: Binding, outcomes: Sequence[Outcome]) -> OutputResult:
        if not (ran := [each for each in outcomes if binding in each.errors]):
            why = "it did not run" if binding.name else "the export lacks it"
            return OutputResult(binding.label, None, self.budget, why, sample="")
        worst = max(ran, key=lambda each: each.errors[binding].error)
        (error, where), sample = worst.errors[binding], worst.trial.sample.label
        return OutputResult(binding.label, reported_error(error), self.budget, where, sample, _top_1(binding, ran))


def lost_variation(outcomes: Sequence[Outcome], budget: float) -> Iterator[str]:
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
            yield f"{label} lies far from zero, and its error is {share:.2g} times its standard deviation"


def vacuous_outputs(bindings: Sequence[Binding], trials: Sequence[Trial]) -> list[str]:
    """Returns the outputs on which a wrong export would agree too: empty or not finite, or all of them zeros."""
    arrays = {each.label: [trial.expected[each.place].array for trial in trials] for each in bindings}
    blank = [label for label, some in arrays.items() if not any(np.isfinite(each).any() for each in some)]
    only_zeros = all(is_real(each) and not each.any() for some in arrays.values() for each in some)
    return list(arrays) if only_zeros else blank


def _top_1(binding: Binding, outcomes: Sequence[Outcome]) -> Agreement | None:
    """Counts the rows whose largest element is in the source's place, for an output that looks like class scores."""
    agree = rows = 0
    for outcome in outcomes:
        got, right = outcome.got.get(binding), outcome.trial.expected[binding.place].array
        named = bool(_CLASSES.search(binding.label))
        scores = (right.ndim == 2 and not _NO_CLASSES.search(binding.label)) or (right.ndim == 3 and named)
        if scores and got is not None and got.shape == right.shape and is_real(right) and right.shape[-1] > 1:
            agree += int(np.count_nonzero(got.argmax(-1) == right.argmax(-1)))
            rows += right.size // right.shape[-1]
    return Agreement(agree, rows) if rows else None


def reported_error(error: float) -> float | None:
    return float(f"{error:.3g}") if np.isfinite(error) else None


def _bind_outputs(source_labels: Sequence[str], export_labels: Mapping[str, str]) -> list[Binding]:
    """Binds the outputs whose names agree, and then the others in their order."""
    by_label = {label: name for name, label in export_labels.items()}
    left = [name for name, label in export_labels.items() if label not in source_labels]
    bindings = []
    for place, label in enumerate(source_labels):
        if label in by_label:
            bindings.append(Binding(place, by_label[label], label, True))
        else:
            name = left.pop(0) if left else ""
            bindings.append(Binding(place, name, export_labels.get(name) or label or f"output {place + 1}", False))
    return bindings


def output_binding_notes(
    bindings: Sequence[Binding], sources: Sequence[str], labels: Mapping[str, str]
) -> Iterator[str]:
    placed = [each for each in bindings if each.name and not each.by_name]
    if placed and max(len(bindings), len(labels)) > 1:
        pairs = (f"{sources[each.place] or f'output {each.place + 1}'} to {each.label}" for each in placed)
        yield f"Outputs are bound by position, since their names differ: {listed(pairs, 6)}."
    bound = {each.name for each in bindings}
    if extra := [label for name, label in labels.items() if name not in bound]:
        yield f"Not compared, since the source has no such output: {listed(extra, 6)}."


def _in_source_layout(got: Array, expected: Expected, may_move_channels: bool) -> tuple[Array, str]:
    """Returns an output laid out as the source's, and how it differed. Channels move only if inputs did."""
    right = expected.array
    if got.ndim != right.ndim and np.squeeze(got).shape == np.squeeze(right).shape:
        return got.reshape(right.shape), "has other axes of size 1 than the source's"
    if not may_move_channels or got.ndim < 3:
        return got, ""
    fitting = [order for order in layouts(got.ndim) if got.transpose(order).shape == right.shape]
    order = min(fitting, key=lambda each: output_error(got.transpose(each), expected).error, default=None)
    if order is None or order == layouts(got.ndim)[0]:
        return got, ""
    place = "last" if order[1] == got.ndim - 1 else "first"
    return got.transpose(order), f"has its channels {place}, unlike the source's"
