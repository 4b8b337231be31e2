"""Calls written as short Python programs over the oracle's ops, so that what a reader is shown is what was tried.

In a *spelling*, a call of an op takes `x` as its first operand, and leaves its results in `x` and `indices`. Any other
statement is plain NumPy. Spellings are part of the source, and never come from a file.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from math import inf, prod
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array, from_numpy, to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.generate.draw import Draw
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import BUILT_IN_OPS, Op

Sample = dict[str, Any]  # a value for each name that the spellings use; `x` has its channels first
SAMPLES = 48  # drawn for each call
_FUNCTIONS = {
    "floor": lambda values: np.floor(values).astype(int),
    "ceil": lambda values: np.ceil(values).astype(int),
    "maximum": np.maximum,
    "arange": np.arange,
    "array": np.array,
    "inf": inf,
}


class Call(NamedTuple):
    """A call of one dialect, and the spellings of the others that may mean the same.

    The first candidate of each dialect is the one that a porter would try first.
    """

    spelling: str
    samples: Sequence[Sample]
    candidates: Sequence[str]
    regions: Mapping[str, str] = {}  # where a candidate may still agree: in words and as an expression, widest first
    text: str = ""  # the call as PyTorch's users write it
    with_indices: bool = False


class Step(NamedTuple):
    """One statement of a spelling."""

    op: Op | None
    parts: tuple[str, ...]  # the op's arguments, or else the statement alone
    code: CodeType


@cache
def steps_of(spelling: str) -> list[Step]:
    steps = []
    for statement in ast.parse(spelling).body:
        match statement:
            case ast.Expr(ast.Call(ast.Name(name), _, keywords)):
                parts = tuple(map(ast.unparse, keywords))
                steps.append(Step(BUILT_IN_OPS[name], parts, compile(f"dict({', '.join(parts)})", name, "eval")))
            case _:
                text = ast.unparse(statement)
                steps.append(Step(None, (text,), compile(text, "a spelling", "exec")))
    return steps


def last_op(spelling: str) -> Op:
    return [step.op for step in steps_of(spelling) if step.op][-1]


def names_of(sample: Sample) -> Sample:
    """Returns all that a spelling or a region may refer to."""
    shape = sample["x"].shape
    sizes = dict(zip("NCHW", shape, strict=False))
    return _FUNCTIONS | sizes | {"input_size": np.array(shape[2:], int)} | sample


def in_layout_of(op: Op, array: Array) -> Array:
    return np.moveaxis(array, 1, -1) if op.channels_last else array


def only_case(spelling: str, sample: Sample) -> Case:
    """Returns the case of a spelling that is a single call. It may be invalid."""
    (step,) = steps_of(spelling)
    return _case(step, names_of(sample) | {"x": in_layout_of(last_op(spelling), sample["x"])})


def results_of(spelling: str, sample: Sample) -> tuple[Array, Array | None]:
    """Returns the oracle's output with its channels first, and any indices. Raises InvalidCase."""
    op = last_op(spelling)
    names = names_of(sample) | {"x": in_layout_of(op, sample["x"])}
    for step in steps_of(spelling):
        if step.op:
            answers = expected(_case(step, names)).values()
            names.update(zip(("x", "indices"), (to_numpy(as_tensor(each)) for each in answers), strict=False))
        else:
            exec(step.code, names)
    return np.moveaxis(names["x"], -1, 1) if op.channels_last else names["x"], names.get("indices")


def _case(step: Step, names: Sample) -> Case:
    assert step.op
    arguments = {step.op.tensors[0]: names["x"]} | eval(step.code, names)
    inputs = {name: from_numpy(arguments.pop(name)) for name in step.op.tensors if name in arguments}
    params = {name: np.asarray(value).tolist() for name, value in arguments.items()}
    return Case(step.op, step.op.normalize(params), inputs)


def drawn(make: Callable[[], Sample], count: int = SAMPLES) -> list[Sample]:
    return [make() for _ in range(count)]


def distinct_values(draw: Draw, *shape: int) -> Array:
    """Returns whole numbers of both signs, none of them 0 and no two alike, so that each shows where it came from."""
    count = prod(shape)
    order = np.random.RandomState(draw.integer(0, 2**31)).permutation(count)
    return (2 * (order - count // 2) + 1).astype(np.float32).reshape(shape)


def small_values(draw: Draw, *shape: int) -> Array:
    """Returns whole numbers whose sums of products are exact."""
    return np.random.RandomState(draw.integer(0, 2**31)).randint(-9, 10, shape).astype(np.float32)


def integers(draw: Draw, count: int, low: int, high: int) -> list[int]:
    return [draw.integer(low, high) for _ in range(count)]
