"""Reaches the verdict on one export: by its outputs first, and then by its nodes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from opconform.conformance.run.settings import Settings
from opconform.conformance.verify.explain.constants import as_fixed_by_tracing
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.kernels import judge_kernels
from opconform.conformance.verify.explain.randomness import dropout_faults, random_steps
from opconform.conformance.verify.explain.runtime import optimizer_faults, refusal_fault
from opconform.conformance.verify.load.arithmetic import BUDGETS, arithmetic_of, is_quantized
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Step
from opconform.conformance.verify.load.inputs import binding_notes, feeds_for
from opconform.conformance.verify.locate import NodeSearch
from opconform.conformance.verify.outputs.judge import (
    Outcome,
    OutputJudge,
    lost_variation,
    output_binding_notes,
    vacuous_outputs,
)
from opconform.conformance.verify.outputs.reference import Reference
from opconform.conformance.verify.outputs.ties import sorting_steps, tied_steps
from opconform.reports.results.verification import OpaqueNode, Verification
from opconform.reports.text import listed

if TYPE_CHECKING:  # They need ONNX, which an export for LiteRT does without.
    from opconform.conformance.verify.load.onnx_model import OnnxModel
    from opconform.conformance.verify.narrow import NarrowExport
    from opconform.conformance.verify.precision.analysis import Advice

_STANDS_OUT = 10  # times the first sample's error, from which another sample is searched instead


class Examination:
    """Does all its work when it is made. `kernels` is another backend to judge our ops on, if any."""

    def __init__(
        self, reference: Reference, export: Export, max_error: float | None, kernels: str, settings: Settings
    ) -> None:
        self.reference, self.export, self.kernels, self.settings = reference, export, kernels, settings
        self.max_error = max_error
        self.arithmetic = arithmetic_of(export, reference.recorded(reference.trials[0].sample))
        self.budget = BUDGETS[self.arithmetic.precision] if max_error is None else float(max_error)
        self.judge = OutputJudge(reference, export, self.budget)
        self.notes: list[str] = []
        self.doubts: list[str] = []  # why the evidence cannot decide, if nothing is wrong
        self._random_doubt = ""  # A fault says the same, so a failure does not repeat this one.
        self.advice: Advice | None = None
        self.outcomes = [self.judge.outcome(each, export.run_untouched) for each in reference.trials]
        self.searched = self._sample_to_search()
        bound = [each for each in self.judge.bindings if each.name]
        source = reference.recorded(self.searched.trial.sample)
        self.source = replace(source, outputs=[source.outputs[each.place] for each in bound])
        export.graph.outputs = [each.name for each in bound]
        self.narrow = self._as_a_narrow_export()
        in_twin = self.narrow.search_twin(self._search_nodes) if self.narrow else None
        self.search = in_twin or self._search_nodes(export, kernels)
        self.judged = judge_kernels(export, {}, kernels, settings) if in_twin else self.search.judged
        self.faults = self._faults()
        self._note_gaps()

    def _sample_to_search(self) -> Outcome:
        """Prefers the samples that were given to those of other sizes, and the first to one that is much like it."""
        first = self.outcomes[0]
        worst = max((each for each in self.outcomes if not each.trial.sample.resized), key=lambda each: each.error)
        if worst.error > self.budget:
            # Only narrow arithmetic needs the worst sample. A wrong node shows on any that is off.
            return first if first.error > self.budget and self.arithmetic.precision == "float32" else worst
        worst = max(self.outcomes, key=lambda each: each.error)
        return worst if worst.error > min(self.budget, _STANDS_OUT * first.error + 1e-5) else first

    def _search_nodes(self, export: Export, kernels: str = "") -> NodeSearch:
        return NodeSearch(self.source, export, self.searched.trial, self.judge, kernels, self.settings)

    def _as_a_narrow_export(self) -> "NarrowExport | None":
        export = self.export
        if export.dialect != "onnx" or not (
            export.narrow_types(export.graph.steps) or is_quantized(export.graph.steps)
        ):
            return None
        from opconform.conformance.verify.narrow import NarrowExport

        feeds = feeds_for(export, self.searched.trial.sample.inputs)
        values, failed = export.record(export.graph.steps_for(export.graph.outputs), feeds)
        export.graph.values |= feeds | values
        if failed:
            return None
        others = [each.trial for each in self.outcomes if each is not self.searched and not each.trial.sample.resized]
        trials, off = [self.searched.trial, *others], self.searched.error > self.budget
        return NarrowExport(cast("OnnxModel", export), self.source, self.judge, trials, off)

    def _faults(self) -> list[Fault]:
        """Returns nothing only if the outputs are within the budget, or if there is a doubt that says why not."""
        faults = list(self.judge.binding_faults(self.searched))
        if random := random_steps(self.export.graph):
            return self._random_faults(random) + faults
        faults = self._node_faults() + faults
        off = self.searched.error > self.budget
        if off and self._is_only_off_by_ties():
            return [each for each in faults if each.confirmed and each.step not in sorting_steps(self.export.graph)]
        if self.arithmetic.calibrated and self.reference.random:
            self.doubts.append("its ranges were calibrated, so random inputs say little: give real ones with --input")
            faults = [each for each in faults if each.confirmed and each.kind != "precision"]
            off = bool(self.searched.refusal) or np.isinf(self.searched.error)
        elif off and not faults and self._is_only_off_at_other_sizes():
            off = False
        if overflow := self._float16_fault():
            return [*faults, overflow]
        if off and self.narrow and not self.searched.refusal and (advice := self.narrow.advice()):
            self.advice = advice
            return [*faults, advice.fault]
        return faults or self._faults_of_the_whole(off)

    def _node_faults(self) -> list[Fault]:
        faults = {each.step or each.cause: each for each in self.search.faults}
        for step, each in self.judged.items():
            if each.fault and not each.known:
                faults.setdefault(step, each.fault)
        return [self._blamed_on_tracing(each) if each.source_constants else each for each in faults.values()]

    def _blamed_on_tracing(self, fault: Fault) -> Fault:
        others = [each for each in self.reference.trials if each is not self.searched.trial]
        # The last sample is of another size, if any is.
        for trial in dict.fromkeys([*others[:1], *others[-1:]]):
            if traced := as_fixed_by_tracing(fault, self.source, self.reference.recorded(trial.sample)):
                return traced
        return fault

    def _is_only_off_by_ties(self) -> bool:
        if not sorting_steps(self.export.graph):
            return False
        tied = [tied_steps(self.judge, each.trial) for each in self.outcomes if each.error > self.budget]
        if all(tied):
            names = listed(dict.fromkeys(step.name for steps in tied for step in steps))
            doubt = f"its outputs differ only in how {names} orders equal scores, which is left open"
            self.doubts.append(f"{doubt}: give inputs without ties, or verify the model up to its scores")
        return all(tied)

    def _random_faults(self, steps: Sequence[Step]) -> list[Fault]:
        """Blames randomness that only the export has. Otherwise two random runs just cannot be compared."""
        names = listed(f"{step.name} ({step.op})" for step in steps)
        self._random_doubt = f"it is random at run time, in {names}: make the random numbers an input of both models"
        self.doubts.append(self._random_doubt)
        if random_steps(self.source):
            return []
        faults = list(dropout_faults(self.export.graph, steps))
        if not faults and self.searched.error > self.budget:
            cause = "it is random at run time, and the source is not"
            return [Fault(steps[0], "random", cause, "export with the model in eval mode, or remove the node")]
        return faults

    def _is_only_off_at_other_sizes(self) -> bool:
        """Excuses rounding on inputs that were cut or repeated, which says little about real ones."""
        error, sample = self.searched.error, self.searched.trial.sample
        if not sample.resized or self.arithmetic.precision == "float32" or np.isinf(error):
            return False
        said = f"at {sample.label}, on inputs that were cut or repeated, the error is {error:.2g}"
        if error > 2 * max(self.budget, BUDGETS[self.arithmetic.precision]):
            self.doubts.append(f"{said}: give real inputs of more than one size")
        else:
            self.notes.append(f"No node is wrong, but {said}. Give real inputs of that size to have it judged.")
        self.outcomes = [each for each in self.outcomes if each.error <= self.budget]
        return True

    def _float16_fault(self) -> Fault | None:
        if "float16" not in self.export.narrow_types(self.export.graph.steps) or self.export.dialect != "onnx":
            return None
        from opconform.conformance.verify.narrow import limit_in_real_float16

        if (real := self.narrow.in_real_float16() if self.narrow else None) is None:
            if not self.narrow or self.narrow.half:
                self.doubts.append("it could not be run with each float16 value rounded, so an overflow may be hidden")
            return None
        error, advice, note = real
        said = f"an error of {error:.2g}" if np.isfinite(error) else "infinities or NaN that the source does not have"
        self.notes.append(f"With every float16 value rounded, which a CPU's runtime skips, the outputs have {said}.")
        if note:
            self.notes.append(note)
        if advice:
            self.advice = advice
            return advice.fault
        if error > limit_in_real_float16(self.budget) and self.searched.error <= self.budget:
            # The runtime is within the budget only because it skips roundings, and other hardware may not.
            seen = f"with every float16 value rounded, the outputs have {said}"
            self.doubts.append(f"{seen}: verify it on the runtime that it will ship on, with --backend")
            self.advice = self.narrow.advice() if self.narrow else None
            if self.advice and not np.isfinite(error):
                return replace(self.advice.fault, seen=seen)
        return None

    def _faults_of_the_whole(self, off: bool) -> list[Fault]:
        """Looks for a fault of the runtime or of the whole file, once no node has been blamed."""
        search, refusal = self.search, self.searched.refusal
        if search.blocked and refusal:
            lacking = listed(f"{step.name} ({step.op})" for step in search.unsupported)
            why = f": {self.export.backend} does not support {lacking}" if lacking else ""
            self.doubts.append(f"nothing differs in what could be run, but part of it could not be{why}")
            return []
        if off and search.export is not self.export:
            search = self._search_nodes(self.export)
            if faults := [each for each in search.faults if each.kind in ("kernel", "runtime")]:
                return faults
        if refusal:
            return [refusal_fault(self.export, feeds_for(self.export, self.searched.trial.sample.inputs), refusal)]
        if search.export is self.export and not search.alignment.unpaired_steps() and not search.alignment.failed:
            exact = off or self.arithmetic.precision == "float32"
            if exact and (faults := optimizer_faults(search.alignment)):
                return faults
        if not off:
            return []
        binding = max(self.searched.errors, key=lambda each: self.searched.errors[each].error)
        cause = f"the output {binding.label} is past its budget, and no node can be blamed for it"
        remedy = "see each node's own error on the page that --out writes"
        return [Fault(None, "output", cause, remedy, confirmed=False)]

    def _note_gaps(self) -> None:
        reference, export, bindings = self.reference, self.export, self.judge.bindings
        if blank := vacuous_outputs(bindings, reference.trials):
            self.doubts.append(f"the source's {listed(blank)} holds nothing to compare: give inputs on which it does")
        if self.kernels and all(each.passed_over for each in self.judged.values()):
            self.doubts.append(f"{self.kernels} could judge none of its nodes")
        self.notes += [*self.search.notes, *self._kernel_notes()]
        self.notes += binding_notes(export, reference.trials[0].sample.inputs)
        self.notes += output_binding_notes(bindings, reference.labels, export.output_labels)
        self.notes += dict.fromkeys(note for each in self.outcomes for note in each.notes)
        self.notes += reference.notes
        for said in lost_variation(self.outcomes, self.budget):
            if self.max_error is None:
                self.doubts.append(f"{said}, so the default budget says nothing: give --max-error")
            else:
                self.notes.append(f"Warning: {said}. If its variation matters, give a smaller --max-error.")
        if sum(not each.sample.resized for each in reference.trials) == 1:
            self.notes.append("One sample is thin evidence. Give several, as a folder of .npz files.")

    def _kernel_notes(self) -> Iterator[str]:
        for why in dict.fromkeys(each.passed_over for each in self.judged.values() if each.passed_over):
            names = [step.name for step, each in self.judged.items() if each.passed_over == why]
            yield f"{listed(names)} {'were' if names[1:] else 'was'} not judged: {why}."
        if narrow := [step.name for step, each in self.judged.items() if each.narrow]:
            said = "These are right only in narrow arithmetic, such as TF32, sums in float16 or Winograd's transform"
            yield f"{said}: {listed(narrow)}."

    def result(self, export_name: str) -> Verification:
        faults, steps = [each.reported() for each in self.faults], self.export.graph.steps
        judged = {step for step, each in self.judged.items() if not each.passed_over}
        not_reached = len(self._not_reached(judged))
        runtime = self.export.backend
        result = Verification(
            version=1,
            source=self.reference.label,
            export=export_name,
            conforms=not faults and not self.doubts,
            complete=not self.doubts and not self.search.blocked,
            inconclusive=[] if faults else self.doubts,
            runtime=f"{runtime}, with the kernels of {self.kernels}" if self.kernels else runtime,
            precision=self.arithmetic.precision,
            samples=[each.trial.sample.label for each in self.outcomes],
            outputs=[self.judge.worst_error(each, self.outcomes) for each in self.judge.bindings],
            nodes=len(steps),
            judged=len(judged),
            measured=len(steps) - len(judged) - not_reached,
            not_reached=not_reached,
            first=faults[0] if faults else None,
            later=faults[1:],
            not_entered=[OpaqueNode(step.name, step.op, step.opaque) for step in steps if step.opaque],
            notes=list(self._notes(bool(faults))),
            errors=list(self.search.node_errors()),
            errors_in_float32=self.search.export is not self.export,
        )
        if self.advice:
            _, result.keep_in_float32, result.keeping, result.ranking = self.advice
        return result

    def _not_reached(self, judged: set[Step]) -> set[Step]:
        graph, search = self.export.graph, self.search
        if search.export is self.export:
            return set(graph.steps) - search.measured - judged
        missed = {step.name for step in search.graph.steps} - {step.name for step in search.measured}
        reached = {step for step in graph.steps_for(graph.outputs) if step.name not in missed}
        return set(graph.steps) - reached - judged

    def _notes(self, failed: bool) -> Iterator[str]:
        if failed and self.searched is not self.outcomes[0]:
            yield f"The nodes were searched on {self.searched.trial.sample.label}."
        yield from self.notes
        if failed:
            yield from (f"Besides, {each}." for each in self.doubts if each != self._random_doubt)
