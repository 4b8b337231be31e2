"""The cause of one wrong result, with no backend to ask."""

import numpy as np
import pytest

from opconform import assert_conforms


def test_one_result_with_a_mix_of_zeros_is_named():
    input, output = np.float32([[[-0.0, 0.0, -0.0]]]), np.float32([[[0.0, -0.0]]])
    with pytest.raises(AssertionError, match="either zero may be returned"):
        assert_conforms("max_pool1d", input, result=(output, np.int64([[[0, 1]]])), kernel_size=2, stride=1)


def test_a_shortcut_for_equal_sizes_alone_is_named():
    """As torch's CUDA kernel has it: the width is copied, and the doubled height follows its scale."""
    input = np.float32([[[[1, 2], [3, 4]]]])
    with pytest.raises(AssertionError, match="a shortcut for equal or doubled sizes"):
        assert_conforms(
            "upsample_nearest2d", input, result=input[:, :, [0, 0, 0, 1]], output_size=[4, 2], scales=[2.1, 1.1]
        )


def test_indices_left_at_zero_are_no_stray_read():
    x = np.arange(16, dtype="f").reshape(1, 1, 4, 4)
    with pytest.raises(AssertionError, match="the indices are all 0") as raised:
        assert_conforms("max_pool2d", x, result=(x[..., 1::2, 1::2], np.zeros((1, 1, 2, 2), "i8")), kernel_size=2)
    assert ("outside the input" in str(raised.value), "have not confirmed" in str(raised.value)) == (False, True)


def test_zeros_in_a_plane_with_an_infinity_are_not_put_down_to_a_narrow_dtype():
    x = np.linspace(1, 2, 24, dtype="f").reshape(1, 1, 24)
    x[0, 0, 0] = np.inf
    with pytest.raises(AssertionError, match="the result is all zeros") as raised:
        assert_conforms("avg_pool1d", x, result=np.zeros((1, 1, 12), "f"), kernel_size=2)
    assert "pass through" not in str(raised.value)
