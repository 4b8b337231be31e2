"""Where the wrong elements should have come from and where they did, as sentences and as grids."""

from collections.abc import Container, Iterator, Sequence
from functools import partial

import numpy as np

from opconform.conformance.core.arrays import Array, raw, raw_element
from opconform.conformance.core.buffers import AROUND_INPUT, UNWRITTEN, Placement
from opconform.conformance.core.case import Case
from opconform.conformance.formats.elements import element_text
from opconform.conformance.judge.answers import Expected
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.judge.finishing import before_fill_or_clamp
from opconform.conformance.judge.formulas import Enclosed
from opconform.conformance.judge.products import MOST_EXACT_PRODUCTS
from opconform.conformance.judge.quantized import Rescaled
from opconform.conformance.judge.verdict import Trial
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import DType, Precision, Shape, Tensor
from opconform.oracle.bounds import Term, totals_of
from opconform.oracle.plan import Linear, Max
from opconform.oracle.precision import DEFAULT_PRECISION, roundoffs
from opconform.oracle.tensor import row_major_strides, unravel
from opconform.reports.results.findings import Grid, GridCell, Mark, WrongElement

_MOST_ELEMENTS, _MOST_READS = 3, 6
_MOST_EXACT_TERMS = 4096  # of one element, past which exact fractions would take seconds


def call_text(case: Case) -> str:
    """Returns the call on one line, without the parameters that are at their defaults."""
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


def provenance(trial: Trial, precision: Precision) -> tuple[list[WrongElement], list[Grid]]:
    """Describes the first wrong elements, and draws the tensors around the first of them."""
    case, verdict = trial.case, trial.verdict
    if verdict.wrong is None:
        drawn = case.primary.count and not case.giant
        return [], [grid_around(case.op.tensors[0], case.primary, 0, (), "")] if drawn else []
    name, sampled = verdict.result, trial.outcome.positions
    got, answer = trial.got, expected(case, sampled)[name]
    first = [int(k) for k in verdict.wrong[:_MOST_ELEMENTS]]
    positions = [sampled[k] for k in first] if sampled else first
    reads = [case.op.plan_of(name, case.plan).reads(position, case.operands) for position in positions]
    right: Tensor | Expected = answer
    most = MOST_EXACT_PRODUCTS if case.op.multiplies else _MOST_EXACT_TERMS
    if isinstance(answer, Weighted) and not sampled and max(map(len, reads)) > most:
        right = as_tensor(answer)
        elements = [_long_sum(name, right, got, k, answer.interval(precision), most) for k in first]
    else:
        elements = [
            _element(trial, answer, k, position, read, precision)
            for k, position, read in zip(first, positions, reads, strict=True)
        ]
    if case.giant:
        return elements, []
    wrong = set(verdict.wrong[:100_000].tolist())
    around = reads[0][0] if reads[0] else 0
    grids = [grid_around(case.op.tensors[0], case.primary, around, reads[0], "read")] if case.primary.count else []
    grids += [
        grid_around(f"expected {name}", right, first[0], wrong, "wrong"),
        grid_around("got", got, first[0], wrong, "wrong"),
    ]
    return elements, grids


def _long_sum(name: str, right: Tensor, got: Tensor, k: int, interval: tuple[Array, Array], most: int) -> WrongElement:
    mid, radius = (float(each[k]) for each in interval)
    return WrongElement(
        at=element_name(name, right.shape, k),
        expected=_text_and_bits(right.at(k), right.dtype),
        got=_text_and_bits(got.at(k), got.dtype),
        reads=f"the oracle adds more than {most:,} terms",
        origin=f"for the finite ones, legal arithmetic gives {mid - radius:.6g} to {mid + radius:.6g}",
    )


def _element(
    trial: Trial, answer: Expected, k: int, position: int, reads: list[int], precision: Precision
) -> WrongElement:
    """Describes the element at `position` of the wrong result, which is number `k` of those that were judged."""
    case, name, got, inner = trial.case, trial.verdict.result, trial.got.at(k), before_fill_or_clamp(answer)
    right, wrong = _text_and_bits(answer.bits(k), answer.dtype), _text_and_bits(got, answer.dtype)
    element = partial(WrongElement, element_name(name, answer.shape, position), right, wrong)
    if isinstance(inner, Enclosed):
        return element("", f"legal arithmetic gives {_legal_ranges(answer, k, precision)}")
    if isinstance(inner, Weighted):
        off = inner.intervals_off(k, answer.dtype.decode(got), precision) if inner is answer else None
        origin = f"legal arithmetic gives {_legal_ranges(answer, k, precision)}"
        origin += f"; this is {off:.3g} intervals off" if off else ""
        return element(_terms_text(inner.terms_of(k, precision)), origin, off)
    if isinstance(inner, Rescaled):
        origin = (
            f"before rounding, that is {inner.unrounded[k]:.8g} from the zero point" if inner.plan.rescaling else ""
        )
        return element(f"the oracle's exact sum is {inner.sums[k]:,}", origin)
    if case.rounds and isinstance(case.plan, Linear):
        terms = case.plan.terms(position, case.operands, roundoffs(DEFAULT_PRECISION, case.dtype))
        return element(_terms_text(terms), f"before rounding, that is {float(totals_of(terms).mid):.8g}")
    origin = _index_origin(case, position, got) if name == case.op.index_result else _value_origin(case, got, reads)
    if not reads:
        return element("the oracle reads no input here", origin)
    listed = ", ".join(
        f"{element_name(case.op.tensors[0], case.primary.shape, k)} = {element_text(case.primary.at(k), case.dtype)}"
        for k in reads[:_MOST_READS]
    )
    more = f" and {len(reads) - _MOST_READS:,} more" if len(reads) > _MOST_READS else ""
    return element(f"the oracle {'sums' if case.op.sums else 'reads'} {listed}{more}", origin)


def _terms_text(terms: Sequence[Term]) -> str:
    terms = [term for term in terms if term.weight.mid]
    listed = []
    for weight, value, factor in terms[:_MOST_READS]:
        factors = [value, factor] if weight.mid == 1 and factor is not None else [weight.mid, value, factor]
        listed.append(" * ".join(f"{float(each):.6g}" for each in factors if each is not None))
    more = f" + {len(terms) - _MOST_READS:,} more terms" if len(terms) > _MOST_READS else ""
    return f"the oracle adds {' + '.join(listed)}{more}" if terms else "the oracle reads no input here"


def _legal_ranges(answer: Expected, k: int, precision: Precision) -> str:
    (ranges,), dtype = answer.allowed(k, precision), answer.dtype
    ends = [(low, high) if low < high else (low,) for low, high in ranges]
    return " or ".join(" to ".join(element_text(dtype.encode(end), dtype) for end in each) for each in ends)


def _index_origin(case: Case, position: int, bits: int) -> str:
    plan = case.plan
    if bits >= plan.plane:
        return "the index that came back lies outside the plane"
    source = position // (plan.outputs // (plan.inputs // plan.plane)) * plan.plane + bits
    if isinstance(plan, Max) and plan.numbering:
        source = sum(
            bits // step % place.extent * place.stride
            for step, place in zip(plan.numbering, plan.input.places, strict=True)
        )
    value = element_text(case.primary.at(source), case.dtype)
    return f"the index that came back points at {element_name(case.op.tensors[0], case.shape, source)} = {value}"


def _value_origin(case: Case, bits: int, reads: list[int]) -> str:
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


def _text_and_bits(bits: int, dtype: DType) -> str:
    return element_text(bits, dtype) + (f" (0x{bits:0{2 * dtype.size}x})" if dtype.inexact or bits >= 2**31 else "")


def grid_around(
    title: str,
    source: Tensor | Expected,
    around: int,
    marked: Container[int],
    mark: Mark,
    extent: tuple[int, int] = (6, 10),
) -> Grid:
    """Returns the part of a tensor around one element, along the last two axes that have any extent."""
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
    index = [str(at) for at in centre]
    for axis, span in spans.items():
        index[axis] = ":" if len(span) == shape[axis] else f"{span.start}:{span.stop}"
    cells = [[GridCell(element_text(bits(k), source.dtype), mark if k in marked else "") for k in row] for row in rows]
    return Grid(f"{title}[{', '.join(index)}]", cells)
