"""Worked examples of the formulas, and each backward against finite differences of its forward."""

from decimal import Decimal, localcontext
from math import erf, inf, log, nan

import numpy as np
import pytest

import opconform
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.generate.draw import Seeded
from opconform.conformance.generate.family import with_values
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.sizes import SizeClass
from opconform.conformance.generate.specs import drawn_case
from opconform.oracle import DTYPES, OPS
from opconform.oracle.formulas import elementary

EYE = [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("op", "tensors", "params", "right"),
    [
        ("softmax", [[0, log(3)]], {"dim": 0}, [0.25, 0.75]),
        ("softmax", [[[-inf, 5], [-inf, -inf], [inf, 1]]], {"dim": 1}, [[0, 1], [nan, nan], [nan, nan]]),
        ("log_softmax", [[0, -1000]], {"dim": -1}, [0, -1000]),
        ("cumsum", [[[1, 2], [3, 4]]], {"dim": 0}, [[1, 2], [4, 6]]),
        ("reduce_sum", [[[1, 2], [3, 4]]], {"dim": []}, 10),
        ("reduce_mean", [[[1, 2], [3, 4]]], {"dim": [-1], "keepdim": True}, [[1.5], [3.5]]),
        ("reduce_mean", [[]], {"dim": [0]}, nan),
        ("reduce_var", [[1, 2, 6]], {"dim": [0]}, 7),
        ("reduce_var", [[4]], {"dim": [0]}, nan),
        ("reduce_var", [[1, 2]], {"dim": [0], "correction": 3}, inf),
        ("layer_norm", [[1, 3], [2, 3], [10, 20]], {"normalized_shape": [2], "eps": 0}, [8, 23]),
        ("rms_norm", [[1, 7]], {"normalized_shape": [2], "eps": 0}, [0.2, 1.4]),
        ("rms_norm", [[2.0**-26]], {"normalized_shape": [1]}, [0.5**0.5]),
        ("group_norm", [[[1, 3, 50, 10]], [1, 2, 3, 4]], {"num_groups": 2, "eps": 0}, [[-1, 2, 3, -4]]),
        ("gelu", [[1, inf]], {}, [0.841345, inf]),
        ("gelu", [[1]], {"approximate": "tanh"}, [0.841192]),
        ("silu", [[1]], {}, [0.731059]),
        ("scaled_dot_product_attention", [[[0], [0]], [[1], [1]], EYE], {"is_causal": True}, [[1, 0], [0.5, 0.5]]),
        ("scaled_dot_product_attention", [[[1]], [[0], [log(9)]], EYE], {"scale": 0.5}, [[0.25, 0.75]]),
        ("scaled_dot_product_attention", [[[1]], [[1], [2]], EYE, [[-inf, -inf]]], {}, [[0, 0]]),
        (
            "scaled_dot_product_attention",
            [[[[1]]] * 4, [[[1]]] * 2, [[[5]], [[7]]]],
            {"enable_gqa": True},
            [[[5]], [[5]], [[7]], [[7]]],
        ),
    ],
)
def test_worked_examples(op, tensors, params, right):
    result = opconform.evaluate(op, *(np.array(each, np.float64) for each in tensors), **params)
    np.testing.assert_allclose(result, np.array(right, np.float64), rtol=1e-6, strict=True)


def test_erf_has_all_its_digits():
    with localcontext(elementary.CONTEXT):
        assert str(elementary.erf(Decimal(1))).startswith("0.8427007929497148693412206350826092592960669979663029")
        for x in (1e-300, -0.3, 2.5, 5.9, 11.9, -13):
            assert float(elementary.erf(Decimal(x))) == pytest.approx(erf(x), rel=1e-15)


@pytest.mark.parametrize("op", [op for op in OPS.values() if op.is_formula and op.is_backward], ids=str)
def test_a_backward_is_the_derivative_of_its_forward(op):
    draw, random, checked = Seeded(op.name), np.random.default_rng(0), 0
    while checked < 6:
        case = drawn_case(draw, op, DTYPES["float64"], SizeClass("small"))
        if case.size > 60:
            continue
        case = with_values(case, Pattern.ORDINARY, checked)
        given = {name: to_numpy(each) for name, each in case.inputs.items()}
        if "attn_mask" in given:  # a huge finite mask would swallow the small step
            given["attn_mask"] = np.where(np.abs(given["attn_mask"]) > 100, -inf, given["attn_mask"] * 1.0)
        gradients = opconform.evaluate(op.name, *map(given.get, op.tensors), **case.params)
        gradients = dict(zip(op.results, gradients if len(op.results) > 1 else [gradients], strict=True))
        checked += all(np.isfinite(each).all() for each in gradients.values())
        for name, gradient in ((name.removeprefix("grad_"), each) for name, each in gradients.items()):
            start = given.get(name, np.full(gradient.shape, float(name == "weight")))
            step = random.normal(size=gradient.shape) * 1e-6
            ends = [given | {name: start + each} for each in (step, -step)]
            high, low = (
                opconform.evaluate(op.forward_op.name, *map(each.get, op.forward_op.tensors), **case.params)
                for each in ends
            )
            if np.isfinite(gradient).all():
                slope = (given["grad_output"] * (high - low)).sum() / 2
                assert (gradient * step).sum() == pytest.approx(slope, rel=1e-5, abs=1e-12), (case, name)


@pytest.mark.parametrize(("value", "verdict"), [(4e307, "INCONCLUSIVE"), (4e300, "of grad_key wrong")])
def test_attention_s_backward_may_overflow_in_a_sum_over_its_probabilities(value, verdict):
    """PyTorch's math kernel gives this result once 6 times the value overflows. Its flash kernel does not."""
    tensors = [np.array(each, np.float64)[:, None] for each in ([6], [1], [1, 2], [value, 2])]
    result = {"grad_key": np.array([[np.nan], [-inf]])}
    with pytest.raises(AssertionError, match=verdict):
        opconform.assert_conforms("scaled_dot_product_attention_backward", *tensors, result=result)


@pytest.mark.parametrize(("gradient", "verdict"), [(1e30, "INCONCLUSIVE"), (1e20, "of grad_weight wrong")])
def test_a_norm_s_backward_may_overflow_before_it_scales_a_sum(gradient, verdict):
    """PyTorch's group norm gives this result once the gradient times its distance from the mean overflows."""
    tensors = np.array([[[gradient, 1]]], "float32"), np.array([[[0, 1e12]]], "float32"), np.ones(1, "float32")
    result = {"grad_weight": np.array([-inf], "float32")}
    with pytest.raises(AssertionError, match=verdict):
        opconform.assert_conforms("group_norm_backward", *tensors, result=result, num_groups=1)
