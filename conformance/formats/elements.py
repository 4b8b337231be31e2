"""Elements as a case file spells them."""

import math
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import numbers, raw, raw_element
from opconform.conformance.core.errors import UsageError
from opconform.oracle import DType, Tensor

_WORDS = {"nan": math.nan, "inf": math.inf, "infinity": math.inf}


def number_from(value: Any) -> Any:
    """`"nan"`, `"inf"` and `"-inf"` are numbers, as is `{"re": 1, "im": 2}`. Anything else is left as it is."""
    if isinstance(value, list):
        return list(map(number_from, value))
    if isinstance(value, str):
        word = value.strip().lower()
        special = _WORDS.get(word.removeprefix("-").removeprefix("+"))
        return value if special is None else -special if word[0] == "-" else special
    if isinstance(value, dict) and set(value) == {"re", "im"}:
        real, imaginary = number_from(value["re"]), number_from(value["im"])
        if all(
            isinstance(part, float) or (isinstance(part, int) and abs(part) < 2**1000) for part in (real, imaginary)
        ):
            return complex(real, imaginary)
    return value


def number_to(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(number_to, value))
    if isinstance(value, complex):
        return {"re": number_to(value.real), "im": number_to(value.imag)}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def data_from(values: list[Any], dtype: DType) -> bytes:
    if dtype.name in ("float32", "float64") and len(values) > 1000 and set(map(type, values)) == {float}:
        with np.errstate(over="ignore"):
            quick = np.array(values, dtype.name)
        if np.isfinite(quick).all():
            return quick.tobytes()
    return Tensor.from_bits(dtype, (), [_bits_from(value, dtype) for value in values]).data


def _bits_from(spelling: Any, dtype: DType) -> int:
    value, part = number_from(spelling), dtype.part
    if isinstance(value, str) and value[:2].lower() == "0x":
        digits = value[2:].lower()
        if 0 < len(digits) <= 2 * dtype.size and not digits.strip("0123456789abcdef"):
            return int(digits, 16)
    elif dtype.kind == "complex" and isinstance(value, int | float | complex):
        return dtype.join(_bits_from(value.real, part), _bits_from(value.imag, part))
    elif dtype.kind == "float" and isinstance(value, int | float):
        bits = dtype.encode(value)
        if (
            bits % dtype.sign_bit <= dtype.largest_bits
            or value != value
            or (abs(value) == math.inf and dtype.has_infinity)
        ):
            return bits
    elif isinstance(value, int | float) and dtype.lowest <= value <= dtype.largest and value == int(value):
        return dtype.encode(value)
    raise UsageError(f"{spelling!r:.40} is not a value of {dtype}")


def data_to(tensor: Tensor) -> list[Any]:
    """The stored elements. A NaN with a payload or a sign is given by its bits."""
    dtype, part = tensor.dtype, tensor.dtype.part
    values = python_values(tensor)
    if not dtype.inexact:
        return values
    return [
        number_to(value)
        if value == value
        or all(part.decode(b) == part.decode(b) or b == part.encode(math.nan) for b in dtype.split(tensor.at(position)))
        else f"0x{tensor.at(position):0{2 * dtype.size}x}"
        for position, value in enumerate(values)
    ]


def python_values(tensor: Tensor) -> list[Any]:
    values: list[Any] = numbers(raw(tensor), tensor.dtype).tolist()
    if tensor.dtype.kind == "complex":
        return list(map(complex, values[::2], values[1::2]))
    return [bool(value) for value in values] if tensor.dtype.kind == "bool" else values


def shown(bits: int, dtype: DType) -> str:
    """The shortest text that tells a value from its neighbours."""
    if dtype.kind == "complex":
        return "({}, {})".format(*(shown(each, dtype.part) for each in dtype.split(bits)))
    value = numbers(raw_element(bits, dtype), dtype).item()
    if dtype.kind != "float" or not math.isfinite(value) or (value == int(value) and abs(value) < 1e6):
        return f"{value:g}" if isinstance(value, float) else str(value)
    return next(text for digits in range(1, 18) if dtype.encode(float(text := f"{value:.{digits}g}")) == bits)
