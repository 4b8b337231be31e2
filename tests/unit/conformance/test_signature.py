"""Everything follows from a signature. The ops here are new to the engine, and it has no word of them."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
from support.cases import everything

import opconform
from opconform.conformance.backends.harness import attempt
from opconform.conformance.backends.loading import load
from opconform.conformance.backends.reference import backend_named
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.conditions import holds, parse_condition
from opconform.conformance.core.facts import fact, fact_named
from opconform.conformance.core.geometry import Dimension, Geometry
from opconform.conformance.core.interop import case_of
from opconform.conformance.formats.cases import case_from, case_to
from opconform.conformance.generate.edges import edges
from opconform.conformance.generate.streams import Stream
from opconform.conformance.investigate.repro import repro
from opconform.conformance.investigate.shrink import shrink
from opconform.conformance.investigate.source import users_source
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.conformance.run.batches import Batch, Cursor
from opconform.oracle import DTYPES, OPS, InvalidCase, Op
from opconform.oracle.evaluate import evaluate
from opconform.oracle.op import constrained, require
from opconform.oracle.parameters import Parameter
from opconform.oracle.product import Access, Bias, Index, Product
from opconform.oracle.registry import register
from opconform.oracle.signature import Operand, Signature

FLOAT32, INT8, INT32 = (DTYPES[name] for name in ("float32", "int8", "int32"))


@constrained(C1="The operands fit.", C2="The stride is at least 1, and no padding is negative.", C3="A window fits.")
def correlate(input, weight, bias, stride, padding):
    require(len(input.shape) == len(weight.shape) == 3 and input.shape[1] == weight.shape[1], "C1", weight.shape)
    (batch, channels, width), (filters, _, taps) = input.shape, weight.shape
    require(bias is None or bias.shape == (filters,), "C1", bias)
    require(stride >= 1 and padding >= 0, "C2", stride)
    require(1 <= taps <= width + 2 * padding, "C3", taps)
    length = (width + 2 * padding - taps) // stride + 1
    return Product.over(
        {"n": batch, "o": filters, "x": length, "c": channels, "k": taps},
        Access.of("output", (batch, filters, length), "nox"),
        Access.of("input", input.shape, ["n", "c", Index({"x": stride, "k": 1}, -padding)]),
        Access.of("weight", weight.shape, "ock"),
        bias=Bias((filters,), last_axis=-2),
    )


CORRELATE = Op(
    "correlate",
    correlate,
    Signature(
        [Operand("input", "N C W"), Operand("weight", "Co C KW"), Operand("bias", "Co", "bias", optional=True)],
        [FLOAT32, {"input": INT8, "weight": INT8, "bias": INT32, "output": INT32}],
        [Operand("output", "N Co OW")],
    ),
    [
        Parameter("stride", "integer", "stride", default=1, values=range(1, 4)),
        Parameter("padding", "integer", "pad", default=0, values=range(3)),
    ],
    "product",
)
KERNEL = """
import numpy as np
ARRAYS, DOMAIN = "numpy", {{"invalid": False}}
@np.errstate(all="ignore")
def correlate(input, weight, bias, *, stride, padding):
    exact = np.int32 if input.dtype == np.int8 else input.dtype
    (batch, _, width), (filters, _, taps) = input.shape, weight.shape
    output = np.zeros((batch, filters, (width + 2 * padding - taps) // stride + 1), exact)
    for k in range(taps):
        at = np.arange(output.shape[2]) * stride + k - padding
        inside = (at >= 0) & (at < width)
        terms = input[:, None, :, at[inside]].astype(exact) * weight[:, :, k, None].astype(exact)
        output[..., inside] += terms.sum(axis=2, dtype=exact)
    if bias is not None:
        output[:, {biased}] += bias[{biased}, None]
    return output
"""


@pytest.fixture(autouse=True)
def registered():
    register(CORRELATE)
    fact_named.cache_clear()
    yield
    del OPS["correlate"], OPS["correlate_backward"]
    fact_named.cache_clear()


def _cases(op, count, stream=Stream.REGULAR, largest=300):
    specs = Batch(op, stream, 0, 1000, seed=1).scan(everything(op).ops[op], Cursor(), Counter())
    return islice((spec.materialize() for _, spec in specs if spec.case.size <= largest), count)


def _kernel(tmp_path, biased):
    (tmp_path / "kernel.py").write_text(KERNEL.format(biased=biased))
    ref = backend_named(str(tmp_path / "kernel.py"))
    backend = load(ref)
    under_test = BackendUnderTest(ref, backend.capabilities, Standard())
    return under_test, lambda case: under_test.tried(case, attempt(backend, case))


@pytest.mark.parametrize(
    ("dimensions", "rank", "names"),
    [
        ("N? C H W", 4, ("N", "C", "H", "W")),
        ("N? C H W", 3, ("C", "H", "W")),
        ("N? C H W", 2, ("axis 0", "axis 1")),
        ("N spatial... C", 4, ("N", "spatial[-2]", "spatial[-1]", "C")),
        ("batch... M? K", 1, ("K",)),
        ("batch... M? K", 3, ("batch[-1]", "M", "K")),
    ],
)
def test_each_axis_has_the_name_of_its_dimension(dimensions, rank, names):
    assert Operand("input", dimensions).axis_names(rank) == names


def test_a_dimension_changes_in_every_operand_that_has_it_and_is_not_broadcast():
    geometry = Geometry(OPS["matmul"], {"input": (3, 1, 2, 5), "other": (4, 5, 6)}, {})
    assert geometry.resized(Dimension("K", 5), 7).shapes == {"input": (3, 1, 2, 7), "other": (4, 7, 6)}
    assert geometry.resized(Dimension("batch[-1]", 4), 2).shapes == {"input": (3, 1, 2, 5), "other": (2, 5, 6)}


def test_cases_vary_each_row_of_dtypes_each_operand_s_layout_and_the_optional_operand():
    cases = list(_cases(CORRELATE, 150))
    assert not any(case.violation for case in cases)
    rows = {tuple(each.dtype for each in case.inputs.values()) for case in cases}
    assert rows == {(FLOAT32,) * 3, (FLOAT32,) * 2, (INT8, INT8, INT32), (INT8, INT8)}
    assert {tuple(case.layouts) for case in cases} >= {(), ("input",), ("weight",), ("bias",)}
    assert {fact(case, "KW") for case in cases} >= {1, 2, 3}


def test_each_constraint_is_broken_by_some_case():
    backward = OPS["correlate_backward"]
    assert {case.violation.constraint for case in _cases(backward, 12, Stream.INVALID)} == {"C1", "C2", "C3", "G1"}


def test_dtypes_outside_the_rows_are_refused():
    input, weight = np.ones((1, 1, 2), np.int8), np.ones((1, 1, 1), np.int8)
    with pytest.raises(InvalidCase, match="takes int32 bias, got int8"):
        _ = case_of(CORRELATE, [input, weight, np.ones(1, np.int8)], {}).plan


def test_the_backward_takes_no_bias_and_returns_every_gradient():
    backward = OPS["correlate_backward"]
    gradient, input, weight = np.float32([[[1, 10]]]), np.float32([[[1, 2, 3]]]), np.float32([[[4, 5]]])
    answers = expected(case_of(backward, [gradient, input, weight], {"stride": 2, "padding": 1}))
    assert {name: to_numpy(as_tensor(each)).tolist() for name, each in answers.items()} == {
        "grad_input": [[[5, 40, 50]]],
        "grad_weight": [[[20, 31]]],
        "grad_bias": [11],
    }


@pytest.mark.parametrize("name", ["correlate", "correlate_backward"])
def test_the_fast_judge_takes_the_oracle_s_own_results(name):
    cases = _cases(OPS[name], 25, largest=40)
    verdicts = [judge(case, Outcome(evaluate(case.op, case.inputs, case.params)), Standard()) for case in cases]
    assert [verdict.status for verdict in verdicts] == ["conforms"] * 25


def test_facts_are_about_any_dimension_and_any_operand():
    weight = np.ones((4, 3, 8), np.float32).transpose(2, 1, 0)
    case = case_of(CORRELATE, [np.ones((1, 3, 9), np.float32), weight], {})
    condition = {"Co%8": 0, "KW": 4, "weight.layout": "permuted", "bias.given": False, "weight.shape[1]": 3}
    assert holds(parse_condition(condition), case)
    assert holds(parse_condition({"weight": {"nan": False, "strides": "strided"}}), case)
    assert not holds(parse_condition({"bias.rank": 1}), case)


def test_a_case_file_keeps_an_absent_operand_absent():
    case = next(each for each in _cases(CORRELATE, 20) if "bias" not in each.inputs)
    assert case_from(case_to(case)).inputs == case.inputs


def test_a_right_kernel_passes(tmp_path):
    under_test, tried = _kernel(tmp_path, biased=":")
    cases = map(under_test.capabilities.ops[CORRELATE].fitted, _cases(CORRELATE, 80))
    assert [tried(case).verdict.status for case in cases] == ["conforms"] * 80


def test_a_fault_shrinks_along_every_operand_and_its_repro_shows_it(tmp_path):
    under_test, tried = _kernel(tmp_path, biased=":2")
    failure = max((tried(each) for each in _cases(CORRELATE, 80)), key=lambda each: each.verdict.fails * each.case.size)
    smallest = shrink(failure, tried, lambda trial: trial.verdict.fails, 1, 0)
    shapes = smallest.case.geometry.shapes
    assert (shapes["weight"][0], shapes["bias"]) == (3, (3,))
    assert max(*shapes["input"], *shapes["weight"][1:]) == 1

    script = repro(under_test, smallest, users_source(under_test.ref, smallest.case, wrapped=False), "a cause")
    with pytest.raises(AssertionError, match="output is"):
        exec(script, {})
    _kernel(tmp_path, biased=":")
    exec(script, {})


def test_an_optional_operand_may_be_left_out_of_a_call():
    input, weight = np.float32([[[1, 2, 3]]]), np.float32([[[1, 10]]])
    assert opconform.evaluate("correlate", input, weight).tolist() == [[[21, 32]]]
    assert opconform.evaluate("correlate", input, weight, np.float32([100])).tolist() == [[[121, 132]]]
    with pytest.raises(TypeError, match="by position"):
        opconform.evaluate("correlate", input)


def test_every_seed_meets_each_way_to_broadcast_two_axes():
    listed = [edge.case.inputs for edge in edges(OPS["matmul"], FLOAT32, valid=True)]
    batches = {(each["input"].shape[:-2], each["other"].shape[:-2]) for each in listed}
    assert {((2, 3), (2, 1)), ((1, 3), (2, 1)), ((3,), (2, 1)), ((2, 3), ())} <= batches
