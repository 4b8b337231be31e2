"""The ways to add an entry that has a summary, and may have a report and a declared precision."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .entries import CATALOGUE, Entry, Path
from .steps import Steps

_DOMAIN = {"invalid": False, "elements": {"max": 2**24}}


class Narrowing(NamedTuple):
    """Steps that are legal only with a declaration, and that declaration."""

    steps: Mapping[str, Any]
    precision: Mapping[str, str]


_PLAIN = Narrowing({}, {})


class Collection(NamedTuple):
    prefix: str  # of its entries' names
    steps: type[Steps]
    path: Callable[[str, Sequence[str]], Path]  # (an op, the names of the paths that a call must all take)

    def fault(
        self,
        name: str,
        op: str,
        paths: str,
        summary: str,
        report: str = "",
        *,
        causes: str | list[str] = "",
        declared: Narrowing = _PLAIN,
        **steps: Any,
    ) -> None:
        """Adds a kernel that has other steps on the calls that take all of `paths`.

        `report` is the place on GitHub of a report or a fix that the fault is modelled on. Naming any of `causes` is
        right, and they default to the name. With `declared`, the kernel is narrow on every call, and says so.
        """
        _add(
            Entry(
                f"{self.prefix}.{name}",
                [op],
                self.steps(**{**declared.steps, **steps}),
                _constants(declared),
                causes if isinstance(causes, list) else (causes or name).split(),
                self.path(op, paths.split()) if paths else None,
                mended=self.steps(**declared.steps),
                summary=summary,
                report=report and f"https://github.com/{report}",
            )
        )

    def correct(self, name: str, ops: Sequence[str], summary: str, declared: Narrowing = _PLAIN, **steps: Any) -> None:
        kernel = self.steps(**{**declared.steps, **steps})
        _add(Entry(f"{self.prefix}.correct.{name}", ops, kernel, _constants(declared), summary=summary))


def _add(entry: Entry) -> None:
    assert entry.name not in CATALOGUE
    CATALOGUE[entry.name] = entry


def _constants(declared: Narrowing) -> dict[str, Any]:
    return {"DOMAIN": _DOMAIN} | ({"PRECISION": dict(declared.precision)} if declared.precision else {})
