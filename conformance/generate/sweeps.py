"""Exhaustive sweeps: every small shape and parameter of an op, numbered."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from math import prod
from typing import Any

from opconform.conformance.core.case import Case, valid_case_without_values
from opconform.conformance.generate.family import cases_of
from opconform.oracle import DType, Op


@cache
def _choices(op: Op) -> dict[str, Sequence[Any]]:
    """Returns every shape, and every value of each parameter."""
    sweep = cases_of(op).sweep()
    return {name: _spelt_out(options) for name, options in {"shape": list(sweep.shape), **sweep.params}.items()}


def _spelt_out(options: Any) -> Sequence[Any]:
    return list(map(list, product(*map(_spelt_out, options)))) if isinstance(options, list) else list(options)


def sweep_size(op: Op) -> int:
    return prod(map(len, _choices(op).values()))


def swept_case(op: Op, dtype: DType, number: int) -> Case | None:
    """Returns the combination with this number, without values, unless it is invalid."""
    chosen = {}
    for name, values in _choices(op).items():
        number, digit = divmod(number, len(values))
        chosen[name] = values[digit]
    return valid_case_without_values(op, dtype, cases_of(op).call(chosen.pop("shape"), chosen))


def sweep_statement(op: Op) -> str:
    sweep = cases_of(op).sweep()
    params = [f"{name} {_in_words(options)}" for name, options in sweep.params.items()]
    return f"shape [{', '.join(map(_in_words, sweep.shape))}], {', '.join(params)}"


def _in_words(options: Sequence[Any]) -> str:
    if isinstance(options, list):  # the first entry of a parameter stands for all
        return _in_words(options[0])
    is_span = isinstance(options, range) and len(options) > 1
    return f"{options[0]}..{options[-1]}" if is_span else " or ".join(map(str, options))
