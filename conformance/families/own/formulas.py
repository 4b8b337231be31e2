"""An op that has no formulas, such as a user's: its recipe looks up the table that its definition gives."""

from math import prod

import numpy as np

from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import Taps, taps_of
from opconform.conformance.diagnose.fault_models.model import usual_roundoffs
from opconform.conformance.diagnose.inference.evaluation import Evaluation
from opconform.conformance.diagnose.inference.expressions import Value
from opconform.conformance.diagnose.inference.recipes import Recipe
from opconform.oracle.ball import Ball
from opconform.oracle.plan import Linear

# Every tap is counted along the last axis.
_LOOKED_UP = """
    defined_taps
    taps = defined_taps
    defined_position
    defined_weight
    i = defined_position
    inside = defined_weight != 0
    weight = defined_weight
"""


def recipes(case: Case) -> list[Recipe]:
    base, given = case.base, dict[str, float]()
    if not base.inputs:
        return []
    if isinstance(base, Linear):
        table = taps_of(base.axes[0], usual_roundoffs(case))
    else:
        table = Taps(np.arange(base.outputs), case.sources, Ball((case.sources >= 0) * 1.0))
    starts = np.searchsorted(table.outputs, np.arange(base.outputs + 1))
    inputs, weights = np.append(table.inputs, 0), np.append(table.weight.mid, 0).astype(float)
    for name, value in case.geometry.params.items():
        entries = {f"{name}_{k}": each for k, each in enumerate(value)} if isinstance(value, list) else {name: value}
        given |= {f"given_{key}": each for key, each in entries.items() if isinstance(each, int | float)}

    def outputs(run: Evaluation) -> Value:
        places = [np.nan_to_num(each).astype(np.int64) for each in run.coordinates]
        return np.ravel_multi_index(places, run.recipe.lengths, "clip")

    def entries_of(run: Evaluation) -> Value:
        entry = starts[outputs(run)] + np.nan_to_num(run.values["j"][-1]).astype(np.int64)
        return np.where((entry >= starts[outputs(run)]) & (entry < starts[outputs(run) + 1]), entry, -1)

    def position(run: Evaluation, axis: int) -> Value:
        return inputs[entries_of(run)] // prod(run.recipe.sizes[axis + 1 :]) % run.recipe.sizes[axis] * 1.0

    computed = {
        "defined_taps": lambda run, axis: np.diff(starts)[outputs(run)] * 1.0 if axis == run.axes[-1] else 1.0,
        "defined_position": position,
        "defined_weight": lambda run, axis: weights[entries_of(run)] if axis == run.axes[-1] else 1.0,
    }
    if len(base.input.shape) != len(base.output.shape):
        return [Recipe.flat(case, _LOOKED_UP, given, computed=computed)]
    return [Recipe.of(case, _LOOKED_UP, range(len(base.input.shape)), given, computed=computed)]
