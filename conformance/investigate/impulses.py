"""A weighted op is linear in its data, so a lone 1 among zeros shows the weight that a kernel gives that element."""

import numpy as np

from opconform.conformance.core.arrays import raw
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.provenance import element_name
from opconform.conformance.generate.variations import with_elements
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.verdict import Trial
from opconform.reports.results.findings import Weight

_MOST_IMPULSES, _MOST_SHOWN = 64, 12


def measured_weights(runner: CaseRunner, trial: Trial) -> list[Weight]:
    """Returns the weights that the kernel and the oracle give the inputs near the first wrong element."""
    case, verdict = trial.case.with_layouts({}, (), repeat=False), trial.verdict
    if not case.weighs or case.giant or verdict.wrong is None or not case.primary.count:
        return []
    layout = trial.case.layouts.get(case.op.tensors[0])
    case = case if layout and 0 in layout.step else case.with_layouts(trial.case.layouts, ())
    k, found = int(verdict.wrong[0]), []
    height = 1 if case.dtype.inexact else 128
    reads = case.op.plan_of(verdict.result, case.plan).reads(k, case.operands) or [0]
    near = sorted(range(case.primary.count), key=lambda at: min(abs(at - each) for each in (reads[0], reads[-1])))
    for at in sorted(list(dict.fromkeys([*reads, *near]))[:_MOST_IMPULSES]):
        impulse = _impulse(case, at, height)
        probe = runner.trial(impulse) if runner.takes(impulse) else None
        got = probe and probe.outcome.results.get(verdict.result)
        if not got or (got.dtype, got.shape) != (trial.got.dtype, trial.got.shape):
            return []
        pair = got.value(k) / height, got.dtype.decode(expected(impulse)[verdict.result].bits(k)) / height
        if any(pair) and np.isfinite(pair).all():
            found.append(Weight(element_name(case.op.tensors[0], case.primary.shape, at), *pair))
    return found[:_MOST_SHOWN]


def _impulse(case: Case, at: int, height: int) -> Case:
    elements = np.zeros_like(raw(case.primary))
    elements[at] = case.dtype.encode(height)
    return with_elements(case, elements)
