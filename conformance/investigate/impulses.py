"""Measures the weights that a kernel gives its input, by setting one position along one axis at a time to 1."""

from typing import NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, cast, from_numpy, raw, real_parts
from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import axis_labels
from opconform.conformance.diagnose.provenance import element_name
from opconform.conformance.generate.variations import with_elements
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.verdict import Trial
from opconform.oracle.tensor import unravel
from opconform.reports.results.findings import Grid, GridCell, Weight

_MOST_IMPULSES, _LARGEST = 72, 20_000  # along each axis; and the elements of a case
_ROWS, _COLUMNS, _MOST_LISTED = 6, 8, 4


class AxisWeights(NamedTuple):
    """The weights of some positions along one axis of the first operand. Each array has the axes [position, output]."""

    trial: Trial
    axis: int
    positions: range
    measured: Array
    right: Array

    @property
    def output(self) -> int:
        """The first wrong element."""
        assert self.trial.verdict.wrong is not None
        return int(self.trial.verdict.wrong[0])

    @property
    def differs(self) -> Array:
        dtype = self.trial.got.dtype
        noise = 2.0 ** (3 - dtype.part.precision) if dtype.inexact else 0.015
        with np.errstate(all="ignore"):
            return ~np.isclose(self.measured, self.right, noise, noise)

    @property
    def label(self) -> str:
        case = self.trial.case
        has_labels = len(case.primary.shape) == len(case.shape)
        return axis_labels(case.op, len(case.shape))[self.axis] if has_labels else f"axis {self.axis}"

    @np.errstate(all="ignore")
    def misplaced_share(self) -> float:
        """Returns how much of the first wrong element's weight lies elsewhere along this axis, whatever its total."""
        ours, theirs = (each[:, self.output] for each in (self.measured, self.right))
        return float(np.nan_to_num(abs(ours / (abs(ours).sum() or 1) - theirs / (abs(theirs).sum() or 1)).sum()))

    def listed(self) -> list[Weight]:
        """Returns the first wrong element's weights that differ."""
        rows = np.flatnonzero(self.differs[:, self.output])[:_MOST_LISTED]
        pairs = np.nan_to_num([self.measured[rows, self.output], self.right[rows, self.output]]).T.tolist()
        return [Weight(f"{self.label} = {self.positions[k]}", *pair) for k, pair in zip(rows, pairs, strict=True)]

    def sentence(self) -> str:
        name = element_name(self.trial.verdict.result, self.trial.got.shape, self.output)
        ours, theirs = (spans(np.compress(each[:, self.output] != 0, self.positions)) for each in self[-2:])
        if ours != theirs:
            return f"along {self.label}, {name} reads {ours} in place of {theirs}"
        first = self.listed()[0]
        return f"{name} weighs {first.at} by {first.measured:.4g} in place of {first.expected:.4g}"

    def grids(self) -> list[Grid]:
        """Returns the measured and the right weights around the first that differs, with a row for each output."""
        shape = self.trial.got.shape or (1,)
        down = self.axis if len(shape) == len(self.trial.case.primary.shape) else len(shape) - 1
        at = unravel(self.output, shape)
        rows = _around(at[down], shape[down], _ROWS)
        outputs = [int(np.ravel_multi_index((*at[:down], row, *at[down + 1 :]), shape)) for row in rows]
        columns, differs = (
            _around(int(self.differs[:, self.output].argmax()), len(self.positions), _COLUMNS),
            self.differs,
        )

        def cell(weights: Array, column: int, output: int) -> GridCell:
            text = f"{weights[column, output]:.3g}" if weights[column, output] else "."
            return GridCell(text, "wrong" if differs[column, output] else "")

        across = spans(np.array(self.positions)[columns])
        titles = f"measured weights of {self.label} = {across}", f"right ones; a row for each output, from {rows[0]}"
        return [
            Grid(title, [[cell(weights, column, output) for column in columns] for output in outputs])
            for title, weights in zip(titles, (self.measured, self.right), strict=True)
        ]


def measure_weights(runner: CaseRunner, trial: Trial) -> AxisWeights | None:
    """Returns the weights along the axis that is most to blame, or None if impulses show nothing wrong."""
    case, verdict = trial.case, trial.verdict
    if verdict.kind != "value" or verdict.wrong is None or not 0 < case.primary.count <= case.size <= _LARGEST:
        return None
    if case.op.is_formula and case.op.spec_file:  # it need not be a weighted sum of its first operand
        return None
    layouts = {name: each for name, each in case.layouts.items() if 0 not in each.step}
    case, shape = case.with_layouts(layouts, (), repeat=False), case.primary.shape
    zero = _responses(runner, trial, case, np.zeros(shape))
    if zero is None or not np.array_equal(zero[0], zero[1], equal_nan=True):
        return None
    reads = case.op.plan_of(verdict.result, case.plan).reads(int(verdict.wrong[0]), case.operands) or [0]
    found = []
    for axis, centre in reversed(list(enumerate(unravel(reads[-1], shape)))):
        positions = _around(centre, shape[axis], _MOST_IMPULSES)
        responses = [_responses(runner, trial, case, np.indices(shape)[axis] == each) for each in positions]
        if any(each is None for each in responses):
            return None
        weights = AxisWeights(trial, axis, positions, *np.swapaxes(np.array(responses) - np.nan_to_num(zero), 0, 1))
        if weights.differs[:, weights.output].any():
            found.append(weights)
    return max(found, key=lambda each: (round(each.misplaced_share(), 3), len(each.positions) > 1), default=None)


def _responses(runner: CaseRunner, trial: Trial, case: Case, input: Array) -> Array | None:
    """Returns what the kernel and the oracle give for an input of zeros and ones."""
    name, height = trial.verdict.result, 1 if case.dtype.inexact else min(case.dtype.largest, 127)
    impulse = with_elements(case, raw(cast(from_numpy(np.ravel(input) * float(height)), case.dtype)))
    got = runner.trial(impulse).outcome.results.get(name) if runner.takes(impulse) else None
    if not got or (got.dtype, got.shape) != (trial.got.dtype, trial.got.shape):
        return None
    return np.array([real_parts(each, got.dtype) / height for each in (raw(got), expected(impulse)[name].typical())])


def _around(centre: int, size: int, most: int) -> range:
    start = max(min(centre - most // 2, size - most), 0)
    return range(start, min(start + most, size))


def spans(positions: Array) -> str:
    """Returns positions as in "0, 3 to 5"."""
    runs = np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1) if len(positions) else []
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs) or "nothing"
