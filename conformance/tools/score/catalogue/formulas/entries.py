"""The ways to add an entry for a formula."""

from collections.abc import Sequence
from typing import Any

from ..entries import CATALOGUE, Entry, Path
from ..products.arithmetic import Narrowing
from ..steps import Array
from .declarations import PLAIN
from .kernels import named
from .paths import PATHS, Call
from .steps import FormulaSteps

_DOMAIN = {"invalid": False, "elements": {"max": 2**24}}


def fault(
    name: str,
    op: str,
    paths: str,
    summary: str,
    report: str = "",
    *,
    causes: str = "",
    declared: Narrowing = PLAIN,
    **steps: Any,
) -> None:
    """Adds a kernel that has other steps on the calls that take all of `paths`.

    `report` is the place on GitHub of a report or a fix that the fault is modelled on. Naming any of `causes` is
    right, and they default to the name. With `declared`, the kernel is narrow on every call, and says so.
    """
    _add(
        Entry(
            f"formula.{name}",
            [op],
            FormulaSteps(**{**declared.steps, **steps}),
            _constants(declared),
            (causes or name).split(),
            _path(op, paths.split()) if paths else None,
            mended=FormulaSteps(**declared.steps),
            summary=summary,
            report=report and f"https://github.com/{report}",
        )
    )


def correct(name: str, ops: Sequence[str], summary: str, declared: Narrowing = PLAIN, **steps: Any) -> None:
    kernel = FormulaSteps(**{**declared.steps, **steps})
    _add(Entry(f"formula.correct.{name}", ops, kernel, _constants(declared), summary=summary))


def _add(entry: Entry) -> None:
    assert entry.name not in CATALOGUE
    CATALOGUE[entry.name] = entry


def _constants(declared: Narrowing) -> dict[str, Any]:
    return {"DOMAIN": _DOMAIN} | ({"PRECISION": dict(declared.precision)} if declared.precision else {})


def _path(op: str, names: Sequence[str]) -> Path:
    tests = [PATHS[name] for name in names]

    def is_taken(first: Array, params: dict[str, Any]) -> bool:
        call = Call(named(op, params["tensors"]), params)
        return all(test(call) for test in tests)

    return is_taken
