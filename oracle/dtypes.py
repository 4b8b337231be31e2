"""Element types, and exact conversion between their bit patterns and Python numbers."""

import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

Real = int | float | Fraction


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """An element is stored as an unsigned integer of `width` bits. A complex one has its real part in the low half."""

    name: str
    kind: Literal["bool", "int", "uint", "float", "complex"]
    width: int
    precision: int = 0  # significant bits of a float, the implied one included
    has_infinity: bool = False
    quantized: bool = False

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return _named, (self.name,)  # dtypes compare by identity, in every process

    @cached_property
    def size(self) -> int:
        return self.width // 8

    @cached_property
    def inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @cached_property
    def part(self) -> "DType":
        """The type of a real or imaginary part; for a real type, itself."""
        return DTYPES[f"float{self.width // 2}"] if self.kind == "complex" else self

    @cached_property
    def sign_bit(self) -> int:
        return 1 << (self.width - 1)

    @cached_property
    def largest_bits(self) -> int:
        """The pattern of a float's largest finite value. The next one up is infinity, or else NaN."""
        not_finite = 1 << (self.precision - 1) if self.has_infinity else 1  # a count of positive patterns
        return self.sign_bit - 1 - not_finite

    @cached_property
    def least_exponent(self) -> int:
        """A float's smallest subnormal is 2 to this power."""
        bias = 2 ** (self.width - self.precision - 1) - 1
        return int(2 - bias - self.precision)

    @cached_property
    def largest(self) -> int | float:
        if self.kind == "float":
            return self.decode(self.largest_bits)
        return {"bool": 1, "int": self.sign_bit - 1, "uint": 2 * self.sign_bit - 1}[self.kind]

    @cached_property
    def lowest(self) -> int | float:
        return {"float": -self.largest, "int": -self.sign_bit}.get(self.kind, 0)

    def decode(self, bits: int) -> int | float:
        negative, magnitude = divmod(bits, self.sign_bit)
        if self.kind != "float":
            return magnitude - self.sign_bit if negative and self.kind == "int" else bits
        if magnitude > self.largest_bits:
            value = math.inf if self.has_infinity and magnitude == self.largest_bits + 1 else math.nan
        else:
            binade = max((magnitude >> (self.precision - 1)) - 1, 0)
            value = math.ldexp(magnitude - (binade << (self.precision - 1)), self.least_exponent + binade)
        return -value if negative else value

    def encode(self, value: Real) -> int:
        """Returns the bits of a real element. Integers wrap. Floats round once, to nearest, ties to even."""
        if self.kind != "float":
            return int(value) % (1 << self.width)
        if value != value:
            return self.largest_bits + 1 + (self.has_infinity << (self.precision - 2))  # NaN, with its quiet bit set
        negative = math.copysign(1, value) < 0 if isinstance(value, float) else value < 0
        overflow = self.largest_bits + 1
        magnitude = overflow if abs(value) == math.inf else min(self._round(-value if negative else value), overflow)
        return magnitude | (self.sign_bit if negative else 0)

    def _round(self, value: Real) -> int:
        """Returns the pattern nearest to `value` >= 0, as if the exponent had no upper limit."""
        numerator, denominator = value.as_integer_ratio()
        numerator <<= -self.least_exponent  # now counted in smallest subnormals
        binade = max((numerator // denominator).bit_length() - self.precision, 0)
        denominator <<= binade
        steps, remainder = divmod(numerator, denominator)
        if 2 * remainder > denominator or (2 * remainder == denominator and steps % 2):
            steps += 1
        return (binade << (self.precision - 1)) + steps

    def split(self, bits: int) -> tuple[int, ...]:
        """Returns the bits of each part of an element: one for a real type, two for a complex one."""
        if self.kind != "complex":
            return (bits,)
        imaginary, real = divmod(bits, 1 << self.part.width)
        return real, imaginary

    def join(self, real: int, imaginary: int = 0) -> int:
        return real | imaginary << self.part.width


_ALL = (
    DType("float32", "float", 32, precision=24, has_infinity=True),
    DType("float16", "float", 16, precision=11, has_infinity=True),
    DType("bfloat16", "float", 16, precision=8, has_infinity=True),
    DType("float64", "float", 64, precision=53, has_infinity=True),
    DType("float8_e4m3fn", "float", 8, precision=4),
    DType("float8_e5m2", "float", 8, precision=3, has_infinity=True),
    DType("complex64", "complex", 64),
    DType("complex128", "complex", 128),
    DType("bool", "bool", 8),
    *(DType(f"int{width}", "int", width) for width in (8, 16, 32, 64)),
    *(DType(f"uint{width}", "uint", width) for width in (8, 16, 32, 64)),
    DType("qint8", "int", 8, quantized=True),
    DType("quint8", "uint", 8, quantized=True),
    DType("qint32", "int", 32, quantized=True),
)
DTYPES = {dtype.name: dtype for dtype in _ALL}
FLOAT32, INT8, UINT8, INT32, INT64 = (DTYPES[name] for name in ("float32", "int8", "uint8", "int32", "int64"))
PLAIN = tuple(dtype for dtype in _ALL if not dtype.quantized)
FLOATS = tuple(dtype for dtype in PLAIN if dtype.kind == "float" and dtype.width > 8)  # those with arithmetic
INEXACT = tuple(dtype for dtype in PLAIN if dtype.inexact)
ORDERED = tuple(dtype for dtype in PLAIN if dtype.kind != "complex")
_SINGLE = struct.Struct("f")


def f32(value: float) -> float:
    """Returns the nearest float32. An integer too long for a double is rounded once, not twice."""
    if -(2**53) <= value <= 2**53:
        rounded: float = _SINGLE.unpack(_SINGLE.pack(value))[0]
        return rounded
    return FLOAT32.decode(FLOAT32.encode(value))


def _named(name: str) -> DType:
    return DTYPES[name]
