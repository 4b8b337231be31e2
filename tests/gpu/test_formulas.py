"""Each way through the formulas' kernels, against PyTorch in float64. They run emulated, and on any GPU."""

import contextlib
import sys
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from conftest import ROOT
from kernel_cases import compiled_together

from opconform import gpu_impl
from opconform.conformance.backends.adapters.cuda_emulated import emulated
from opconform.gpu_impl.formula import norm_gradients, teams
from opconform.gpu_impl.runtime import dispatch, fields
from opconform.gpu_impl.runtime.bounded_cache import BoundedCache
from opconform.gpu_impl.runtime.job import Operand
from opconform.gpu_impl.runtime.protocol import strided_operand

torch = pytest.importorskip("torch")
functional = torch.nn.functional

PYTORCH = {
    "reduce_sum": torch.sum,
    "reduce_mean": torch.mean,
    "reduce_var": torch.var,
    "cumsum": torch.cumsum,
    "layer_norm": lambda x, w, b, normalized_shape: functional.layer_norm(x, normalized_shape, w, b),
    "rms_norm": lambda x, w, normalized_shape: functional.rms_norm(x, normalized_shape, w, 2.0**-23),
    "group_norm": lambda x, w, b, num_groups: functional.group_norm(x.contiguous(), num_groups, w, b),
}


class Call(NamedTuple):
    op: str
    shapes: list
    params: dict
    order: tuple = ()  # of the first tensor's axes in memory, and of a gradient's that has its shape
    dtype: str = "float16"

    def arrays(self, shapes):
        """Returns values with a mean that matters."""
        values = [np.random.default_rng(k).normal(1, 1, shape).astype(self.dtype) for k, shape in enumerate(shapes)]
        return [self.laid_out(each) if self.order and each.shape == self.shapes[0] else each for each in values]

    def laid_out(self, array):
        return np.ascontiguousarray(array.transpose(self.order)).transpose(np.argsort(self.order))

    def both_ways(self):
        """Returns the function and the arrays of the forward, and those of the backward."""
        forward, backward = getattr(gpu_impl, self.op), getattr(gpu_impl, f"{self.op}_backward")
        output = forward(*map(operand_of, self.arrays(self.shapes)), **self.params).shape
        *arrays, gradient = self.arrays([*self.shapes, output])
        if "pool" in self.op:
            return (forward, arrays), (partial(backward, input_shape=self.shapes[0]), [gradient])
        return (forward, arrays), (backward, [gradient, *(arrays[:2] if "norm" in self.op else arrays)])


LAST = (0, 2, 3, 1)
CALLS = [
    *(Call("softmax", [shape], {"dim": -1}) for shape in [(40, 7), (9, 197), (2, 4100), (1, 140_001)]),
    *(Call("log_softmax", [shape], {"dim": 1}) for shape in [(3, 19, 36), (2, 150, 9), (1, 3000, 8), (5, 1000)]),
    *(Call("cumsum", [shape], {"dim": 1}) for shape in [(5, 197), (2, 9000), (2, 70, 36), (1, 9000, 4)]),
    Call("cumsum", [(3, 50, 5)], {"dim": 1}),
    Call("cumsum", [(2, 70_001)], {"dim": 1}, dtype="float32"),
    *(Call("reduce_var", [(9, 4, 7, 84)], {"dim": dim}) for dim in [[-1], [1], [3, 0, 2], [0, 1, 2, 3]]),
    Call("reduce_var", [(2200, 3, 4)], {"dim": [0], "correction": 0.5, "keepdim": True}),
    Call("reduce_var", [(40_003,)], {"dim": [0]}),
    *(Call("reduce_mean", [(70, 3, 520)], {"dim": dim}) for dim in [[-1], [0], [1], [0, 2]]),
    Call("reduce_sum", [(70, 4, 5, 6)], {"dim": [0, 2, 3]}, LAST),
    *(Call("reduce_sum", [(7, 5, 3)], {"dim": dim}) for dim in [[0, 2], [1]]),
    *(Call("layer_norm", [(n, c), (c,), (c,)], {"normalized_shape": [c]}) for n, c in [(70, 24), (3, 1288), (2, 9000)]),
    Call("layer_norm", [(2, 6, 20, 4), (20, 4), (20, 4)], {"normalized_shape": [20, 4]}, (3, 0, 2, 1)),
    Call("layer_norm", [(20, 30), (30,), (30,)], {"normalized_shape": [30]}, (1, 0)),
    Call("layer_norm", [(3, 768), (768,), (768,)], {"normalized_shape": [768]}, dtype="float32"),
    *(Call("rms_norm", [(n, c), (c,)], {"normalized_shape": [c]}) for n, c in [(140, 2568), (5, 101)]),
    *(Call("group_norm", [(2, 12, n, n), (12,), (12,)], {"num_groups": 3}) for n in [7, 24]),
    Call("group_norm", [(2, 12, 30, 30), (12,), (12,)], {"num_groups": 2}, LAST),
    *(Call("adaptive_avg_pool2d", [(9, 8, 15, 17)], {"output_size": 1}, order) for order in [(), LAST]),
    Call("gelu", [(3, 3001)], {"approximate": "none"}),
    Call("gelu", [(5, 7)], {"approximate": "tanh"}, (1, 0)),
    Call("silu", [(3, 4, 9, 9)], {}, LAST),
    Call("scaled_dot_product_attention", [(2, 6, 5, 4), (1, 2, 9, 4), (2, 3, 9, 3)], {"enable_gqa": True}),
    Call("scaled_dot_product_attention", [(5, 4), (3, 4), (2, 3, 3)], {"is_causal": True, "scale": 0.25}),
]


def operand_of(array):
    return strided_operand(array, array.ctypes.data)


def kernels_of(call):
    jobs = [function(*map(operand_of, arrays), **call.params) for function, arrays in call.both_ways()]
    return [launch.kernel for job in jobs for launch, _ in job.launch().launches]


@contextlib.contextmanager
def tuned_at_any_size():
    with (
        mock.patch.object(teams, "TILED_FROM", 256),
        mock.patch.object(norm_gradients, "TUNED_FROM", 256),
        mock.patch.object(dispatch, "_plans", BoundedCache(100)),
    ):
        yield


def on_device(function, *arrays, **params):
    import cupy

    def moved(array):
        memory = cupy.asarray(array.ravel("K")).data
        return cupy.ndarray(array.shape, array.dtype, memory, array.strides)

    results = function(*map(moved, arrays), **params)
    return tuple(each.get() for each in results) if isinstance(results, tuple) else results.get()


def results_on_device():
    with tuned_at_any_size():
        return [on_device(each, *arrays, **call.params) for call in CALLS for each, arrays in call.both_ways()]


@pytest.fixture(scope="module")
def compiled():
    with tuned_at_any_size(), compiled_together(CALLS, kernels_of):
        yield


def assert_is_pytorch_s(call, run):
    (forward, arrays), (backward, of_backward) = call.both_ways()
    leaves = [torch.tensor(each.astype("float64"), requires_grad=True) for each in arrays]
    output = (PYTORCH.get(call.op) or getattr(functional, call.op))(*leaves, **call.params)
    due = [output.detach(), *torch.autograd.grad(output, leaves, torch.tensor(of_backward[0].astype("float64")))]
    gradients = run(backward, *of_backward, **call.params)
    ours = [run(forward, *arrays, **call.params), *(gradients if isinstance(gradients, tuple) else [gradients])]
    limits = np.finfo(call.dtype)
    for got, exact in zip(ours, due, strict=True):
        slack = 1e-5 * float(exact.abs().max()) + float(limits.smallest_subnormal)
        np.testing.assert_allclose(got, exact.numpy().astype(call.dtype), limits.eps, slack, strict=True)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: f"{call.op}{call.shapes[0]}")
def test_results_and_gradients_are_pytorch_s_under_emulation(compiled, call):
    assert_is_pytorch_s(call, emulated)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("narrow_limit", [fields.NARROW_LIMIT, 0])
def test_results_and_gradients_are_pytorch_s_on_a_gpu_and_have_the_same_bits_again(narrow_limit, monkeypatch):
    monkeypatch.setattr(fields, "NARROW_LIMIT", narrow_limit)
    with tuned_at_any_size():
        for call in CALLS:
            assert_is_pytorch_s(call, on_device)
    np.testing.assert_equal(results_on_device(), results_on_device())


def test_the_calls_take_every_way_that_the_benchmark_does(monkeypatch):
    def way_of(kernel):
        """Leaves out the dtype, and how many chunks a thread holds."""
        arguments = kernel.expression.rstrip(">").split(",")
        return (arguments[1], arguments[3] != "1", *arguments[5:]) if kernel.name == "Sweep" else kernel.name

    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT / "benchmarks")])
    from formula_workloads import random_workloads

    timed = set()
    for each in random_workloads(220, 0):
        order = LAST if each.channels_last else range(len(each.shape))
        operands = [Operand.dense(each.dtype, each.shape, order)]
        operands += [Operand.dense(each.dtype, shape, (0,)) for shape in each.weights]
        job = getattr(gpu_impl, each.op)(*operands, **each.params)
        if each.backward:
            gradient = Operand.dense(each.dtype, job.shape, job.order)
            job = getattr(gpu_impl, each.name)(gradient, *operands[:2], **each.params)
        timed |= {way_of(launch.kernel) for launch, _ in job.launch().launches}
    with tuned_at_any_size():
        assert timed <= {way_of(kernel) for call in CALLS for kernel in kernels_of(call)}


def test_infinities_in_any_part_of_a_long_row(compiled):
    x = np.full((4, 70_000), -np.inf, "float16")
    x[0, -1], x[1, 5], x[2, 40_000] = 3, np.inf, np.nan
    result = emulated(gpu_impl.softmax, x, dim=1)
    assert result[0].tolist() == [0] * 69_999 + [1]
    assert np.isnan(result[1:]).all()


def test_huge_gradients_of_a_softmax_do_not_overflow_before_they_are_averaged():
    x, gradient = np.zeros(2, "float32"), np.array([3e38, 2e38], "float32")
    np.testing.assert_allclose(emulated(gpu_impl.softmax_backward, gradient, x, dim=0), [2.5e37, -2.5e37], 1e-6)


def test_a_wholly_masked_row_gives_zeros(compiled):
    ones, mask = np.ones((2, 2), "float16"), np.array([[False], [True]])
    assert emulated(gpu_impl.scaled_dot_product_attention, ones, ones, ones, mask).tolist() == [[0, 0], [1, 1]]
    gradients = emulated(gpu_impl.scaled_dot_product_attention_backward, ones, ones, ones, ones, mask)
    assert [each.tolist() for each in gradients] == [[[0, 0]] * 2, [[0, 0]] * 2, [[0.5, 0.5]] * 2]


def test_an_empty_batch_gives_parameters_a_gradient_of_zero():
    empty, outs = np.ones((0, 3), "float16"), (np.ones((0, 3), "float16"), *np.ones((3, 2), "float16").T)
    emulated(gpu_impl.layer_norm_backward, empty, empty, normalized_shape=[3], out=outs)
    assert [each.tolist() for each in outs] == [[], [0] * 3, [0] * 3]


def test_pytorch_s_order_of_a_norm_s_arguments_is_refused():
    with pytest.raises(TypeError, match="by name"):
        gpu_impl.layer_norm(Operand.dense("float32", (2, 3), (0, 1)), (3,))
