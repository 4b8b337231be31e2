"""The plan of a user's op, measured by running its NumPy function on position labels or on impulses."""

import dis
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.case import copied
from opconform.conformance.core.facts import entries
from opconform.conformance.core.own_ops import DefinitionError
from opconform.conformance.core.user_code import described
from opconform.conformance.core.weights import Tabulated, Taps
from opconform.oracle import InvalidCase, Params, Plan, Shape, Tensor
from opconform.oracle.axes import Axis
from opconform.oracle.ball import Ball
from opconform.oracle.op import require
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import AxisStride, Copy, IndexMap, Linear
from opconform.oracle.precision import Roundoffs

REFUSED = "C1"  # the one constraint that a kernel has to check
_PERIODS = (7, 31, 127, 509)  # of the combs of impulses that are tried before single ones
_MOST_IMPULSES = 2**14
_NOISE = 2.0**-40  # of float64 arithmetic, as a share of the largest weight
_WEIGHT_ROUNDINGS = 4  # that a kernel may spend on working out a weight
_MOST_KEPT = 32


@dataclass(frozen=True, eq=False)
class Planner:
    function: Callable[..., Any]
    rank: int
    parameters: Sequence[Parameter]
    weighs: bool
    _plans: dict[str, Plan] = field(default_factory=dict)

    def __call__(self, input: Tensor, **params: Any) -> Plan:
        require(len(input.shape) == self.rank, "rank", f"{input.shape}, not {self.rank} axes")
        for each in self.parameters:
            inside = all(entry in each.options for entry in entries(params[each.name]))
            require(inside, "range", f"{each.name}={params[each.name]}")
        if (key := repr((input.shape, params))) not in self._plans:
            if len(self._plans) == _MOST_KEPT:
                self._plans.clear()
            self._plans[key] = _Call(self.function, input.shape, copied(params)).plan(self.weighs)
        return self._plans[key]


@dataclass(frozen=True, eq=False)
class _Call(Tabulated):
    """Its plan has one axis, of flat positions. Its shape takes one run, and the rest is measured when needed."""

    function: Callable[..., Any]
    shape: Shape
    params: Params

    def plan(self, weighs: bool) -> Plan:
        source, target = (IndexMap(shape, [AxisStride(prod(shape), 1)]) for shape in (self.shape, self.output_shape))
        if weighs:
            return Linear([Axis(self.inputs, self.outputs, self._weighted_reads, self)], source, target)
        axis = Axis(self.inputs, self.outputs, lambda o: (i,) if (i := self._sources[o]) >= 0 else ())
        return Copy([axis], source, target)

    @property
    def inputs(self) -> int:
        return prod(self.shape)

    @property
    def outputs(self) -> int:
        return prod(self.output_shape)

    @cached_property
    def output_shape(self) -> Shape:
        try:
            return np.shape(self._returned(np.ones(self.inputs)))
        except DefinitionError:
            raise
        except Exception as error:
            said = described(error, self.function.__code__.co_filename)
            # An error from within NumPy may be an accident, so no kernel is asked to refuse that call.
            if isinstance(error, ValueError) or not self.inputs:
                raise InvalidCase(said, REFUSED if self._is_deliberate(error) else "definition") from None
            raise self._fault(f"raises {said}") from None

    def table_for(self, u: Roundoffs) -> Taps:
        outputs, inputs, (weights, _) = self._table
        mid = weights.astype(type(u.arithmetic))
        radius = abs(mid) * (_WEIGHT_ROUNDINGS * u.arithmetic + u.weights) + u.weight_step
        return Taps(outputs, inputs, Ball(mid, radius))

    @cached_property
    def _sources(self) -> list[int]:
        labels = self._run(np.arange(1.0, self.inputs + 1))
        if np.all((labels == np.rint(labels)) & (labels >= 0) & (labels <= self.inputs)):
            sources = labels.astype(np.int64) - 1
            if all(np.array_equal(self._run(x), np.append(x, 0)[sources]) for x in self._samples()):
                return list(sources.tolist())
        raise self._fault(
            "is no move: some output is not a copy of one fixed input, or 0. For a weighted sum, use spec.weights"
        )

    @cached_property
    def _table(self) -> Taps:
        for period in (*(each for each in _PERIODS if 2 * each < self.inputs), max(self.inputs, 1)):
            if period > _MOST_IMPULSES:
                raise self._fault(f"is not linear, or mixes too many elements to be measured past {_MOST_IMPULSES:,}")
            table = self._combed(period)
            if all(self._explains(table, x) for x in self._samples()):
                return table
        raise self._fault("is not linear: some output is not a sum of inputs with fixed weights, in float64")

    def _combed(self, period: int) -> Taps:
        """Right if no output reads two teeth of one comb. A second comb, of labels, says which tooth it read."""
        found = []
        for first in range(period):
            comb = np.zeros(self.inputs)
            comb[first::period] = 1
            weights = self._run(comb)
            outputs = np.flatnonzero(abs(weights) > _NOISE * abs(weights).max(initial=0))
            teeth, count = np.zeros(len(outputs), np.int64), len(comb[first::period])
            if count > 1:
                comb[first::period] = np.arange(count)
                teeth = np.clip(np.rint(self._run(comb)[outputs] / weights[outputs]), 0, count - 1).astype(np.int64)
            found.append((outputs, first + period * teeth, weights[outputs]))
        outputs, inputs, weights = map(np.concatenate, zip(*found, strict=True))
        order = np.lexsort((inputs, outputs))
        return Taps(outputs[order], inputs[order], Ball(weights[order]))

    def _explains(self, table: Taps, x: Array) -> bool:
        terms = table.weight.mid * x[table.inputs] if self.inputs else np.zeros(len(table.outputs))
        sums, sizes = (np.bincount(table.outputs, each, self.outputs) for each in (terms, abs(terms)))
        return bool(np.all(abs(self._run(x) - sums) <= 16 * _NOISE * sizes.max(initial=0)))

    def _weighted_reads(self, position: int) -> Sequence[int]:
        start, end = np.searchsorted(self._table.outputs, [position, position + 1])
        return list(self._table.inputs[start:end].tolist())

    def _samples(self) -> list[Array]:
        """Of both signs and of three sizes, so that a threshold or a clamp shows."""
        random = np.random.default_rng(0)
        return [random.standard_normal(self.inputs) * scale for scale in (1, 1e6, -1e-6)]

    def _returned(self, values: Array) -> Array:
        with warnings.catch_warnings(action="ignore"):
            result = self.function(values.reshape(self.shape).copy(), **copied(self.params))
        if not isinstance(result, np.ndarray | np.generic) or result.dtype.kind not in "fiu":
            raise self._fault(f"returns {getattr(result, 'dtype', type(result).__name__)}, and not one array of reals")
        return np.asarray(result, float)

    def _run(self, values: Array) -> Array:
        try:
            result = self._returned(values)
        except DefinitionError:
            raise
        except Exception as error:
            raise self._fault(f"raises {described(error, self.function.__code__.co_filename)}") from None
        if result.shape != self.output_shape:
            raise self._fault("gives a shape that depends on the values")
        return result.ravel()

    def _is_deliberate(self, error: Exception) -> bool:
        """Whether it comes from a `raise` in the user's own file."""
        frame = list(traceback.walk_tb(error.__traceback__))[-1][0]
        raising = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
        return (
            isinstance(error, ValueError) and raising and frame.f_code.co_filename == self.function.__code__.co_filename
        )

    def _fault(self, what: str) -> DefinitionError:
        code, params = self.function.__code__, "".join(f", {name}={value!r}" for name, value in self.params.items())
        place = f"{Path(code.co_filename).name}, line {code.co_firstlineno}"
        return DefinitionError(
            f"the definition of {self.function.__name__} ({place}), on the shape {list(self.shape)}{params}, {what}"
        )
