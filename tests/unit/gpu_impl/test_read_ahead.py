"""Which launches read ahead, and how far. Emulation does not run that part of a kernel."""

import pytest

from opconform import gpu_impl
from opconform.gpu_impl.runtime.job import Operand
from opconform.gpu_impl.runtime.read_ahead import work_of

IMAGE = Operand.dense("float16", (7, 61, 113, 127), (0, 1, 2, 3))


def test_requests_end_just_within_each_input():
    indices = IMAGE._replace(dtype="int64")
    launch = work_of(gpu_impl.max_pool2d_backward(IMAGE, indices, (7, 61, 339, 381), 3), [IMAGE, indices])
    blocks, lead, *shares = memoryview(launch.read_ahead).cast("I")
    assert 0 < lead < blocks
    for operand, share in zip([IMAGE, indices], shares, strict=True):
        end = 16 * ((blocks + lead) * share >> 8)
        assert 0.99 < end / ((operand.max_offset + 1) * operand.itemsize) <= 1


@pytest.mark.parametrize(
    ("input", "size", "reads_ahead"),
    [
        (IMAGE, 200, True),
        (IMAGE, 100, False),
        (IMAGE._replace(misalignment=2), 200, False),
        (IMAGE._replace(strides=(0, *IMAGE.strides[1:])), 200, False),
    ],
)
def test_only_a_dense_input_that_grows_is_read_ahead(input, size, reads_ahead):
    assert any(work_of(gpu_impl.upsample_nearest2d(input, size), [input]).read_ahead) == reads_ahead
