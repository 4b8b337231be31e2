"""A plan means the same to each evaluator, and its transpose is the backward."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import opconform
from opconform import evaluate
from opconform.conformance.api.strategies import _cases
from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import from_numpy
from opconform.oracle import OPS
from opconform.oracle import evaluate as oracle
from opconform.oracle.axes import Window, windows
from opconform.oracle.plan import Copy, Operands

LINEAR = [name for name, op in OPS.items() if op.is_backward and not op.is_formula]


@given(st.sampled_from(LINEAR).flatmap(partial(opconform.strategies.calls, dtypes=["float64"])), st.integers(0, 99))
def test_backward_is_the_transpose(call, seed):
    op, params, random = OPS[call.op], dict(call.params), np.random.default_rng(seed)
    saved = dict(zip(op.tensors, call.tensors, strict=True))
    x = random.integers(-99, 99, params.pop("input_shape", None) or np.shape(saved.get("input", 0))).astype(float)
    others = [saved.get(name) for name in op.forward_op.tensors[1:]]  # a backward takes no bias
    if op.forward_op.combines == "any":  # an element that another replaces has no effect, and yet a gradient
        assume(all(len(set(plane)) == len(plane) for plane in others[0].reshape(-1, math.prod(x.shape[-op.rank :]))))
    y = evaluate(op.forward_op.name, x, *others, **params | ({"value": 0} if "value" in params else {}))
    y, *indices = y if isinstance(y, tuple) else (y,)
    gradient = random.integers(-99, 99, y.shape).astype(float)
    back = evaluate(call.op, gradient, *indices or call.tensors[1:], **call.params)
    ours, theirs = (y * gradient).sum(), (x * (back[0] if isinstance(back, tuple) else back)).sum()
    assert ours == (pytest.approx(theirs, abs=1e-6) if op.weighs else theirs)


@given(_cases("*", None).filter(lambda case: not (case.op.weighs or case.op.is_formula)))
def test_the_three_evaluators_agree(case):
    sources = oracle.sources(case.base, case.operands)
    assert case.sources.tolist() == sources
    for k in range(0, math.prod(case.result_shape), 1 + case.size // 20):
        if case.transposed:
            assert sorted(case.plan.reads(k, case.operands)) == [o for o, source in enumerate(sources) if source == k]
        else:
            assert case.plan.source(k, case.operands) == sources[k]


def test_a_plan_has_to_say_how_several_reads_combine():
    plan, operands = Copy.of([windows(3, 1, Window(3, 1, 0, 0))]), Operands(from_numpy(np.float32([1, 9, 5])))
    for sources in (oracle.sources, vectorized.sources, lambda plan, operands: plan.source(0, operands)):
        with pytest.raises(TypeError, match="reads 3 elements"):
            sources(plan, operands)


def test_a_sum_is_rounded_once():
    terms = np.float32([[1, 2**-24, 2**-60]])
    total = evaluate("replication_pad1d_backward", terms, input_shape=[1, 1], padding=[2, 0]).item()
    assert Fraction(total) == 1 + Fraction(1, 2**23)
