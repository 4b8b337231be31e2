"""What a backend, or a caller, declares of how precisely it computes."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, get_args

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.errors import UsageError, unknown
from opconform.conformance.core.names import dtype_named, ops_matching
from opconform.oracle import DType, Op, Precision
from opconform.oracle.dtypes import FLOATS
from opconform.oracle.precision import DEFAULT_PRECISION, OPERAND_FORMATS, STORAGE, Rounding

_FORMATS = ("accumulate", "intermediates", "weights", "coordinates")
_CHOICES: dict[str, Sequence[str]] = {
    "store": ("nearest", "truncate"),
    "subnormals": ("keep", "flush"),
    "non_finite": ("read", "plane"),
    "variance": ("centered", "one-pass"),
    "softmax": ("shifted", "unshifted"),
    "gelu": ("asked", "either"),
}
_CHOICES |= {"algorithm": ("direct", "transform"), "rescale": get_args(Rounding)}
_OF_ANY_ARITHMETIC = ("accumulate", "intermediates", "store", "subnormals")
_MOST_FRACTION_BITS = 40


def precision_from(table: Any, base: Precision = DEFAULT_PRECISION) -> Precision:
    if not isinstance(table, Mapping):
        raise UsageError(f'a precision is a table such as {{"accumulate": "float16"}}, got {table!r:.60}')
    given: dict[str, Any] = dict(table)
    for key, value in table.items():
        if key not in Precision._fields:
            raise unknown("part of a precision:", key, Precision._fields)
        if key in _FORMATS and value != STORAGE:
            given[key] = (dtype := dtype_named(value)).name
            if dtype.kind != "float":
                raise UsageError(f"{key} must be a floating dtype or {STORAGE!r}, got {value!r:.40}")
        elif key == "operands":
            given[key] = _operand_format(value)
        elif key in _CHOICES and value not in _CHOICES[key]:
            raise unknown(f"value of {key}:", value, _CHOICES[key])
        elif key == "fixed_point" and (type(value) is not int or not 0 < value <= _MOST_FRACTION_BITS):
            raise UsageError(f"fixed_point counts fraction bits, from 1 to {_MOST_FRACTION_BITS}; got {value!r:.40}")
    return base._replace(**given)


def _operand_format(name: Any) -> str:
    if (text := str(name).strip().lower()) in OPERAND_FORMATS:
        return text
    if not _is_dtype(text) or dtype_named(text).kind != "float":
        raise unknown("format of operands:", name, [*OPERAND_FORMATS, *(each.name for each in FLOATS)])
    return dtype_named(text).name


def accumulator_precision(name: Any) -> Precision:
    """Reads the short form of a precision, which speaks of the accumulator alone."""
    if name not in ("float32", STORAGE):
        raise unknown("accumulator", name, ["float32", STORAGE])
    return Precision(STORAGE) if name == STORAGE else DEFAULT_PRECISION


def precisions_of(declared: Any, base: Precision, op: Op, dtypes: Sequence[DType]) -> dict[DType, Precision]:
    """Reads `{ops: {dtype: precision}}`, where either level may be left out. Later entries add to earlier ones."""
    if not op.computes:
        return {}
    found = dict.fromkeys(dtypes, base)
    matching = [by_dtype for glob, by_dtype in _by_op(declared).items() if fnmatchcase(op.name, glob)]
    for by_dtype in matching:
        for name, table in _by_dtype(by_dtype).items():
            named = [dtype for dtype in dtypes if name == "*" or dtype is dtype_named(name)]
            found |= {dtype: precision_from(table, found[dtype]) for dtype in named}
    found = {dtype: _parts_that_concern(op, each).in_effect(dtype) for dtype, each in found.items()}
    return {dtype: each for dtype, each in found.items() if each != DEFAULT_PRECISION}


def _parts_that_concern(op: Op, precision: Precision) -> Precision:
    if op.is_formula:
        kept = [*_OF_ANY_ARITHMETIC, "operands", "variance", "softmax", "gelu"]
    elif op.sums:
        kept = ["accumulate"]
    else:
        kept = [*_OF_ANY_ARITHMETIC, "weights", "coordinates", "fixed_point", "non_finite"]
        kept += ["operands", "algorithm", "rescale"] if op.multiplies else []
    return Precision(**{part: getattr(precision, part) for part in kept})


def check_precisions(declared: Any) -> None:
    ops_matching(_by_op(declared))
    for by_dtype in _by_op(declared).values():
        for name, table in _by_dtype(by_dtype).items():
            precision_from(table)
            if name != "*":
                dtype_named(name)


def _by_op(declared: Any) -> Mapping[str, Any]:
    """An op such as `softmax` shares its name with a part of a precision, but only the op's value is a table."""
    if not isinstance(declared, Mapping):
        return {"*": declared}
    has_parts = any(key in Precision._fields and not isinstance(value, Mapping) for key, value in declared.items())
    return {"*": declared} if has_parts or any(map(_is_dtype, declared)) else declared


def _by_dtype(declared: Any) -> Mapping[Any, Any]:
    nested = isinstance(declared, Mapping) and all(isinstance(each, Mapping) for each in declared.values())
    return declared if nested else {"*": declared}


@cache  # a failed look-up searches for a near name, and each fresh worker asks this for every op
def _is_dtype(name: Any) -> bool:
    try:
        return bool(dtype_named(name))
    except UsageError:
        return False


def declared_precisions(supports: Mapping[Op, Support]) -> list[dict[str, Any]]:
    """Lists each declaration for the results, with the ops and dtypes that it holds for."""
    ops: dict[tuple[Precision, tuple[str, ...]], list[str]] = {}
    for op, support in supports.items():
        own = {dtype: each for dtype, each in support.precisions.items() if support.has(dtype)}
        for precision in dict.fromkeys(own.values()):
            dtypes = tuple(dtype.name for dtype, each in own.items() if each == precision)
            ops.setdefault((precision, dtypes), []).append(op.name)
    return [{"ops": names, "dtypes": list(key[1]), "declares": _table_of(key[0])} for key, names in ops.items()]


def _table_of(precision: Precision) -> dict[str, Any]:
    return {key: value for key, value in precision._asdict().items() if value != Precision._field_defaults[key]}
