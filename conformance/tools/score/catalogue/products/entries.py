"""The ways to add an entry for a product."""

from collections.abc import Sequence
from typing import Any

from ..collection import Collection
from ..entries import Path
from ..steps import Array
from .paths import PATHS, Call
from .steps import ProductSteps


def _path(op: str, names: Sequence[str]) -> Path:
    tests = [PATHS[name] for name in names]

    def is_taken(first: Array, params: dict[str, Any]) -> bool:
        x, w, *rest = params["tensors"][1:] if op.endswith("_backward") else params["tensors"]
        call = Call(x, w, rest[0] if rest else None, params)
        return all(test(call) for test in tests)

    return is_taken


_COLLECTION = Collection("product", ProductSteps, _path)
fault, correct = _COLLECTION.fault, _COLLECTION.correct
