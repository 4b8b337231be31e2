"""Judges a runtime's kernel for each spatial node, on what that node was really given."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from opconform.conformance.backends.reference import backend_named
from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import Inexpressible, UsageError
from opconform.conformance.diagnose.assess import assess
from opconform.conformance.investigate.document import diagnosis_of
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.investigate.triage import Suspect, triage
from opconform.conformance.judge.verdict import Outcome, Standard, Trial, tried
from opconform.conformance.run.backends import prepare_backend
from opconform.conformance.run.scheduler import shared_pool
from opconform.conformance.run.settings import Settings
from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.load.calls import recorded_call
from opconform.conformance.verify.load.exported import Exported
from opconform.conformance.verify.load.graph import Step, Values
from opconform.reports.results.findings import CallFailure


class Judged(NamedTuple):
    step: Step
    fault: Fault | None = None
    known: bool = False  # the fault is a known divergence, and counts only if it makes the export depart
    passed_over: str = ""  # why it could not be judged


def judge_kernels(export: Exported, paired: Values, other_backend: str, settings: Settings) -> Iterator[Judged]:
    """With another backend, that one runs the spatial nodes. It is started only if it is needed.

    The export's graph holds the values of a run. `paired` are those that their readers were given instead.
    """
    graph = export.graph
    values = {**graph.values, **paired}
    steps = [step for step in graph.active(graph.steps) if step.call and step.outputs[0] in graph.values]
    steps = [step for step in steps if all(name in values for name in step.inputs)]
    # They run once more, alone, since a runtime may pass more bits from node to node than it hands out.
    given = {name: values[name] for step in steps for name in step.inputs if name in graph.activations}
    given = {**paired, **given}
    results = export.record(graph.steps_for([step.outputs[0] for step in steps], given), given)[0]
    explained: dict[object, Judged] = {}
    for step in steps:
        try:
            case = recorded_call(step, values, results.get(step.outputs[0]))
        except Inexpressible as reason:
            yield Judged(step, passed_over=str(reason))
            continue
        outcome = Outcome(
            {
                ours: from_numpy(results[x])
                for ours, x in zip(case.op.results, step.outputs, strict=False)
                if x in results
            }
        )
        if other_backend or tried(case, outcome, Standard()).verdict.fails:
            key = case.specialization
            if other_backend or key not in explained:
                explained[key] = _on_a_worker(step, case, outcome, export, other_backend, settings, explained.get(key))
            earlier = explained[key]
            yield earlier._replace(step=step, fault=earlier.fault and replace(earlier.fault, step=step))
        else:
            yield Judged(step)


def _on_a_worker(
    step: Step,
    case: Case,
    recorded: Outcome,
    export: Exported,
    other: str,
    settings: Settings,
    earlier: Judged | None,
) -> Judged:
    ref = backend_named(other or export.backend)
    with shared_pool().borrow(ref) as worker:
        try:
            backend = prepare_backend(ref, worker.capabilities(), settings)
        except UsageError as error:
            raise UsageError(f"backend {ref.label} cannot run: {error}") from None
        runner = CaseRunner(backend, worker)
        if other:
            own = backend.in_its_dialect(case)
            trials = runner.on_each_route(own) if own and backend.takes(own) else []
            if not any(each.verdict.judged for each in trials):
                return Judged(step, passed_over=f"{ref.label} does not support it")
        else:
            routes: Sequence[str] = getattr(backend.capabilities.ops.get(case.op), "routes", ())
            route = "values only" if len(recorded.results) < len(case.op.results) else export.route
            trials = [tried(case.routed(route if route in routes else ""), recorded, backend.standard)]
        failing = [each for each in trials if each.verdict.fails]
        unknown = [each for each in failing if not backend.match_known(*each)]
        if unknown:
            return earlier if earlier and earlier.fault else Judged(step, _wrong_kernel(step, runner, unknown[0]))
    if not failing or not (entry := backend.match_known(*failing[0])):
        return Judged(step)
    cause = f"{ref.label}'s kernel has the known divergence {entry.id}: {entry.reason}".rstrip(".")
    return Judged(
        step, Fault(step, "kernel", cause, "say the same with other attributes, or use another runtime"), True
    )


def _wrong_kernel(step: Step, runner: CaseRunner, trial: Trial) -> Fault:
    backend, case = runner.backend, Case(trial.case.op, trial.case.params, trial.case.inputs, route=trial.case.route)
    remedy = f"the export is not at fault: mend the kernel of {backend.ref.label}"
    again = runner.trial(case) if backend.takes(case) else None
    findings = triage(runner, [Suspect(case, again.verdict)]).findings if again and again.verdict.fails else []
    if findings:
        finding = diagnosis_of(runner, findings[0])
        cause = f"{backend.ref.label}'s kernel is wrong: {finding.cause}"
        return Fault(
            step, "kernel", cause, f"{remedy}, or report it with the repro", grids=finding.grids, finding=finding
        )
    said = assess(trial.case, trial.outcome.results, backend.standard.precision_for(case))
    assert isinstance(said, CallFailure)
    cause = f"{backend.ref.label}'s kernel is wrong in this model, though not alone: {said.cause}"
    return Fault(step, "kernel", cause, remedy, seen=said.message, grids=said.grids)
