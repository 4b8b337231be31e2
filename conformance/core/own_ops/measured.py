"""The plan of a user's op, measured by running its NumPy function on position labels or on impulses."""

import dis
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.core.facts import entries
from opconform.conformance.core.geometry import copy_params
from opconform.conformance.core.own_ops import DefinitionError
from opconform.conformance.core.own_ops.combs import MOST_IMPULSES, Function, Weights, measure_weights, samples
from opconform.conformance.core.user_code import error_with_line
from opconform.conformance.core.weights import Tabulated, Taps
from opconform.oracle import InvalidCase, Params, Plan, Shape, Tensor
from opconform.oracle.axes import Axis
from opconform.oracle.ball import Ball
from opconform.oracle.bounds import Scheme
from opconform.oracle.op import require
from opconform.oracle.parameters import Parameter
from opconform.oracle.plan import AxisStride, Copy, IndexMap, Linear
from opconform.oracle.precision import Roundoffs

REFUSED = "C1"  # the one constraint that a kernel has to check
_WEIGHT_ROUNDINGS = 4  # that a kernel may spend on working out a weight
_MOST_KEPT = 32
_ROOMY_SIDE, _MOST_ROOMY = 12, 25_000  # elements along an axis, and in all
_MOST_MERGED = 128  # terms
_KEEP_THE_DTYPE = "It is given float64: make its arrays with `input.dtype`, and do not convert them"


def require_in_range(parameter: Parameter, value: Any) -> None:
    if parameter.kind == "real":
        inside = min(parameter.values) <= value <= max(parameter.values)
    else:
        inside = all(entry in parameter.options for entry in entries(value))
    require(inside, "range", f"{parameter.name}={value}")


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
            require_in_range(each, params[each.name])
        if (key := repr((input.shape, params))) not in self._plans:
            if len(self._plans) == _MOST_KEPT:
                self._plans.clear()
            self._plans[key] = _Call(self.function, input.shape, copy_params(params)).plan(self.weighs)
        return self._plans[key]


class _Call(Tabulated):
    """One call, planned along one axis of flat positions. Its shape takes one run, and the rest is measured lazily."""

    def __init__(self, function: Callable[..., Any], shape: Shape, params: Params) -> None:
        self.function, self.shape, self.params = function, shape, params
        self._file = function.__code__.co_filename
        self.inputs = prod(shape)
        first = self._first_result()
        self.output_shape, self.outputs, self._dtype = first.shape, first.size, first.dtype

    def plan(self, weighs: bool) -> Plan:
        source, target = (IndexMap(shape, [AxisStride(prod(shape), 1)]) for shape in (self.shape, self.output_shape))
        if weighs:
            return Linear([Axis(self.inputs, self.outputs, self._weighted_reads, self)], source, target)
        axis = Axis(self.inputs, self.outputs, lambda o: (i,) if (i := self._sources[o]) >= 0 else ())
        return Copy([axis], source, target)

    def _first_result(self) -> Array:
        try:
            return self._returned(np.ones(self.inputs))
        except DefinitionError:
            raise
        except Exception as error:
            said = error_with_line(error, self._file)
            # An error from within NumPy may be an accident, so no kernel is asked to refuse that call.
            if isinstance(error, ValueError) or not self.inputs:
                raise InvalidCase(said, REFUSED if self._is_deliberate(error) else "definition") from None
            raise self._fault(f"raises {said}") from None

    @property
    def scheme(self) -> Scheme:
        _, _, values, hidden = self._table
        gain = ceil(float(np.maximum(abs(values), hidden).max(initial=1)))
        # Terms that cancel make NaN of an infinity, as `a + t * (b - a)` does.
        return Scheme(passes=1, interpolates=bool(hidden.any()), gain=gain)

    def table_for(self, u: Roundoffs) -> Taps:
        outputs, inputs, values, hidden = self._table
        mid = values.astype(type(u.arithmetic))
        share = _WEIGHT_ROUNDINGS * u.arithmetic + u.weights
        # The interval counts an addition for each tap. At an edge, one tap may be the sum of several terms.
        taps = np.bincount(outputs)[outputs]
        terms = max(taps.max(initial=0), self._terms_away_from_edges)
        radius = abs(mid) * (share + (terms - taps) * u.arithmetic) + hidden * (share + terms * u.arithmetic)
        return Taps(outputs, inputs, Ball(mid, radius + u.weight_step))

    @cached_property
    def _terms_away_from_edges(self) -> int:
        """Counts the terms of an output in a larger tensor, since in a small one every output is at an edge."""
        side = min(_ROOMY_SIDE, int(_MOST_ROOMY ** (1 / len(self.shape))))
        if min(self.shape) >= side:
            return 0
        impulse = np.zeros((side,) * len(self.shape))
        impulse[(side // 2,) * impulse.ndim] = 1
        try:
            response = _Call(self.function, impulse.shape, self.params)._run(impulse)
        except (InvalidCase, DefinitionError):
            return 0
        return min(int(np.count_nonzero(response)) * impulse.size // max(response.size, 1), _MOST_MERGED)

    @cached_property
    def _sources(self) -> list[int]:
        labels = self._run(np.arange(1.0, self.inputs + 1))
        if np.all((labels == np.rint(labels)) & (labels >= 0) & (labels <= self.inputs)):
            sources = labels.astype(np.int64) - 1
            # A copy into a float32 array is a move too, so these are values that it can hold.
            inputs = [x.astype(np.float32).astype(float) for x in samples(self.inputs)]
            exact_labels = self.inputs <= 2**24 or self._dtype == np.float64
            if exact_labels and all(np.array_equal(self._run(x), np.append(x, 0)[sources]) for x in inputs):
                return list(sources.tolist())
        self._require_float64()
        raise self._fault(
            "is no move: some output is not a copy of one fixed input, or 0. For a weighted sum, use spec.weights"
        )

    @cached_property
    def _table(self) -> Weights:
        self._require_float64()
        with np.errstate(all="ignore"):
            weights = measure_weights(Function(self._run, self.inputs, self.outputs))
        if weights is not None:
            return weights
        x, y = samples(self.inputs)[0], samples(self.inputs)[0][::-1]
        whole = self._run(x + y)
        if 2**-40 < abs(whole - self._run(x) - self._run(y)).max() / (abs(whole).max() or 1) < 2**-18:
            raise self._fault(f"is linear only to about the precision of float32. {_KEEP_THE_DTYPE}")
        if self.inputs > MOST_IMPULSES:
            raise self._fault(f"is not linear, or mixes too many elements to be measured past {MOST_IMPULSES:,}")
        raise self._fault("is not linear: some output is not a sum of inputs with fixed weights, in float64")

    def _require_float64(self) -> None:
        if self.inputs and self.outputs and (self._dtype.kind != "f" or self._dtype.itemsize < 8):
            raise self._fault(f"returns {self._dtype}, in which it cannot be measured. {_KEEP_THE_DTYPE}")

    def _weighted_reads(self, position: int) -> Sequence[int]:
        start, end = np.searchsorted(self._table.outputs, [position, position + 1])
        return list(self._table.inputs[start:end].tolist())

    def _returned(self, values: Array) -> Array:
        with warnings.catch_warnings(action="ignore"):
            result = self.function(values.reshape(self.shape).copy(), **copy_params(self.params))
        if not isinstance(result, np.ndarray | np.generic) or result.dtype.kind not in "fiu":
            raise self._fault(f"returns {getattr(result, 'dtype', type(result).__name__)}, and not one array of reals")
        return np.asarray(result)

    def _run(self, values: Array) -> Array:
        try:
            result = self._returned(values)
        except DefinitionError:
            raise
        except Exception as error:
            raise self._fault(f"raises {error_with_line(error, self._file)}") from None
        if result.shape != self.output_shape:
            raise self._fault("gives a shape that depends on the values")
        return result.astype(float, copy=False).ravel()

    def _is_deliberate(self, error: Exception) -> bool:
        """Whether an error comes from a `raise` in the user's own file."""
        frame = list(traceback.walk_tb(error.__traceback__))[-1][0]
        raising = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
        return isinstance(error, ValueError) and raising and frame.f_code.co_filename == self._file

    def _fault(self, what: str) -> DefinitionError:
        place = f"{Path(self._file).name}, line {self.function.__code__.co_firstlineno}"
        call = str(list(self.shape)) + "".join(f", {name}={value!r}" for name, value in self.params.items())
        return DefinitionError(f"the definition of {self.function.__name__} ({place}), on the shape {call}, {what}")
