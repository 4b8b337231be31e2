"""Defines an op of your own by a plain NumPy function, which raises ValueError on an invalid case."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from opconform.conformance.core.facts import fact_named
from opconform.conformance.core.own_ops import DefinitionError, SpecFile, file_at
from opconform.conformance.core.own_ops.measured import REFUSED, Planner
from opconform.conformance.diagnose.registry import add_models_of
from opconform.oracle import OPS, Op
from opconform.oracle.dtypes import FLOATS, PLAIN
from opconform.oracle.op import INPUT_SHAPE, Constraint, Definition
from opconform.oracle.parameters import Parameter
from opconform.oracle.registry import register
from opconform.oracle.signature import ANY_IMAGE, Signature, image

__all__ = ["choice", "flag", "integer", "integers", "moves", "weights"]

Function = TypeVar("Function", bound=Callable[..., Any])
_MOST_RANK, _MOST_VALUES = 8, 2**16


def moves(*, rank: int, **parameters: Parameter) -> Callable[[Function], Function]:
    """Marks the definition of an op whose every output is one input element, or 0. It is judged bit for bit."""
    return lambda function: _define(function, rank, parameters, weighs=False)


def weights(*, rank: int, **parameters: Parameter) -> Callable[[Function], Function]:
    """Marks the definition of an op whose every output is a weighted sum of inputs. It is judged by an interval."""
    return lambda function: _define(function, rank, parameters, weighs=True)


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


def _define(function: Function, rank: int, given: Mapping[str, Parameter], weighs: bool) -> Function:
    _require(inspect.isfunction(function), "a definition must be a plain function")
    name, file = function.__name__, file_at(function.__code__.co_filename)
    _require(name.isidentifier() and name.islower(), f"an op's name must be in lower case, got {name}")
    _require(type(rank) is int and 0 < rank <= _MOST_RANK, f"rank must be from 1 to {_MOST_RANK}, got {rank}")
    parameters = tuple(_parameters(function, given))
    planner = Planner(function, rank, parameters, weighs)
    vars(planner)["__doc__"] = inspect.getdoc(function) or f"As its function in {file.path} defines it."
    definition = Definition(planner, {REFUSED: Constraint("The definition raises no `ValueError`.")})
    signature = Signature([image(rank - 2, "N") if 3 <= rank <= 5 else ANY_IMAGE], FLOATS if weighs else PLAIN)
    op = Op(name, definition, signature, parameters, "weighted" if weighs else "copy", spec_file=file)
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


def _parameters(function: Callable[..., Any], given: Mapping[str, Parameter]) -> list[Parameter]:
    """Returns the parameters with their names, and with the function's own defaults."""
    signature = inspect.signature(function)
    try:
        signature.bind(None, **given)
    except TypeError as error:
        raise DefinitionError(f"{function.__name__} must take the input and then {list(given)}: {error}") from None
    named = []
    for name, each in given.items():
        _require(isinstance(each, Parameter), f"{name} must be a spec.integer, spec.integers, spec.choice or spec.flag")
        _require(name not in ("input", "out", "backend", "result", INPUT_SHAPE.name), f"the name {name} is reserved")
        own = signature.parameters.get(name)
        optional = own is not None and own.default not in (own.empty, None)
        named.append(replace(each, name=name, default=own.default if own and optional else each.default))
    return named
