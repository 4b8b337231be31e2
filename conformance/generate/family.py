"""How an op's shapes and parameters are drawn: by default, or by the module named after its dialect and family."""

from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple

from opconform.conformance.core.case import Case
from opconform.conformance.generate import default
from opconform.conformance.generate.draw import Draw
from opconform.conformance.generate.sizes import ParamStyle, Sweep
from opconform.oracle import DType, Op, Params, Shape


class Family(NamedTuple):
    """default.py describes each function. A hand-tuned module replaces any of them."""

    ranks: Callable[[Op], Sequence[int]]
    params: Callable[[Draw, Op, DType, list[int], ParamStyle], Params]
    usual: Callable[[Op, Shape], Sequence[tuple[Shape, Params]]]
    along: Callable[[Op, Shape, int], tuple[Shape, Params] | None]
    sweep: Callable[[Op], Sweep]
    breaking: Callable[[Case, str], Params]


@cache
def family_of(op: Op) -> Family:
    name = f"{__package__}.families.{op.dialect}_{op.family}"
    tuned = import_module(name) if find_spec(name) else default
    return Family(*(getattr(tuned, each, getattr(default, each)) for each in Family._fields))
