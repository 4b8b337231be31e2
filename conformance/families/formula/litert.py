"""Softmax, reductions and GELU as LiteRT operators."""

import numpy as np

from opconform.conformance.backends.frameworks import Ints
from opconform.conformance.backends.frameworks.litert import Call, operator_call
from opconform.conformance.core.arrays import Array


def softmax(input: Array, dim: int) -> Call:
    _require_last_axis(input, dim)
    return operator_call("SOFTMAX", "SoftmaxOptions", input, beta=1.0)


def log_softmax(input: Array, dim: int) -> Call:
    _require_last_axis(input, dim)
    return operator_call("LOG_SOFTMAX", "LogSoftmaxOptions", input)


def cumsum(input: Array, dim: int) -> Call:
    return operator_call("CUMSUM", "CumsumOptions", input, np.array(dim, np.int32))


def reduce_sum(input: Array, dim: Ints, keepdim: bool) -> Call:
    return _reduction("SUM", input, dim, keepdim)


def reduce_mean(input: Array, dim: Ints, keepdim: bool) -> Call:
    return _reduction("MEAN", input, dim, keepdim)


def gelu(input: Array, approximate: str) -> Call:
    return operator_call("GELU", "GeluOptions", input, approximate=approximate == "tanh")


def _require_last_axis(input: Array, dim: int) -> None:
    if dim not in (-1, input.ndim - 1):
        raise NotImplementedError("the operator works along the last axis")


def _reduction(operator: str, input: Array, dim: Ints, keepdim: bool) -> Call:
    axes = np.array(dim or range(input.ndim), np.int32)
    return operator_call(operator, "ReducerOptions", input, axes, keepDims=keepdim)
