"""The plan of a user's formula, from a trace of its PyTorch function at each call's shapes."""

import random
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import inf, nan, prod
from typing import Any, NamedTuple

from opconform.conformance.core.own_ops import DefinitionError
from opconform.conformance.core.own_ops.measured import REFUSED, require_in_range
from opconform.conformance.core.user_code import error_with_line
from opconform.oracle import DType, InvalidCase, Params, Shape, Tensor
from opconform.oracle.dtypes import FLOAT32, FLOATS
from opconform.oracle.formulas.extras import less_equal, literal, terms_of
from opconform.oracle.formulas.gradients import Stated, gradients
from opconform.oracle.formulas.nodes import Node, either, in_order, operand, rewritten, where
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.op import require
from opconform.oracle.parameters import Parameter
from opconform.oracle.signature import Operand

Sizes = dict[str, int]  # of the named dimensions
_MOST_KEPT, _MOST_TRIES = 64, 400
_MOST_REAL = 2**26  # of `work`; a larger call is traced on fake tensors, which take seconds to set up


class TensorRange(NamedTuple):
    """What `spec.tensor` returns."""

    dimensions: str
    low: float = -inf
    high: float = inf


class Traced(NamedTuple):
    result: Node
    dtype: DType
    formats: set[DType]  # in which it holds values on the way
    stated: Mapping[Node, Stated]


# Traces a function on tensors of some shapes and one dtype, with parameters. The flag asks for fake tensors.
Tracer = Callable[[Callable[..., Any], Mapping[str, Shape], DType, Params, bool], Traced]


@dataclass(frozen=True, eq=False)
class FormulaPlanner:
    function: Callable[..., Any]
    tensors: Mapping[str, TensorRange]
    parameters: Sequence[Parameter]
    tracer: Tracer
    _plans: dict[str, Formula | InvalidCase] = field(default_factory=dict)

    def __call__(self, *tensors: Tensor, **params: Any) -> Formula:
        sizes: Sizes = {}
        for (name, declared), tensor in zip(self.tensors.items(), tensors, strict=True):
            words = declared.dimensions.split()
            due = [int(x) if x.isdigit() else sizes.setdefault(x, n) for x, n in zip(words, tensor.shape, strict=False)]
            is_right = len(words) == len(tensor.shape) and tuple(due) == tensor.shape and all(due)
            require(is_right, "shapes", f"{name} {list(tensor.shape)}, for `{declared.dimensions}` with no empty axis")
        for each in self.parameters:
            require_in_range(each, params[each.name])
        if (key := repr((sizes, tensors[0].dtype, params))) not in self._plans:
            if len(self._plans) == _MOST_KEPT:
                self._plans.clear()
            try:
                traced = self._traced(sizes, tensors[0].dtype, params, self.work(sizes) > _MOST_REAL)
                self._plans[key] = self._plan(traced, self.shapes(sizes))
            except InvalidCase as error:
                self._plans[key] = error
        if isinstance(plan := self._plans[key], InvalidCase):
            raise InvalidCase(str(plan), plan.constraint)
        return plan

    @cached_property
    def operands(self) -> list[Operand]:
        return [Operand(name, each.dimensions) for name, each in self.tensors.items()]

    @cached_property
    def dimensions(self) -> list[str]:
        return list(dict.fromkeys(word for each in self.operands for word in each.words if not word.isdigit()))

    def shapes(self, sizes: Sizes) -> dict[str, Shape]:
        return {each.name: each.shape_given(sizes) for each in self.operands}

    def work(self, sizes: Sizes) -> int:
        """Bounds the elements of any step, and the products of any sum, without running the function."""
        fixed = prod(int(word) for each in self.operands for word in each.words if word.isdigit())
        return fixed * prod(size ** self._growth[name][0] for name, size in sizes.items())

    @cached_property
    def summed_dimensions(self) -> list[str]:
        """Those on which the length of a sum depends."""
        return [name for name in self.dimensions if self._growth[name][1]]

    @cached_property
    def example(self) -> tuple[Sizes, Params, Traced]:
        """A small valid call in float32."""
        for sizes, params in self._small_calls():
            try:
                return sizes, params, self._traced(sizes, FLOAT32, params)
            except InvalidCase as error:
                refusal = error
        raise DefinitionError(f"{self.function.__name__} refuses all of {_MOST_TRIES} calls; the last: {refusal}")

    def dtypes(self) -> list[DType]:
        """Returns those in which the function gives its result, but not float64 if it works in float32."""
        sizes, params, _ = self.example
        kept = []
        for dtype in FLOATS:
            try:
                traced = self._traced(sizes, dtype, params)
            except InvalidCase:
                continue
            if traced.dtype is dtype and (dtype.size < 8 or FLOAT32 not in traced.formats):
                kept.append(dtype)
        return kept

    def _small_calls(self) -> Iterator[tuple[Sizes, Params]]:
        chance = random.Random(0)
        for turn in range(_MOST_TRIES):
            sizes = {name: chance.choice((2, 3, 4, 6, 8, 12, 16, 32)[: 3 + turn // 30]) for name in self.dimensions}
            params = {}
            for each in self.parameters:
                drawn_values = chance.choices(each.options, k=each.length or 1)
                params[each.name] = drawn_values if each.length else drawn_values[0]
            yield (dict.fromkeys(sizes, 2 ** (turn - 1)) if 3 <= turn < 7 and len(sizes) < 4 else sizes), params

    @cached_property
    def _growth(self) -> dict[str, tuple[int, bool]]:
        """For each dimension, the power with which the steps grow with it, and whether any sum does."""
        sizes, params, traced = self.example
        before, growth = in_order([traced.result]), {}
        for name, size in sizes.items():
            try:
                after = in_order([self._traced(sizes | {name: 2 * size}, FLOAT32, params).result])
            except InvalidCase:
                after = before
            pairs = list(zip(before, after, strict=True)) if len(before) == len(after) else []
            is_square = any(y.shape.count(2 * size) - x.shape.count(2 * size) > 1 for x, y in pairs)
            growth[name] = 1 + is_square, any(terms_of(x) != terms_of(y) for x, y in pairs)
        return growth

    def _traced(self, sizes: Sizes, dtype: DType, params: Params, is_fake: bool = False) -> Traced:
        """Only a ValueError that the function itself raises is a refusal, which a kernel has to make too."""
        path = self.function.__code__.co_filename
        try:
            return self.tracer(self.function, self.shapes(sizes), dtype, params, is_fake)
        except DefinitionError:
            raise
        except (ValueError, RuntimeError, AssertionError, ArithmeticError, IndexError) as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            is_own = isinstance(error, ValueError) and last.filename == path and "raise" in (last.line or "raise")
            raise InvalidCase(error_with_line(error, path), REFUSED if is_own else "definition") from None
        except Exception as error:
            raise DefinitionError(
                f"the definition of {self.function.__name__}: {error_with_line(error, path)}"
            ) from None

    def _plan(self, traced: Traced, shapes: Mapping[str, Shape]) -> Formula:
        read = {each.setting: each for each in in_order([traced.result]) if each.primitive == "operand"}
        operands = {name: read.get(name) or operand(name, shape) for name, shape in shapes.items()}

        def finished(results: Sequence[Node]) -> list[Node]:
            """The last rounding is the kernel's own store, which the judge allows for."""
            unstored = [each.args[0] if each.primitive == "stored" and each.args[0].args else each for each in results]
            return rewritten(unstored, self._open_outside_range)

        def backward(grad_output: Node) -> dict[str, Node]:
            found = gradients(traced.result, grad_output, list(operands.values()), traced.stated)
            return dict(zip(operands, finished(found), strict=True))

        return Formula.stating(next(iter(operands.values())), finished([traced.result])[0], backward)

    def _open_outside_range(self, node: Node) -> Node | None:
        """A kernel is not asked for any result that follows from a value outside the declared range."""
        declared = self.tensors.get(node.setting) if node.primitive == "operand" else None
        if declared is None or (declared.low, declared.high) == (-inf, inf):
            return None
        low, high = (literal([each], ()) for each in (declared.low, declared.high))
        return where(where(less_equal(low, node), less_equal(node, high), 0), node, either(node, nan)).named(node.name)
