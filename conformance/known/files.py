"""Files of known divergences: the ones that ship here, and a team's own."""

from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from opconform.conformance.conditions import holds, parse_condition
from opconform.conformance.errors import UsageError, unknown
from opconform.conformance.explain.rules import RULES
from opconform.conformance.explain.symptoms import is_symptom
from opconform.conformance.files.cases import case_from
from opconform.conformance.files.text import at, check_version, parse_document, read_document, table, texts, typed
from opconform.conformance.known import NATURES, Divergence
from opconform.conformance.names import ops_matching
from opconform.conformance.verdict import KINDS

_REQUIRED = ("id", "backends", "ops", "kinds", "reason", "case")
_OPTIONAL = ("when", "causes", "symptoms", "gives", "message", "versions", "link", "nature")


@cache
def shipped() -> tuple[Divergence, ...]:
    return tuple(entry for path in sorted(Path(__file__).parent.glob("*.toml")) for entry in read_divergences(path))


def read_divergences(path: Path) -> list[Divergence]:
    document = read_document(path)
    entries: list[Divergence] = []
    with at(path):
        source = table(document, ("version", "divergence"))
        check_version(source)
        for number, each in enumerate(typed(source, "divergence", list, []), 1):
            with at(f"divergence {number}"):
                entry = divergence_from(each)
                if any(entry.id == other.id for other in entries):
                    raise UsageError(f"the id {entry.id!r} is taken")
                entries.append(entry)
    return entries


def divergence_from(document: Any) -> Divergence:
    source = table(document, _REQUIRED + _OPTIONAL, _REQUIRED)
    ops_matching(texts(source, "ops"))
    with at("when"):
        when = parse_condition(source.get("when", {}))
    with at("case"):
        case = case_from(parse_document(source["case"]) if isinstance(source["case"], str) else source["case"])
    entry = Divergence(
        case=case,
        when=when,
        backends=texts(source, "backends"),
        ops=texts(source, "ops"),
        kinds=_among("kind", texts(source, "kinds"), KINDS),
        causes=_among("cause", texts(source, "causes"), RULES),
        symptoms=texts(source, "symptoms"),
        nature=_among("nature", [typed(source, "nature", str, "bug")], NATURES)[0],
        **{
            key: " ".join(typed(source, key, str, "").split())
            for key in ("id", "reason", "gives", "message", "versions", "link")
        },
    )
    for symptom in entry.symptoms:
        if not is_symptom(symptom):
            raise UsageError(f"unknown symptom {symptom!r:.60}")
    try:
        SpecifierSet(entry.versions)
    except InvalidSpecifier:
        raise UsageError(f'versions must be like ">=2.1,<2.14", got {entry.versions!r:.60}') from None
    if not entry.concerns(case.op) or not holds(when, case):
        raise UsageError("its pinned case lies outside its own ops or condition")
    return entry


def _among(what: str, names: Sequence[str], choices: Iterable[str]) -> Sequence[str]:
    for name in names:
        if name not in choices:
            raise unknown(what, name, choices)
    return names
