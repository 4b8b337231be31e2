"""The rule that is inferred for a kernel with a fault that no model lists."""

import numpy as np
import pytest

from opconform.conformance.core.arrays import from_numpy, to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.observation import Observation
from opconform.conformance.generate.specs import example
from opconform.conformance.investigate.inferring import Inference
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import OPS
from opconform.oracle.dtypes import FLOAT32


def _pool_with_three_taps(input, output_size):
    n, (m,) = input.shape[-1], output_size
    windows = [input[..., o * n // m : -(-(o + 1) * n // m)] for o in range(m)]
    return np.stack([each[..., :3].sum(-1) / np.float32(each.shape[-1]) for each in windows], -1)


def _depth_split_as_for_dcr(input, blocksize, mode):
    (n, c, h, w), r = input.shape, blocksize
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    return input.reshape(n, r, r, c // r**2, h, w).transpose(order).reshape(n, -1, h * r, w * r)


def _roll_with_the_remainder_of_c(input, shifts, dims):
    x = input if dims else input.ravel()
    for shift, dim in zip(shifts, dims or [0], strict=True):
        head, tail = np.split(x, [x.shape[dim] - int(np.fmod(shift, x.shape[dim]))], dim)
        x = np.concatenate([tail, head], dim)
    return x.reshape(input.shape)


def _pad_that_is_wrong_by_chance(input, padding):
    n = input.shape[-1]
    sources = np.clip(np.arange(n + sum(padding)) - padding[0], 0, n - 1)
    sources[-1] = (n * 7 + padding[0] * padding[1] * 3) % 11 % n
    return input[..., sources]


@pytest.mark.parametrize(
    ("op", "kernel", "sentence"),
    [
        (
            "adaptive_avg_pool1d",
            _pool_with_three_taps,
            "an output's number of taps is min(stop - begin, 3); it should be stop - begin. "
            "Here stop = end, begin = start, end = ceil((o + 1) * in / out), start = floor(o * in / out)",
        ),
        (
            "onnx_depth_to_space",
            _depth_split_as_for_dcr,
            "where not blocks_first, the input is split as (batch, block, block, depth, H, W); "
            "it should be (batch, depth, block, block, H, W)",
        ),
        (
            "roll",
            _roll_with_the_remainder_of_c,
            "the axis is cut at (in - shift if shift > 0 else 0) % in; "
            "it should be (in - shift if shift > 0 else -shift) % in",
        ),
        ("replication_pad1d", _pad_that_is_wrong_by_chance, None),
    ],
)
def test_a_rule_is_stated_only_if_one_predicts_the_kernel(op, kernel, sentence):
    def observe(case):
        if 0 in case.result_shape:
            return None
        return Observation(case, {"output": from_numpy(kernel(to_numpy(case.primary), **case.params))})

    inference = Inference(example(OPS[op], FLOAT32), observe, relative_cost=2)
    model = inference.rule(plain_only=False)
    assert (len(inference.failures) > 20, model and model.description) == (True, sentence)


def test_a_rare_fault_is_met_with_many_windows_before_it_gets_a_rule():
    """With a window and a stride of 2, a span that is one short gives the same results."""

    def observe(case):
        params = dict(case.params)
        if params["auto_pad"] == "VALID" and params["ceil_mode"]:
            params |= {"auto_pad": "NOTSET", "count_include_pad": False}
        return Observation(case, {"output": as_tensor(expected(Case(case.op, params, case.inputs))["output"])})

    op, input = OPS["onnx_average_pool"], {"input": from_numpy(np.ones((1, 1, 3), np.float32))}
    params = op.normalize({"kernel_shape": [2], "strides": [2], "auto_pad": "VALID", "ceil_mode": True})
    model = Inference(Case(op, params, input), observe, relative_cost=1).rule(plain_only=False)
    assert model.id == "fitting = ceil((in - span) / stride) + 1"
