"""Conditions on cases."""

import numpy as np
import pytest

from opconform.conformance.core.conditions import holds, parse_condition
from opconform.conformance.core.interop import case_of
from opconform.conformance.formats.cases import case_from
from opconform.oracle import OPS


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"shape[-1]": 5, "padding[0]": 2, "output_shape[-1]%4": 0}, True),
        ({"prod(shape[-2:])": {"min": 11}}, False),
        ({"equal(padding)": False, "equal(shape[0],padding[1])": True, "len(padding)": 2}, True),
        ({"shape[7]": {"not": 1}}, False),
        ({"either": [{"max(padding)": 3}, {"min(padding)": 1}]}, True),
        ({"output_shape[-1]/shape[-1]": {"min": 1.5, "max": 2}, "max(spatial/output_spatial)": 0.625}, True),
        ({"multiple(output_spatial,padding[0])": True, "multiple(spatial,padding)": False}, True),
        ({"dtype/rank": {"not": 1}}, False),
        ({"strides": "contiguous", "aligned": False}, False),
    ],
)
def test_conditions(condition, expected):
    input = {"dtype": "float32", "shape": [1, 2, 5], "data": [1], "repeat": True}
    case = case_from({"op": "replication_pad1d", "params": {"padding": [2, 1]}, "inputs": {"input": input}})
    assert holds(parse_condition(condition), case) == expected


def test_the_product_of_an_absent_parameter_passes_no_test():
    case = case_of(OPS["onnx_conv_transpose"], [np.ones((1, 1, 2), "f"), np.ones((1, 1, 2), "f")], {})
    assert not holds(parse_condition({"prod(output_shape)": {"min": 0}}), case)
