"""Exhaustive sweeps: every small shape and parameter of an op, numbered."""

from collections.abc import Iterator, Sequence
from functools import cache
from math import prod
from typing import Any

from opconform.conformance.case import Case, hollow
from opconform.conformance.generate.family import Sweep, family_of
from opconform.oracle import DType, Op


@cache
def _sweep_of(op: Op) -> Sweep:
    return family_of(op).sweep(op)


def sweep_size(op: Op) -> int:
    sweep = _sweep_of(op)
    return prod(map(len, _options([list(sweep.shape), *sweep.params.values()])))


def swept(op: Op, dtype: DType, number: int) -> Case:
    """The combination with this number, without values. It may be invalid."""

    def chosen(options: Any) -> Any:
        nonlocal number
        if isinstance(options, list):
            return [chosen(each) for each in options]
        number, digit = divmod(number, len(options))
        return options[digit]

    sweep = _sweep_of(op)
    shape = chosen(list(sweep.shape))
    return hollow(op, dtype, tuple(shape), {name: chosen(options) for name, options in sweep.params.items()})


def sweep_statement(op: Op) -> str:
    sweep = _sweep_of(op)
    params = [f"{name} {_said(next(_options(options)))}" for name, options in sweep.params.items()]
    return f"shape [{', '.join(map(_said, sweep.shape))}], {', '.join(params)}"


def _options(nested: Any) -> Iterator[Sequence[Any]]:
    if isinstance(nested, list):
        for each in nested:
            yield from _options(each)
    else:
        yield nested


def _said(options: Sequence[Any]) -> str:
    return (
        f"{options[0]}..{options[-1]}"
        if isinstance(options, range) and len(options) > 1
        else " or ".join(map(str, options))
    )
