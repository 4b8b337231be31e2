"""Faulty and correct kernels in NumPy. It imports nothing of opconform, so that a copy runs anywhere."""

from typing import Any

import numpy as np

from . import moving_entries  # noqa: F401 - each adds its entries, and the score lists them in this order

# isort: split
from . import dialect_entries, weighted_entries  # noqa: F401
from .dialect_kernels import DialectSteps, run_dialect
from .entries import CATALOGUE, Entry
from .kernels import run
from .products import ProductSteps, run_product

# isort: split
from .formulas import FormulaSteps, run_formula
from .steps import Array, Step, Steps
from .weighted_kernels import WeightedSteps, run_weighted

__all__ = ["CATALOGUE", "DTYPES", "Entry", "backend"]

DTYPES = ["float32", "float16", "bfloat16", "float64", "complex64", "bool", "int8", "uint8", "int32", "int64"]
_KERNELS: dict[type[Steps], Step] = {Steps: run, WeightedSteps: run_weighted, DialectSteps: run_dialect}
_KERNELS |= {ProductSteps: run_product, FormulaSteps: run_formula}


def backend(name: str, *, fixed: bool = False) -> dict[str, Any]:
    """Returns the names that a backend file defines for one entry, or with `fixed` for its mended kernel."""
    entry = CATALOGUE[name]
    domain = {} if entry.giant else {"elements": {"max": 2**26}}
    functions = {op: _function(entry, op, fixed) for op in entry.ops}
    return {"ARRAYS": "numpy", "DOMAIN": domain, "TIMEOUT": 3, **entry.declares, **functions}


def _function(entry: Entry, op: str, fixed: bool) -> Any:
    mended = entry.mended or type(entry.steps)()

    def function(*tensors: Array, out: Any = None, **params: Any) -> Any:
        fires = not fixed and (entry.path is None or entry.path(tensors[0], params | {"tensors": tensors}))
        steps = entry.steps if fires else mended
        with np.errstate(all="ignore"):
            returned = _KERNELS[type(steps)](steps, op, *tensors, **params)
            first, *rest = returned if isinstance(returned, tuple) else (returned,)
            results = [steps.finish(np.asarray(first), tensors[0]), *(each for each in rest if each is not None)]
        if out is None:
            return tuple(results) if len(results) > 1 else results[0]
        for target, result in zip(out if isinstance(out, tuple) else (out,), results, strict=True):
            steps.write(target, result)
        return out

    return function
