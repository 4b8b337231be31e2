"""The catalogue's kernels for softmax, reductions, norms, activations and attention."""

from itertools import product

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

from opconform.conformance.backends.precision import precision_from
from opconform.conformance.core.arrays import from_numpy, to_numpy
from opconform.conformance.generate.specs import example
from opconform.conformance.judge.verdict import Outcome, Standard, judge
from opconform.conformance.tools.score.catalogue import CATALOGUE, backend
from opconform.oracle import OPS

ENTRIES = [entry for name, entry in CATALOGUE.items() if name.startswith("formula.")]
FAULTS = [entry for entry in ENTRIES if entry.causes]
CORRECT = [entry for entry in ENTRIES if not entry.causes]
DTYPES = [np.float32, np.float16, bfloat16, np.float64]
SHAPES = [(3, 4, 5, 6), (2, 4, 75), (131, 2), (2, 2061), (2, 1), (2, 0)]
AXES = [[-1], [0], [0, -1], []]
VALUES = [
    lambda normal: normal,
    lambda normal: normal / 1000,
    lambda normal: normal + 1000,
    lambda normal: normal - 1000,
    lambda normal: np.rint(normal * 200),
    lambda normal: np.where(np.arange(normal.shape[-1]) < 200, -np.inf, normal),
]


def _scattered(x):
    """Returns a vector with gaps, or else a tensor with its channels last."""
    return np.repeat(x, 2, -1)[..., ::2] if x.ndim == 1 else np.moveaxis(np.moveaxis(x, 1, -1).copy(), -1, 1)


def _row_calls(op, normal):
    for shape, values in product(SHAPES, VALUES):
        x = values(normal(shape))
        if op in ("gelu", "silu"):
            yield from (([x], {"approximate": form} if op == "gelu" else {}) for form in ("none", "tanh"))
        elif op == "group_norm":
            yield [x, normal(shape[1:2]), normal(shape[1:2])], {"num_groups": 2 - shape[1] % 2, "eps": 1e-5}
        elif op.endswith("_norm"):
            for own, weighted in product((shape[-1:], shape[-2:]), (True, False)):
                tensors = [x, normal(own) if weighted else None, normal(own)][: len(OPS[op].tensors)]
                yield tensors, {"normalized_shape": list(own), "eps": 1e-5 if weighted or op != "rms_norm" else None}
        elif op.startswith("reduce_"):
            extras = [{"correction": 1}, {"correction": 2}] if op == "reduce_var" else [{}]
            yield from (([x], {"dim": dim, "keepdim": False} | extra) for dim, extra in product(AXES, extras))
        else:
            yield from (([x], {"dim": dim}) for dim in (-1, 0))


def _attention_calls(normal):
    for (queries, keys), scale in product([(5, 7), (1, 64), (70, 270)], (None, 30.0)):
        tensors = [normal((1, 6, queries, 72)), normal((1, 2, keys, 72)), normal((1, 2, keys, 76))]
        params = {"is_causal": False, "scale": scale, "enable_gqa": True}
        bias = normal((1, 6, queries, keys))
        bias[:, 1, 0], bias[:, 2, :, :40] = -np.inf, -np.inf
        yield from (([*tensors, mask], params) for mask in (None, bias, bias > 0))
        yield [*tensors, None], params | {"is_causal": True}
    yield [np.full((1, 6, 1, 72), np.nan), *tensors[1:], None], params


def _calls(op, dtype):
    """Yields calls that take each path of the catalogue. They owe nothing to the cases that a run generates."""
    forward, normal = op.removesuffix("_backward"), np.random.default_rng(0).standard_normal
    plain = backend(next(entry.name for entry in CORRECT if forward in entry.ops))[forward]
    for tensors, params in _attention_calls(normal) if "attention" in op else _row_calls(forward, normal):
        if op != forward:
            tensors = [normal(plain(*tensors, **params).shape), *tensors][: len(OPS[op].tensors)]
        tensors = [each if each is None or each.dtype == bool else each.astype(dtype) for each in tensors]
        yield tensors, params
        for laid_out in (_scattered, np.asfortranarray):
            yield [each if each is None or each.ndim == 0 else laid_out(each) for each in tensors], params


def _differ(faulty, mended):
    """Returns whether some element is further off than a rounding of the result would put it."""
    pairs = zip(faulty, mended, strict=True) if isinstance(mended, tuple) else [(faulty, mended)]
    return any(
        not np.allclose(a.astype(float), b.astype(float), 0.9 * float(finfo(b.dtype).eps), 0, equal_nan=True)
        for a, b in pairs
    )


def test_the_faults_cover_every_op_and_most_paths_and_reports():
    assert (len(FAULTS) >= 75, len(CORRECT) >= 14) == (True, True)
    assert {entry.ops[0] for entry in FAULTS} == {op for entry in CORRECT for op in entry.ops}
    assert sum(entry.path is not None for entry in FAULTS) > len(FAULTS) / 2
    assert sum(bool(entry.report) for entry in FAULTS) >= len(FAULTS) / 2
    assert all(entry.summary.endswith(".") for entry in ENTRIES)


@pytest.mark.parametrize("entry", FAULTS, ids=lambda entry: entry.name)
def test_a_fault_differs_from_its_mended_kernel(entry):
    (op,) = entry.ops
    faulty, mended = backend(entry.name)[op], backend(entry.name, fixed=True)[op]
    calls = (call for dtype in DTYPES for call in _calls(op, dtype))
    taken = (call for call in calls if not entry.path or entry.path(call[0][0], call[1] | {"tensors": call[0]}))
    assert any(_differ(faulty(*tensors, **params), mended(*tensors, **params)) for tensors, params in taken)


@pytest.mark.parametrize("entry", CORRECT, ids=lambda entry: entry.name)
def test_a_correct_kernel_conforms(entry):
    kernels = backend(entry.name)
    for op in (OPS[name] for name in entry.ops):
        case = example(op, op.dtypes[1])
        arrays = {name: to_numpy(each) for name, each in case.inputs.items()}
        returned = kernels[op.name](*map(arrays.get, op.tensors), **case.params)
        results = dict(zip(op.results, map(from_numpy, returned if op.results[1:] else [returned]), strict=True))
        precision = precision_from(kernels.get("PRECISION", {})).in_effect(case.dtype)
        assert not judge(case, Outcome(results), Standard(precision)).fails
