"""For each resizing and pooling call of PyTorch, the calls of the other dialects whose plans are the same.

Nothing here says which call equals which. Each is tried at many sizes against every spelling that might mean the
same, and their plans are compared.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import product, takewhile
from math import floor
from operator import le, mod
from typing import Any, NamedTuple

from opconform.conformance.core.case import Case, case_without_values
from opconform.conformance.core.comparison import Likeness, likeness
from opconform.conformance.core.facts import by_role
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.families.resize.dialects import scales_of_resized_axes
from opconform.conformance.formats.respelling import call_on, guesses
from opconform.oracle import BUILT_IN_OPS, Op, Params
from opconform.oracle.dtypes import FLOAT32

Spelling = tuple[str, ...]  # an op, and then its attributes
Guess = tuple[Op, Params]

_SIZES = [(5, 7), (7, 3), (14, 46), *product((1, 4, 5, 12, 21), (1, 2, 3, 4, 5, 12, 25))]  # of the input and the output
_SCALES = list(product((11, 4, 5, 8, 20, 23), (1.7, 0.7, 0.25, 0.5, 1.25, 1.5, 2.0, 3.0)))
# With these an axis keeps its size, or ends with one element. Some definitions treat such an axis apart.
_SCALES += [(7, 1.1), (14, 1.1), (1, 1.7), (1, 2.0), (5, 1.0), (3, 0.5), (2, 0.5)]
_OBLONG = (7, 14, 9)  # sizes of which a scale of 1.1 changes only one
_WINDOWS = ((3, 2, 1), (2, 2, 0), (3, 1, 1), (5, 1, 2), (3, 2, 0), (2, 1, 1), (2, 3, 1), (3, 3, 0), (5, 3, 2))
_LENGTHS = (7, 8, 9, 12)
_UNLESS_KEPT = "[1, 1, *(1 if floor(n * s) == n else s for n, s in zip(input_size, scale))]"
_MODES = {
    "nearest": ("nearest1d", "nearest2d", "nearest3d"),
    "nearest-exact": ("nearest_exact1d", "nearest_exact2d", "nearest_exact3d"),
    "linear": ("linear1d",),
    "bilinear": ("bilinear2d", "bilinear2d_aa"),
    "trilinear": ("trilinear3d",),
    "bicubic": ("bicubic2d", "bicubic2d_aa"),
}


class Call(NamedTuple):
    """A call as a user writes it, and the cases that stand for it."""

    text: str
    cases: list[Case]


def equivalents() -> list[dict[str, Any]]:
    return [
        {"op": call.cases[0].op.name, "call": call.text, "tried": len(call.cases)}
        | {dialect: _equivalents(call.cases, dialect) for dialect in ("onnx", "tf")}
        for call in (*_resizes(), *_pools(), *_adaptive_pools())
    ]


def _cases(op: Op, calls: Sequence[tuple[int, Params]]) -> list[Case]:
    """Returns the valid ones of some calls, each given as the length of every spatial axis and the parameters."""
    geometries = (Geometry.of(op, (1, 2, *[n] * (op.rank or 0)), op.normalize(own)) for n, own in calls)
    cases = (case_without_values(op, FLOAT32, each) for each in geometries)
    return [case for case in cases if not case.violation]


def _flag_settings(op: Op) -> Iterator[Params]:
    flags = [each.name for each in op.parameters if each.kind == "flag"]
    return (dict(zip(flags, values, strict=True)) for values in product((False, True), repeat=len(flags)))


def _source_text(function: str, *arguments: str, **keywords: Any) -> str:
    return f"F.{function}({', '.join(['x', *arguments, *(f'{name}={value!r}' for name, value in keywords.items())])})"


def _resizes() -> Iterator[Call]:
    for mode, op in ((mode, BUILT_IN_OPS[f"upsample_{name}"]) for mode, names in _MODES.items() for name in names):
        rank = op.rank or 0
        for flags in _flag_settings(op):
            said = {"mode": mode, **flags, **({"antialias": True} if op.name.endswith("_aa") else {})}
            sized = [(n, {"output_size": [m] * rank, **flags}) for n, m in _SIZES]
            scaled = [(n, {"output_size": [floor(n * s)] * rank, "scales": [s] * rank, **flags}) for n, s in _SCALES]
            cases = [*_cases(op, sized), _oblong_case(op, flags, scaled=False)]
            yield Call(_source_text("interpolate", "size", **said), cases)
            cases = [*_cases(op, scaled), _oblong_case(op, flags, scaled=True)]
            yield Call(_source_text("interpolate", "scale_factor=scale", **said), cases)


def _oblong_case(op: Op, flags: Params, *, scaled: bool) -> Case:
    sizes = _OBLONG[: op.rank]
    params = {"output_size": [floor(n * 1.1) for n in sizes], "scales": [1.1] * len(sizes) if scaled else None}
    return case_without_values(op, FLOAT32, Geometry.of(op, (1, 2, *sizes), op.normalize(params | flags)))


def _pools() -> Iterator[Call]:
    for kind, rank in product(("max", "avg"), (1, 2, 3)):
        op, names = BUILT_IN_OPS[f"{kind}_pool{rank}d"], ("kernel_size", "stride", "padding")
        optional = [each.name for each in op.parameters if each.name in ("dilation", "divisor_override")]
        extras: list[Params] = [{}, *({each: 2} for each in optional)]
        for extra, flags in product(extras, _flag_settings(op)):
            windows = [dict(zip(names, each, strict=True)) | flags | extra for each in _WINDOWS]
            calls = list(product(_LENGTHS, windows))
            yield Call(_source_text(op.name, *names, *(f"{name}={name}" for name in extra), **flags), _cases(op, calls))


def _adaptive_pools() -> Iterator[Call]:
    for kind, rank in product(("max", "avg"), (1, 2, 3)):
        op = BUILT_IN_OPS[f"adaptive_{kind}_pool{rank}d"]
        yield Call(_source_text(op.name, "1"), _cases(op, [(n, {"output_size": 1}) for n in _LENGTHS]))
        yield Call(_source_text(op.name, "size"), _cases(op, [(n, {"output_size": m}) for n, m in _SIZES]))


def _resizes_up(case: Case) -> bool:
    return case.op.parameter("scale") is not None and all(map(le, case.shape, case.result_shape))


def _scaled_sizes_are_whole(case: Case) -> bool:
    scales = by_role(case, "scale")
    return bool(scales) and all(n * scale % 1 == 0 for n, scale in zip(case.shape[2:], scales, strict=True))


def _keeps_its_size(case: Case) -> bool:
    return by_role(case, "stride", [0])[-1] == 1 and case.shape == case.result_shape


def _output_divides_input(case: Case) -> bool:
    return case.op.parameter("size") is not None and not any(map(mod, case.shape, case.result_shape))


# Where a spelling that does not always agree may still do so.
_REGIONS: dict[str, Callable[[Case], bool]] = {
    "no axis shrinks": _resizes_up,
    "each size times its scale is a whole number": _scaled_sizes_are_whole,
    "there is no padding": lambda case: not any(by_role(case, "pad", [1])),
    "the stride is 1 and the padding keeps the size": _keeps_its_size,
    "the output size divides the input size": _output_divides_input,
}


def _equivalents(cases: Sequence[Case], dialect: str) -> list[dict[str, Any]]:
    """Returns the spelling that always means the same, or else those that do so throughout a region."""
    spelt = [(case, _spellings(case, dialect)) for case in cases]
    if always := _first_agreeing(spelt):
        return [always | {"only_if": ""}]
    found: dict[object, dict[str, Any]] = {}
    for region, holds in _REGIONS.items():
        if some := _first_agreeing([each for each in spelt if holds(each[0])]):
            found.setdefault(repr(some["attributes"]), some | {"only_if": region})
    return list(found.values())


def _first_agreeing(spelt: Sequence[tuple[Case, dict[Spelling, Guess]]]) -> dict[str, Any] | None:
    """Returns the first spelling that agrees on every case. `open` is a call at which it allows more."""
    if len(spelt) < 3:
        return None
    for spelling in spelt[0][1]:
        likenesses = list(takewhile(bool, (_likeness(case, guesses.get(spelling)) for case, guesses in spelt)))
        if len(likenesses) == len(spelt):
            open = [case for (case, _), each in zip(spelt, likenesses, strict=True) if each is Likeness.OPEN]
            return {"op": spelling[0], "attributes": spelling[1:], "open": call_text(open[0]) if open else ""}
    return None


def _likeness(case: Case, guess: Guess | None) -> Likeness:
    other = guess and call_on(case, *guess)
    return likeness(case, other) if other else Likeness.DIFFERENT


def _spellings(case: Case, dialect: str) -> dict[Spelling, Guess]:
    """Returns each way to write each call that might mean the same. A list goes by any name that gives it."""
    names, found = _named_lists(case), dict[Spelling, Guess]()
    for op, params in guesses(case, [dialect]):
        ways = []
        for name, value in params.items():
            if isinstance(value, list):
                unneeded = name == "dilations" and set(value) == {1}
                ways.append([""] if unneeded else [f"{name}={said}" for said, each in names.items() if each == value])
            else:
                ways.append([f"{name}={int(value) if isinstance(value, bool) and dialect == 'onnx' else value!r}"])
        for attributes in product(*ways):
            found.setdefault((op.name, *filter(None, attributes)), (op, params))
    return found


def _named_lists(case: Case) -> dict[str, list[Any]]:
    """Returns the lists that a user has at hand, by the expression that gives each."""
    whole, size = list(case.result_shape), list(case.result_shape[2:])
    if case.op.parameter("window"):
        lists = {name: value for name, value in case.params.items() if isinstance(value, list)}
        return lists | {"[*padding, *padding]": 2 * lists["padding"]}
    if scale := by_role(case, "scale"):
        scales = {"[1, 1, *scale]": [1, 1, *scale], _UNLESS_KEPT: [1, 1, *scales_of_resized_axes(case, scale)]}
        return scales | {"[N, C, *floor(input_size * scale)]": whole, "floor(input_size * scale)": size}
    step = [n // m for n, m in zip(case.shape[2:], size, strict=True)]
    return {"size": size, "[N, C, *size]": whole, "input_size // size": step, "[0, ...]": [0, 0] * len(size)}
