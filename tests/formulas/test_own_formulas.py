"""Ops that `spec.formula` defines: their cases, their verdicts, and what a definition may not do."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from opconform import spec
from opconform.conformance.core.arrays import raw, real_parts
from opconform.conformance.core.own_ops import DefinitionError
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.sizes import REGULAR
from opconform.conformance.generate.specs import draw_spec
from opconform.conformance.judge.expected import expected
from opconform.oracle import DTYPES, OPS, InvalidCase, Tensor
from opconform.oracle.precision import DEFAULT_PRECISION

ROWS = spec.tensor("B C")


@pytest.fixture(autouse=True)
def _only_built_in_ops():
    before = dict(OPS)
    yield
    OPS.clear()
    OPS.update(before)


def conv_relu_pool(input, weight, bias, *, stride):
    return F.max_pool2d(F.conv2d(input, weight, bias, stride, padding=1).relu(), 2)


def capped_attention(query, key, value, *, cap):
    return (torch.tanh(query @ key.mT / cap) * cap).softmax(-1) @ value


def divergence(p, logits):
    return (p * (p.log() - logits.log_softmax(-1))).sum(-1)


DEFINITIONS = {
    conv_relu_pool: {
        "input": spec.tensor("N C H W"),
        "weight": spec.tensor("O C 3 3"),
        "bias": spec.tensor("O"),
        "stride": spec.integer(1, 2),
    },
    capped_attention: {
        "query": spec.tensor("H T D"),
        "key": spec.tensor("H S D"),
        "value": spec.tensor("H S D"),
        "cap": spec.real(5, 50),
    },
    divergence: {"p": spec.tensor("B C", low=0.01, high=1), "logits": ROWS},
}


def cases_of(op, dtype):
    return [draw_spec(Seeded(str(k)), op, DTYPES[dtype], focus).materialize() for k, focus in enumerate(REGULAR[::23])]


def by_pytorch(function, case):
    kind = getattr(torch, case.dtype.name)
    tensors = [torch.frombuffer(bytearray(x.data), dtype=kind).reshape(x.shape) for x in case.inputs.values()]
    if not case.op.is_backward:
        return [function(*tensors, **case.params)]
    leaves = [each.requires_grad_() for each in tensors[1:]]
    return torch.autograd.grad(function(*leaves, **case.params), leaves, tensors[0])


def count_wrong(case, results):
    stored = [x.contiguous().flatten().view(torch.uint8).numpy().tobytes() for x in results]
    pairs = zip(expected(case).values(), stored, strict=True)
    return sum(due.check(Tensor(due.dtype, due.shape, got), DEFAULT_PRECISION)[0].sum() for due, got in pairs)


@pytest.mark.parametrize("suffix", ["", "_backward"])
@pytest.mark.parametrize(
    ("function", "dtype"), [*((each, "float32") for each in DEFINITIONS), (capped_attention, "float16")]
)
def test_the_definition_is_a_right_kernel_and_a_scaled_one_is_not(function, dtype, suffix):
    spec.formula(**DEFINITIONS[function])(function)
    cases = cases_of(OPS[function.__name__ + suffix], dtype)
    results = [by_pytorch(function, case) for case in cases]
    assert not any(map(count_wrong, cases, results))
    scaled = [[each * 1.05 for each in own] for own in results]
    assert sum(map(bool, map(count_wrong, cases, scaled))) > len(cases) / 2


def test_values_keep_to_their_range_and_others_are_not_judged():
    spec.formula(**DEFINITIONS[divergence])(divergence)
    cases = cases_of(OPS["divergence"], "bfloat16")
    values = np.concatenate([real_parts(raw(case.inputs["p"]), case.dtype) for case in cases])
    assert 0.01 <= values.min() < 0.1 < 0.9 < values.max() <= 1
    p = cases[0].inputs["p"]
    outside = cases[0].with_inputs({"p": Tensor.from_bits(p.dtype, p.shape, [p.dtype.encode(2)] * p.count)})
    assert expected(outside)["output"].balls(DEFAULT_PRECISION).is_open.all()


def test_only_the_definitions_own_error_is_a_refusal():
    @spec.formula(x=ROWS)
    def pairs(x):
        if x.shape[0] == 5:
            raise ValueError("five rows")
        return x.reshape(len(x), -1, 2).amax(-1)

    for shape, constraint in {(5, 2): "C1", (2, 3): "definition", (2,): "shapes"}.items():
        with pytest.raises(InvalidCase) as refusal:
            OPS["pairs"].plan({"x": Tensor(DTYPES["float32"], shape, b"")}, {})
        assert refusal.value.constraint == constraint


def test_a_function_that_works_in_float32_has_no_float64():
    @spec.formula(x=ROWS)
    def widened(x):
        return x.float().exp().to(x.dtype)

    assert {each.name for each in OPS["widened"].dtypes} == {"float16", "bfloat16", "float32"}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (torch.lgamma, "uses aten.lgamma, for which there is no rule"),
        (torch.argmax, "must return one floating tensor"),
        (lambda x: (x, x), "must return one floating tensor"),
        (F.dropout, "draws random numbers"),
        (lambda x: x * x.max().item(), "reads a tensor's values"),
        (lambda x: x.no_such_method(), "AttributeError"),
        (lambda x: x.reshape(7, 11, 13), "refuses all"),
    ],
)
def test_a_definition_that_cannot_be_used_says_why(body, said):
    def mine(x):
        return body(x)

    with pytest.raises(DefinitionError, match=said):
        spec.formula(x=ROWS)(mine)


@pytest.mark.parametrize(
    "declare", [lambda: spec.tensor("B..."), lambda: spec.tensor("B", 1, 0), lambda: spec.real(0, float("inf"))]
)
def test_a_bad_range_is_refused(declare):
    with pytest.raises(DefinitionError):
        declare()
