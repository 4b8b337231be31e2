"""Tensors that were dumped as text: CSV, `savetxt`, a printed list or a C initializer."""

import re
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from math import prod
from pathlib import Path

import numpy as np

from opconform.conformance.core.arrays import cast, from_numpy, numbers, numpy_type, raw, spacing
from opconform.conformance.core.errors import UnstatedDType, UsageError
from opconform.conformance.formats.text import decode_text, read_bytes
from opconform.oracle import DType, Shape, Tensor

SUFFIXES = (".csv", ".tsv", ".txt")
_SEPARATORS = str.maketrans(dict.fromkeys(",;|\"'[]{}\u200b\ufeff", " ") | {"\u2212": "-"})
_COMMENT = re.compile(r"(?:#|//).*")
_NUMBER = re.compile(r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,4})?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)
_DIGITS = {2: 5, 4: 9, 8: 17}  # that keep every bit, by the size of a floating dtype


def read_text_dump(path: Path, dtype: DType | None, shape: Shape | None) -> Tensor:
    """Reads numbers in row-major order, however they are split into lines. Lines above them are skipped."""
    if dtype is None or shape is None:
        raise UnstatedDType("a text dump needs --dtype and --shape")
    if dtype.kind == "complex":
        raise UsageError("complex numbers cannot be read from text; save them with numpy.save")
    words, skipped = _number_words(path, dtype)
    if len(words) != prod(shape):
        raise UsageError(
            f"it holds {len(words):,} numbers{skipped}, and the shape {list(shape)} needs {prod(shape):,}. Remove any"
            " numbered row or column, and fill any empty cell; if the tensor has another shape, give --output-shape"
        )
    if dtype.inexact:
        values = np.array(words, float).reshape(shape)
        tensor = cast(from_numpy(values), dtype)
        overflowed = np.isfinite(values).ravel() & ~np.isfinite(numbers(raw(tensor), dtype))
        if overflowed.any():
            raise UsageError(f"{words[overflowed.argmax()]:.40} is not a value of {dtype}")
        return tensor
    return Tensor(dtype, shape, np.array([_parse_integer(word, dtype) for word in words], numpy_type(dtype)).tobytes())


def refuse_rounded_text(specs: Iterable[str], dtype: DType) -> None:
    """Raises UsageError if a dump was printed with too few digits, so that its errors may not be the kernel's."""
    for path in (path for path in map(Path, specs) if path.suffix.lower() in SUFFIXES and dtype.inexact):
        if word := _rounded_word(_number_words(path, dtype)[0], dtype):
            raise UsageError(
                f"{path}: the result does not conform, but numbers such as {word} seem to be printed with too few"
                f" digits for {dtype}, which alone would explain that; print them with %.{_DIGITS.get(dtype.size, 5)}g"
            )


def _number_words(path: Path, dtype: DType) -> tuple[list[str], str]:
    """Returns the numbers as they are spelt, and a phrase on the last line that was taken for a heading."""
    lines = _COMMENT.sub("", decode_text(read_bytes(path))).split("\n")
    words: list[str] = []
    skipped = ""
    has_points = any(re.search(r"\d\.\d", line) for line in lines)
    for number, line in enumerate(lines, 1):
        if dtype.inexact and not has_points and re.search(r"\d\"?[;\t]", line):  # its commas are decimal ones
            line = line.replace(",", ".")
        own = line.translate(_SEPARATORS).split()
        odd = next((word for word in own if not _NUMBER.fullmatch(word)), None)
        if odd is None:
            words += own
        elif words:
            raise UsageError(f"line {number}: {odd!r:.40} is not a number")
        else:
            skipped = f" after line {number}, where {odd!r:.40} is not one"
    return words, skipped


def _parse_integer(word: str, dtype: DType) -> int:
    """Parses an integer in any notation, since `savetxt` writes 3 as 3.000e+00."""
    try:
        value = Decimal(word)
        if dtype.lowest <= value <= dtype.largest and value == int(value):
            return int(value)
    except InvalidOperation:  # it is NaN
        pass
    raise UsageError(f"{word:.40} is not a value of {dtype}")


def _rounded_word(words: list[str], dtype: DType) -> str:
    """Returns a number that is no value of the dtype, and that stands for several at the file's own precision."""
    values = np.array(words, float)
    stored = numbers(raw(cast(from_numpy(values), dtype)), dtype).astype(float)
    decimals = {k: Decimal(words[k]) for k in np.flatnonzero(np.isfinite(stored)).tolist()}
    digits = max((len(each.as_tuple().digits) for each in decimals.values()), default=0)
    last_place = min((each.adjusted() - len(each.as_tuple().digits) + 1 for each in decimals.values()), default=0)
    gaps = spacing(dtype, np.abs(np.nan_to_num(stored)))
    for k, each in decimals.items():
        step = Decimal(10) ** max(last_place, each.adjusted() - digits + 1)
        if step > 2 * Decimal(gaps[k].item()) and each != Decimal(stored[k].item()):
            return words[k]
    return ""
