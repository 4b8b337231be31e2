"""Conditions on a case, as data: a table from facts to tests, all of which must hold.

A test is a value, a list of allowed values, or a table of `min`, `max`, `multiple_of`, `not` and `any`. A fact
with several entries, such as a per-axis parameter, passes if each entry does, or under `any` if one does.
The key `either` holds a list of conditions, of which one must hold.
"""

from collections.abc import Callable, Mapping
from itertools import repeat
from operator import ge, le
from typing import Any

from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError, unknown
from opconform.conformance.core.facts import (
    entries,
    fact,
    fact_named,
    is_fact,
    is_of_values,
    is_operand,
    named_facts,
    parameters_named,
)
from opconform.conformance.core.layout import KINDS
from opconform.conformance.core.names import dtype_named
from opconform.oracle import OPS, DType

Condition = Mapping[str, Any]
_NUMERIC: dict[str, Callable[[Any, Any], bool]] = {"min": ge, "max": le, "multiple_of": lambda n, step: n % step == 0}
_OPERATORS = (*_NUMERIC, "not", "any")
_WANTED: dict[type, tuple[Any, str]] = {bool: (bool, "true or false"), str: (str, "text")}
_OF_FLOATS = ("nan", "infinity", "subnormal", "negative_zero")  # what no tensor of integers holds
EITHER = "either"


def unmet(condition: Condition, case: Case) -> str | None:
    """Returns the first fact whose test fails."""
    for name, test in condition.items():
        if not (any(holds(each, case) for each in test) if name == EITHER else passes(test, fact(case, name))):
            return name
    return None


def holds(condition: Condition, case: Case) -> bool:
    return unmet(condition, case) is None


def may_hold_for(condition: Condition, dtype: DType) -> bool:
    needs_floats = any(condition.get(name) is True for name in _OF_FLOATS)
    if not passes(condition.get("dtype", {}), dtype.name) or (needs_floats and not dtype.inexact):
        return False
    return EITHER not in condition or any(may_hold_for(each, dtype) for each in condition[EITHER])


def about_values(condition: Condition) -> bool:
    return any(map(is_of_values, condition)) or any(map(about_values, condition.get(EITHER, ())))


def passes(test: Any, value: Any) -> bool:
    if value is None:
        return False
    if isinstance(test, dict):
        return all(map(_operator_passes, test, test.values(), repeat(value)))
    if not isinstance(value, list):
        return bool(value in test if isinstance(test, list) else value == test)
    return all(passes(test, entry) for entry in value)


def _operator_passes(operator: str, operand: Any, value: Any) -> bool:
    if operator == "not":
        return not passes(operand, value)
    if operator == "any":
        return any(passes(operand, entry) for entry in entries(value))
    return not isinstance(value, str) and all(_NUMERIC[operator](entry.real, operand) for entry in entries(value))


def _is_dotted_key(name: object, test: Any) -> bool:
    """TOML reads an unquoted `other.rank` as two tables. A name such as `value` may also be a parameter's."""
    if not (is_operand(name) and isinstance(test, Mapping)):
        return False
    return not is_fact(name) or any(is_fact(f"{name}.{about}") for about in test)


def parse_condition(table: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise UsageError(f"a condition must be a table of facts, got {table!r:.60}")
    tests: dict[str, Any] = {}
    for name, test in table.items():
        if _is_dotted_key(name, test):
            tests |= parse_condition({f"{name}.{about}": each for about, each in test.items()})
        elif name == EITHER or is_fact(name):
            tests[name] = _parse_test(name, test)
        else:
            parameters = sorted({each.name for op in OPS.values() for each in op.parameters})
            raise unknown("fact", name, [*named_facts(), *parameters])
    return tests


def _parse_test(name: str, test: Any) -> Any:
    if name == EITHER:
        if not isinstance(test, list | tuple) or not test:
            raise UsageError(f"{EITHER} must be a list of conditions, got {test!r:.60}")
        return list(map(parse_condition, test))
    if isinstance(test, list | tuple | set | range):
        return [_parse_value(name, each) for each in test]
    if not isinstance(test, Mapping):
        return _parse_value(name, test)
    parsed = {}
    for operator, operand in test.items():
        if operator not in _OPERATORS:
            raise unknown(f"test on {name}:", operator, _OPERATORS)
        nested = operator in ("not", "any")
        if not nested and (_kind_of(name) is str or (operator == "multiple_of" and not operand)):
            raise UsageError(f"{name} cannot be tested with {operator} = {operand!r:.40}")
        parsed[operator] = _parse_test(name, operand) if nested else _parse_value(name, operand)
    return parsed


def _parse_value(name: str, value: Any) -> Any:
    about = name.rpartition(".")[2]
    if about == "dtype":
        return dtype_named(value).name
    if about == "layout":
        return layout_kind(value)
    if isinstance(value, str) and any(each.kind == "choice" for each in parameters_named(name)):
        return value
    wanted, words = _WANTED.get(_kind_of(name), (int | float, "a number"))
    if not isinstance(value, wanted):
        raise UsageError(f"{name} must be compared with {words}, got {value!r:.40}")
    return value


def _kind_of(name: str) -> type:
    found = fact_named(name)
    assert found is not None
    return found.kind


def layout_kind(name: Any) -> str:
    kind = str(name).strip().lower().replace("-", "_")
    if kind not in KINDS:
        raise unknown("layout", name, KINDS)
    return kind
