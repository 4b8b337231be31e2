"""Whole results, from a plan. Where several are legal, these are the exact ones rounded once, or the last to arrive."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from opconform.oracle.bounds import Sum
from opconform.oracle.dtypes import INT64, DType
from opconform.oracle.formulas.exact import exact_results
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.integers import Rounded
from opconform.oracle.op import Op
from opconform.oracle.parameters import InvalidCase
from opconform.oracle.plan import NOWHERE, Either, Linear, Lookup, Max, Operands, Plan, Transposed, only_read, winner
from opconform.oracle.precision import DEFAULT_PRECISION, roundoffs
from opconform.oracle.tensor import Tensor, unravel


def evaluate(op: Op, inputs: Mapping[str, Tensor], params: Mapping[str, Any]) -> dict[str, Tensor]:
    plan = op.plan(inputs, op.normalize(params))
    if isinstance(plan.base, Formula):
        nodes, dtype = plan.base.results_of(op), inputs[op.tensors[0]].dtype
        return dict(zip(nodes, exact_results(list(nodes.values()), inputs, dtype), strict=True))
    results = _results(op, plan, op.by_role(inputs))
    if plan.inside or plan.clamp:
        first = results[op.results[0]]
        bits = [finished(plan, position, each, first.dtype) for position, each in enumerate(first.bits())]
        results[op.results[0]] = Tensor.from_bits(first.dtype, first.shape, bits)
    return results


def finished(plan: Plan, position: int, bits: int, dtype: DType) -> int:
    """Returns an output element, once the plan's fill and its clamp have been applied."""
    at = unravel(position, plan.output.shape)
    if plan.inside and not all(o in along.exactly for o, along in zip(at, plan.inside, strict=True)):
        return plan.fill
    if plan.clamp and (value := dtype.decode(bits)) == value and not plan.clamp[0] <= value <= plan.clamp[1]:
        return dtype.encode(min(max(value, plan.clamp[0]), plan.clamp[1]))
    return bits


def _results(op: Op, plan: Plan, operands: Operands) -> dict[str, Tensor]:
    data = operands.data
    if isinstance(plan.base, Linear):
        return {name: _weighted(op.plan_of(name, plan), operands) for name in op.results}
    origins = sources(plan.base, operands)
    if isinstance(plan, Transposed):
        arriving: list[list[int]] = [[] for _ in range(plan.outputs)]
        for origin, bits in zip(origins, data.bits(), strict=True):
            if origin != NOWHERE:
                arriving[origin].append(bits)
        moved = [rounded_sum(data.dtype, each if plan.combine == "sum" else each[-1:]) for each in arriving]
    else:
        elements = [*data.bits(), plan.fill]  # NOWHERE indexes the fill
        moved = [elements[origin] for origin in origins]
    results = [Tensor.from_bits(data.dtype, plan.output.shape, moved, data.quantization)]
    if isinstance(plan, Max) and op.index_result:
        results.append(Tensor.from_bits(INT64, plan.output.shape, list(map(plan.index, origins))))
    return dict(zip(op.results, results, strict=True))


def sources(plan: Plan, operands: Operands) -> list[int]:
    """Returns `plan.source` of every output element, far sooner than by asking for each."""
    if not plan.outputs:
        return []
    if isinstance(plan, Lookup):
        assert operands.indices is not None
        if max(operands.indices.bits()) >= plan.plane:
            raise InvalidCase(f"an index lies outside its plane of {plan.plane} elements", "indices")
        return [plan.source(position, operands) for position in range(plan.outputs)]
    if isinstance(plan, Max):
        values = operands.data.values()
        return [winner(window, values) for window in _windows(plan)]
    return [window[0] for window in _windows(plan)] if isinstance(plan, Either) else _single_reads(plan)


def weighted_bits(plan: Plan, position: int, operands: Operands) -> int:
    assert isinstance(plan, Linear | Transposed)
    dtype = operands.data.dtype
    if isinstance(plan, Rounded):
        return dtype.encode(plan.integer(position, operands))
    return Sum(plan.terms(position, operands, roundoffs(DEFAULT_PRECISION, dtype)), plan.scheme, dtype).exact()


def rounded_sum(dtype: DType, terms: Sequence[int]) -> int:
    """Returns the bits of the exact sum of some elements, rounded once. A lone one is moved untouched."""
    if len(terms) <= 1:
        return terms[0] if terms else 0
    totals = []
    for part in zip(*map(dtype.split, terms), strict=True):
        values = list(map(dtype.part.decode, part))
        infinite = sum(each for each in values if not math.isfinite(each))
        totals.append(dtype.part.encode(infinite or sum(map(Fraction, values))))
    return dtype.join(*totals)


def _weighted(plan: Plan, operands: Operands) -> Tensor:
    bits = [weighted_bits(plan, position, operands) for position in range(plan.outputs)]
    return Tensor.from_bits(operands.data.dtype, plan.output.shape, bits)


def _windows(plan: Plan) -> list[list[int]]:
    """Returns the input positions that each output element reads."""
    windows = [[0]]
    for axis, place, _ in plan.placed_axes():
        along = [[place.offset(i) for i in axis.reads(o)] for o in range(axis.length)]
        windows = [[base + offset for base in window for offset in taps] for window in windows for taps in along]
    return windows


def _single_reads(plan: Plan) -> list[int]:
    """Returns the one input position that each output element reads, or NOWHERE. The output may be blocked."""
    origins, targets = [0], [0]
    for axis, source, target in plan.placed_axes():
        reads = [(o, i) for o in range(axis.length) if (i := only_read(axis.reads(o))) != NOWHERE]
        from_offsets = [source.offset(i) for _, i in reads]
        to_offsets = [target.offset(o) for o, _ in reads]
        origins = [base + offset for base in origins for offset in from_offsets]
        targets = [base + offset for base in targets for offset in to_offsets]
    result = [NOWHERE] * plan.outputs
    for position, origin in zip(targets, origins, strict=True):
        result[position] = origin
    return result
