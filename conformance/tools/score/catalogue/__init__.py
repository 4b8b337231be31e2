"""Faulty and correct kernels in NumPy. It imports nothing of opconform, so that a copy runs anywhere."""

from functools import partial
from typing import Any

import numpy as np

from . import dialect_entries, weighted_entries  # noqa: F401 - they add to the catalogue
from .dialect_kernels import DialectSteps, run_dialect
from .entries import CATALOGUE, Entry
from .kernels import run
from .steps import Array, Steps
from .weighted_kernels import run_weighted
from .weighted_steps import WeightedSteps

__all__ = ["CATALOGUE", "DTYPES", "Entry", "backend"]

DTYPES = ["float32", "float16", "bfloat16", "float64", "complex64", "bool", "int8", "uint8", "int32", "int64"]
_KERNELS = {Steps: run, WeightedSteps: run_weighted, DialectSteps: run_dialect}


def backend(name: str, *, fixed: bool = False) -> dict[str, Any]:
    """The rest of a backend file for one entry, or for that entry with its fault mended."""
    entry = CATALOGUE[name]
    domain = {} if entry.giant else {"elements": {"max": 2**26}}
    functions = {op: _function(entry._replace(steps=type(entry.steps)()) if fixed else entry, op) for op in entry.ops}
    return {"ARRAYS": "numpy", "DOMAIN": domain, "TIMEOUT": 3, **dict(entry.declares), **functions}


def _function(entry: Entry, op: str) -> Any:
    def function(*tensors: Array, out: Any = None, **params: Any) -> Any:
        steps = entry.steps if entry.path is None or entry.path(tensors[0], params) else type(entry.steps)()
        with np.errstate(all="ignore"):
            kernel: Any = _KERNELS[type(steps)]
            returned = steps.around(partial(kernel, steps, op), *tensors, **params)
            first, *rest = returned if isinstance(returned, tuple) else (returned,)
            results = [steps.finish(np.asarray(first), tensors[0]), *(each for each in rest if each is not None)]
        if out is None:
            return tuple(results) if len(results) > 1 else results[0]
        for target, result in zip(out if isinstance(out, tuple) else (out,), results, strict=True):
            steps.write(target, result)
        return out

    return function
