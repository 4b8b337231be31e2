"""What a fill value becomes in each dtype."""

import numpy as np
import pytest

from opconform import evaluate
from opconform.oracle import DTYPES, OPS, Quantization, Tensor
from opconform.oracle import evaluate as oracle


@pytest.mark.parametrize(("value", "stored"), [(1.25, 6), (-0.5, 2), (100, 127), (-100, -128)])
def test_a_quantized_fill(value, stored):
    input = Tensor(DTYPES["qint8"], (0,), b"", Quantization(0.5, 3))
    results = oracle.evaluate(OPS["constant_pad_nd"], {"input": input}, {"pad": [1, 0], "value": value})
    assert results["output"].value(0) == stored


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("uint8", -1, 255),
        ("int8", -1.9, -1),
        ("int64", 2**53 + 1, 2**53 + 1),
        ("bool", 0.5, True),
        ("float16", 1 + 2**-11 + 2**-30, 1.0),
        ("float32", 2**53 + 2**29 + 1, 2**53 + 2**30),
        ("complex64", 1 - 2j, 1 - 2j),
    ],
)
def test_fill(dtype, value, expected):
    assert evaluate("constant_pad_nd", np.zeros(0, dtype), pad=[1, 0], value=value).item() == expected
