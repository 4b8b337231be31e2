"""Measures which elements count in a wrong result of a formula, by raising one position along one axis at a time."""

from collections.abc import Iterator

import numpy as np

from opconform.conformance.core.arrays import Array, raw, real_parts
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.provenance import element_name
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.rows import holding
from opconform.conformance.investigate.impulses import spans
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.formulas import Enclosed
from opconform.conformance.judge.verdict import Trial

_MOST_NUDGES, _LARGEST = 160, 20_000  # along each axis; and the elements of a case
_CLEARLY = 8  # times the width of the legal range, by which a right result moves where a position counts


def miscounted(runner: CaseRunner, trial: Trial) -> str:
    """Returns a sentence on the positions that the first wrong element ignores, or heeds and should not, or else ""."""
    case, verdict = trial.case, trial.verdict
    if verdict.kind != "value" or verdict.wrong is None or not 0 < case.size <= _LARGEST:
        return ""
    layouts = {name: each for name, each in case.layouts.items() if 0 not in each.step}
    plain = with_values(case.with_layouts(layouts, (), repeat=False), Pattern.ORDINARY, 1)
    masks = {name: each for name, each in case.inputs.items() if name not in case.data_operands}
    plain, position = plain.with_inputs(masks), int(verdict.wrong[0])
    element = element_name(verdict.result, trial.got.shape, position)
    for name, axis, ignored, heeded in _measurements(runner, plain, verdict.result, position):
        if len(ignored):
            return f"{element} wrongly ignores position {spans(ignored)} along axis {axis} of {name}"
        if len(heeded):
            return f"{element} wrongly depends on position {spans(heeded)} along axis {axis} of {name}"
    return ""


def _measurements(
    runner: CaseRunner, case: Case, result: str, position: int
) -> Iterator[tuple[str, int, Array, Array]]:
    """Yields, for each axis of each operand, the positions that are wrongly ignored and those wrongly heeded."""
    before = _responses(runner, case, result, position)
    if before is None or before != _responses(runner, case, result, position):
        return
    for name in case.data_operands:
        tensor = case.inputs[name]
        values = real_parts(raw(tensor), tensor.dtype).reshape(tensor.shape)
        for axis in reversed(range(values.ndim)):
            positions, along = np.arange(values.shape[axis])[-_MOST_NUDGES:], np.indices(values.shape)[axis]
            raised = (holding(tensor, values + 3 * (along == each)) for each in positions)
            after = [_responses(runner, case.with_inputs({name: each}), result, position) or before for each in raised]
            got, right, _ = np.abs(np.array(after) - before).reshape(-1, 3).T
            width = _CLEARLY * np.array([max(each[2], before[2]) for each in after])
            yield name, axis, positions[(got == 0) & (right > width)], positions[(right == 0) & (got > width)]


def _responses(runner: CaseRunner, case: Case, result: str, position: int) -> tuple[float, float, float] | None:
    """Returns what the kernel gives for one element, its true value, and the width of its legal range."""
    answer = expected(case)[result]
    got = runner.trial(case).outcome.results.get(result) if runner.takes(case) else None
    if not got or not isinstance(answer, Enclosed) or (got.dtype, got.shape) != (answer.dtype, answer.shape):
        return None
    balls = answer.balls(runner.backend.standard.precision_for(case))
    mid = float(balls.mid[position])
    width = float(balls.radius[position]) + abs(mid) * 2.0 ** (1 - got.dtype.precision)
    return float(got.value(position)), mid, width
