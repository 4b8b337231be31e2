"""The ways to add an entry for a product."""

from collections.abc import Sequence
from typing import Any

from ..entries import CATALOGUE, Entry, Path
from ..steps import Array, Step
from .arithmetic import Narrowing
from .paths import PATHS, Call
from .steps import ProductSteps

_DOMAIN = {"invalid": False, "elements": {"max": 2**24}}
_PLAIN = Narrowing({}, {})


def fault(
    name: str,
    op: str,
    paths: str,
    summary: str,
    report: str = "",
    *,
    causes: str = "",
    declared: Narrowing = _PLAIN,
    **steps: Step,
) -> None:
    """Adds a kernel that has other steps on the calls that take all of `paths`.

    `report` is the place on GitHub of a report or a fix that the fault is modelled on. Naming any of `causes` is
    right, and they default to the name. With `declared`, the kernel is narrow on every call, and says so.
    """
    _add(
        Entry(
            f"product.{name}",
            [op],
            ProductSteps(**{**declared.steps, **steps}),
            _constants(declared),
            (causes or name).split(),
            _path(op, paths.split()) if paths else None,
            mended=ProductSteps(**declared.steps),
            summary=summary,
            report=report and f"https://github.com/{report}",
        )
    )


def correct(name: str, ops: Sequence[str], summary: str, declared: Narrowing = _PLAIN, **steps: Step) -> None:
    kernel = ProductSteps(**{**declared.steps, **steps})
    _add(Entry(f"product.correct.{name}", ops, kernel, _constants(declared), summary=summary))


def _add(entry: Entry) -> None:
    assert entry.name not in CATALOGUE
    CATALOGUE[entry.name] = entry


def _constants(declared: Narrowing) -> dict[str, Any]:
    return {"DOMAIN": _DOMAIN} | ({"PRECISION": dict(declared.precision)} if declared.precision else {})


def _path(op: str, names: Sequence[str]) -> Path:
    tests = [PATHS[name] for name in names]

    def is_taken(first: Array, params: dict[str, Any]) -> bool:
        x, w, *rest = params["tensors"][1:] if op.endswith("_backward") else params["tensors"]
        call = Call(x, w, rest[0] if rest else None, params)
        return all(test(call) for test in tests)

    return is_taken
