"""Works out a recipe's formulas in NumPy, with some of them changed, as far as the table of what each output reads.

An array has an axis for the variants that are worked out at once, then those of the outputs, and then one for the
taps along each of the recipe's axes.
"""

import copy
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from math import inf, nan, prod
from typing import NamedTuple, Self

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.buffers import UNWRITTEN
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.inference.expressions import FOLDS, FUNCTIONS, RUNNING, Expression, Name, Value
from opconform.conformance.diagnose.inference.recipes import Recipe, Step
from opconform.oracle import DType, InvalidCase, Shape
from opconform.oracle.plan import NOWHERE

_MOST_TERMS = 2**24
STORES = {"target", "target_channel", "target_column"}  # the steps that say where an output is stored


class Edit(NamedTuple):
    """Another formula for a step, in which the step's own name stands for the value that it would have had."""

    step: str
    axis: int | None  # None for every axis
    formula: Expression


class Table(NamedTuple):
    """Each array has the axes [variant, output, tap]."""

    reads: Array  # NOWHERE for a tap that does not count, and one past the last input for one that lies outside
    weights: Array
    divisors: Array


@cache
def marker(dtype: DType, byte: int = UNWRITTEN) -> float:
    """Returns the number that memory holds when it is filled with one byte."""
    return float(dtype.part.decode(int.from_bytes(bytes([byte]) * dtype.part.size)))


class Evaluation:
    def __init__(self, case: Case, recipe: Recipe, positions: Array | None = None, most_taps: int = _MOST_TERMS):
        """Works out the outputs at some row-major `positions`, or else all, with an axis for each of theirs."""
        self.case, self.recipe, self.positions, self.most_taps = case, recipe, positions, most_taps
        self.axes = range(len(recipe.axes))
        self.ndim = 1 + (len(recipe.lengths) if positions is None else 1) + len(self.axes)
        dtype = case.op.dtype_of(case.op.results[0], case.dtype).part
        constants = {"unlimited": inf, "anything": inf, "undefined": nan, "marker": marker(dtype)}
        constants["lowest"] = -inf if dtype.has_infinity else dtype.lowest
        self.values: dict[str, list[Value]] = {name: [x] * len(self.axes) for name, x in constants.items()}
        self.values["axis"] = list(map(float, self.axes))
        self.edited: set[str] = set()  # the steps whose values have been changed

    def fork(self) -> Self:
        other = copy.copy(self)
        other.values, other.edited = dict(self.values), set(self.edited)
        return other

    def run(self, steps: Iterable[Step], edits: Sequence[Edit] = ()) -> Self:
        for step in steps:
            self.values[step.name] = self._right_values(step)
            if edits:
                self.apply(step, edits)
        return self

    def apply(self, step: Step, edits: Sequence[Edit]) -> None:
        """Changes a step's values. An edit that names what this recipe lacks does not apply to it."""
        for edit in (each for each in edits if each.step == step.name):
            old = self.values[step.name]
            try:
                new = self.along_each_axis(edit.formula, step.once)
                if edit.axis is not None:
                    new = [new[k] if k == self.axes[edit.axis] else old[k] for k in self.axes]
            except LookupError:
                continue
            if any(np.any(a != b) for a, b in zip(old, new, strict=True)):
                self.values[step.name] = new
                self.edited.add(step.name)

    def along_each_axis(self, formula: Expression, once: bool = False) -> list[Value]:
        return [self.value(formula, -1)] * len(self.axes) if once else [self.value(formula, k) for k in self.axes]

    def value(self, formula: Expression, axis: int) -> Value:
        if isinstance(formula, float):
            return formula
        if isinstance(formula, Name):
            return self.values[formula.name][axis if formula.axis is None else formula.axis]
        function, arguments = formula
        if function in FOLDS:
            among = {"later": self.axes[axis:][1:], "earlier": self.axes[:axis]}.get(function, self.axes)
            values = [self.value(arguments[0], k) for k in among]
            return sum(values) if function == "sum" else prod(values, start=1.0)
        first = self.value(arguments[0], -1 - self.axes[axis] if function == "other" else axis)
        if function == "other":
            return first
        if function == "if" and isinstance(first, float):
            return self.value(arguments[1 if first else 2], axis)
        if function == "total":
            return np.where(self.values["looped"][axis], first, 0).sum(self.axes[axis] - len(self.axes), keepdims=True)
        values = [first, *[self.value(each, axis) for each in arguments[1:]]]
        if function in RUNNING:
            return RUNNING[function](*values, self.values["o"][axis])
        if function == "tuple":
            return np.concatenate([np.array(each, ndmin=self.ndim) for each in np.broadcast_arrays(*values)], -1)
        return np.where(*values) if function == "if" else FUNCTIONS[function](*values)

    def oriented(self, values: Sequence[float] | Array, dimension: int) -> Array:
        """Returns the values along one dimension of an array that broadcasts with the others."""
        shape = [1] * self.ndim
        shape[dimension] = len(values)
        return np.asarray(values, float).reshape(shape)

    def by_tensor_axis(self, others: Sequence[Value], along: str, channel: str, sample: str) -> list[Value]:
        """Returns a value for each axis of a tensor, from the steps of these names wherever there is one."""
        found = dict(zip(self.recipe.axes, self.values[along], strict=True))
        for axis, name in ((self.recipe.channel_axis, channel), (self.recipe.sample_axis, sample)):
            if axis is not None:
                found[axis] = self.values[name][-1]
        return [found.get(k, each) for k, each in enumerate(others)]

    def output_shape(self) -> list[Value]:
        """Returns the sizes of the output itself, which may merge the last of the recipe's axes or split its one."""
        shape = self.case.base.output.shape
        if len(self.lengths) < len(shape) or not shape:
            return [np.where(prod(self.lengths) == prod(shape), n, -1) for n in shape]
        return [*self.lengths[: len(shape) - 1], prod(self.lengths[len(shape) - 1 :])]

    def table(self, axis: int | None = None) -> Table:
        """Returns what each output reads along one of the recipe's axes, or else in the whole tensor."""
        values, own = self.values, self.axes if axis is None else [axis]
        group = range(len(self.lengths)) if axis is None else [self.recipe.axes[axis]]
        indices = self.by_tensor_axis(self.coordinates, "read", "channel", "sample")
        reads = self._addresses([indices[k] for k in group], [self.recipe.sizes[k] for k in group])
        tests = [values[name][k] != 0 for k in own for name in ("looped", "inside", "written")]
        if axis is None:
            tests.append(values["visited"][-1] != 0)
        counts = reduce(np.logical_and, sorted(tests, key=np.size))
        weights = prod(values["weight"][k] for k in own)
        divisors = values["divisor"][-1] if axis is None else values["count"][axis]
        outputs = [self.coordinates[k] for k in group]
        return Table(*self.flattened(outputs, np.where(counts, reads, NOWHERE), np.where(counts, weights, 0), divisors))

    def destinations(self) -> Array:
        """Returns where each output is stored, with the axes [variant, output]. It is NOWHERE if it is not computed."""
        places = self.by_tensor_axis(self.coordinates, "target", "target_channel", "n")
        computed, lengths = prod(self.values["written"], start=self.values["visited"][-1]), self.lengths
        if "target_column" in self.values:  # along the last axis of the output, into which the recipe's are merged
            lengths = self.output_shape()
            places, computed = (
                [*places[: len(lengths) - 1], self.values["target_column"][-1]],
                computed * prod(self.values["inside"]),
            )
        addresses = np.where(computed != 0, self._addresses(places, lengths), NOWHERE)
        return np.asarray(self.flattened(self.coordinates, addresses)[0].max(axis=-1))

    def flattened(self, outputs: Sequence[Value], *arrays: Value) -> list[Array]:
        """Broadcasts arrays with each other and with some coordinates, and gives them the axes of a Table."""
        shape = _checked_size(np.broadcast_shapes((1,) * self.ndim, *map(np.shape, [*outputs, *arrays])))
        flat = shape[0], prod(shape[1 : -len(self.axes)]), prod(shape[-len(self.axes) :])
        return [np.broadcast_to(each, shape).reshape(flat) for each in arrays]

    def _addresses(self, indices: Sequence[Value], sizes: Sequence[Value]) -> Array:
        """Indexes as NumPy does, where a negative index counts from the end, or else as C does."""
        _checked_size(np.broadcast_shapes(*map(np.shape, indices)))
        address: Value = 0.0
        for index, size in zip(indices, sizes, strict=True):
            legal = index == np.floor(index)
            if self.values["checked"][-1]:
                index = index + size * (index < 0)
                legal = legal & (index >= 0) & (index < size)
            address = address * size + np.where(legal, index, nan)
        count = np.clip(np.nan_to_num(prod(sizes)), 0, 2**40)
        return np.asarray(np.where((address >= 0) & (address < count), address, count), np.int64)

    def _right_values(self, step: Step) -> list[Value]:
        if step.spellings:
            return self.along_each_axis(step.spellings[0], step.once)
        if step.name in self.recipe.numbers:
            given = self.recipe.numbers[step.name]
            return [float(given)] * len(self.axes) if step.once else list(map(float, given))
        if step.name in self.recipe.computed:
            return [self.recipe.computed[step.name](self, k) for k in self.axes]
        return self._loop_over_outputs() if step.name == "o" else self._loop_over_taps()

    def _loop_over_outputs(self) -> list[Value]:
        recipe = self.recipe
        self.lengths: list[Value] = self.by_tensor_axis(recipe.lengths, "allocated", "channels", "samples")
        if self.case.transposed:  # it is given the output, whatever size it expects
            self.lengths = list(recipe.lengths)
        if self.positions is not None:
            flat = self.oriented(self.positions, 1)
            self.coordinates = [flat // prod(self.lengths[k + 1 :]) % n for k, n in enumerate(self.lengths)]
        elif all(np.ndim(n) == 0 and n >= 0 and n % 1 == 0 for n in self.lengths):
            self.lengths = list(map(int, self.lengths))
            _checked_size(tuple(max(n, 1) for n in self.lengths))
            self.coordinates = [self.oriented(np.arange(n), 1 + k) for k, n in enumerate(self.lengths)]
        else:
            raise InvalidCase("the output has no such size")
        for name, axis in (("c", recipe.channel_axis), ("n", recipe.sample_axis)):
            self.values[name] = [0.0 if axis is None else self.coordinates[axis]] * len(self.axes)
        return [self.coordinates[k] for k in recipe.axes]

    def _loop_over_taps(self) -> list[Value]:
        """A loop with too many turns gets NaN for its taps, which then lie outside."""
        loops, self.values["looped"] = [], []
        for axis, first, end in zip(self.axes, self.values["first"], self.values["taps"], strict=True):
            turns = np.ceil(end - first)
            most = int(np.max(turns, where=turns <= self.most_taps, initial=1))
            _checked_size((most, np.broadcast(turns, self.values["o"][axis]).size))
            taps = first + self.oriented(np.arange(most), axis - len(self.axes))
            loops.append(taps if np.all(turns <= most) else np.where(turns <= most, taps, nan))
            self.values["looped"].append(~(loops[-1] >= end))
        return loops


def _checked_size(shape: Shape) -> Shape:
    if prod(shape) > _MOST_TERMS:
        raise OverflowError("it has too many terms")
    return shape
