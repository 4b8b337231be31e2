"""Tells whether outputs differ only by the order of equal scores in a TopK, which the frameworks leave open."""

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.verify.load.exported import Export
from opconform.conformance.verify.load.graph import Graph, Step, Values, is_real
from opconform.conformance.verify.outputs.judge import OutputJudge
from opconform.conformance.verify.outputs.reference import Trial

_EQUAL = 1e-5  # of the scores' size, which is what float32 rounds a network's results by
_SORTING = ("topk", "topkv2", "sort")


def sorting_steps(graph: Graph) -> list[Step]:
    return [step for step in graph.steps_for(graph.outputs) if step.kind in _SORTING and len(step.outputs) == 2]


def tied_steps(judge: OutputJudge, trial: Trial) -> list[Step]:
    """Returns the nodes that break ties otherwise, if the outputs are within the budget in the source's order."""
    export, source = judge.export, judge.reference.recorded(trial.sample)
    orders = [source.values[step.outputs[1]] for step in sorting_steps(source)]
    tied: list[Step] = []

    def run(feeds: Values) -> dict[str, Array]:
        given = dict(feeds)
        for step in sorting_steps(export.graph):
            scores, indices = _compute(export, given, [step.inputs[0], step.outputs[1]]).values()
            axis = step.attributes.get("axis", -1)
            fitting = [each for each in orders if _picks_the_same(scores, indices, each, axis)]
            if fitting and not any(np.array_equal(each, indices) for each in fitting):
                given[step.outputs[1]] = fitting[0].astype(indices.dtype)
                tied.append(step)
        return _compute(export, given, list(export.graph.outputs))

    return tied if judge.outcome(trial, run).error <= judge.budget else []


def _compute(export: Export, given: Values, names: list[str]) -> dict[str, Array]:
    wanted = [name for name in names if name not in given]
    found = export.run(export.graph.steps_for(wanted, given), given, wanted) if wanted else {}
    return {name: given[name] if name in given else found[name] for name in names}


def _picks_the_same(scores: Array, ours: Array, theirs: Array, axis: int) -> bool:
    if ours.shape != theirs.shape or theirs.max(initial=0) >= scores.shape[axis]:
        return False
    first, second = (np.take_along_axis(scores, each, axis) for each in (ours, theirs))
    return bool(np.allclose(first, second, rtol=_EQUAL if is_real(scores) else 0, atol=0))
