"""Where a failure occurs: from the smallest case, one thing is varied at a time."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from opconform.conformance.arrays import numbers, raw
from opconform.conformance.case import Case
from opconform.conformance.conditions import entries
from opconform.conformance.explain.variations import in_layout, reshaped, retyped, revalued, with_size
from opconform.conformance.facts import OF_VALUES, axis_names, channel_axis, fact
from opconform.conformance.generate.values import counting
from opconform.conformance.layout import KINDS
from opconform.oracle import DType
from opconform.oracle.parameters import REQUIRED

Fails = Callable[[Case | None], bool | None]  # None where the case cannot be tried
_VALUE_WORDS = {
    "lowest_window": "a window of only the lowest value",
    "nan": "NaN",
    "infinity": "an infinity",
    "subnormal": "subnormals",
}


class Limit(NamedTuple):
    phrase: str
    condition: dict[str, Any]


def limits_of(case: Case, fails: Fails, dtypes: Sequence[DType]) -> list[Limit]:
    if case.giant:
        return [Limit("only past 2**31 elements or bytes", {"elements": {"min": 2**28}})]
    probes = (_constraint,) if case.broken else (_layouts, _sizes, _parameters, _values)
    route = [Limit(f"through {case.route}", {"route": case.route})] if case.route else []
    return [*route, *(limit for probe in probes for limit in probe(case, fails)), *_dtypes(case, fails, dtypes)]


def _constraint(case: Case, fails: Fails) -> Iterator[Limit]:
    yield Limit(f"where {fact(case, 'constraint')} is broken", {"constraint": fact(case, "constraint")})


def _dtypes(case: Case, fails: Fails, dtypes: Sequence[DType]) -> Iterator[Limit]:
    others = [dtype for dtype in dtypes if dtype is not case.dtype]
    tried = {dtype: fails(retyped(case, dtype)) for dtype in others[: 3 if case.size > 5000 else None]}
    failing = [case.dtype, *(dtype for dtype, failed in tried.items() if failed)]
    passing = [dtype for dtype, failed in tried.items() if failed is False]
    names = [dtype.name for dtype in case.op.dtypes if dtype in failing]
    if not passing:
        yield Limit("any dtype" if len(failing) > 1 else f"{case.dtype} (no other dtype could be tried)", {})
    elif all(dtype.inexact for dtype in failing) and not any(dtype.inexact for dtype in passing):
        yield Limit("any floating dtype", {})
    else:
        yield Limit(f"only {', '.join(names)}", {"dtype": names})


def _layouts(case: Case, fails: Fails) -> Iterator[Limit]:
    if "out" in case.layouts:
        strided = case.layouts["out"].kinds != ("contiguous",)
        yield Limit("only with a strided `out`" if strided else "only with `out`", {"out": True})
        if strided:
            return
    own = [kind for kind in fact(case, "layout") if kind != "contiguous"]
    tried = {kind: fails(in_layout(case, kind)) for kind in KINDS[: 2 if case.size > 5000 else None] if kind not in own}
    failing = [kind for kind in KINDS if kind in own or tried.get(kind)]
    if own:
        condition = {"layout": {"any": failing} if len(failing) == 1 else {"not": "contiguous"}}
        yield Limit(f"only {' or '.join(failing).replace('_', '-')}", condition)
    elif passing := [kind for kind, failed in tried.items() if failed is False and kind != "broadcast"]:
        yield Limit(f"not {' or '.join(passing).replace('_', '-')}", {})
    else:
        yield Limit("any layout", {})


def _sizes(case: Case, fails: Fails) -> Iterator[Limit]:
    shape = case.shape
    for axis, (name, n) in enumerate(zip(axis_names(case.op, len(shape)), shape, strict=True)):

        def at(size: int, axis: int = axis) -> bool | None:
            return fails(reshaped(case, with_size(shape, axis, size), case.forward_params))

        if n == 0:
            yield Limit(f"only {name} = 0", {"empty": True})
        elif n > 1 and at(n - 1) is False:
            larger = {size: at(size) for size in ((n + 1, n + 2, n + 3, 2 * n, 2 * n + 1) if n < 5000 else (n + 1,))}
            if False in larger.values():
                failing = [n, *(size for size, failed in larger.items() if failed)]
                passing = [n - 1, *(size for size, failed in larger.items() if failed is False)]
                yield Limit(f"{name} in {failing} but not in {passing}", {})
            else:
                channels = axis == channel_axis(case.op, len(shape))
                condition = {"channels": {"min": n}} if channels else {"elements": {"min": n}}
                yield Limit(f"only {name} >= {n}", condition if n > 4 else {})


def _parameters(case: Case, fails: Fails) -> Iterator[Limit]:
    params = case.forward_params
    for parameter in (case.op.forward or case.op).parameters:
        name, default = parameter.name, parameter.default_among(params)
        if default is REQUIRED:
            if parameter.kind == "integers" and min(params[name], default=0) < 0:
                yield Limit(f"only with a negative {name}", {name: {"any": {"max": -1}}})
        elif params[name] != default and fails(reshaped(case, case.shape, params | {name: default})) is False:
            if parameter.kind in ("flag", "scales"):
                yield Limit(f"only with {name}", {"scaled" if parameter.kind == "scales" else name: True})
            else:
                fixed = not callable(parameter.default)
                yield Limit(f"not with the default {name}", {name: {"not": entries(default)[0]}} if fixed else {})


def _values(case: Case, fails: Fails) -> Iterator[Limit]:
    plain = counting(case.dtype, case.first.count)
    if plain.tobytes() == case.first.data or fails(revalued(case, plain)):
        return
    held = [name for name in _VALUE_WORDS if OF_VALUES[name][0](case)]
    if "lowest_window" in held and "infinity" in held:
        held.remove("infinity")
    values = numbers(raw(case.first), case.dtype)
    if len(held) == 1:
        yield Limit(f"only with {_VALUE_WORDS[held[0]]}", {held[0]: True})
    elif held:
        yield Limit(f"only with some values, here {' and '.join(_VALUE_WORDS[name] for name in held)}", {})
    elif (values < 0).all():
        yield Limit("only with negative values", {})
    elif case.op.selects and not case.op.forward and len(set(values.tolist())) < len(values):
        yield Limit("only with ties", {})
    else:
        yield Limit("only with some values", {})
