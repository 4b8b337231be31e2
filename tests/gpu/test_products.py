"""Our convolutions and matrix products under emulation, against PyTorch on the CPU. Small integers make both exact."""

import numpy as np
import pytest

from opconform import gpu_impl
from opconform.conformance.backends.adapters.cuda_emulated import emulated
from opconform.gpu_impl.runtime.job import Operand

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")

CALLS = [
    ("matmul", [(131, 19), (19, 67)], {}),
    ("matmul", [(2, 1, 3, 4), (3, 4, 5)], {}),
    ("matmul", [(2, 2, 2, 2, 2, 1, 3), (3,)], {}),
    ("matmul", [(700,), (2, 700, 3)], {}),
    ("matmul", [(3, 0), (0, 2)], {}),
    ("linear", [(2, 3, 600), (5, 600), (5,)], {}),
    ("linear", [(0, 4), (5, 4), (5,)], {}),
    ("conv1d", [(4, 150), (6, 2, 3), (6,)], {"stride": 2, "padding": 3, "dilation": 2, "groups": 2}),
    ("conv2d", [(2, 3, 17, 18), (6, 1, 2, 3)], {"padding": "same", "dilation": [3, 1], "groups": 3}),
    ("conv2d", [(2, 3, 4, 5), (2, 3, 2, 2), (2,)], {"stride": [1000, 2], "padding": "valid"}),
    ("conv3d", [(2, 2, 4, 5, 6), (3, 2, 2, 3, 2), (3,)], {"stride": [1, 2, 3], "padding": [1, 0, 2]}),
    ("conv_transpose1d", [(2, 4, 5), (4, 3, 3), (6,)], {"stride": 4, "dilation": 2, "output_padding": 3, "groups": 2}),
    ("conv_transpose2d", [(3, 4, 5), (3, 2, 4, 3)], {"stride": [2, 3], "padding": [1, 4]}),
    ("conv_transpose3d", [(2, 2, 3, 2, 3), (2, 2, 2, 3, 2), (2,)], {"stride": [2, 1, 3], "dilation": [3, 2, 1]}),
]


def integers(shape, seed, reversed_axes=False):
    values = np.random.default_rng(seed).integers(-4, 5, shape).astype("float32")
    return np.array(values, order="F" if reversed_axes else "C")


@pytest.mark.parametrize("reversed_axes", [False, True])
@pytest.mark.parametrize(("name", "shapes", "params"), CALLS)
def test_results_and_gradients_are_pytorch_s(name, shapes, params, reversed_axes):
    arrays = [integers(shape, seed, reversed_axes) for seed, shape in enumerate(shapes)]
    tensors = [torch.tensor(each, requires_grad=True) for each in arrays]
    expected = getattr(torch.nn.functional, name, torch.matmul)(*tensors, **params)
    np.testing.assert_array_equal(emulated(getattr(gpu_impl, name), *arrays, **params), expected.detach(), strict=True)

    gradient = integers(expected.shape, 9, reversed_axes)
    ours = emulated(getattr(gpu_impl, f"{name}_backward"), gradient, *arrays[:2], **params)
    assert len(ours) == (2 if name == "matmul" else 3)
    for got, due in zip(ours, torch.autograd.grad(expected, tensors, torch.tensor(gradient)), strict=False):
        np.testing.assert_array_equal(got, due, strict=True)


def test_a_long_sum_with_few_results_is_split():
    operands = [Operand.dense("float32", shape, (0, 1)) for shape in ((3, 600), (600, 5))]
    assert [each.kernel.name for each, _ in gpu_impl.matmul(*operands).launch().launches] == ["Product", "SumParts"]


def test_padding_and_the_gaps_of_a_stride_are_not_multiplied():
    x, weight = np.ones((1, 2), "float32"), np.array([[[np.inf, 1]]], "float32")
    assert emulated(gpu_impl.conv1d, x, weight, padding=1).tolist() == [[1, np.inf, np.inf]]
    assert emulated(gpu_impl.conv_transpose1d, x, weight, stride=3).tolist() == [[np.inf, 1, 0, np.inf, 1]]


def test_a_zero_is_multiplied():
    x, weight = np.array([[0, 1]], "float32"), np.array([[[np.inf]]], "float32")
    np.testing.assert_array_equal(emulated(gpu_impl.conv1d, x, weight, None, padding=1), [[0, np.nan, np.inf, 0]])


@pytest.mark.parametrize(
    ("name", "shapes", "params", "message"),
    [
        ("matmul", [(2, 1), (3, 2)], {}, "cannot be multiplied"),
        ("matmul", [(2, 1, 1), (3, 1, 1)], {}, "cannot be multiplied"),
        ("linear", [(2, 3), (4, 3), (3,)], {}, "bias"),
        ("conv1d", [(4, 5), (3, 2, 1)], {"groups": 2}, "divide"),
        ("conv1d", [(1, 4), (1, 1, 3)], {"dilation": 2}, "larger than the padded input"),
        ("conv1d", [(1, 4), (1, 1, 3)], {"padding": "same", "stride": 2}, "stride of 1"),
        ("conv_transpose1d", [(1, 4), (1, 1, 3)], {"output_padding": 1}, "output_padding"),
        ("conv_transpose1d", [(1, 1), (1, 1, 1)], {"padding": 1}, "no output"),
    ],
)
def test_what_pytorch_refuses_is_refused(name, shapes, params, message):
    with pytest.raises(RuntimeError):
        getattr(torch.nn.functional, name, torch.matmul)(*map(torch.ones, shapes), **params)
    with pytest.raises(ValueError, match=message):
        emulated(getattr(gpu_impl, name), *(np.ones(shape, "float32") for shape in shapes), **params)
