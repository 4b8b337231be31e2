"""Chooses the generator of an op: its family's, or else one that goes by its signature alone."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

from opconform.conformance.core.buffers import broadcast_inputs
from opconform.conformance.core.case import Case
from opconform.conformance.core.families import family_modules
from opconform.conformance.core.geometry import Geometry
from opconform.conformance.generate.cases import Cases
from opconform.conformance.generate.operands import OperandCases
from opconform.conformance.generate.patterns import Pattern
from opconform.oracle import BUILT_IN_OPS, Op, Shape


@cache
def cases_of(op: Op) -> Cases:
    tuned = {key.__name__: each for family in family_modules("cases") for key, each in family.GENERATORS.items()}
    generator: Callable[[Op], Cases] = tuned.get(op.module, OperandCases if op.multiplies else Cases)
    return generator(op)


@lru_cache(maxsize=256)
def usual_calls(op: Op, shape: Shape) -> Sequence[Geometry]:
    return cases_of(op).usual_calls(shape)


def with_values(case: Case, pattern: Pattern, seed: int) -> Case:
    """Returns a valid case with new values."""
    return case.with_inputs(broadcast_inputs(cases_of(case.op).values(case, pattern, seed), case.layouts))


def cases_named(op: str) -> Cases:
    return cases_of(BUILT_IN_OPS[op])
