"""The calls that Hypothesis draws."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opconform
from opconform.oracle import OPS


@pytest.mark.parametrize("op", ["linear", "onnx_qlinear_conv"])
@settings(max_examples=15)
@given(data=st.data())
def test_a_product_gets_every_operand_by_position(op, data):
    call = data.draw(opconform.strategies.calls(op))
    assert len(call.tensors) == len(OPS[op].tensors)
    result = opconform.evaluate(op, *call.tensors, **call.params)
    opconform.assert_conforms(op, *call.tensors, result=result, **call.params)
