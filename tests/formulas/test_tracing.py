"""The tracer, the oracle's meaning of each primitive, its ball and its derivative are all held to PyTorch."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opconform.conformance.check.boxes import part_of
from opconform.conformance.core.arrays import from_numpy, to_numpy
from opconform.conformance.judge.balls import enclose, extras
from opconform.conformance.judge.balls.arithmetic import Arithmetic
from opconform.conformance.judge.formulas import is_outside
from opconform.conformance.tracing.rules.table import NoRule
from opconform.conformance.tracing.tracer import dtype_of, trace
from opconform.oracle import DTYPES, Precision
from opconform.oracle.formulas.exact import exact_results
from opconform.oracle.formulas.gradients import gradients
from opconform.oracle.formulas.nodes import in_order, operand
from opconform.oracle.precision import DEFAULT_PRECISION

FLOAT64 = DTYPES["float64"]


def through_views(x, y):
    z = x.clone()
    first = z[:, 0]
    z[:, :2, 1:].sub_(y[:, :2, 1:])
    z.transpose(1, 2).add_(1).neg_()
    z.unsqueeze_(0)
    return z[0] * y.detach() + first.unsqueeze(1)


def into_zeros(x, y):
    out = torch.zeros(2, 4, 5, dtype=x.dtype)
    out[0] = x[1]
    out[1, ::2] += y[0, :2]
    return torch.add(out, x, alpha=2)


def rotary(x, y):
    angles = torch.outer(torch.arange(4, dtype=x.dtype), 1 / 100 ** (torch.arange(0, 10, 2, dtype=x.dtype) / 10))
    return x * angles.cos() + torch.cat([-y[..., 2:], y[..., :2]], -1) * angles.sin()


def causal(x, y):
    later = torch.arange(4)[:, None] + 1 < torch.arange(5) % 7
    return x.masked_fill(later, -torch.inf).softmax(-1) + y.tril(1) - y.triu(-1)


CLASSES = torch.tensor([[0, 3, -100, 1, 2], [2, 2, 1, 0, 3]])
# Each takes two tensors of shape (2, 4, 5).
FUNCTIONS = {
    "arithmetic": lambda x, y: (1 - x) * y / (2 + y * y) - x.addcmul(x, y, value=0.3) + x.lerp(y, 0.3),
    "functions": lambda x, y: x.exp() + y.abs().log1p() + x.tanh() * y.erf() + x.sigmoid() + (y * y + 1).rsqrt(),
    "powers": lambda x, y: x**3 + (y.abs() + 0.5) ** x + 2**y + (x * x + 1) ** -1.5 + (x * x + 1).sqrt(),
    "kinks": lambda x, y: F.leaky_relu(x) + F.elu(y) + F.selu(x) + x.clamp(-0.5, 0.7) + torch.minimum(x, y),
    "smooth": lambda x, y: F.gelu(x) + F.gelu(y, approximate="tanh") + F.silu(x) + F.mish(y) + F.softplus(x, 2),
    "hard": lambda x, y: F.hardswish(x) + F.relu6(x) + F.prelu(x, y[0, :, 0]) + F.logsigmoid(y),
    "truths": lambda x, y: torch.where((x > 0) & ~(y >= 0.5) | (x == y), x, 0.5) * y.sign() + (x * 3).floor(),
    "sums": lambda x, y: x.sum((0, 2)) + y.mean((0, 2)) + x.var((0, 2)) + y.std() + x.norm(dim=(0, 2)),
    "extremes": lambda x, y: x.amax(1) + y.min(1).values + x.logsumexp(1) + y.gather(1, x.argmax(1, True))[:, 0],
    "scans": lambda x, y: x.cumsum(1) + y.cumprod(2) + x.prod(1, keepdim=True) + x.flip(1).roll(2, 2),
    "softmax": lambda x, y: x.softmax(1) * y.log_softmax(-1) + F.normalize(x, dim=1),
    "norms": lambda x, y: F.layer_norm(x, [5], y[0, 0], y[0, 1]) + F.group_norm(x, 2, y[1, :, 0]) + F.rms_norm(y, [5]),
    "batch norm": lambda x, y: F.batch_norm(x, None, None, y[0, :, 0], y[0, :, 1], True) + F.instance_norm(y),
    "matrices": lambda x, y: F.linear(x, y[0], y[1, :, 0]) @ torch.einsum("bik,bjk->bij", x, y) @ y[0, :, 1],
    "attention": lambda x, y: F.scaled_dot_product_attention(x, y, x * y, is_causal=True),
    "convolution": lambda x, y: F.max_pool1d(F.conv1d(x, y[:, :2, :3], y[:, 0, 0], padding=2, groups=2).relu(), 2),
    "transposed": lambda x, y: F.conv_transpose2d(x, y[:, None, :2, :3], stride=2, padding=(0, 1)),
    "pools": lambda x, y: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False) + F.adaptive_max_pool2d(y, (2, 3)),
    "pads": lambda x, y: F.pad(x, (1, 2), value=0.5) + F.pad(y, (2, 1), "reflect") + F.pad(y, (0, 3), "circular"),
    "resizes": lambda x, y: F.interpolate(x[None], (6, 7), mode="bicubic") + F.interpolate(y[None], (6, 7)),
    "losses": lambda x, y: F.mse_loss(x, y) + F.smooth_l1_loss(x, y) + F.cross_entropy(x, CLASSES),
    "decomposed": lambda x, y: F.glu(x, 1) + F.cosine_similarity(x, y, 1)[:, None] + torch.stack(y.unbind(1)[:2], 1),
    "indices": lambda x, y: x[:, torch.tensor([3, -1, 0])] + y.repeat(1, 2, 1).unfold(1, 3, 2).sum(-1),
    "sorted": lambda x, y: x.sort(1).values[:, :2] + y.gather(1, x.topk(2, 1).indices) + x.argmin(1, True),
    "scattered": lambda x, y: x.scatter_add(1, y.argmax(1, True), y[:, :1]) + y.scatter(2, x.argmax(2, True), 0.5),
    "unpooled": lambda x, y: F.max_unpool2d(
        (x * y)[:, :2, :3], F.max_pool2d(x, 2, ceil_mode=True, return_indices=True)[1], 2
    ),
    "folded": lambda x, y: F.fold(F.unfold(x, 2, padding=1), (4, 5), 2, padding=1) * y,
    "sampled": lambda x, y: F.grid_sample(x[None], y.permute(1, 2, 0)[None] / 2, align_corners=False),
    "through views": through_views,
    "into zeros": into_zeros,
    "rotary": rotary,
    "causal": causal,
}
# PyTorch's backward of this one has only the precision of float32.
WITHOUT_BACKWARD = {
    "hardsigmoid": lambda x, y: F.hardsigmoid(x + y),
}
EVERY = FUNCTIONS | WITHOUT_BACKWARD


def traced(function, dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    tensors = {name: torch.randn(2, 4, 5, generator=generator).to(dtype) for name in "xy"}
    return trace(lambda: function(**tensors), tensors), tensors


def balls_of(results, tensors, precision=DEFAULT_PRECISION):
    values = {name: each.detach().double().numpy() for name, each in tensors.items()}
    return [each.moved(np.ravel) for each in enclose(results, values, Arithmetic(dtype_of(tensors["x"]), precision))]


def count_outside(tensor, balls):
    return is_outside(tensor.double().numpy().ravel(), balls, dtype_of(tensor), DEFAULT_PRECISION).sum()


@pytest.mark.parametrize("name", EVERY)
def test_the_oracle_and_the_middle_of_the_ball_are_what_pytorch_gives(name):
    found, tensors = traced(EVERY[name], torch.float64)
    due = EVERY[name](**tensors).numpy()
    (exact,) = exact_results(found.results, {name: from_numpy(x.numpy()) for name, x in tensors.items()}, FLOAT64)
    np.testing.assert_allclose(to_numpy(exact), due, rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(balls_of(found.results, tensors)[0].mid.astype(float), due.ravel(), 1e-11, 1e-13)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", EVERY)
def test_the_ball_holds_pytorch_and_is_narrow(name, dtype):
    # On the CPU, PyTorch works these out in the storage dtype.
    precision = (
        Precision(accumulate="storage") if name in ("batch norm", "transposed", "sampled") else DEFAULT_PRECISION
    )
    for seed in range(3):
        found, tensors = traced(EVERY[name], dtype, seed)
        assert not count_outside(EVERY[name](**tensors), balls_of(found.results, tensors, precision)[0])
        (balls,) = balls_of(found.results, tensors)
        assert np.median(balls.radius) <= (0.15 if dtype is torch.bfloat16 else 1e-4) * np.abs(balls.mid).mean()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_derived_backward_is_autograds_and_the_one_written_by_hand(name, dtype):
    found, tensors = traced(FUNCTIONS[name], dtype)
    (result,) = found.results
    grad_output = torch.randn(result.shape, generator=torch.Generator().manual_seed(1), dtype=dtype)
    leaves = [each.requires_grad_() for each in tensors.values()]
    due = torch.autograd.grad(FUNCTIONS[name](*leaves), leaves, grad_output)
    operands = [next(each for each in in_order([result]) if each.setting == name) for name in tensors]
    for stated in ({}, found.notes.stated):
        nodes = gradients(result, operand("g", result.shape), operands, stated)
        for gradient, balls in zip(due, balls_of(nodes, tensors | {"g": grad_output}), strict=True):
            assert not count_outside(gradient, balls)
            assert np.median(balls.radius) <= 1e4 * torch.finfo(dtype).eps * np.abs(balls.mid).mean()
        if dtype is torch.float64:
            values = {name: from_numpy(x.detach().numpy()) for name, x in (tensors | {"g": grad_output}).items()}
            for gradient, exact in zip(due, exact_results(nodes, values, FLOAT64), strict=True):
                np.testing.assert_allclose(to_numpy(exact), gradient.numpy(), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("name", EVERY)
def test_a_box_of_a_formula_gives_that_box_of_its_result(name):
    found, tensors = traced(EVERY[name], torch.float32)
    (result,), chance = found.results, random.Random(0)
    due = balls_of([result], tensors)[0].mid.reshape(result.shape)
    for _ in range(6):
        box = tuple(range(*sorted(chance.sample(range(size + 1), 2))) for size in result.shape)
        part = part_of(result, box)
        pieces = [each.setting for each in in_order([part]) if each.primitive == "operand"]
        values = {each: tensors[each.name].numpy()[np.ix_(*each.box)] for each in pieces}
        (balls,) = enclose([part], values, Arithmetic(DTYPES["float32"]))
        np.testing.assert_allclose(balls.mid, due[np.ix_(*box)], 1e-12, 1e-14)


def test_a_box_of_a_convolution_and_a_pool_reads_only_its_windows():
    tensors = {"x": torch.zeros(4, 3, 40, 40), "w": torch.zeros(8, 3, 3, 3)}
    (result,) = trace(lambda: F.max_pool2d(F.conv2d(*tensors.values()), 2), tensors).results
    part = part_of(result, (range(1, 2), range(5, 6), range(2, 3), range(4, 6)))
    read = {each.setting.name: each.shape for each in in_order([part]) if each.primitive == "operand"}
    assert read == {"x": (1, 3, 4, 6), "w": (1, 3, 3, 3)}


def test_these_functions_use_every_primitive():
    used = set()
    for name, function in EVERY.items():
        (result,) = traced(function, torch.bfloat16)[0].results
        operands = [each for each in in_order([result]) if each.primitive == "operand"]
        backward = gradients(result, result, operands) if name in FUNCTIONS else []
        used |= {each.primitive for each in in_order([result, *backward])}
    assert extras.RULES.keys() <= used


@pytest.mark.parametrize(
    ("function", "legal", "illegal"),
    [
        (lambda x: x.relu(), [[0, 0, 0], [1, 1, 0], [0.5, 0, 0]], [[-0.2, 0, 0], [0, 0, 1]]),
        (lambda x: F.leaky_relu(x, 0.25), [[0.25, 1, 0.25]], [[1, 1, 1]]),
        (lambda x: x.amax(0, True).expand(3) / 3, [[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0]], [[0, 0, 1]]),
    ],
)
def test_any_slope_is_legal_at_a_kink_or_a_tie(function, legal, illegal):
    tensors = {"x": torch.tensor([0.0, 0.0, -1.0]), "g": torch.ones(3)}
    (result,) = trace(lambda: function(tensors["x"]), tensors).results
    (x,) = (each for each in in_order([result]) if each.primitive == "operand")
    (balls,) = balls_of(gradients(result, operand("g", (3,)), [x]), tensors)
    assert not any(count_outside(torch.tensor(each).float(), balls) for each in legal)
    assert all(count_outside(torch.tensor(each).float(), balls) for each in illegal)


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (lambda x, y: x.lgamma(), "uses aten.lgamma, for which there is no rule"),
        (lambda x, y: x if x.sum() > 0 else y, "reads a tensor's values"),
        (lambda x, y: torch.from_numpy(x.numpy()), "reads a tensor's values"),
        (lambda x, y: x[y > 0], "indexing by a mask"),
        (lambda x, y: x.view(torch.int32), "aten.view"),
        (lambda x, y: 3, "returns int"),
    ],
)
def test_what_has_no_rule_is_named(function, said):
    with pytest.raises(NoRule, match=said):
        traced(function, torch.float32)


def test_an_op_with_no_rule_does_no_harm_if_the_result_does_not_need_it():
    assert traced(lambda x, y: (y.lgamma(), x + 1)[1], torch.float32)[0].results[0].primitive == "add"


def test_a_sum_may_start_from_its_bias():
    tensors = {"x": torch.full((1, 500), 2.0**-12), "w": torch.full((1, 500), 1.45 * 2.0**-11), "b": torch.ones(1)}
    found = trace(lambda: F.linear(*tensors.values()), tensors)
    total = np.float32(1)
    for term in (tensors["x"] * tensors["w"]).numpy()[0]:
        total += term
    assert not count_outside(torch.tensor([total]), balls_of(found.results, tensors)[0])
