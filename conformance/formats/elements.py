"""Elements as a case file spells them."""

import math
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import numbers, raw, raw_element
from opconform.conformance.core.errors import UsageError
from opconform.oracle import DType, Tensor

_WORDS = {"nan": math.nan, "inf": math.inf, "infinity": math.inf}


def parse_number(value: Any) -> Any:
    """Turns `"nan"`, `"inf"`, `"-inf"` and `{"re": 1, "im": 2}` into numbers. Anything else is left as it is."""
    if isinstance(value, list):
        return list(map(parse_number, value))
    if isinstance(value, str):
        word = value.strip().lower()
        if special := _WORDS.get(word.removeprefix("-").removeprefix("+")):
            return -special if word.startswith("-") else special
    if isinstance(value, dict) and set(value) == {"re", "im"}:
        parts = parse_number([value["re"], value["im"]])
        if all(isinstance(part, float) or (isinstance(part, int) and abs(part) < 2**1000) for part in parts):
            return complex(*parts)
    return value


def spell_number(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(spell_number, value))
    if isinstance(value, complex):
        return {"re": spell_number(value.real), "im": spell_number(value.imag)}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def parse_data(values: list[Any], dtype: DType) -> bytes:
    if dtype.name in ("float32", "float64") and len(values) > 1000 and set(map(type, values)) == {float}:
        with np.errstate(over="ignore"):
            quick = np.array(values, dtype.name)
        if np.isfinite(quick).all():
            return quick.tobytes()
    return Tensor.from_bits(dtype, (), [_parse_element(value, dtype) for value in values]).data


def _parse_element(spelling: Any, dtype: DType) -> int:
    value, part = parse_number(spelling), dtype.part
    if isinstance(value, str) and value[:2].lower() == "0x":
        digits = value[2:].lower()
        if 0 < len(digits) <= 2 * dtype.size and not digits.strip("0123456789abcdef"):
            return int(digits, 16)
    elif dtype.kind == "complex" and isinstance(value, int | float | complex):
        return dtype.join(_parse_element(value.real, part), _parse_element(value.imag, part))
    elif dtype.kind == "float" and isinstance(value, int | float):
        bits = dtype.encode(value)
        is_nan, is_infinite = value != value, abs(value) == math.inf
        if bits % dtype.sign_bit <= dtype.largest_bits or is_nan or (is_infinite and dtype.has_infinity):
            return bits
    elif isinstance(value, int | float) and dtype.lowest <= value <= dtype.largest and value == int(value):
        return dtype.encode(value)
    raise UsageError(f"{spelling!r:.40} is not a value of {dtype}")


def spell_data(tensor: Tensor) -> list[Any]:
    """Returns the elements as a case file spells them. A NaN with a payload or a sign is given by its bits."""
    dtype, part = tensor.dtype, tensor.dtype.part
    values = python_values(tensor)
    if not dtype.inexact:
        return values

    def has_odd_nan(bits: int) -> bool:
        return any(math.isnan(part.decode(each)) and each != part.encode(math.nan) for each in dtype.split(bits))

    return [
        f"0x{tensor.at(k):0{2 * dtype.size}x}" if value != value and has_odd_nan(tensor.at(k)) else spell_number(value)
        for k, value in enumerate(values)
    ]


def python_values(tensor: Tensor) -> list[Any]:
    values: list[Any] = numbers(raw(tensor), tensor.dtype).tolist()
    if tensor.dtype.kind == "complex":
        return list(map(complex, values[::2], values[1::2]))
    return [bool(value) for value in values] if tensor.dtype.kind == "bool" else values


def element_text(bits: int, dtype: DType) -> str:
    """Returns the shortest text that tells a value from its neighbours."""
    if dtype.kind == "complex":
        return "({}, {})".format(*(element_text(each, dtype.part) for each in dtype.split(bits)))
    value = numbers(raw_element(bits, dtype), dtype).item()
    if dtype.kind != "float" or not math.isfinite(value) or (value == int(value) and abs(value) < 1e6):
        return f"{value:g}" if isinstance(value, float) else str(value)
    return next(text for digits in range(1, 18) if dtype.encode(float(text := f"{value:.{digits}g}")) == bits)
