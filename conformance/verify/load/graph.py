"""A model as a list of steps, in the same form whichever framework it comes from."""

import copy
import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import Case

Values = Mapping[str, Array]

WEIGHTED = ("convolution", "matmul")

# What the frameworks' ops have in common, by their names in lower case without underscores.
_KINDS = {
    "copy": r"identity|reshape|(unsafe)?view|flatten|(un)?squeeze|expanddims|transpose|permute|t|cast(like)?|tocopy"
    r"|clone|detach|alias|dropout|(de)?quantize(linear)?|asstrided|readvariableop|liftfresh(copy)?|stopgradient",
    "shape": r"shape|size",
    "convolution": r".*conv.*",
    "matmul": r"(q)?gemm|(qlinear|batch)?matmul.*|(add|b)?mm|linear|fullyconnected",
    "normalization": r".*(batch|layer|group|instance)norm.*",
    "relu": r"relu",
    "clip": r"clip|clamp.*|hardtanh|relu6|relun1to1",
    "sigmoid": r"sigmoid|logistic",
    "softmax": r"(safe)?softmax",
    "concatenation": r"cat|concat.*",
    "add": r"add(v2)?|biasadd",
    "mul": r"mul|(real|true)?div",
    "mean": r"(reduce)?mean|globalaveragepool",
    "sum": r"(reduce)?sum",
    "max": r"reducemax|amax|max",
    "min": r"reducemin|amin|min",
    "greater": r"greater|gt",
    "less": r"less|lt",
    "greaterorequal": r"greater(or)?equal|ge",
    "lessorequal": r"less(or)?equal|le",
    "equal": r"equal|eq",
}


@dataclass(eq=False)
class Step:
    """A node of an export, or one call of an op in a source."""

    name: str
    op: str  # as its framework spells it
    inputs: Sequence[str]  # the names of values
    outputs: Sequence[str]
    attributes: Mapping[str, Any] = field(default_factory=dict)  # those that have a name in ONNX, by that name
    call: Callable[[Values], Case] | None = None  # Our ops have one. It may raise Inexpressible.
    line: str = ""  # where the user's code made it
    opaque: str = ""  # why its inside is not looked into
    native: Any = None  # the framework's own node
    inner_ops: Sequence[str] = ()  # the ops of its subgraphs

    @cached_property
    def kind(self) -> str:
        plain = plain_name(self.op)
        return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, plain)), plain)

    @property
    def is_spatial(self) -> bool:
        """Whether it is one of our ops, and no product. Its plan alone then says what it means."""
        return self.call is not None and self.kind not in WEIGHTED


class QuantGrid(NamedTuple):
    """The real numbers that a quantized value can hold. A stored `q` stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int
    dtype: np.dtype[Any]

    @property
    def ends(self) -> tuple[float, float]:
        limits = np.iinfo(self.dtype)
        return (limits.min - self.zero_point) * self.scale, (limits.max - self.zero_point) * self.scale

    def real(self, stored: Array) -> Array:
        return np.asarray((stored.astype(np.float32) - self.zero_point) * np.float32(self.scale))

    def stored(self, real: Array) -> Array:
        return np.asarray(np.rint(np.clip(real, *self.ends) / self.scale) + self.zero_point).astype(self.dtype)


@dataclass(eq=False)
class Graph:
    steps: Sequence[Step]  # in an order in which they can run
    inputs: Sequence[str]
    outputs: Sequence[str]
    values: dict[str, Array]  # its constants, and whatever has been recorded
    grids: dict[str, QuantGrid] = field(default_factory=dict)
    labels: Sequence[str] = ()  # what a source calls each output, or an empty text

    @cached_property
    def producers(self) -> dict[str, Step]:
        return {name: step for step in self.steps for name in step.outputs}

    @cached_property
    def consumers(self) -> dict[str, list[Step]]:
        found: dict[str, list[Step]] = {}
        for step in self.steps:
            for name in step.inputs:
                found.setdefault(name, []).append(step)
        return found

    @cached_property
    def order(self) -> dict[Step, int]:
        return {step: k for k, step in enumerate(self.steps)}

    @cached_property
    def activations(self) -> set[str]:
        """The values that depend on the elements of the inputs, and not only on their shapes."""
        found = set(self.inputs)
        for step in self.steps:
            if step.kind != "shape" and not found.isdisjoint(step.inputs):
                found.update(step.outputs)
        return found

    def with_values(self, values: dict[str, Array]) -> "Graph":
        """Returns the same graph with the values of another run."""
        other = copy.copy(self)
        other.values = values
        return other

    def holds_reals(self, name: str) -> bool:
        return is_real(self.values[name]) or name in self.grids

    def real(self, name: str) -> Array:
        """Returns a value in float32 or float64, dequantized if need be."""
        array = self.values[name]
        if array.dtype.kind in "iu" and name in self.grids:
            return self.grids[name].real(array)
        return array if array.dtype.name in ("float32", "float64") else array.astype(np.float32)

    def stored(self, name: str, real: Array) -> Array:
        """Returns real numbers as this value would store them."""
        own, grid = self.values[name], self.grids.get(name)
        with np.errstate(over="ignore"):
            return grid.stored(real) if grid and not is_real(own) else real.astype(own.dtype)

    def steps_for(self, targets: Iterable[str], given: Container[str] = ()) -> list[Step]:
        """Returns the steps that compute the targets from the given values, even a target that is given."""
        found: set[Step] = set()
        waiting = list(targets)
        while waiting:
            if (step := self.producers.get(waiting.pop())) and step not in found:
                found.add(step)
                waiting += [name for name in step.inputs if name not in given]
        return sorted(found, key=self.order.__getitem__)

    def without_dead_steps(self) -> "Graph":
        return replace(self, steps=self.steps_for(self.outputs))

    def on_activations(self, steps: Iterable[Step]) -> list[Step]:
        """Returns the steps that compute activations, and not just constants or shapes."""
        return [step for step in steps if not self.activations.isdisjoint(step.outputs)]

    def on_constants(self, steps: Iterable[Step]) -> list[Step]:
        """Returns the steps that compute real constants."""
        constant = [step for step in steps if self.activations.isdisjoint(step.outputs)]
        return [step for step in constant if step.kind != "copy" and is_real(self.values.get(step.outputs[0]))]

    def constants(self, step: Step) -> list[str]:
        return [name for name in step.inputs if name not in self.activations and name in self.values]

    def real_constants(self, steps: Sequence[Step]) -> list[tuple[Step, str]]:
        """Returns each real constant that the steps read, with its reader."""
        return [(step, name) for step in steps for name in self.constants(step) if is_real(self.values[name])]

    def weights(self, step: Step) -> str | None:
        """Returns the name of a step's largest constant of two or more axes."""
        names = [name for name in self.constants(step) if self.values[name].ndim > 1]
        return max(names, key=lambda name: self.values[name].size, default=None)

    def weight_count(self, step: Step) -> int:
        return self.values[name].size if (name := self.weights(step)) else 0

    def depths(self, steps: Sequence[Step]) -> set[int]:
        """Returns how many steps with weights lie on each path to the last of the steps."""
        found, last = dict[str, set[int]](), {0}
        for step in steps:
            before = {n for name in step.inputs if name in self.activations for n in found.get(name, {0})}
            last = {n + (step.kind in WEIGHTED) for n in before}
            found |= dict.fromkeys(step.outputs, last)
        return last


def count_weighted(steps: Iterable[Step]) -> int:
    return sum(step.kind in WEIGHTED for step in steps)


def outputs_of(steps: Iterable[Step]) -> list[str]:
    return [name for step in steps for name in step.outputs]


def first_names(names: Sequence[str], count: int) -> list[str]:
    """Returns exactly `count` of a node's inputs. An absent one is an empty text, as in ONNX."""
    return [names[k] if k < len(names) else "" for k in range(count)]


def plain_name(op: str) -> str:
    return op.lower().replace("_", "")


def is_real(array: object) -> bool:
    return isinstance(array, np.ndarray) and _is_float(array.dtype)


@cache  # NumPy is slow to work out a dtype's name.
def _is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name
