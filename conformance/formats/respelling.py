"""A call in another dialect's words. Candidates are only guessed here: it is their plans that say which are right."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from opconform.conformance.core.arrays import raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.comparison import Likeness, likeness
from opconform.conformance.core.families import family_module
from opconform.conformance.core.geometry import spatial_axes
from opconform.oracle import BUILT_IN_OPS, InvalidCase, Op, Params, Shape, Tensor
from opconform.oracle.registry import DIALECTS, family_of

Guess = tuple[str, Params]


class Respelt(NamedTuple):
    case: Case
    likeness: Likeness


def respellings(case: Case, dialect: str) -> Iterator[Respelt]:
    """Yields the calls of a dialect that mean what a valid forward call does, on its tensors, the plainest first."""
    return (Respelt(other, alike) for other in relatives(case, [dialect]) if (alike := likeness(case, other)))


def relatives(case: Case, dialects: Container[str] = DIALECTS) -> Iterator[Case]:
    """Yields valid calls of the same sort as a forward one. They may mean the same, or be easy to mix up with it."""
    return filter(None, (call_on(case, op, params) for op, params in guesses(case, dialects)))


def guesses(case: Case, dialects: Container[str]) -> Iterator[tuple[Op, Params]]:
    """Yields the calls that `relatives` tries, valid or not."""
    family = None if case.op.is_backward else family_module(family_of(case.op), "dialects")
    named = family.guesses(case) if family else ()
    return ((op, params) for name, params in named if (op := BUILT_IN_OPS.get(name)) and op.dialect in dialects)


def respelt(case: Case, dialect: str) -> Respelt | None:
    """Returns the first respelling that is the same, or else the first that is so in one reading."""
    found = None
    for each in respellings(case, dialect):
        if each.likeness is Likeness.SAME:
            return each
        found = found or each
    return found


def call_on(case: Case, op: Op, params: Params) -> Case | None:
    """Returns another op's call on the same tensors, if it is valid."""
    # The dialects have their own names for a product's second operand.
    names = dict(zip(case.op.tensors, op.tensors, strict=False))
    fits = names.keys() >= case.inputs.keys() if op.multiplies else op.tensors == case.op.tensors
    if not fits or case.dtype not in op.dtypes:
        return None
    inputs = {names[name]: each for name, each in case.inputs.items()}
    if op.channels_last != case.op.channels_last and len(case.shape) >= 3:
        inputs |= {name: _transposed(each, op.channels_last) for name, each in inputs.items() if len(each.shape) >= 3}
    try:
        other = Case(op, op.normalize(params), inputs)
    except InvalidCase:
        return None
    return None if other.violation else other


def _transposed(tensor: Tensor, channels_last: bool) -> Tensor:
    rank = len(tensor.shape)
    order = (0, *range(2, rank), 1) if channels_last else (0, rank - 1, *range(1, rank - 1))
    shape = tuple(tensor.shape[k] for k in order)
    if tensor.repeats:
        return replace(tensor, shape=shape)
    return with_raw(tensor, raw(tensor).reshape(tensor.shape).transpose(order), shape)


def spatial_sizes(case: Case, shape: Shape) -> list[int]:
    return [shape[k] for k in spatial_axes(case.op, len(shape))]


def as_channels_first(case: Case, each_axis: Sequence[Any]) -> list[Any]:
    moves = case.op.channels_last and len(each_axis) >= 3
    return [each_axis[0], each_axis[-1], *each_axis[1:-1]] if moves else list(each_axis)
