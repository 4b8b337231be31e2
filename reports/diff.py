"""What changed between two results: what broke, what was fixed, and what is no longer covered."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import sqrt
from typing import Any, NamedTuple

from opconform.reports.evidence import decided_dtypes
from opconform.reports.model import Results, judged, listed
from opconform.reports.text import one_line

_DEVIATIONS = 5  # by which two counts of failures have to differ, for that to be no chance
_LEAST_EXPECTED = 5  # failures, which a fault would have had in the new run if it were still there
_WITH_OUT = {"layout: out", "layout: strided out"}  # classes of cases


class Fault(NamedTuple):
    """A finding, or a known divergence within one op."""

    op: str
    names: frozenset[str]  # two faults of one op may be the same if they share a name
    dtypes: frozenset[str]
    text: str
    excused: bool
    failures: int
    kind: str
    unnamed: Mapping[str, Any] | None  # its smallest case, where that is all that tells it from another fault


class Side(NamedTuple):
    """One backend in one of the two results."""

    results: Results
    backend: Mapping[str, Any]

    def cases(self, fault: Fault) -> int:
        """Returns the number of judged cases of the fault's op and dtypes."""
        own = (
            cell for cell in self.results["cells"] if (cell["backend"], cell["op"]) == (self.backend["name"], fault.op)
        )
        return sum(judged(cell) for cell in own if cell["dtype"] in fault.dtypes)

    def covered(self) -> defaultdict[str, set[str]]:
        """Returns the dtypes of each op in which a case has failed, or would have if it were wrong."""
        covered = defaultdict(set, {op: set(decided_dtypes(about)) for op, about in self.backend["ops"].items()})
        for cell in self.results["cells"]:
            if cell["backend"] == self.backend["name"] and (cell.get("differs") or cell.get("crashes")):
                covered[cell["op"]].add(cell["dtype"])
        return covered


class Difference(NamedTuple):
    broke: list[str]
    fixed: list[str]
    uncovered: list[str]
    newly_known: list[str]
    unclear: list[str]

    def __str__(self) -> str:
        titles = ("Broke", "Fixed", "No longer covered", "New known divergences", "Failing, perhaps in a new way")
        parts = [
            "\n".join([f"{title} ({len(lines)})", *(f"  {one_line(line)}" for line in lines)])
            for title, lines in zip(titles, self, strict=True)
            if lines
        ]
        return "\n\n".join(parts) or "Nothing broke, was fixed or lost its coverage."


def diff(old: Results, new: Results) -> Difference:
    found = Difference([], [], [], [], [])
    partners, earlier = dict(_paired(old, new)), {backend["name"]: backend for backend in old["backends"]}
    found.uncovered.extend(f"{name}: it did not run" for name in earlier if name not in partners.values())
    for backend in new["backends"]:
        partner = earlier.get(partners.get(backend["name"], ""), {"name": "", "ops": {}})
        before, after = Side(old, partner), Side(new, backend)
        _note_new_faults(found, before, after)
        _note_old_faults(found, before, after)
    return found


def _note_new_faults(found: Difference, before: Side, after: Side) -> None:
    old_faults = list(_faults(before))
    for fault in (each for each in _faults(after) if each.dtypes):
        line = f"{after.backend['name']}: {fault.op}: {fault.text}"
        alike = [each for each in old_faults if _may_be_same(fault, each)]
        if fault.excused:
            found.newly_known.extend([] if alike else [line])
            continue
        alike = [each for each in alike if not _is_another_fault(each, before, fault, after)]
        if not alike:
            found.broke.append(line)
        elif not any(_is_same_fault(each, before, fault, after) for each in alike):
            found.unclear.append(line)


def _note_old_faults(found: Difference, before: Side, after: Side) -> None:
    name, covered, new_faults = after.backend["name"], after.covered(), list(_faults(after))
    for fault in _faults(before):
        if any(_may_be_same(fault, other) for other in new_faults) or not fault.dtypes & covered[fault.op]:
            continue
        if why := _why_not_shown_fixed(fault, before, after):
            found.uncovered.append(f"{name}: {fault.op}: {fault.text}; it may still be there, since {why}")
        else:
            found.fixed.append(f"{name}: {fault.op}: {fault.text}")
    for op, dtypes in before.covered().items():
        if lost := sorted(dtypes - covered[op]):
            found.uncovered.append(f"{name}: {op} in {listed(lost, 6)}" if covered[op] else f"{name}: {op}")


def _may_be_same(a: Fault, b: Fault) -> bool:
    return a.op == b.op and bool(a.names & b.names)


def _is_another_fault(old: Fault, before: Side, new: Fault, after: Side) -> bool:
    """Whether the results show that a finding is not just the old fault, though they share a name."""
    if old.excused and any(each.excused and each.names & old.names for each in _faults(after) if each.op == old.op):
        return not after.results["runs"][0]["strict"]  # the entry is still there, and has not excused this
    if old.unnamed and new.unnamed and old.unnamed["smallest"] == new.unnamed["smallest"]:
        gave, gives = (each.unnamed.get("narrowest", {}).get("gives") for each in (old, new) if each.unnamed)
        if gave and gives and gave != gives:
            return True
    if not before.cases(new):
        return False
    if new.unnamed and not old.excused and _have_same_cases(new.op, before, after):
        return new.failures > old.failures
    expected = (old.failures + 1) * after.cases(new) / before.cases(new)
    return new.failures > expected + _DEVIATIONS * sqrt(expected + expected**2 / (old.failures + 1))


def _is_same_fault(old: Fault, before: Side, new: Fault, after: Side) -> bool:
    """A cause tells a fault. Without one, that takes the same code, or the same smallest case and region."""
    if not (old.unnamed and new.unnamed):
        return True
    same_code = all(before.backend.get(key) == after.backend.get(key) for key in ("code", "versions"))
    same_region = old.excused or old.unnamed["when"] == new.unnamed["when"] or _have_same_cases(new.op, before, after)
    return same_code or (same_region and all(old.unnamed[key] == new.unnamed[key] for key in ("call", "elements")))


def _have_same_cases(op: str, before: Side, after: Side) -> bool:
    def cases_of(side: Side) -> object:
        runs = sorted((run["seed"], run.get("generator", 0), run["shard"]) for run in side.results["runs"])
        cells = [cell for cell in side.results["cells"] if (cell["backend"], cell["op"]) == (side.backend["name"], op)]
        return runs, side.backend["ops"][op]["domain"], {cell["dtype"]: judged(cell) for cell in cells}

    return cases_of(before) == cases_of(after)


def _why_not_shown_fixed(fault: Fault, before: Side, after: Side) -> str:
    """Returns how the new run may have left out the cases of a fault that it does not show."""
    old, new = (side.backend["ops"][fault.op] for side in (before, after))
    if not after.results["complete"]:
        return "the new results are incomplete"
    if narrowed := [line for line in new["domain"] if line not in old["domain"]]:
        return f"the domain now has {listed(narrowed)}"
    declined, declines = (
        sum(about["unsupported"].values()) / max(side.cases(fault), 1) for about, side in ((old, before), (new, after))
    )
    if declines > declined and (set(new["unsupported"]) - set(old["unsupported"]) or declines > 1.2 * declined):
        return "more cases are declined"
    precisions = [
        [each for each in side.backend.get("precision", ()) if fault.op in each["ops"]] for side in (before, after)
    ]
    if any(each not in precisions[0] for each in precisions[1]):
        return "a narrower precision is declared"
    if lost := _results_lost(fault, old["evidence"], new["evidence"]):
        return f"{listed(lost)} is no longer returned"
    if _WITH_OUT.issubset(new["missed"]) and not _WITH_OUT.issubset(old["missed"]):
        return "`out` is no longer tried"
    earlier = list(_faults(before))
    new_faults = (each for each in _faults(after) if not any(_may_be_same(each, other) for other in earlier))
    if any(each.op == fault.op and each.dtypes & fault.dtypes for each in new_faults):
        return "a new fault of the op may hide it"
    if lost := sorted(
        set(old.get("routes", ())) - {name for name, each in new.get("routes", {}).items() if each["judged"]}
    ):
        return f"the route {lost[0]!r} is no longer tried"
    if any(fault.names & {f"known {each['id']}"} and each["stale"] for each in after.results["known"]):
        return ""
    expected = fault.failures * after.cases(fault) / max(before.cases(fault), 1)
    replayed = new["events"].get("replayed")
    if expected < _LEAST_EXPECTED and not replayed and not _have_same_cases(fault.op, before, after):
        return "it is rare, and the new run had other cases"
    return ""


def _results_lost(fault: Fault, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """Returns the results that the new run has no evidence for, and that the fault may have been in."""
    blind = [name for name, dtypes in new["decided"].items() if not dtypes]
    left_out = set(new["undeclared"]) - set(old["undeclared"])
    return [name for name in blind if old["decided"].get(name) or name in left_out or fault.kind == "index"]


def _paired(old: Results, new: Results) -> Iterator[tuple[str, str]]:
    """Each new backend's old name: the same, or that of the one leftover with its base, or of the only backend."""
    old_names, new_names = ({backend["name"] for backend in each["backends"]} for each in (old, new))
    for backend in new["backends"]:
        leftovers = [
            each["name"]
            for each in old["backends"]
            if each["name"] not in new_names and each["base"] == backend["base"]
        ]
        if backend["name"] in old_names:
            yield backend["name"], backend["name"]
        elif len(leftovers) == 1 or len(old_names) == len(new_names) == 1:
            yield backend["name"], leftovers[0] if leftovers else next(iter(old_names))


def _faults(side: Side) -> Iterator[Fault]:
    backend = side.backend["name"]
    for finding in (each for each in side.results["findings"] if each["backend"] == backend):
        ruled = finding["confirmations"] > 0
        names = [finding["cause_id"], *finding["alternatives"]] if ruled else [finding["signature"]]
        where = f" ({', '.join(finding['where'])})" if finding["where"] else ""
        text = f"{finding['cause']}{where}; {finding['call']}"
        unnamed = finding if not ruled and finding["signature"] == "result" else None
        yield Fault(
            finding["op"],
            frozenset(names),
            frozenset(finding["dtypes"]),
            text,
            False,
            finding["count"],
            finding["kind"],
            unnamed,
        )
    for entry in (each for each in side.results["known"] if each["backend"] == backend):
        names, example = [f"known {entry['id']}", *entry["causes"]], None if entry["causes"] else entry["example"]
        names += [example["signature"]] if example else []
        unnamed = example if example and example["signature"] == "result" else None
        kind = entry["example"]["kind"] if entry["example"] else ""
        for op in entry["ops"] if entry["example"] else {key.partition(" ")[0] for key in entry["cells"]}:
            # A pinned case that still fails keeps the fault alive, even in ops where this run did not meet it.
            counts = {key.partition(" ")[2]: n for key, n in entry["cells"].items() if key.startswith(f"{op} ")}
            text = f"{entry['reason']} {entry['link']}".strip()
            yield Fault(op, frozenset(names), frozenset(counts), text, True, sum(counts.values()), kind, unnamed)
