"""Looks for the nodes of an export that are wrong on one sample, and for their causes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opconform.conformance.backends.reference import ONNX_ENGINE
from opconform.conformance.core.arrays import Array
from opconform.conformance.run.settings import Settings
from opconform.conformance.verify.align.matching import distance, unmasked_rms
from opconform.conformance.verify.align.search import MOST_FAULTS, align
from opconform.conformance.verify.explain.departures import explain_departure, remedy_for_a_refusal
from opconform.conformance.verify.explain.fault import Fault, difference_grids
from opconform.conformance.verify.explain.kernels import judge_kernels
from opconform.conformance.verify.explain.meaning import meaning_faults
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Graph, Step, Values, outputs_of
from opconform.conformance.verify.outputs.judge import OutputJudge, reported_error
from opconform.conformance.verify.outputs.reference import Trial
from opconform.reports.results.verification import NodeError
from opconform.reports.text import listed

_NOTABLY_CLIPPED, _BADLY_CLIPPED = 0.1, 0.5
_ROUNDING = 1e-5  # An error of the outputs below this says nothing about any node.


class NodeSearch:
    """Searches the file itself or its twin in float32, whose outputs are in the order of the source's."""

    def __init__(
        self, source: Graph, export: Export, trial: Trial, judge: OutputJudge, kernels: str, settings: Settings
    ) -> None:
        self.export, self.graph, self.trial, self.judge = export, export.graph, trial, judge
        self.alignment = align(source, export, trial.sample.inputs)
        is_the_file = export is judge.export  # A twin's products are not those that will run.
        self.judged = judge_kernels(export, self.alignment.given, kernels, settings, products=is_the_file)
        self.notes: list[str] = []
        self._own_error = judge.outcome(trial, lambda _: self.alignment.own_outputs).error
        self.faults = self._faults()

    @property
    def blocked(self) -> bool:
        """Says whether control flow, a custom op or an op that the engine lacks could not be run."""
        return any(map(self._blocks, self.alignment.failed))

    @property
    def unsupported(self) -> list[Step]:
        """The nodes that a user's engine says it lacks."""
        failed = self.alignment.failed if self.export.backend.startswith(ONNX_ENGINE) else {}
        return [step for step, said in failed.items() if said.startswith(NotImplementedError.__name__)]

    def _blocks(self, step: Step) -> bool:
        return step in self.alignment.failed and (bool(step.opaque) or step in self.unsupported)

    @property
    def measured(self) -> set[Step]:
        measures = (pair.measure for pair in self.alignment.pairs.values())
        return {step for each in measures if each for step in each.steps} - self.alignment.failed.keys()

    def _faults(self) -> list[Fault]:
        alignment, found = self.alignment, dict[Step | None, Fault]()
        names = [name for name in outputs_of(self.graph.steps) if name in alignment.pairs]
        by_value = {name: fault for name in names if (fault := self._fault_of(name))}
        for fault in self._faults_that_the_outputs_confirm(by_value):
            found.setdefault(fault.source if fault.lacks_source else fault.step, fault)
        for step, each in self.judged.items():
            if each.fault and not each.known:
                found.setdefault(step, self._with_its_layer(each.fault))
            elif each.fault and step not in found:
                self.notes.append(f"{step.name}: {each.fault.cause}. It does not show in the result.")
        lost = [x for x in alignment.unpaired_steps() if x in alignment.failed or x.outputs[0] in self.graph.values]
        if lost and not found and not self.blocked and self._own_error > self.judge.budget:
            first = next((step for step in lost if step in alignment.failed), None)
            first = first or next((step for step in lost if step.kind != "copy"), lost[0])
            said = alignment.failed.get(first)
            cause = f"the runtime cannot run it: {said}" if said else "from this node on, no value matches the source's"
            remedy = remedy_for_a_refusal(said) if said else "check that this is the source's export, and their inputs"
            found[first] = Fault(first, "measured", cause, remedy, confirmed=bool(said))
        if lost and len(alignment.departing_values()) >= MOST_FAULTS:
            self.notes.append(f"The search stops after {MOST_FAULTS} faults.")
        return sorted(found.values(), key=lambda fault: self.graph.order[fault.step] if fault.step else 0)

    def _faults_that_the_outputs_confirm(self, faults: dict[str, Fault]) -> Iterator[Fault]:
        """Leaves out a fault if the source's value in its place makes the outputs no better.

        A value may have been paired wrongly, or a later node may make up for an earlier one.
        """
        measured = [name for name, each in faults.items() if each.kind == "measured"]
        before, off = self._own_error, self._own_error > self.judge.budget
        all_help = bool(measured) and before > _ROUNDING and self._error_with_source_values(measured) < before / 2
        harmless = []
        for name, fault in faults.items():
            if (fault.kind == "precision" or fault.may_be_rounding) and not off:
                self.notes.append(f"{(fault.step or self.graph.producers[name]).name}: {fault.cause}.")
            elif name not in measured or all_help:
                yield fault
            elif (after := self._error_with_source_values([name])) > 2 * before + _ROUNDING:
                continue
            elif off or fault.confirmed or (before > _ROUNDING and after < before / 2):
                yield fault
            else:
                harmless.append((fault.step or self.graph.producers[name]).name)
        if harmless:
            said = "These depart from the source for no known cause, and its values do not halve the outputs' error"
            self.notes.append(f"{said}: {listed(harmless)}.")

    def _error_with_source_values(self, names: Sequence[str]) -> float:
        given = {name: self.alignment.given[name] for name in names}

        def run(feeds: Values) -> dict[str, Array]:
            steps = self.graph.steps_for(self.graph.outputs, given)
            return self.export.run(steps, {**feeds, **given}, self.graph.outputs) | given

        return self.judge.outcome(self.trial, run).error

    def _fault_of(self, name: str) -> Fault | None:
        """Explains the stretch that ends in a value: by its meaning, by its kernels, or by what mends it."""
        alignment, measure = self.alignment, self.alignment.measure_of(name)
        if any(map(self._blocks, measure.steps)):
            return None
        fault = next(filter(None, meaning_faults(alignment, name)), None)
        if not alignment.pairs[name].fails:
            return fault or self._saturation_fault(name)
        if any(alignment.pairs[each].basis == "guess" and alignment.pairs[each].fails for each in measure.starts):
            return None  # It may be a consequence of a wrong guess.
        kernels = [each.fault for step in measure.steps if (each := self.judged.get(step)) and each.fault]
        fault = fault or (self._with_its_layer(kernels[0]) if kernels else explain_departure(alignment, name))
        if name not in self.graph.values:
            return fault
        got, right = self.graph.real(name), alignment.expected(name)
        if got.shape != right.shape:
            seen = f"its result has the shape {list(got.shape)}, and the source's {list(right.shape)}"
            return replace(fault, seen=seen)
        size = measure.size or 1
        error, allowed = measure.error / size, measure.allowed / size
        seen = f"an error of {error:.2g} of the result's size, where rounding explains at most {allowed:.1g}"
        if not np.isfinite(measure.error):
            seen = "infinities, NaN or masked elements that the source does not have, or the reverse"
        grids = fault.grids or difference_grids(right, got, measure.allowed, alignment.export.dialect == "tf")
        return replace(fault, seen=seen, grids=grids)

    def _saturation_fault(self, name: str) -> Fault | None:
        """Blames a quantized range that cuts off much of the source's value, or notes one that cuts off some."""
        alignment, grid, step = self.alignment, self.graph.grids.get(name), self.graph.producers[name]
        if grid is None or step.op.lower().startswith("dequantize"):
            return None
        whole = alignment.pairs[name].view.of(alignment.source)
        kept = np.maximum(whole, 0) if grid.ends[0] == 0 else whole  # Such a range does the work of a ReLU.
        share = distance(alignment.expected(name), kept) / (unmasked_rms(kept) or 1)
        cause = (
            f"its quantized range of {grid.ends[0]:.4g} to {grid.ends[1]:.4g} saturates on the source's values, which"
            f" run from {whole.min():.4g} to {whole.max():.4g}"
        )
        if share >= _BADLY_CLIPPED:
            return self._with_its_layer(Fault(step, "precision", cause, "calibrate on inputs like these"))
        if share >= _NOTABLY_CLIPPED:
            self.notes.append(f"{step.name}: {cause}.")
        return None

    def _with_its_layer(self, fault: Fault) -> Fault:
        return replace(fault, source=self.alignment.layer_of(fault.step.outputs[0]) if fault.step else None)

    def node_errors(self) -> Iterator[NodeError]:
        for step in self.graph.steps:
            pair = self.alignment.pairs.get(step.outputs[0]) if step.outputs else None
            if pair and (measure := pair.measure) and step not in self.alignment.failed:
                layer, size = self.alignment.layer_of(step.outputs[0]), measure.size or 1
                error, allowed = reported_error(measure.error / size), reported_error(measure.allowed / size)
                yield NodeError(step.name, step.op, layer.name if layer else "", error, allowed, pair.fails)
