"""Encoding and rounding, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.oracle import DTYPES
from opconform.oracle.dtypes import f32


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats_convert_as_ml_dtypes_does(name):
    dtype, theirs = DTYPES[name], np.dtype(getattr(ml_dtypes, name, name))
    patterns = np.arange(0, 2**dtype.width, 1 if dtype.size == 1 else 37).astype(f"u{dtype.size}")
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal([dtype.decode(int(b)) for b in patterns], patterns.view(theirs).astype(float))
    ties = [(dtype.decode(int(b)) + dtype.decode(int(b) + 1)) / 2 for b in patterns if b < dtype.largest_bits]
    assert [dtype.encode(tie) for tie in ties] == np.float32(ties).astype(theirs).view(patterns.dtype).tolist()


@given(st.floats(allow_nan=False))
def test_encoding_is_the_hardware_s(value):
    with np.errstate(over="ignore"):
        assert DTYPES["float32"].encode(value) == np.float32(value).view(np.uint32)
    assert DTYPES["float64"].decode(DTYPES["float64"].encode(value)) == value


def test_a_long_integer_is_rounded_to_float32_once():
    assert f32(2**53 + 2**29 + 1) == 2**53 + 2**30  # through a double it would be a tie, and go down
    assert (f32(1e39), f32(2**24 + 1)) == (float("inf"), 2**24)
