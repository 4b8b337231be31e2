"""A formula's wrong result gets the edit that made it, and the ids of edits keep their meaning."""

import numpy as np
import pytest

from opconform.conformance.core.arrays import from_numpy
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.formulas.causes import formula_cause
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.diagnose.registry import fault_model
from opconform.oracle import OPS

LENGTHS = (9, 13, 18, 21, 35, 43)


def _xhat(x, eps=1e-5):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps)


def _softmax(x):
    return np.exp(x) / np.exp(x).sum(1, keepdims=True)


def _without_mean_of_h(g, x):
    xhat = _xhat(x)
    grad_input = (g - xhat * (g * xhat).mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return grad_input, (g * xhat).sum(0), g.sum(0)


KERNELS = {
    "eps-outside-root": ("layer_norm", lambda x: (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + 1e-5)),
    "constant 0.0003 in eps": ("layer_norm", lambda x: _xhat(x, 3e-4)),
    "computed-as h in h - mean(h)": ("layer_norm_backward", _without_mean_of_h),
    "tail-left-out 8 in sum(grad_output * y)": (
        "softmax_backward",
        lambda g, x: _softmax(x) * (g - (g * _softmax(x))[:, : x.shape[1] // 8 * 8].sum(1, keepdims=True)),
    ),
    "along the first axis in softmax(input)": ("softmax", lambda x: _softmax(x.T).T),
    "rounded-to float16 in deviation * rstd": ("layer_norm", lambda x: _xhat(x).astype(np.float16)),
}


def _observations(name, kernel):
    op, random = OPS[name], np.random.default_rng(0)
    for n in LENGTHS:
        scales = np.array([[1], [0.01], [2]])
        tensors = [np.float32(random.normal(size=(3, n)) * scales) for _ in range(1 + op.is_backward)]
        results = kernel(*(each.astype(np.float64) for each in tensors))
        results = results if isinstance(results, tuple) else [results]
        case = case_of(op, tensors, {"dim": 1} if "softmax" in name else {"normalized_shape": [n]})
        yield Observation(case, {k: from_numpy(np.float32(x)) for k, x in zip(op.results, results, strict=True)})


@pytest.mark.parametrize("cause", KERNELS)
def test_an_edit_is_found_and_its_id_predicts_the_kernel(cause):
    failures = list(_observations(*KERNELS[cause]))
    assert all(each.fails and each.follows(fault_model(cause)) for each in failures)
    assert formula_cause(failures, []).id == cause


def test_a_fault_that_no_edit_gives_has_no_cause():
    assert formula_cause(list(_observations("softmax", lambda x: _softmax(x + np.sin(x) / 50))), []) is None


@pytest.mark.parametrize("text", ["tail-left-out 0 in sum(x)", "along sideways in sum(x)", "constant {0} in eps"])
def test_a_misspelt_edit_is_refused(text):
    with pytest.raises(ValueError, match=r"\S"):
        fault_model(text)
