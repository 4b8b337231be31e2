"""A repro's expression builds the very tensor that failed."""

import ml_dtypes
import numpy as np
import pytest

from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.layout import Layout
from opconform.conformance.investigate.literals import Literals

ARRAYS = {
    "special": np.float32([np.nan, -0.0, -np.inf, 1e-45, 0.1, 3e38]),
    "long integers": np.int64([2**63 - 1, -(2**63), 0, 1, 2, 3]),
    "complex": np.complex64([complex(-0.0, np.inf), 1j, 2, 3, 4, 5]),
    "narrow": np.linspace(-1, 1, 6).astype(ml_dtypes.bfloat16),
    "repeating": np.tile(np.int8([1, 2, 3]), 40),
    "too many to list": np.random.default_rng(0).standard_normal(600).astype("float16"),
}


@pytest.mark.parametrize("kind", [None, "channels_last", "sliced", "misaligned"])
@pytest.mark.parametrize("name", ARRAYS)
def test_an_expression_gives_the_same_bits_and_strides(name, kind):
    array, layout = ARRAYS[name].reshape(1, 2, -1), kind and Layout.of_kind(kind, 3)
    literals, names = Literals("numpy", "cpu"), {}
    expression = literals.tensor(from_numpy(array), layout)
    exec("\n".join(literals.imports), names)
    built = eval(expression, names)
    assert (built.dtype, built.shape, built.tobytes()) == (array.dtype, array.shape, array.tobytes())
    strides = tuple(array.itemsize * each for each in layout.strides(array.shape)) if layout else array.strides
    assert built.strides == strides
