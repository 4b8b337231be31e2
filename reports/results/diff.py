"""What changed between two results: what broke, what was fixed, and what is no longer covered."""

from collections import defaultdict
from collections.abc import Iterator
from math import sqrt
from typing import NamedTuple

from opconform.reports.results.events import Event
from opconform.reports.results.evidence import decided_dtypes
from opconform.reports.results.findings import Finding, WriteUp
from opconform.reports.results.records import Backend, Evidence, KnownDivergence, Results
from opconform.reports.text import listed, one_line

_DEVIATIONS = 5  # by which two counts of failures have to differ, for that to be no chance
_LEAST_EXPECTED = 5  # failures, which a fault would have had in the new run if it were still there
_CLASSES_WITH_OUT = {"layout: out", "layout: strided out"}


class Fault(NamedTuple):
    """A finding, or a known divergence within one op."""

    op: str
    names: frozenset[str]
    dtypes: frozenset[str]
    text: str
    failures: int
    kind: str
    unexplained: WriteUp | None  # its smallest case, where that is all that tells it from another fault
    excuse: KnownDivergence | None = None

    def may_be(self, other: "Fault") -> bool:
        return self.op == other.op and bool(self.names & other.names)


class Side:
    """One backend in one of the two results."""

    def __init__(self, results: Results, backend: Backend) -> None:
        self.results, self.backend = results, backend
        self.faults = [_fault_of(finding) for finding in results.findings if finding.backend == backend.name]
        self.faults += [fault for entry in results.known_of(backend.name) for fault in _faults_of(entry)]

    def judged_by_dtype(self, op: str) -> dict[str, int]:
        return {cell.dtype: cell.judged for cell in self.results.cells_of(self.backend.name, op)}

    def cases(self, fault: Fault) -> int:
        """Returns the number of judged cases of the fault's op and dtypes."""
        return sum(count for dtype, count in self.judged_by_dtype(fault.op).items() if dtype in fault.dtypes)

    def covered_dtypes(self) -> defaultdict[str, set[str]]:
        """Returns the dtypes of each op in which a case has failed, or would have if it were wrong."""
        covered = defaultdict(set, {op: set(decided_dtypes(about)) for op, about in self.backend.ops.items()})
        for cell in self.results.cells:
            if cell.backend == self.backend.name and cell.failed:
                covered[cell.op].add(cell.dtype)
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
    predecessors = [_predecessor(backend, old, new) for backend in new.backends]
    found.uncovered.extend(f"{each.name}: it did not run" for each in old.backends if each not in predecessors)
    for predecessor, backend in zip(predecessors, new.backends, strict=True):
        before, after = Side(old, predecessor) if predecessor else None, Side(new, backend)
        _note_new_faults(found, before, after)
        if before:
            _note_old_faults(found, before, after)
    return found


def _predecessor(backend: Backend, old: Results, new: Results) -> Backend | None:
    """Returns the old backend of the same name, or the one left over that has the same base, or the only one."""
    new_names = {each.name for each in new.backends}
    namesakes = [each for each in old.backends if each.name == backend.name]
    leftovers = [each for each in old.backends if each.name not in new_names and each.base == backend.base]
    if namesakes or len(leftovers) == 1:
        return (namesakes or leftovers)[0]
    return old.backends[0] if len(old.backends) == len(new.backends) == 1 else None


def _note_new_faults(found: Difference, before: Side | None, after: Side) -> None:
    for fault in (each for each in after.faults if each.dtypes):
        line = f"{after.backend.name}: {fault.op}: {fault.text}"
        if before is None or not any(map(fault.may_be, before.faults)):
            (found.newly_known if fault.excuse else found.broke).append(line)
        elif not fault.excuse:
            alike = [old for old in before.faults if fault.may_be(old) and not _is_another(old, before, fault, after)]
            if not alike:
                found.broke.append(line)
            elif not any(_is_the_same(old, before, fault, after) for old in alike):
                found.unclear.append(line)


def _note_old_faults(found: Difference, before: Side, after: Side) -> None:
    name, covered = after.backend.name, after.covered_dtypes()
    for fault in before.faults:
        if any(map(fault.may_be, after.faults)) or not fault.dtypes & covered[fault.op]:
            continue
        if why := _why_not_shown_fixed(fault, before, after):
            found.uncovered.append(f"{name}: {fault.op}: {fault.text}; it may still be there, since {why}")
        else:
            found.fixed.append(f"{name}: {fault.op}: {fault.text}")
    for op, dtypes in before.covered_dtypes().items():
        if lost := sorted(dtypes - covered[op]):
            found.uncovered.append(f"{name}: {op} in {listed(lost, 6)}" if covered[op] else f"{name}: {op}")


def _is_another(old: Fault, before: Side, new: Fault, after: Side) -> bool:
    """Returns whether the results show that a finding is not just the old fault, though they share a name."""
    if old.excuse and any(each.excuse and each.may_be(old) for each in after.faults):
        return not after.results.runs[0].strict  # the entry is still there, and has not excused this
    if old.unexplained and new.unexplained and old.unexplained.smallest == new.unexplained.smallest:
        gave, gives = _result_digest(old.unexplained), _result_digest(new.unexplained)
        if gave and gives and gave != gives:
            return True
    if not before.cases(new):
        return False
    if new.unexplained and not old.excuse and _have_same_cases(new.op, before, after):
        return new.failures > old.failures
    expected = (old.failures + 1) * after.cases(new) / before.cases(new)
    return new.failures > expected + _DEVIATIONS * sqrt(expected + expected**2 / (old.failures + 1))


def _result_digest(example: WriteUp) -> str | None:
    return example.narrowest.get("gives") if isinstance(example, Finding) and example.narrowest else None


def _is_the_same(old: Fault, before: Side, new: Fault, after: Side) -> bool:
    """Returns whether two faults are shown to be one: by a cause, the same code, or the same case and region."""
    was, now = old.unexplained, new.unexplained
    if not (was and now):
        return True
    if (before.backend.code, before.backend.versions) == (after.backend.code, after.backend.versions):
        return True
    other_region = isinstance(was, Finding) and isinstance(now, Finding) and was.when != now.when
    if other_region and not _have_same_cases(new.op, before, after):
        return False
    return (was.call, was.elements) == (now.call, now.elements)


def _have_same_cases(op: str, before: Side, after: Side) -> bool:
    def cases_of(side: Side) -> object:
        runs = sorted((run.seed, run.generator or 0, run.shard) for run in side.results.runs)
        return runs, side.backend.ops[op].domain, side.judged_by_dtype(op)

    return cases_of(before) == cases_of(after)


def _why_not_shown_fixed(fault: Fault, before: Side, after: Side) -> str:
    """Returns how the new run may have left out the cases of a fault that it does not show."""
    old, new = before.backend.ops[fault.op], after.backend.ops[fault.op]
    if not after.results.complete:
        return "the new results are incomplete"
    if narrowed := [line for line in new.domain if line not in old.domain]:
        return f"the domain now has {listed(narrowed)}"
    declined = sum(old.unsupported.values()) / max(before.cases(fault), 1)
    declines = sum(new.unsupported.values()) / max(after.cases(fault), 1)
    if declines > declined and (set(new.unsupported) - set(old.unsupported) or declines > 1.2 * declined):
        return "more cases are declined"
    if any(fault.op in each.ops and each not in before.backend.precision for each in after.backend.precision):
        return "a narrower precision is declared"
    if lost := _results_lost(fault, old.evidence, new.evidence):
        return f"{listed(lost)} is no longer returned"
    if _CLASSES_WITH_OUT.issubset(new.missed) and not _CLASSES_WITH_OUT.issubset(old.missed):
        return "`out` is no longer tried"
    new_faults = (each for each in after.faults if not any(map(each.may_be, before.faults)))
    if any(each.op == fault.op and each.dtypes & fault.dtypes for each in new_faults):
        return "a new fault of the op may hide it"
    if lost := sorted(set(old.routes) - {name for name, route in new.routes.items() if route.judged}):
        return f"the route {lost[0]!r} is no longer tried"
    if fault.excuse and any(entry.id == fault.excuse.id and entry.stale for entry in after.results.known):
        return ""
    is_rare = fault.failures * after.cases(fault) / max(before.cases(fault), 1) < _LEAST_EXPECTED
    if is_rare and not new.events.get(Event.REPLAYED) and not _have_same_cases(fault.op, before, after):
        return "it is rare, and the new run had other cases"
    return ""


def _results_lost(fault: Fault, old: Evidence, new: Evidence) -> list[str]:
    """Returns the results that the new run has no evidence for, and that the fault may have been in."""
    blind = [name for name, dtypes in new.decided.items() if not dtypes]
    left_out = set(new.undeclared) - set(old.undeclared)
    return [name for name in blind if old.decided.get(name) or name in left_out or fault.kind == "index"]


def _fault_of(finding: Finding) -> Fault:
    names = frozenset([finding.cause_id, *finding.alternatives] if finding.confirmations else [finding.signature])
    where = f" ({', '.join(finding.where)})" if finding.where else ""
    text = f"{finding.cause}{where}; {finding.call}"
    unexplained = finding if not finding.confirmations and finding.signature == "result" else None
    return Fault(finding.op, names, frozenset(finding.dtypes), text, finding.count, finding.kind, unexplained)


def _faults_of(entry: KnownDivergence) -> Iterator[Fault]:
    names, unexplained = frozenset([f"known {entry.id}", *entry.causes]), None
    if entry.example and not entry.causes:
        names |= {entry.example.signature}
        unexplained = entry.example if entry.example.signature == "result" else None
    text, kind = f"{entry.reason} {entry.link}".strip(), entry.example.kind if entry.example else ""
    counts = defaultdict[str, dict[str, int]](dict)
    for key, count in entry.cells.items():
        op, _, dtype = key.partition(" ")
        counts[op][dtype] = count
    # A pinned case that still fails keeps the fault alive, even in ops where this run did not meet it.
    for op in entry.ops if entry.example else list(counts):
        yield Fault(op, names, frozenset(counts[op]), text, sum(counts[op].values()), kind, unexplained, entry)
