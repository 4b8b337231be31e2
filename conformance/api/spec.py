"""Defines an op of your own by a plain function, in NumPy or in PyTorch, which raises ValueError on an invalid case."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf
from typing import Any, TypeVar

from opconform.conformance.core.facts import fact_named
from opconform.conformance.core.own_ops import DefinitionError, SpecFile, file_at
from opconform.conformance.core.own_ops.formulas import FormulaPlanner, TensorRange
from opconform.conformance.core.own_ops.measured import REFUSED, Planner
from opconform.conformance.diagnose.registry import add_models_of
from opconform.oracle import OPS, Op
from opconform.oracle.dtypes import FLOATS, PLAIN
from opconform.oracle.op import INPUT_SHAPE, Constraint, Definition
from opconform.oracle.parameters import Parameter
from opconform.oracle.registry import register
from opconform.oracle.signature import ANY_IMAGE, Signature, image

__all__ = ["choice", "flag", "formula", "integer", "integers", "moves", "real", "tensor", "weights"]

Function = TypeVar("Function", bound=Callable[..., Any])
_MOST_RANK, _MOST_VALUES = 8, 2**16
_RESERVED = ("out", "backend", "result", "output", INPUT_SHAPE.name)


def moves(*, rank: int, **parameters: Parameter) -> Callable[[Function], Function]:
    """Marks the definition of an op whose every output is one input element, or 0. It is judged bit for bit."""
    return lambda function: _define(function, rank, parameters, weighs=False)


def weights(*, rank: int, **parameters: Parameter) -> Callable[[Function], Function]:
    """Marks the definition of an op whose every output is a weighted sum of inputs. It is judged by an interval."""
    return lambda function: _define(function, rank, parameters, weighs=True)


def formula(**declared: TensorRange | Parameter) -> Callable[[Function], Function]:
    """Marks a PyTorch function of some tensors as an op's definition. Its backward is derived from it."""
    return lambda function: _define_formula(function, declared)


def tensor(dimensions: str, low: float = -inf, high: float = inf) -> TensorRange:
    """Returns an operand of a formula. Each of its axes is a name, which other operands may share, or a size."""
    _require(isinstance(dimensions, str), f'a tensor needs the names of its axes, such as "B T C", got {dimensions!r}')
    words = dimensions.split()
    right = all(word.isascii() and (word.isidentifier() or (word.isdigit() and int(word))) for word in words)
    _require(right, f"each axis must be a name or a positive size, got {dimensions!r}")
    _require(len(words) <= _MOST_RANK, f"a tensor has at most {_MOST_RANK} axes, got {dimensions!r}")
    _require(_is_range(low, high), f"low must be a number below high, got {low} and {high}")
    return TensorRange(" ".join(words), float(low), float(high))


def real(low: float, high: float) -> Parameter:
    """Returns a parameter that is any number from `low` to `high`."""
    right = _is_range(low, high) and max(abs(low), abs(high)) < 1e30
    _require(right, f"a range needs finite numbers with low below high, got {low} to {high}")
    return Parameter("", "real", "coefficient", values=(float(high), float(low)))


def integer(low: int, high: int) -> Parameter:
    """Returns a parameter that is a whole number from `low` to `high`, both included."""
    right = type(low) is int and type(high) is int and 0 <= high - low < _MOST_VALUES
    _require(right, f"a range needs 1 to {_MOST_VALUES:,} integers, got {low} to {high}")
    return Parameter("", "integer", "amount", values=range(low, high + 1))


def integers(count: int, low: int, high: int) -> Parameter:
    """Returns a parameter that is a list of `count` whole numbers, each from `low` to `high`."""
    most = 2 * _MOST_RANK
    _require(type(count) is int and 0 < count <= most, f"count must be from 1 to {most}, got {count}")
    return replace(integer(low, high), kind="integers", length=count)


def choice(*values: str | float) -> Parameter:
    """Returns a parameter that is one of some texts or numbers."""
    plain = all(isinstance(each, str | int | float) for each in values)
    _require(bool(values) and plain, f"a choice needs one or more texts or numbers, got {values}")
    return Parameter("", "choice", "mode", values=values)


def flag() -> Parameter:
    """Returns a parameter that is true or false."""
    return Parameter("", "flag", "mode")


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise DefinitionError(complaint)


def _is_range(low: object, high: object) -> bool:
    return isinstance(low, int | float) and isinstance(high, int | float) and low < high


def _name_of(function: Callable[..., Any]) -> str:
    _require(inspect.isfunction(function), "a definition must be a plain function")
    name = function.__name__
    _require(name.isidentifier() and name.islower(), f"an op's name must be in lower case, got {name}")
    return name


def _define_formula(function: Function, declared: Mapping[str, TensorRange | Parameter]) -> Function:
    from opconform.conformance.tracing.definitions import trace_definition  # it needs PyTorch

    name, given = _name_of(function), {key: x for key, x in declared.items() if not isinstance(x, TensorRange)}
    leading = list(inspect.signature(function).parameters)[: len(declared) - len(given)]
    tensors = {key: x for key in leading if isinstance(x := declared.get(key), TensorRange)}
    _require(len(declared) > len(given), f"{name} needs at least one spec.tensor")
    _require(len(tensors) + len(given) == len(declared), f"{name} must take {[*declared.keys() - given]} first")
    for key in tensors:
        _require(key not in _RESERVED and not key.startswith("grad_"), f"the name {key} is reserved")
    _require(bool(tensors[leading[0]].dimensions), f"the first tensor of {name} needs an axis")
    parameters = tuple(_parameters(function, given, leading))
    planner = FormulaPlanner(function, tensors, parameters, trace_definition)
    _require(given.keys().isdisjoint(planner.dimensions), f"{name} has a parameter and an axis of the same name")
    _require(bool(dtypes := planner.dtypes()), f"{name} must return the dtype that it is given")
    signature = Signature(planner.operands, dtypes, is_linear=False)
    op = Op(name, _definition(planner), signature, parameters, "formula")
    return _register(function, op)


def _define(function: Function, rank: int, given: Mapping[str, Parameter], weighs: bool) -> Function:
    name = _name_of(function)
    _require(type(rank) is int and 0 < rank <= _MOST_RANK, f"rank must be from 1 to {_MOST_RANK}, got {rank}")
    parameters = tuple(_parameters(function, given, ["input"]))
    definition = _definition(Planner(function, rank, parameters, weighs))
    signature = Signature([image(rank - 2, "N") if 3 <= rank <= 5 else ANY_IMAGE], FLOATS if weighs else PLAIN)
    return _register(function, Op(name, definition, signature, parameters, "weighted" if weighs else "copy"))


def _definition(planner: Planner | FormulaPlanner) -> Definition:
    path = file_at(planner.function.__code__.co_filename).path
    vars(planner)["__doc__"] = inspect.getdoc(planner.function) or f"As its function in {path} defines it."
    return Definition(planner, {REFUSED: Constraint("The definition raises no `ValueError`.")})


def _register(function: Function, op: Op) -> Function:
    name, file = op.name, file_at(function.__code__.co_filename)
    op = replace(op, spec_file=file)
    taken = [OPS[each] for each in (name, f"{name}_backward") if each in OPS]
    for other in taken:  # it takes the place of a built-in op, and of its own self if the file is run again
        if isinstance(other.spec_file, SpecFile) and other.spec_file.path != file.path:
            raise DefinitionError(f"{other.spec_file.path} defines an op named {other.name} already")
    for other in taken:
        del OPS[other.name]
    register(op)
    fact_named.cache_clear()
    add_models_of(op)
    return function


def _parameters(function: Callable[..., Any], given: Mapping[str, Parameter], tensors: list[str]) -> list[Parameter]:
    """Returns the parameters with their names, and with the function's own defaults."""
    signature = inspect.signature(function)
    try:
        signature.bind(*tensors, **given)
    except TypeError as error:
        first = "the input" if tensors == ["input"] else tensors
        raise DefinitionError(f"{function.__name__} must take {first} and then {list(given)}: {error}") from None
    named = []
    for name, each in given.items():
        kinds = "spec.integer, spec.integers, spec.real, spec.choice or spec.flag"
        _require(isinstance(each, Parameter), f"{name} must be a {kinds}")
        _require(name not in ("input", "out", "backend", "result", INPUT_SHAPE.name), f"the name {name} is reserved")
        own = signature.parameters.get(name)
        optional = own is not None and own.default not in (own.empty, None)
        named.append(replace(each, name=name, default=own.default if own and optional else each.default))
    return named
