"""Memory layouts."""

import pytest
from hypothesis import given

from opconform.conformance.api.strategies import _cases
from opconform.conformance.core.layout import KINDS, Layout


def _has_a_layout_and_elements(case):
    return case.op.tensors[0] in case.layouts and case.primary.count


@given(_cases("*", None).filter(_has_a_layout_and_elements))
def test_a_layout_is_recovered_from_its_strides(case):
    shape, layout = case.primary.shape, case.layouts[case.op.tensors[0]]
    strides = layout.strides(shape)
    recovered = Layout.from_strides(shape, strides, layout.offset)
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    assert [recovered.strides(shape)[axis] for axis in long_axes] == [strides[axis] for axis in long_axes]
    assert recovered.offset == layout.offset


@pytest.mark.parametrize("kind", KINDS)
def test_the_plainest_layout_of_a_kind_is_of_no_other(kind):
    assert Layout.of_kind(kind, 4).kinds == (kind,)


@pytest.mark.parametrize("strides", [(1, 1), (3, -1)])
def test_strides_that_overlap_or_run_backwards_have_no_layout(strides):
    assert Layout.from_strides((2, 3), strides) is None
