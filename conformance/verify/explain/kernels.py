"""Judges a runtime's kernel for each node that is one of our ops, on what that node was really given."""

from collections.abc import Sequence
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
from opconform.conformance.verify.explain.products import Fit, fit_of
from opconform.conformance.verify.load.calls import recorded_call
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Step, Values
from opconform.reports.results.findings import CallFailure


class KernelVerdict(NamedTuple):
    fault: Fault | None = None
    known: bool = False  # The fault is a known divergence, and counts only if it makes the export depart.
    passed_over: str = ""  # why it could not be judged
    narrow: bool = False  # It is a product that is right only in narrower arithmetic than its specification's.


def judge_kernels(
    export: Export, paired: Values, other_backend: str, settings: Settings, products: bool = True
) -> dict[Step, KernelVerdict]:
    """Judges each of our ops, on `other_backend` if there is one. A worker is started only if it is needed.

    The export's graph holds the values of a run. `paired` are those that their readers were given instead.
    """
    graph = export.graph
    values = {**graph.values, **paired}
    steps = [step for step in graph.on_activations(graph.steps) if step.call and step.outputs[0] in graph.values]
    steps = [step for step in steps if (products or step.is_spatial) and all(name in values for name in step.inputs)]
    # They run once more, alone, since a runtime may pass more bits from node to node than it hands out.
    given = {name: values[name] for step in steps for name in step.inputs if name in graph.activations}
    weights = (name for step in steps if not step.is_spatial for name in step.inputs if name in graph.producers)
    given = {**paired, **given, **{name: values[name] for name in weights}}
    results = export.record(graph.steps_for([step.outputs[0] for step in steps], given), given)[0]
    verdicts, explained = dict.fromkeys(steps, KernelVerdict()), dict[object, KernelVerdict]()
    for step in steps:
        try:
            case = recorded_call(step, values, results.get(step.outputs[0]))
        except Inexpressible as reason:
            verdicts[step] = KernelVerdict(passed_over=str(reason))
            continue
        if case.op.multiplies and not other_backend and step.outputs[0] not in results:
            verdicts[step] = KernelVerdict(passed_over="it does not run alone")
            continue
        names = zip(case.op.results, step.outputs, strict=False)
        outcome = Outcome({ours: from_numpy(results[theirs]) for ours, theirs in names if theirs in results})
        if not other_backend and (fit := _fit(case, outcome)) is not Fit.WRONG:
            verdicts[step] = KernelVerdict(narrow=fit is Fit.NARROW)
        else:
            verdict = explained.get(case.specialization)
            if other_backend or verdict is None:
                verdict = _judge_on_a_worker(case, outcome, export, other_backend, settings, verdict)
            explained[case.specialization] = verdict
            verdicts[step] = verdict._replace(fault=verdict.fault and replace(verdict.fault, step=step))
    return verdicts


def _fit(case: Case, outcome: Outcome) -> Fit:
    if case.op.multiplies:
        return fit_of(case, *outcome.results.values())
    return Fit.WRONG if tried(case, outcome, Standard()).verdict.fails else Fit.RIGHT


def _judge_on_a_worker(
    case: Case, recorded: Outcome, export: Export, other: str, settings: Settings, earlier: KernelVerdict | None
) -> KernelVerdict:
    """`earlier` is the verdict on a call like this one, whose fault need not be investigated again."""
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
                return KernelVerdict(passed_over=f"{ref.label} does not support it")
        else:
            routes: Sequence[str] = getattr(backend.capabilities.ops.get(case.op), "routes", ())
            route = "values only" if len(recorded.results) < len(case.op.results) else export.route
            trials = [tried(case.routed(route if route in routes else ""), recorded, backend.standard)]
        failing = [each for each in trials if each.verdict.fails]
        if unknown := [each for each in failing if not backend.match_known(*each)]:
            return earlier if earlier and earlier.fault else KernelVerdict(_investigate(runner, unknown[0]))
    if not failing or not (entry := backend.match_known(*failing[0])):
        return KernelVerdict()
    cause = f"{ref.label}'s kernel has the known divergence {entry.id}: {entry.reason}".rstrip(".")
    remedy = "say the same with other attributes, or use another runtime"
    return KernelVerdict(Fault(None, "kernel", cause, remedy), known=True)


def _investigate(runner: CaseRunner, trial: Trial) -> Fault:
    backend, case = runner.backend, Case(trial.case.op, trial.case.params, trial.case.inputs, route=trial.case.route)
    remedy = f"the export is not at fault: mend the kernel of {backend.ref.label}"
    again = runner.trial(case) if backend.takes(case) else None
    findings = triage(runner, [Suspect(case, again.verdict)]).findings if again and again.verdict.fails else []
    if findings:
        finding = diagnosis_of(runner, findings[0])
        cause = f"{backend.ref.label}'s kernel is wrong: {finding.cause}"
        remedy += ", or report it with the repro"
        return Fault(None, "kernel", cause, remedy, grids=finding.grids, finding=finding)
    said = assess(trial.case, trial.outcome.results, backend.standard.precision_for(case))
    assert isinstance(said, CallFailure)
    cause = f"{backend.ref.label}'s kernel is wrong in this model, though not alone: {said.cause}"
    return Fault(None, "kernel", cause, remedy, seen=said.message, grids=said.grids)
