"""Cases past 2**31 and 2**32 elements. Their values repeat with a prime period, so a wrapped offset shows."""

from dataclasses import replace
from math import prod
from random import Random

from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.geometry import channel_axis
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.family import cases_of, with_values
from opconform.conformance.generate.patterns import Pattern, plainest_pattern
from opconform.conformance.generate.values import periodic
from opconform.oracle import DType, Op, Params

POWERS = (31, 32)
_PERIOD = 65_521
_SAMPLES = 600
_LARGE_SAMPLE = 2**16


def has_giants(op: Op) -> bool:
    """Whether the oracle can find the few elements that reach one place, which only fixed axes can tell it."""
    return op.combines not in ("any", "sampled", "product", "formula") and not op.spec_file


def has_long_axes(op: Op) -> bool:
    """Whether an axis may pass 2**24. For one element of a transpose, the oracle would scan the whole axis."""
    return has_giants(op) and not op.is_backward and not op.sums


def giant_case(op: Op, dtype: DType, power: int, seed: int) -> Case:
    """Returns a batch of small planes, so many that the tensors pass `2**power` elements."""
    # Indices are 8 bytes each, so the smaller giant of a pooling op has few windows.
    ratio = 0.2 if op.selects and power == POWERS[0] else 1.1
    bases = (_base(op, dtype, number) for number in range(80))
    base = min(bases, key=lambda case: abs(prod(case.output_shape) / prod(case.shape) - ratio) // 0.09)
    sizes = (prod(base.shape), prod(base.output_shape))
    copies = (2**power + 2**24) // (min(sizes) if ratio > 1 and max(sizes) < 1.9 * min(sizes) else max(sizes)) + 1
    return with_repeating_values(_in_batch_of(base.shape[0] * copies, base), plainest_pattern(op), seed)


def _in_batch_of(count: int, case: Case) -> Case:
    return case_without_values(case.op, case.dtype, case.geometry.with_shape((count, *case.shape[1:])))


def with_repeating_values(case: Case, pattern: Pattern, seed: int) -> Case:
    values = periodic(case.dtype, pattern, min(_PERIOD, case.primary.count), seed)
    assert values is not None
    inputs = {case.op.tensors[0]: replace(case.primary, data=values.tobytes())}
    if name := case.op.index_operand:  # those of one sample serve for all
        rank = case.op.rank if prod(case.shape[1:]) > _LARGE_SAMPLE else None  # or those of one plane
        shape = (1, 1, *case.shape[-rank:]) if rank else (1, *case.shape[1:])
        sample = case_without_values(case.op, case.dtype, case.geometry.with_shape(shape))
        inputs[name] = replace(case.inputs[name], data=with_values(sample, Pattern.TIES, seed | 1).inputs[name].data)
    return case.with_inputs(inputs)


def _base(op: Op, dtype: DType, number: int) -> Case:
    rank = cases_of(op).ranks()[0]
    shape = [{3: 5003, 4: 75, 5: 19}[rank]] * rank
    shape[0], shape[channel_axis(op, rank) or 0] = 1, 3
    geometry = cases_of(op).drawn(Seeded(f"giant/{op}/{number}"), dtype, shape, "usual" if number < 40 else "small")
    plain: Params = {each.name: 1 for each in op.parameters if each.role == "fill"}
    plain |= {each.name: None for each in op.parameters if each.role == "scale" and each.length}
    return case_without_values(op, dtype, geometry.with_params(plain))


def miniature(giant: Case) -> Case:
    """Returns the same call on as small a batch as is valid."""
    cases = (_in_batch_of(n, giant) for n in range(1, 65))
    case = next((case for case in cases if not case.violation and case.size < 2**22), None)
    return with_values(case, Pattern.ORDINARY, 0).routed(giant.route) if case else giant


def sample_positions(count: int, other: int) -> list[int]:
    """Picks a result's ends, where it or its input of `other` elements passes a power of two, and random places."""
    random = Random(count)
    edges = [0, count, *(2**power for power in (24, 29, 30, 31, 32)), *(2**p * count // max(other, 1) for p in POWERS)]
    near = [edge + step for edge in edges for step in range(-24, 24)]
    spread = [int(random.random() * count) for _ in range(_SAMPLES)]
    late = [count - 1 - int(random.random() * min(count, 2**22)) for _ in range(_SAMPLES // 4)]
    return sorted({position for position in near + spread + late if 0 <= position < count})
