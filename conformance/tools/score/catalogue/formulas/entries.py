"""The ways to add an entry for a formula."""

from collections.abc import Sequence
from typing import Any

from ..collection import Collection
from ..entries import Path
from ..steps import Array
from .kernels import named
from .paths import PATHS, Call
from .steps import FormulaSteps


def _path(op: str, names: Sequence[str]) -> Path:
    tests = [PATHS[name] for name in names]

    def is_taken(first: Array, params: dict[str, Any]) -> bool:
        call = Call(named(op, params["tensors"]), params)
        return all(test(call) for test in tests)

    return is_taken


_COLLECTION = Collection("formula", FormulaSteps, _path)
fault, correct = _COLLECTION.fault, _COLLECTION.correct
