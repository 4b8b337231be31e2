"""Cases that only just break a constraint. A kernel that lacks a check may refuse a gross violation by accident."""

from collections.abc import Iterator, Sequence
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.geometry import copied
from opconform.conformance.generate.draw import Draw
from opconform.oracle import Params

_MOST_STEPS = 5
_BASES_TO_RULE_OUT = 3


def just_past(draw: Draw, bases: Sequence[Case], constraint: str, turn: int) -> tuple[Case, Params] | None:
    """A base, and its forward parameters with one integer walked until they first break `constraint`.

    Each turn starts from another parameter and direction. Of the walks that arrive, the one that ends on the
    largest number wins, since a degenerate case tends to break other constraints too.
    """
    names = [each.name for each in bases[0].op.forward_op.parameters if each.holds_integers]
    ways = [(name, step) for name in names for step in (1, -1)]
    for k in range(len(ways)):
        arrivals = list(_arrivals(draw, bases, constraint, *ways[(3 * turn + k) % len(ways)]))
        if arrivals:
            return max(arrivals, key=lambda arrival: arrival[0])[1:]
    return None


def _arrivals(
    draw: Draw, bases: Sequence[Case], constraint: str, name: str, step: int
) -> Iterator[tuple[int, Case, Params]]:
    arrived = False
    for number, base in enumerate(bases):
        if number == _BASES_TO_RULE_OUT and not arrived:
            return
        params = copied(base.geometry.params)
        if params[name] in ([], None):
            continue
        holder, key = some_entry(draw, params, name)
        for _ in range(_MOST_STEPS):
            holder[key] += step
            if broken := Case(base.op.forward_op, params, base.geometry.operands(base.dtype)).violation:
                if broken.constraint == constraint:
                    arrived = True
                    yield abs(holder[key]), base, params
                break


def some_entry(draw: Draw, params: Params, name: str) -> tuple[Any, Any]:
    """One integer of a parameter, as what holds it and its key there."""
    holder: Any = params
    key: Any = name
    while isinstance(holder[key], list):
        holder, key = holder[key], draw.integer(0, len(holder[key]) - 1)
    return holder, key
