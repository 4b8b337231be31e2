"""A tensor in its buffer, between guard bands."""

import numpy as np
import pytest

from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.buffers import AROUND_INPUT, GUARD, Placement, aligned
from opconform.conformance.core.layout import KINDS, Layout


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"broadcast"}))
def test_elements_lie_at_their_strides_and_every_other_byte_is_the_marker(kind):
    array = np.arange(24, dtype="uint8").reshape(2, 3, 4)
    tensor = from_numpy(array)
    place = Placement.of(tensor.dtype, tensor.shape, Layout.of_kind(kind, 3))
    buffer = place.holding(tensor)
    for index, value in np.ndenumerate(array):
        assert buffer[GUARD + place.offset + np.dot(index, place.strides)] == value
    assert buffer.count(AROUND_INPUT) == len(buffer) - array.size
    assert set(buffer[:GUARD] + buffer[-GUARD:]) == {AROUND_INPUT}


def test_a_broadcast_tensor_has_room_for_a_kernel_that_ignores_strides():
    tensor = from_numpy(np.zeros((2, 50), "float32"))
    assert Placement.of(tensor.dtype, tensor.shape, Layout.of_kind("broadcast", 2)).span == 100


def test_an_aligned_copy():
    copy = aligned(b"abc")
    assert (copy.ctypes.data % GUARD, copy.tobytes()) == (0, b"abc")
