"""The legal range of each op's results is pinned, and the fast judge keeps to its ends."""

import hashlib
import json
import math
from collections import Counter
from itertools import cycle, islice

import numpy as np
import pytest
from support.paths import ROOT

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.core.arrays import raw, with_raw
from opconform.conformance.generate.streams import Stream
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.finishing import before_fill_or_clamp
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.conformance.judge.weighted import Weighted
from opconform.conformance.run.batches import Batch, Cursor
from opconform.oracle import OPS, Precision, bounds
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
OF_PRODUCTS = [
    Precision(operands="tf32"),
    Precision(algorithm="transform"),
    Precision(operands="bfloat16", rescale="single"),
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
    for case, precision in zip(small_cases(op), cycle(PRECISIONS + OF_PRODUCTS * op.multiplies)):
        results = oracle.evaluate(op, case.inputs, case.params)
        assert not judge(case, Outcome(results), Standard()).fails
        digest.update(repr([(each.result_shape, each.plan.inside) for each in case.readings]).encode())
        for name, answer in expected(case).items():
            right, dtype = results[name], answer.dtype
            for k in sorted({right.count // 2, right.count - 1}) if op.roles[name] != "index" and right.count else ():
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
        if op.combines not in ("any", "sampled", "product", "formula") and not case.plan.readings:
            sampled = expected(case, [0, results[op.results[0]].count - 1])
            for name, each in sampled.items():
                assert not each.check(with_raw(results[name], raw(results[name])[[0, -1]]), Precision())[0].any()
    return digest.hexdigest()[:12]


@np.errstate(all="ignore")
def _unrounded(answer, k, precision):
    """Rounding the ends to the dtype would hide a small change."""
    inner = before_fill_or_clamp(answer)
    if not isinstance(inner, Weighted):
        return None
    totals = bounds.totals_of(inner.terms_of(k, precision))
    return bounds.radius(totals, inner.plan.scheme, inner.dtype, precision), bool(inner.is_wild()[k])


@pytest.mark.parametrize("name", OPEN)
def test_a_result_is_right_up_to_the_ends_of_its_pinned_ranges_and_no_further(name):
    assert intervals(OPS[name]) == PINNED[name]
