"""Where the wrong elements should have come from and where they did, as sentences and as grids."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array, raw, raw_element
from opconform.conformance.core.buffers import AROUND_INPUT, UNWRITTEN, Placement
from opconform.conformance.core.case import Case
from opconform.conformance.formats.elements import shown
from opconform.conformance.judge.answers import Expected, allowed
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.judge.finishing import unfinished
from opconform.conformance.judge.verdict import Trial
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import DType, Precision, Shape, Tensor
from opconform.oracle.bounds import Term, totals_of
from opconform.oracle.plan import Linear, Max
from opconform.oracle.precision import DEFAULT_PRECISION, roundoffs
from opconform.oracle.tensor import row_major_strides, unravel

_MOST_ELEMENTS, _MOST_READS = 3, 6
_MOST_EXACT_TERMS = 4096  # of one element, past which exact fractions would take seconds


def call_text(case: Case) -> str:
    """The call on one line, without the parameters that are at their defaults."""
    tensors = []
    for name, tensor in case.inputs.items():
        layout = case.layouts.get(name)
        place = Placement.of(tensor.dtype, tensor.shape, layout)
        strides = f" with strides {list(place.strides)}" + (f" and offset {place.offset}" if place.offset else "")
        tensors.append(f"{tensor.dtype}{list(tensor.shape)}{strides if layout else ''}")
    given = [
        each.name
        for each in case.op.parameters
        if repr(case.params[each.name]) != repr(each.default_among(case.params))
    ]
    out = [f"out={'+'.join(case.layouts['out'].kinds)}"] if "out" in case.layouts else []
    return f"{case.op.name}({', '.join([*tensors, *(f'{name}={case.params[name]}' for name in given), *out])})"


def provenance(trial: Trial, precision: Precision) -> dict[str, Any]:
    case, verdict = trial.case, trial.verdict
    if verdict.wrong is None:
        drawn = case.primary.count and not case.giant
        return {"elements": [], "grids": [grid_around(case.op.tensors[0], case.primary, 0, (), "")] if drawn else []}
    name, sampled = verdict.result, trial.outcome.positions
    got, answer = trial.got, expected(case, sampled)[name]
    first = [int(k) for k in verdict.wrong[:_MOST_ELEMENTS]]
    positions = [sampled[k] for k in first] if sampled else first
    reads = [case.op.plan_of(name, case.plan).reads(position, case.operands) for position in positions]
    right: Tensor | Expected = answer
    if isinstance(answer, Weighted) and not sampled and max(map(len, reads)) > _MOST_EXACT_TERMS:
        right = as_tensor(answer)
        elements = [_long_sum(name, right, got, k, answer.interval(precision)) for k in first]
    else:
        elements = [
            _element(case, name, answer, position, (k, got.at(k)), read, precision)
            for k, position, read in zip(first, positions, reads, strict=True)
        ]
    if case.giant:
        return {"elements": elements, "grids": []}
    wrong = set(verdict.wrong[:100_000].tolist())
    around = reads[0][0] if reads[0] else 0
    grids = [grid_around(case.op.tensors[0], case.primary, around, reads[0], "read")] if case.primary.count else []
    grids += [
        grid_around(f"expected {name}", right, first[0], wrong, "wrong"),
        grid_around("got", got, first[0], wrong, "wrong"),
    ]
    return {"elements": elements, "grids": grids}


def _long_sum(name: str, right: Tensor, got: Tensor, k: int, interval: tuple[Array, Array]) -> dict[str, Any]:
    mid, radius = (float(each[k]) for each in interval)
    return {
        "at": element_name(name, right.shape, k),
        "expected": _with_bits(right.at(k), right.dtype),
        "got": _with_bits(got.at(k), got.dtype),
        "reads": f"the oracle adds more than {_MOST_EXACT_TERMS:,} terms",
        "origin": f"for the finite ones, legal arithmetic gives {mid - radius:.6g} to {mid + radius:.6g}",
    }


def _element(
    case: Case,
    name: str,
    answer: Expected,
    position: int,
    wrong: tuple[int, int],
    reads: list[int],
    precision: Precision,
) -> dict[str, Any]:
    """`wrong` is the element's number among those that were judged, and its bits."""
    (k, got), inner = wrong, unfinished(answer)
    said = {
        "at": element_name(name, answer.shape, position),
        "expected": _with_bits(answer.bits(k), answer.dtype),
        "got": _with_bits(got, answer.dtype),
    }
    if isinstance(inner, Weighted):
        off = inner.intervals_off(k, answer.dtype.decode(got), precision) if inner is answer else None
        origin = f"legal arithmetic gives {_legal(answer, k, precision)}"
        origin += f"; this is {off:.3g} intervals off" if off else ""
        return said | {"reads": _adds(inner.terms_of(k, precision)), "origin": origin, "intervals_off": off}
    if case.rounds and isinstance(case.plan, Linear):
        terms = case.plan.terms(position, case.operands, roundoffs(DEFAULT_PRECISION, case.dtype))
        return said | {"reads": _adds(terms), "origin": f"before rounding, that is {float(totals_of(terms).mid):.8g}"}
    listed = [
        f"{element_name(case.op.tensors[0], case.primary.shape, k)} = {shown(case.primary.at(k), case.dtype)}"
        for k in reads[:_MOST_READS]
    ]
    more = f" and {len(reads) - _MOST_READS:,} more" if len(reads) > _MOST_READS else ""
    verb = "sums" if case.op.sums else "reads"
    return said | {
        "reads": f"the oracle {verb} {', '.join(listed)}{more}" if reads else "the oracle reads no input here",
        "origin": _pointed_at(case, position, got) if name == case.op.index_result else _origin(case, got, reads),
    }


def _adds(terms: Sequence[Term]) -> str:
    terms = [term for term in terms if term.weight.mid]
    listed = [
        " * ".join(f"{float(each):.6g}" for each in (weight.mid, value, factor) if each is not None)
        for weight, value, factor in terms[:_MOST_READS]
    ]
    more = f" + {len(terms) - _MOST_READS:,} more terms" if len(terms) > _MOST_READS else ""
    return f"the oracle adds {' + '.join(listed)}{more}" if terms else "the oracle reads no input here"


def _legal(answer: Expected, k: int, precision: Precision) -> str:
    (ranges,), dtype = allowed(answer, k, precision), answer.dtype
    return " or ".join(_real(low, dtype) + (f" to {_real(high, dtype)}" if low < high else "") for low, high in ranges)


def _real(value: float, dtype: DType) -> str:
    return shown(dtype.encode(value), dtype)


def _pointed_at(case: Case, position: int, bits: int) -> str:
    plan = case.plan
    if bits >= plan.plane:
        return "the index that came back lies outside the plane"
    source = position // (plan.outputs // (plan.inputs // plan.plane)) * plan.plane + bits
    if isinstance(plan, Max) and plan.numbering:
        source = sum(
            bits // step % place.extent * place.stride
            for step, place in zip(plan.numbering, plan.input.places, strict=True)
        )
    value = shown(case.primary.at(source), case.dtype)
    return f"the index that came back points at {element_name(case.op.tensors[0], case.shape, source)} = {value}"


def _origin(case: Case, bits: int, reads: list[int]) -> str:
    matches = np.flatnonzero(raw(case.primary) == raw_element(bits, case.dtype)) if not case.giant else np.zeros(0, int)
    markers = {
        UNWRITTEN: "the marker in memory that nothing wrote",
        AROUND_INPUT: "the marker that surrounds the input",
    }
    for byte, marker in markers.items():
        if bits.to_bytes(case.dtype.size, "little") == bytes([byte]) * case.dtype.size and not len(matches):
            return f"what came back is {marker}"
    if not len(matches):
        return "what came back is no single term" if case.op.sums else "what came back is no element of the input"
    nearest = int(matches[np.abs(matches - (reads[0] if reads else 0)).argmin()])
    others = f", the nearest of {len(matches):,} equal elements" if len(matches) > 1 else ""
    return f"what came back is {element_name(case.op.tensors[0], case.primary.shape, nearest)}{others}"


def element_name(name: str, shape: Shape, position: int) -> str:
    return f"{name}[{', '.join(map(str, unravel(position, shape)))}]"


def _with_bits(bits: int, dtype: DType) -> str:
    return shown(bits, dtype) + (f" (0x{bits:0{2 * dtype.size}x})" if dtype.inexact or bits >= 2**31 else "")


def grid_around(
    title: str,
    source: Tensor | Expected,
    around: int,
    marked: Container[int],
    mark: str,
    extent: tuple[int, int] = (6, 10),
) -> dict[str, Any]:
    """The part of a tensor around one element, along the last two axes that have any extent."""
    shape, strides = source.shape, row_major_strides(source.shape)
    centre = unravel(around, shape)
    axes = [axis for axis, n in enumerate(shape) if n > 1][-2:]
    spans = {}
    for axis, most in zip(axes[::-1], extent[::-1], strict=False):
        start = max(min(centre[axis] - most // 2, shape[axis] - most), 0)
        spans[axis] = range(start, min(start + most, shape[axis]))

    def offsets(axis: int | None) -> Iterator[int]:
        return iter([0]) if axis is None else ((k - centre[axis]) * strides[axis] for k in spans[axis])

    bits = source.at if isinstance(source, Tensor) else source.bits
    down, across = [None, None, *axes][-2:]
    rows = [[around + row + column for column in offsets(across)] for row in offsets(down)]
    index = [
        str(centre[k]) if k not in spans else ":" if len(spans[k]) == n else f"{spans[k].start}:{spans[k].stop}"
        for k, n in enumerate(shape)
    ]
    return {
        "title": f"{title}[{', '.join(index)}]",
        "rows": [
            [{"text": shown(bits(k), source.dtype), "mark": mark if k in marked else ""} for k in row] for row in rows
        ],
    }
