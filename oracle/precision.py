"""How precisely a kernel computes. By default that is in float32 or wider, and float64 is worked on in float64."""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Literal, NamedTuple

from opconform.oracle.ball import Number
from opconform.oracle.dtypes import DTYPES, FLOAT32, DType

STORAGE = "storage"  # stands for the tensor's own dtype
# Formats that only a multiplier holds. The last two are what is left by splitting each operand, for three products.
OPERAND_FORMATS = {
    name: DType(name, "float", precision + 8, precision, has_infinity=True)
    for name, precision in {"tf32": 11, "bfloat16x3": 15, "tf32x3": 20}.items()
}
# A quantized sum is rounded in fixed point, twice or once, or else in float32 or in float64.
Rounding = Literal["double", "double-up", "single", "float", "float64"]


class Precision(NamedTuple):
    """What a kernel declares. The first four fields name a dtype, or are STORAGE, or are empty for the default."""

    accumulate: str = ""  # of products and sums
    intermediates: str = ""  # of what is kept between the passes along two axes
    weights: str = ""  # in which weights are stored
    coordinates: str = ""  # in which coordinates, and the weights that follow from them, are worked out
    fixed_point: int = 0  # the fraction bits of each axis's weights, if they are integers
    store: Literal["nearest", "truncate"] = "nearest"
    subnormals: Literal["keep", "flush"] = "keep"
    non_finite: Literal["read", "plane"] = "read"  # the outputs that an infinity or NaN may reach
    operands: str = ""  # a dtype, or one of OPERAND_FORMATS, to which the factors of a product are rounded
    algorithm: Literal["direct", "transform"] = "direct"  # of a convolution; Winograd's and the FFT are transforms
    rescale: Rounding | Literal[""] = ""  # a rounding besides the op's own
    variance: Literal["centered", "one-pass"] = "centered"  # in one pass, it is `mean(x * x) - mean(x) ** 2`
    softmax: Literal["shifted", "unshifted"] = "shifted"  # by the row's maximum, before the exponentials
    gelu: Literal["asked", "either"] = "asked"  # of the exact form and the one by tanh

    def operand_format(self, dtype: DType) -> DType | None:
        """Returns the declared format of a product's factors, unless it holds every value of the dtype."""
        narrow = OPERAND_FORMATS.get(self.operands) or DTYPES.get(self.operands)
        if narrow is None or not dtype.inexact:
            return None
        return narrow if narrow.precision < dtype.precision or narrow.largest < dtype.largest else None

    def accumulator(self, dtype: DType) -> DType:
        return _float_named(self.accumulate, dtype)

    def coordinate(self, dtype: DType) -> DType:
        return _float_named(self.coordinates, dtype)

    def intermediate(self, dtype: DType) -> DType | None:
        return dtype if self.intermediates == STORAGE else DTYPES.get(self.intermediates)

    def in_effect(self, dtype: DType) -> "Precision":
        """Returns the precision without the formats that are no narrower than is legal anyway."""
        names = ["" if _float_named(name, dtype) is accumulator_for(dtype) else name for name in self[:4]]
        kept = self.intermediates if self.intermediates == STORAGE and not dtype.inexact else names[1]
        narrowed = self._replace(accumulate=names[0], intermediates=kept, weights=names[2], coordinates=names[3])
        operands = self.operands if self.operand_format(dtype) else ""
        if dtype.inexact:
            return narrowed._replace(operands=operands, rescale="")
        return narrowed._replace(operands="", algorithm="direct")


DEFAULT_PRECISION = Precision()


class Roundoffs(NamedTuple):
    """A precision's unit roundoffs, as the numbers that `real` makes."""

    real: Callable[[Fraction], Number]
    arithmetic: Number
    coordinates: Number
    weights: Number  # 0 unless declared
    weight_step: Number  # likewise
    operands: DType | None = None  # the format of a product's factors, if one is declared


def accumulator_for(dtype: DType) -> DType:
    """Returns the narrowest format in which a kernel may compute on `dtype`, unless it declares another."""
    return dtype.part if dtype.inexact and dtype.part.width >= 32 else FLOAT32


@lru_cache(maxsize=256)
def roundoffs(precision: Precision, dtype: DType, real: Callable[[Fraction], Number] = Fraction) -> Roundoffs:
    formats = precision.accumulator(dtype), precision.coordinate(dtype), _float_named(precision.weights, dtype)
    arithmetic, coordinates, weights = (real(Fraction(1, 2**each.precision)) for each in formats)
    step = real(Fraction(1 if precision.fixed_point else 0, 2**precision.fixed_point))
    if formats[2] is accumulator_for(dtype):
        weights = real(Fraction(0))
    return Roundoffs(real, arithmetic, coordinates, weights, step, precision.operand_format(dtype))


def _float_named(name: str, dtype: DType) -> DType:
    """Returns the declared format if it is narrower than the default, since a wider one is legal anyway."""
    default, named = accumulator_for(dtype), dtype.part if name == STORAGE else DTYPES.get(name)
    return named if named and named.kind == "float" and named.width < default.width else default
