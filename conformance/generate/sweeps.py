"""Exhaustive sweeps: every small shape and parameter of an op, numbered."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product
from math import prod
from typing import Any

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.generate.family import cases_of
from opconform.conformance.generate.sizes import Sweep
from opconform.oracle import DType, Op


@cache
def _sweep_of(op: Op) -> Sweep:
    return cases_of(op).sweep()


@cache
def _choices(op: Op) -> dict[str, Sequence[Any]]:
    """Every shape, and every value of each parameter."""
    sweep = _sweep_of(op)
    return {name: _spelt_out(options) for name, options in {"shape": list(sweep.shape), **sweep.params}.items()}


def _spelt_out(options: Any) -> Sequence[Any]:
    return list(map(list, product(*map(_spelt_out, options)))) if isinstance(options, list) else list(options)


def sweep_size(op: Op) -> int:
    return prod(map(len, _choices(op).values()))


def swept(op: Op, dtype: DType, number: int) -> Case | None:
    """The combination with this number, without values, unless it is invalid."""
    chosen = {}
    for name, values in _choices(op).items():
        number, digit = divmod(number, len(values))
        chosen[name] = values[digit]
    return valid_case_without_values(op, dtype, cases_of(op).call(chosen.pop("shape"), chosen))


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
