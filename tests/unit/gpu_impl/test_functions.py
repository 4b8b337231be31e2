"""The public functions of the kernels, under emulation."""

import inspect
import pickle

import numpy as np
import pytest

import opconform
from opconform import gpu_impl, oracle
from opconform.gpu_impl.emulation import HostArray


def test_an_out_that_overlaps_the_input():
    buffer = np.arange(40, dtype="float32")
    expected = opconform.evaluate("replication_pad1d", buffer[None, :32], padding=[8, 0])
    gpu_impl.replication_pad1d(HostArray(buffer[None, :32]), [8, 0], out=HostArray(buffer[None]))
    assert buffer.tolist() == expected[0].tolist()


def test_negative_strides():
    x = np.arange(4096, dtype="float16").reshape(1, 2, 32, 64)[..., ::-1, ::-1]
    result = gpu_impl.constant_pad_nd(HostArray(x), [1, 2, 3, 4], 7).array
    assert result.tobytes() == np.pad(x, [(0, 0), (0, 0), (3, 4), (1, 2)], constant_values=7).tobytes()


def test_a_nearest_index_just_below_a_size_that_float32_rounds_down():
    x = np.zeros((1, 1, 1, 2**25 + 2), "uint8")
    x[..., 2**25] = 7
    assert gpu_impl.upsample_nearest2d(HostArray(x), [1, 2], [1.0, 2.0**-25]).array.ravel().tolist() == [0, 7]


def test_parameters_with_the_same_bytes_are_told_apart():
    x = HostArray(np.ones((2, 2), "float32"))
    pads = [np.array([1, 1], "int64"), np.array([1, 0, 1, 0], "int32")]
    assert [gpu_impl.constant_pad_nd(x, pad).array.shape for pad in pads] == [(2, 4), (3, 3)]
    fills = [gpu_impl.constant_pad_nd(x, [1, 0], zero).array[0, 0] for zero in (0.0, -0.0)]
    assert np.signbit(fills).tolist() == [False, True]


def test_numpy_arrays_are_not_emulated_by_accident():
    with pytest.raises(TypeError, match="CUDA"):
        gpu_impl.max_pool2d(np.zeros((1, 2, 2)), 2)


def test_every_op_of_pytorch_has_a_function():
    ours = {name for name, op in oracle.OPS.items() if not name.startswith(("onnx_", "tf_")) and not op.spec_file}
    assert set(gpu_impl.__all__) == ours


def test_any_argument_may_be_given_by_name():
    x = np.arange(6, dtype="float32").reshape(1, 6)
    output = gpu_impl.max_pool1d(kernel_size=2, input=HostArray(x), return_indices=False)
    assert output.array.tolist() == [[1, 3, 5]]


def test_a_function_has_its_own_name_and_signature():
    function = gpu_impl.max_pool2d_backward
    names = "grad_output indices input_shape kernel_size stride padding dilation ceil_mode out"
    assert list(inspect.signature(function).parameters) == names.split()
    assert pickle.loads(pickle.dumps(function)) is function
    with pytest.raises(TypeError, match="kernel_size"):
        gpu_impl.max_pool2d(HostArray(np.zeros((1, 2, 2))))
