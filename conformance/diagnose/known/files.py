"""Files of known divergences: the ones that ship here, and a team's own."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from opconform.conformance.core.conditions import holds, parse_condition
from opconform.conformance.core.errors import UsageError, at, unknown
from opconform.conformance.core.names import ops_matching
from opconform.conformance.diagnose.inference.rules import parse_rule
from opconform.conformance.diagnose.known import NATURES, Divergence
from opconform.conformance.diagnose.registry import FAULT_MODELS
from opconform.conformance.diagnose.spoilers import SPOILERS
from opconform.conformance.diagnose.symptoms import is_symptom
from opconform.conformance.formats.cases import case_from
from opconform.conformance.formats.schema import (
    LIST,
    TEXT,
    VERSION,
    Schema,
    as_list,
    closed_object,
    one_or_more,
    validate,
)
from opconform.conformance.formats.text import parse_document, read_document
from opconform.conformance.judge.verdict import KINDS
from opconform.oracle import BUILT_IN_OPS, OPS, Op

_FILE = closed_object(version=VERSION, divergence=LIST)
_TEXTS = ("id", "reason", "gives", "baseline", "message", "versions", "link", "workaround")
_LISTS: dict[str, Schema] = {
    "backends": TEXT,
    "ops": TEXT,
    "kinds": {"enum": list(KINDS)},
    "causes": TEXT,
    "symptoms": TEXT,
    "may_be": {"enum": list(SPOILERS)},
    "also_wrong": TEXT,
}
_ENTRY = closed_object(
    ("id", "backends", "ops", "kinds", "reason", "case"),
    **dict.fromkeys(_TEXTS, TEXT),
    **{key: one_or_more(item) for key, item in _LISTS.items()},
    nature={"enum": list(NATURES)},
    intermittent={"type": "boolean"},
    when={},
    case={},
)


@cache
def shipped(backend: str) -> tuple[Divergence, ...]:
    paths = sorted(Path(__file__).parent.glob("*.toml"))
    files = (read_divergences(path, lambda each: backend in each["backends"], BUILT_IN_OPS) for path in paths)
    return tuple(entry for entries in files for entry in entries)


def read_divergences(
    path: Path, wanted: Callable[[Any], bool] = lambda each: True, ops: Mapping[str, Op] = OPS
) -> list[Divergence]:
    """Only the entries that are `wanted` are built, since their pinned cases take a while."""
    document = read_document(path)
    entries: list[Divergence] = []
    with at(path):
        for number, each in enumerate(validate(document, _FILE).get("divergence", []), 1):
            if not wanted(each):
                continue
            with at(f"divergence {number}"):
                entry = divergence_from(each, ops)
                if any(entry.id == other.id for other in entries):
                    raise UsageError(f"the id {entry.id!r} is taken")
                entries.append(entry)
    return entries


def check_ops(patterns: Sequence[str]) -> None:
    try:
        ops_matching(patterns)
    except UsageError as error:
        raise UsageError(f"{error} (an op of your own needs --spec, with the file that defines it)") from None


def divergence_from(document: Any, ops: Mapping[str, Op] = OPS) -> Divergence:
    source = validate(document, _ENTRY)
    check_ops(as_list(source["ops"]))
    with at("when"):
        when = parse_condition(source.get("when", {}))
    with at("case"):
        case = case_from(parse_document(source["case"]) if isinstance(source["case"], str) else source["case"], ops)
    given: dict[str, Any] = {key: as_list(source.get(key, [])) for key in _LISTS}
    given |= {key: " ".join(source.get(key, "").split()) for key in _TEXTS}
    given |= {key: source[key] for key in ("nature", "intermittent") if key in source}
    entry = Divergence(case=case, when=when, **given)
    for cause in entry.causes:
        if "=" in cause:
            try:
                parse_rule(cause)
            except ValueError as error:
                raise UsageError(str(error)) from None
        elif cause not in FAULT_MODELS:  # which a user's op adds to
            raise unknown("cause", cause, FAULT_MODELS)
    for symptom in entry.symptoms:
        if not is_symptom(symptom):
            raise UsageError(f"unknown symptom {symptom!r:.60}")
    if not re.fullmatch(r"(\d+:[\da-f]{1,1000})?", entry.baseline):
        raise UsageError(f"a baseline is as `accept` writes it, got {entry.baseline!r:.60}")
    try:
        SpecifierSet(entry.versions)
    except InvalidSpecifier:
        raise UsageError(f'versions must be like ">=2.1,<2.14", got {entry.versions!r:.60}') from None
    if not entry.concerns(case.op) or not holds(when, case):
        raise UsageError("its pinned case lies outside its own ops or condition")
    return entry
