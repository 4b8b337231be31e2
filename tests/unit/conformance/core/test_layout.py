"""Memory layouts."""

from hypothesis import given

from opconform.conformance.api.strategies import _cases
from opconform.conformance.core.layout import Layout


@given(_cases("*", None))
def test_a_layout_is_recovered_from_its_strides(case):
    shape, layout = case.primary.shape, case.layouts.get(case.op.tensors[0])
    if layout and 0 not in shape:
        strides = layout.strides(shape)
        recovered = Layout.from_strides(shape, strides, layout.offset).strides(shape)
        assert [s for n, s in zip(shape, recovered, strict=True) if n > 1] == [
            s for n, s in zip(shape, strides, strict=True) if n > 1
        ]
