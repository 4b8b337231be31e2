"""What changed between two results: what broke, what was fixed, and what is no longer covered."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from opconform.reports.model import Results, judged, listed
from opconform.reports.text import one_line


class Fault(NamedTuple):
    """A finding, or a known divergence within one op."""

    op: str
    names: frozenset[str]  # two faults of one op are the same if they share a name
    dtypes: frozenset[str]
    text: str
    excused: bool


class Difference(NamedTuple):
    broke: list[str]
    fixed: list[str]
    uncovered: list[str]
    newly_known: list[str]

    def __str__(self) -> str:
        titles = ("Broke", "Fixed", "No longer covered", "New known divergences")
        parts = [
            "\n".join([f"{title} ({len(lines)})", *(f"  {one_line(line)}" for line in lines)])
            for title, lines in zip(titles, self, strict=True)
            if lines
        ]
        return "\n\n".join(parts) or "Nothing broke, was fixed or lost its coverage."


def diff(old: Results, new: Results) -> Difference:
    found = Difference([], [], [], [])
    partners = dict(_paired(old, new))
    for backend in old["backends"]:
        if backend["name"] not in partners.values():
            found.uncovered.append(f"{backend['name']}: it did not run")
    for backend in new["backends"]:
        name, earlier = backend["name"], partners.get(backend["name"], "")
        before, after = list(_faults(old, earlier)), list(_faults(new, name))
        was_covered, covered = _covered(old, earlier), _covered(new, name)
        for fault in after:
            if fault.dtypes and not any(_same(fault, other) for other in before):
                (found.newly_known if fault.excused else found.broke).append(f"{name}: {fault.op}: {fault.text}")
        for fault in before:
            if not any(_same(fault, other) for other in after) and fault.dtypes & covered[fault.op] and new["complete"]:
                found.fixed.append(f"{name}: {fault.op}: {fault.text}")
        for op, dtypes in was_covered.items():
            if lost := sorted(dtypes - covered[op]):
                found.uncovered.append(f"{name}: {op} in {listed(lost, 6)}" if covered[op] else f"{name}: {op}")
    return found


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


def _covered(results: Results, backend: str) -> defaultdict[str, set[str]]:
    covered = defaultdict(set)
    for cell in results["cells"]:
        if cell["backend"] == backend and judged(cell):
            covered[cell["op"]].add(cell["dtype"])
    return covered


def _faults(results: Results, backend: str) -> Iterator[Fault]:
    for finding in (each for each in results["findings"] if each["backend"] == backend):
        ruled = finding["confirmations"] > 0
        names = [finding["cause_id"], *finding["alternatives"]] if ruled else [finding["signature"]]
        where = f" ({', '.join(finding['where'])})" if finding["where"] else ""
        yield Fault(
            finding["op"],
            frozenset(names),
            frozenset(finding["dtypes"]),
            f"{finding['cause']}{where}; {finding['call']}",
            False,
        )
    for entry in (each for each in results["known"] if each["backend"] == backend):
        names = [f"known {entry['id']}", *entry["causes"]]
        names += [entry["example"]["signature"]] if entry["example"] and not entry["causes"] else []
        for op in entry["ops"] if entry["example"] else {key.partition(" ")[0] for key in entry["cells"]}:
            # A pinned case that still fails keeps the fault alive, even in ops where this run did not meet it.
            dtypes = frozenset(key.partition(" ")[2] for key in entry["cells"] if key.startswith(f"{op} "))
            yield Fault(op, frozenset(names), dtypes, f"{entry['reason']} {entry['link']}".strip(), True)


def _same(a: Fault, b: Fault) -> bool:
    return a.op == b.op and bool(a.names & b.names)
