"""Examines an ONNX export in float16 or 8 bits through its twin in float32.

In the twin a wrong node stands out, with no noise to hide it or to be taken for it. What is left is the arithmetic.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from opconform.conformance.verify.align.originals import SourceConstants
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.arithmetic import BUDGETS, is_quantized
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Graph
from opconform.conformance.verify.load.onnx_model import OnnxModel
from opconform.conformance.verify.locate import NodeSearch
from opconform.conformance.verify.outputs.judge import OutputJudge
from opconform.conformance.verify.outputs.reference import Trial
from opconform.conformance.verify.precision.activations import put_activations_back
from opconform.conformance.verify.precision.analysis import Advice, Analysis, step_of_unit
from opconform.conformance.verify.precision.half import half_twin
from opconform.conformance.verify.precision.quantized import QuantizedTwinBuilder
from opconform.conformance.verify.precision.twin import Twin

_MOST_GUESSES = 3  # rounds of taking back activations that were guessed wrongly
_SAME_ERROR = 1.2  # An overflow is harmless if the error with it is at most this many times the error without.


class RealFloat16(NamedTuple):
    """What the export gives when every float16 value is rounded."""

    error: float
    overflow: Advice | None = None
    note: str = ""  # on an overflow that does no harm


class NarrowExport:
    def __init__(self, export: OnnxModel, source: Graph, judge: OutputJudge, trials: list[Trial], off: bool) -> None:
        """The export's graph holds the values of a run on the first trial, as does the source's."""
        self.export, self.source, self.judge, self.trials = export, source, judge, trials
        self.off = off  # whether the untouched file is past its budget
        self._originals = SourceConstants(source)
        self._wrong_guesses: set[str] = set()
        self.twin: Twin | None = self._quantized_twin() if is_quantized(export.graph.steps) else self.half

    @cached_property
    def half(self) -> Twin | None:
        """The twin for float16, if there are values in it. Weights alone cannot overflow at run time."""
        twin = half_twin(self.export, self._originals)
        return twin if twin.sites else None

    def _quantized_twin(self) -> Twin | None:
        if is_quantized(self.source.steps):  # The twin would lack the rounding that such a source has too.
            return None
        twin = QuantizedTwinBuilder(self.export, self._originals).twin
        put_activations_back(twin, self.export.graph, self.source, self._wrong_guesses)
        return twin

    def search_twin(self, locate: Callable[[Export], NodeSearch]) -> NodeSearch | None:
        """Searches the twin, and names the export's own nodes in its faults. Returns None if no twin runs."""
        for _ in range(_MOST_GUESSES):
            if self.twin is None:
                return None
            found, guessed = locate(self.twin.in_float32()), self.twin.guessed
            if found.alignment.failed:
                self.twin = None
                return None
            wrong = {guessed[each.step.name] for each in found.faults if each.step and each.step.name in guessed}
            if not wrong:
                break
            self._wrong_guesses |= wrong
            self.twin = self._quantized_twin()
        own = {step.name: step for step in self.export.graph.steps}
        found.faults = [
            replace(each, step=own[each.step.name]) if each.step.name in own else replace(each, changes={})
            for each in found.faults
            if each.step and each.step.name not in guessed
        ]
        return found

    def advice(self) -> Advice | None:
        return Analysis(self.twin, self.judge, self.trials, self.off).advice() if self.twin else None

    def in_real_float16(self) -> RealFloat16 | None:
        """Runs the twin with every value rounded, which a CPU skips. Returns None if it cannot."""
        if (twin := self.half) is None:
            return None
        rounded = twin.recipe(twin.switchable)
        run = twin.runner(rounded)
        outcomes = sorted((self.judge.outcome(each, run) for each in self.trials), key=lambda each: -each.error)
        if any(each.refusal for each in outcomes):
            return None
        error = outcomes[0].error
        analysis = Analysis(twin, self.judge, [each.trial for each in outcomes], self.off)
        if not (found := analysis.overflows()):
            return RealFloat16(error)
        step, cause = step_of_unit(twin, found[0].unit), found[0].cause
        # The infinity may do no harm, as when a tanh reads it. The error is then the same without it.
        run = twin.runner(rounded._replace(sites=set(rounded.sites) - {each.site for each in found}))
        without = max(self.judge.outcome(each, run).error for each in self.trials)
        if error <= min(_SAME_ERROR * without, limit_in_real_float16(BUDGETS["float16"])):
            note = f"{found[0].unit.node}: {cause}. On these inputs the outputs do not change for it."
            return RealFloat16(error, note=note)
        fault = Fault(step, "precision", cause, "keep it and its readers in float32")
        return RealFloat16(error, analysis.advice(found) or Advice(fault))


def limit_in_real_float16(budget: float) -> float:
    """The budgets were measured on a CPU, so the error with every value rounded gets twice as much."""
    return 2 * max(budget, BUDGETS["float16"])
