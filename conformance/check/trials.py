"""What a check tries, and what passes between the check and its rig."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple

from opconform.oracle import DType, Shape
from opconform.oracle.formulas.nodes import Node

Sizes = tuple[tuple[str, int], ...]  # the sizes of the reference that differ from those that it states
Box = tuple[range, ...]  # part of a tensor


class Trial(NamedTuple):
    """One call of both models. The rig makes the same values from it every time."""

    inputs: str  # a pattern of values
    weights: str = "varied"
    seed: int = 0
    sizes: Sizes = ()
    only: str = ""  # the input that has the pattern, if the others are to be normal
    in_eval: bool = False
    kept: tuple[tuple[str, range], ...] = ()  # of a shrunk input: the row-major positions that are not set to 0

    @property
    def title(self) -> str:
        inputs = f"{self.inputs} {self.only}" if self.only else f"{self.inputs} inputs"
        return f"{inputs}, {self.weights} weights" if self.weights else inputs


class Operand(NamedTuple):
    shape: Shape
    dtype: DType
    role: str  # "input", "weight" or "draw"

    @property
    def size(self) -> int:
        return prod(self.shape)


class Update(NamedTuple):
    """What a call leaves in one of the model's own tensors, such as a running mean."""

    name: str
    formula: Node
    dtype: DType


class Problem(NamedTuple):
    """The reference at some sizes."""

    nodes: list[Node]  # each after its arguments, so that a deep formula is pickled without deep recursion
    results: list[Node]
    dtypes: list[DType]
    updates: list[Update]  # they are numbered on from the results
    untraced: list[str]  # other state that a call changes, such as a Python number or a cache that grows
    storage: DType  # the dtype whose arithmetic a kernel is held to
    operands: Mapping[str, Operand]  # those that the results need
    memory: int  # the bytes that both models need, about
    work: int  # the elements of its inputs, its weights and its largest step

    def named(self, role: str) -> list[str]:
        return [name for name, each in self.operands.items() if each.role == role]

    @property
    def remembers(self) -> bool:
        """Whether a result may depend on the calls before it."""
        return bool(self.untraced) or any(each.name in self.operands for each in self.updates)

    def update_numbered(self, number: int) -> Update | None:
        return self.updates[number - len(self.results)] if number >= len(self.results) else None


class Pairing(NamedTuple):
    """What is known of the reference's weights that have no counterpart in the candidate."""

    missing: list[str]  # the candidate holds nothing that could stand for these
    unpaired: list[str]  # these are random, and the candidate has drawn other numbers for its own
    unvaried: list[str]  # it may hold these in another form, so they keep their constant initial values


class Outcome(NamedTuple):
    kind: str = ""  # of a fault that shows without the formula
    message: str = ""
    repeats: bool = False  # the results are those of the call before
    updated: tuple[tuple[str, str], ...] = ()  # the updates that can be judged, each with its name in the candidate


class Refused(Exception):
    """The reference does not accept some sizes or values."""


# These are always tried. They show what the reference's own arithmetic is, which the candidate may match.
_OPENING = [
    Trial("given", "initial"),
    Trial("normal"),
    Trial("sparse"),
    Trial("offset"),
]
_FIRST = ["edge", "large", "NaN", "negative", "tiny"]
_OTHERS = ["given", "huge", "moderate", "far negative", "far offset", "peaked", "rising", "mixed"]
_OTHERS += ["stepped", "zero", "infinite", "masked", "very large"]
SPECIAL = ("NaN", "infinite", "masked")
DENSE = ("given", "normal")  # on which roundings do not conspire
TELLING = (*DENSE, "moderate", "sparse", "edge", "peaked")  # on which a right result is evidence
OPENING, FEWEST = len(_OPENING), len(_OPENING) + len(_FIRST) + 2


def trials_for(problem: Problem, sizes: Sizes) -> list[Trial]:
    """Lists them with the most telling first. Those that share their weights come together, as the same models."""
    floats = [name for name in problem.named("input") if problem.operands[name].dtype.inexact]
    apart = [Trial(pattern, only=name) for name in floats[:4] for pattern in ("sparse", "edge")]
    trials = [*_OPENING, *map(Trial, _FIRST), *(apart if len(floats) > 1 else [Trial("edge")])]
    if problem.named("weight"):
        trials.insert(FEWEST - 2, Trial("edge", "unshifted"))
    trials += map(Trial, _OTHERS)
    if problem.named("weight"):
        trials += [Trial("tiny", "unshifted"), Trial("sparse", "unshifted"), Trial("normal", "sparse")]
        trials += [Trial("normal", "peaked"), Trial("normal", "large")]
    else:
        trials = [each._replace(weights="") for each in trials]
    trials = [each._replace(seed=seed, sizes=sizes) for seed, each in enumerate(trials)]
    # The inputs of this one begin as those of the trial before it do, which fools a cache that looks only there.
    starts = tuple((name, range(problem.operands[name].size // 2)) for name in floats)
    return [*trials[:OPENING], trials[OPENING - 1]._replace(kept=starts), *trials[OPENING:]]
