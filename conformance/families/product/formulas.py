"""A matrix product, as the formulas of a plain kernel."""

from functools import partial

import numpy as np

from opconform.conformance.core.arrays import raw, real_parts
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.inference.evaluation import Evaluation
from opconform.conformance.diagnose.inference.expressions import Value
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.oracle.plan import NOWHERE
from opconform.oracle.product import Product

_PRODUCT = """
    row
    column
    taps = K  # a sum's number of terms is
    first = 0  # the loop over k starts at
    j
    k = j  # term j is at k =
    left_row = row  # the first operand's row is
    left_column = k  # the first operand's column is
    right_row = k  # the second operand's row is
    right_column = column  # the second operand's column is
    i
    factor
    inside = 1  # a term counts if
    weight = factor  # the first operand is multiplied by
    written = row >= 0 and row < rows and column >= 0 and column < columns
"""


def recipes(case: Case) -> list[Recipe]:
    plan = case.base
    if case.op.is_backward or not isinstance(plan, Product) or case.op.tensors != ("input", "other") or case.rounds:
        return []
    given = {"K": plan.loops["K"], "rows": plan.loops.get("M", 1), "columns": plan.loops.get("N", 1)}
    computed = {"row": partial(_loop, "M"), "column": partial(_loop, "N"), "i": _left_positions, "factor": _factors}
    return [Recipe.flat(case, _PRODUCT, given, computed=computed, roundings=1)]


def _loop(name: str, run: Evaluation, axis: int) -> Value:
    return _point(run).get(name, 0) * 1.0


def _point(run: Evaluation) -> dict[str, Value]:
    """Returns the value that each of the result's loops has at each output."""
    plan, positions = run.case.base, np.nan_to_num(run.coordinates[0]).astype(np.int64)
    assert isinstance(plan, Product)
    places = np.unravel_index(positions % plan.outputs, plan.output.shape) if plan.output.shape else ()
    return dict(zip(plan.result.loops, places, strict=True))


def _positions(run: Evaluation, operand: int, **steps: str) -> Value:
    assert isinstance(run.case.base, Product)
    access, point = run.case.base.factors[operand], _point(run) | {k: run.values[v][0] for k, v in steps.items()}
    positions = np.zeros(())
    for index, size in zip(access.indices, access.shape, strict=True):
        at = index.at(point)
        positions = np.where((at >= 0) & (at < size) & (at % 1 == 0), positions * size + at, np.nan)
    return positions


def _left_positions(run: Evaluation, axis: int) -> Value:
    return _positions(run, 0, M="left_row", K="left_column")


def _factors(run: Evaluation, axis: int) -> Value:
    other, positions = run.case.inputs["other"], _positions(run, 1, K="right_row", N="right_column")
    values = np.append(real_parts(raw(other), other.dtype), np.nan)
    return values[np.nan_to_num(positions, nan=NOWHERE).astype(np.int64)]
