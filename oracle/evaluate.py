"""The one evaluator. From a plan it derives an op's forward result, and its backward as the transpose."""

from collections.abc import Mapping, Sequence
from typing import Any

from opconform.oracle.dtypes import INT64
from opconform.oracle.op import Op
from opconform.oracle.parameters import InvalidCase
from opconform.oracle.plan import Plan
from opconform.oracle.sums import rounded_sum
from opconform.oracle.tensor import Tensor

NOWHERE = -1


def evaluate(op: Op, inputs: Mapping[str, Tensor], params: Mapping[str, Any]) -> dict[str, Tensor]:
    """The op's results by name."""
    plan = op.plan(inputs, op.spell_out(params))
    first = inputs[op.tensors[0]]
    origins = sources(plan, inputs)
    if op.forward:
        terms: list[list[int]] = [[] for _ in range(plan.inputs)]
        for origin, gradient in zip(origins, first.bits(), strict=True):
            if origin != NOWHERE:
                terms[origin].append(gradient)
        totals = [rounded_sum(first.dtype, each) for each in terms]
        return {"grad_input": Tensor.from_bits(first.dtype, plan.input.shape, totals)}
    elements = [*first.bits(), plan.fill]  # NOWHERE indexes the fill
    moved = [elements[origin] for origin in origins]
    results = {"output": Tensor.from_bits(first.dtype, plan.output.shape, moved, first.quantization)}
    if op.selects:
        indices = [origin % plan.plane for origin in origins]
        results["indices"] = Tensor.from_bits(INT64, plan.output.shape, indices)
    return results


def sources(plan: Plan, inputs: Mapping[str, Tensor]) -> list[int]:
    """For each output element, the position of the input element that it is a copy of, or NOWHERE."""
    if not plan.outputs:
        return []
    if "indices" in inputs:
        indices = inputs["indices"].bits()
        if max(indices) >= plan.plane:
            raise InvalidCase(f"an index lies outside its plane of {plan.plane} elements", "indices")
        per_plane = plan.outputs // (plan.inputs // plan.plane)
        return [position // per_plane * plan.plane + index for position, index in enumerate(indices)]
    if plan.plane:
        values = inputs["input"].values()
        return [winner(window, values) for window in _windows(plan)]
    return _single_reads(plan)


def winner(window: Sequence[int], values: Sequence[float] | Mapping[int, float]) -> int:
    """The tap that holds a window's maximum."""
    best = window[0]
    for tap in window:
        value = values[tap]
        if value > values[best] or value != value:
            best = tap
    return best


def _windows(plan: Plan) -> list[list[int]]:
    windows = [[0]]
    for axis, place in zip(plan.axes, plan.input.places, strict=True):
        along = [[place.offset(i) for i in axis.reads(o)] for o in range(axis.length)]
        windows = [[base + offset for base in window for offset in taps] for window in windows for taps in along]
    return windows


def _single_reads(plan: Plan) -> list[int]:
    """As `_windows`, for plans that read at most one element each, in any output order."""
    origins, targets = [0], [0]
    for axis, source, target in zip(plan.axes, plan.input.places, plan.output.places, strict=True):
        reads = [(o, i) for o in range(axis.length) for i in axis.reads(o)]
        from_offsets = [source.offset(i) for _, i in reads]
        to_offsets = [target.offset(o) for o, _ in reads]
        origins = [base + offset for base in origins for offset in from_offsets]
        targets = [base + offset for base in targets for offset in to_offsets]
    result = [NOWHERE] * plan.outputs
    for position, origin in zip(targets, origins, strict=True):
        result[position] = origin
    return result
