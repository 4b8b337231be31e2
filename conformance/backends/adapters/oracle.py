"""The pure-Python oracle as a backend: it checks a case file's own answers, and the engine's faster judge."""

from collections.abc import Callable
from typing import Any

import opconform
from opconform.conformance.core.arrays import Array, from_numpy, to_numpy
from opconform.oracle import OPS, Op
from opconform.oracle.dtypes import PLAIN
from opconform.oracle.evaluate import evaluate

ARRAYS = "numpy"
DTYPES = [dtype.name for dtype in PLAIN]
VERSIONS = {"opconform": opconform.__version__}
DOMAIN: dict[str, Any] = {"elements": {"max": 2**26}, "shape": {"max": 2**24}}
# Exact arithmetic is slow.
DOMAIN |= {name: {"elements": {"max": 300}} for name, op in OPS.items() if op.weighs or op.is_formula}
BUDGET = 0.2
TIMEOUT = 60


def _function(op: Op) -> Callable[..., Any]:
    def call(*arrays: Array | None, **params: Any) -> list[Array]:
        given = {name: from_numpy(each) for name, each in zip(op.tensors, arrays, strict=True) if each is not None}
        results = evaluate(op, given, params)
        return [to_numpy(tensor) for tensor in results.values()]

    return call


globals().update({name: _function(op) for name, op in OPS.items()})
