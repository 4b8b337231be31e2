"""Makes the public functions, which take arrays, out of planners, which take Operands and return a Job."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from itertools import compress
from typing import Any

from opconform.gpu_impl.runtime.checks import check
from opconform.gpu_impl.runtime.dispatch import Planner, call
from opconform.gpu_impl.runtime.job import Job, Operand

Function = Callable[..., Any]

_OPTIONAL = Operand | None  # the last tensors may be, as a bias is
_TENSORS = (Operand, _OPTIONAL)


def array_function(planner: Planner) -> Function:
    """Returns a function with the planner's parameters and an `out`. If it is given Operands, it returns the Job."""
    parameters = inspect.signature(planner).parameters.values()
    tensors = sum(each.annotation is Operand for each in parameters)
    optional = sum(each.annotation == _OPTIONAL for each in parameters)
    public = [each.replace(annotation=Any) if each.annotation in _TENSORS else each for each in parameters]
    signature = inspect.Signature([*public, inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)])

    def function(*arguments: Any, out: Any = None, **keywords: Any) -> Any:
        if len(arguments) < tensors:  # binding is slow, so it is done only for a tensor that is given by name
            bound = signature.bind(*arguments, **keywords)
            arguments, keywords = bound.args, bound.kwargs
        return call(planner, arguments[:tensors], (arguments[tensors:], keywords), out)

    @cache
    def planner_of(present: tuple[bool, ...]) -> Planner:
        """Returns a planner that takes only the tensors that are present."""

        def plan(*arguments: Any) -> Job:
            given = iter(arguments)
            return planner(*[next(given) if each else None for each in present], *given)

        return plan

    def function_with_optional(*arguments: Any, out: Any = None, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        arrays, params = bound.args[: tensors + optional], (bound.args[tensors + optional :], dict[str, Any]())
        if any(isinstance(each, tuple | list | int | float) and type(each) is not Operand for each in arrays):
            raise TypeError("a parameter stands in the place of a tensor; give it by name")
        present = tuple(k < tensors or each is not None for k, each in enumerate(arrays))
        return call(planner_of(present), [*compress(arrays, present)], params, out)

    chosen = function_with_optional if optional else function
    chosen.__signature__ = signature  # type: ignore[attr-defined]
    return chosen


def forward_and_backward(forward: Planner, backward: Planner, *leading: object) -> tuple[Function, Function]:
    """Returns the two functions of one op. `leading` fixes the planners' first arguments, such as the rank."""
    return array_function(partial(forward, *leading)), array_function(partial(backward, *leading))


def several_results(planner: Callable[..., tuple[Job, ...]], names: Sequence[str]) -> Function:
    """Returns the function of a planner that gives a Job for each of these results."""

    def plan_one(result: int) -> Planner:
        return wraps(planner)(lambda *arguments, **keywords: planner(*arguments, **keywords)[result])

    parts = [array_function(plan_one(k)) for k in range(len(names))]

    def function(*arguments: Any, out: Any = None, **keywords: Any) -> tuple[Any, ...]:
        outs = [None] * len(names) if out is None else out
        check(isinstance(outs, tuple | list) and len(outs) == len(names), f"out must be ({', '.join(names)})")
        return tuple(part(*arguments, out=each, **keywords) for part, each in zip(parts, outs, strict=True))

    function.__signature__ = inspect.signature(parts[0])  # type: ignore[attr-defined]
    return function


def forward_and_gradients(
    forward: Planner, backward: Callable[..., tuple[Job, ...]], names: Sequence[str], *leading: object
) -> tuple[Function, Function]:
    """Returns the two functions of an op whose backward gives these gradients."""
    return array_function(partial(forward, *leading)), several_results(partial(backward, *leading), names)


def name_functions(module: dict[str, Any]) -> list[str]:
    """Names each function that was made here after the module's variable that holds it, and returns those names."""
    names = sorted(name for name, value in module.items() if hasattr(value, "__signature__"))
    for name in names:
        module[name].__name__ = module[name].__qualname__ = name
        module[name].__module__ = module["__name__"]
    return names
