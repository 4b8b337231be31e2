"""Each bound of the oracle and the judge, just inside and just outside."""

import hashlib
import json
import math
from collections import Counter
from itertools import cycle, islice

import numpy as np
import pytest
from support.paths import ROOT

from opconform import InvalidCase, evaluate
from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.arrays import from_numpy, raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.interop import case_of
from opconform.conformance.generate.streams import Stream
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.finishing import unfinished
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.conformance.judge.weighted import Weighted
from opconform.conformance.run.batches import Batch, Cursor
from opconform.oracle import DTYPES, OPS, Precision, Quantization, Tensor, bounds
from opconform.oracle import evaluate as oracle

PINNED = json.loads((ROOT / "tests" / "digests.json").read_text())["intervals"]
PRECISIONS = [
    Precision(),
    Precision(accumulate="storage"),
    Precision(weights="float16", intermediates="storage"),
    Precision(),
    Precision(fixed_point=8, store="truncate", intermediates="storage"),
    Precision(subnormals="flush"),
    Precision(coordinates="float16"),
]
# One op of each rank and direction would add only time.
OPEN = [
    name
    for name, op in OPS.items()
    if op.combines not in ("move", "copy") and not (op.has_backward and ("1d" in name or "3d" in name))
]
CASES = {"onnx_resize": 150, "grid_sample2d": 60, "grid_sample2d_backward": 40, "tf_resize_bilinear": 60}


def small_cases(op):
    support = Support.of_everything(
        op, [each for each in op.dtypes if each.kind != "complex" and each.size > 1 - op.weighs]
    )
    specs = Batch(op, Stream.REGULAR, 0, 10_000, 11).scan(support, Cursor(), Counter())
    cases = (spec.materialize() for _, spec in specs if 0 < spec.case.size < 70 and math.prod(spec.case.result_shape))
    return islice(cases, CASES.get(op.name, 28))


def intervals(op):
    """Holds the fast judge to the oracle's own ranges on a few elements of each case, and gives a digest of those."""
    digest = hashlib.sha256()
    for case, precision in zip(small_cases(op), cycle(PRECISIONS)):
        results = oracle.evaluate(op, case.inputs, case.params)
        assert not judge(case, Outcome(results), Standard()).fails
        digest.update(repr([(each.result_shape, each.plan.inside) for each in case.readings]).encode())
        for name, answer in expected(case).items():
            right, dtype = results[name], answer.dtype
            for k in sorted({right.count // 2, right.count - 1}) if op.roles[name] != "index" else ():
                (ranges,) = answer.allowed(k, precision)
                digest.update(repr((right.at(k), sorted(map(repr, ranges)), _unrounded(answer, k, precision))).encode())
                ends = [dtype.encode(end) for span in ranges for end in span if abs(end) < math.inf]
                near = {(end + step) % 2**dtype.width for end in ends for step in (-1, 0, 1)}
                for bits in sorted(near | {dtype.encode(x) for x in (math.inf, -math.inf, math.nan) * dtype.inexact}):
                    elements, got = raw(right).copy(), dtype.decode(bits)
                    elements[k] = bits
                    wrong, undecided = answer.check(with_raw(right, elements), precision)
                    digest.update(repr((bool(wrong[k]), bool(undecided))).encode())
                    if got and math.isfinite(got):
                        assert wrong[k] == (not any(low <= got <= high for low, high in ranges)), (case, k, got)
        if op.combines not in ("any", "sampled", "product") and not case.plan.readings:
            sampled = expected(case, [0, results[op.results[0]].count - 1])
            for name, each in sampled.items():
                assert not each.check(with_raw(results[name], raw(results[name])[[0, -1]]), Precision())[0].any()
    return digest.hexdigest()[:12]


@np.errstate(all="ignore")
def _unrounded(answer, k, precision):
    """Rounding the ends to the dtype would hide a small change."""
    inner = unfinished(answer)
    if not isinstance(inner, Weighted):
        return None
    totals = bounds.totals_of(inner.terms_of(k, precision))
    return bounds.radius(totals, inner.plan.scheme, inner.dtype, precision), bool(inner.is_wild()[k])


@pytest.mark.parametrize("name", OPEN)
def test_a_result_is_right_up_to_the_ends_of_its_pinned_ranges_and_no_further(name):
    assert intervals(OPS[name]) == PINNED[name]


TOP = 2**63 - 1
POOL = {"ksize": 1, "strides": 1, "padding": "SAME"}
WINDOW = {"kernel_shape": [2], "dilations": [3]}


@pytest.mark.parametrize(
    ("op", "shape", "valid", "invalid"),
    [
        ("constant_pad_nd", [3], {"pad": [TOP - 4, 1]}, {"pad": [TOP - 4, 2]}),
        ("replication_pad1d", [1, 3], {"padding": [TOP - 4, 1]}, {"padding": [TOP - 4, 2]}),
        ("onnx_pad", [3], {"pads": [TOP - 4, 1]}, {"pads": [TOP - 4, 2]}),
        ("onnx_pad", [3], {"pads": [-1, -2]}, {"pads": [-2, -2]}),
        ("onnx_pad", [3], {"pads": [1, -2], "mode": "edge"}, {"pads": [1, -3], "mode": "edge"}),
        ("onnx_pad", [3], {"pads": [-1, 1], "mode": "reflect"}, {"pads": [-1, 2], "mode": "reflect"}),
        ("onnx_pad", [3], {"pads": [-3, 0], "mode": "wrap"}, {"pads": [-3, 1], "mode": "wrap"}),
        ("onnx_pad", [3, 3], {"pads": [0] * 4, "axes": [-2, 1]}, {"pads": [0] * 4, "axes": [1, 2]}),
        ("onnx_resize", [0, 2], {"sizes": [0, 3]}, {"sizes": [1, 3]}),
        ("onnx_max_pool", [1, 1, 3], WINDOW | {"pads": [1, 1]}, WINDOW | {"pads": [-1, 3]}),
        ("onnx_max_pool", [1, 1, 2], WINDOW | {"pads": [2, 0]}, WINDOW | {"pads": [2, 2]}),
        ("onnx_max_pool", [1, 1, 2], {"kernel_shape": [1]}, {"kernel_shape": [1], "pads": [0, 1]}),
        ("tf_max_pool", [1] * 4, POOL | {"clamp": [2, 2]}, POOL | {"clamp": [2, 1]}),
        ("tf_max_pool", [1] * 4, POOL | {"clamp": [0, math.inf]}, POOL | {"clamp": [0, 1.5]}),
        ("tf_max_pool", [1] * 4, POOL | {"clamp": [0, 1e40]}, POOL | {"clamp": [0, math.nan]}),
        ("onnx_resize", [2], {"scales": [2], "cubic_coeff_a": -1}, {"scales": [2], "cubic_coeff_a": math.inf}),
        ("onnx_resize", [2], {"scales": [2], "roi": []}, {"scales": [2], "cubic_coeff_a": "1"}),
        ("onnx_resize", [2], {"scales": [1e-3]}, {"scales": [0]}),
        ("max_pool1d", [1, 2], {"kernel_size": np.int8(1), "stride": []}, {"kernel_size": True}),
        ("max_pool1d", [1, 2], {"kernel_size": [np.int8(1)]}, {"kernel_size": [1.5]}),
        ("tf_pad", [2], {"paddings": [[0, 1]]}, {"paddings": [[0, 1, 1]]}),
    ],
)
def test_a_constraint_holds_just_up_to_its_edge(op, shape, valid, invalid):
    inputs = {"input": Tensor(DTYPES["int8"], tuple(shape), b"")}
    assert OPS[op].plan(inputs, OPS[op].normalize(valid))
    with pytest.raises(InvalidCase):
        OPS[op].plan(inputs, OPS[op].normalize(invalid))


def test_an_index_has_to_lie_within_its_plane():
    call = "max_unpool2d", np.float32([[[1, 2]]])
    assert evaluate(*call, np.int64([[[0, 2]]]), output_size=[1, 3]).tolist() == [[[1, 0, 2]]]
    with pytest.raises(InvalidCase):
        evaluate(*call, np.int64([[[0, 3]]]), output_size=[1, 3])


@pytest.mark.parametrize(("value", "stored"), [(1.25, 6), (-0.5, 2), (100, 127), (-100, -128)])
def test_a_quantized_fill(value, stored):
    input = Tensor(DTYPES["qint8"], (0,), b"", Quantization(0.5, 3))
    results = oracle.evaluate(OPS["constant_pad_nd"], {"input": input}, {"pad": [1, 0], "value": value})
    assert results["output"].value(0) == stored


VALID, INVALID = (case_of(OPS["constant_pad_nd"], [np.float32([1])], {"pad": [n, 0]}) for n in (0, -2))
RIGHT, WRONG = ({"output": from_numpy(np.float32([x]))} for x in (1, 2))
STATED = [Case(VALID.op, VALID.params, VALID.inputs, expected=each) for each in (RIGHT, WRONG)]


@pytest.mark.parametrize(
    ("case", "outcome", "required", "verdict"),
    [
        (INVALID, Outcome(error_kind="refused"), (), "conforms"),
        (INVALID, Outcome(), (), "fails accepted"),
        (INVALID, Outcome(error_kind="crash", killer="memory-limit"), (), "unsupported"),
        (INVALID, Outcome(error_kind="crash"), (), "fails crash"),
        (VALID, Outcome(error_kind="crash", killer="memory-limit"), (), "fails crash"),
        (VALID, Outcome(error_kind="skipped"), (), "skipped"),
        (VALID, Outcome(error_kind="refused"), (), "fails refused"),
        (VALID, Outcome(RIGHT, again=RIGHT), ("deterministic",), "conforms"),
        (VALID, Outcome(RIGHT, again=WRONG), (), "fails unrepeatable"),
        (VALID, Outcome(RIGHT, kept_format=False), (), "conforms"),
        (VALID, Outcome(RIGHT, kept_format=True), ("memory-format",), "conforms"),
        (VALID, Outcome(RIGHT, kept_format=False), ("memory-format",), "fails format"),
        (STATED[0], Outcome(RIGHT), (), "conforms"),
        (STATED[1], Outcome(RIGHT), (), "fails expected"),
    ],
)
def test_the_verdict_on_each_outcome(case, outcome, required, verdict):
    found = judge(case, outcome, Standard(required=required))
    assert f"{found.status} {found.kind}".strip() == verdict


def test_a_failure_s_signature_keeps_its_words_and_not_its_figures():
    outcomes = [
        (VALID, Outcome(error_kind="refused", message="size 12 is odd")),
        (INVALID, Outcome()),
        (VALID, Outcome(WRONG)),
    ]
    assert [judge(*each, Standard()).signature for each in outcomes] == [
        "refused: size # is odd",
        "accepted: constant_pad_nd breaks C2",
        "result",
    ]
