"""Reading a results document: totals, and the state of a cell of the matrix."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

Results = dict[str, Any]
STATUSES = ("crashes", "differs", "known", "conforms", "unsupported")  # the worst first
JUDGED = STATUSES[:-1]
SYMBOLS = {
    "crashes": "‼",
    "differs": "✗",
    "known": "≈",
    "conforms": "✓",
    "inconclusive": "?",
    "unsupported": "∅",
    "not run": "·",
}
WORDS = {status: status for status in SYMBOLS} | {"known": "known divergence"}
# For each: the events that speak for it and against it, and what to say without and with any against.
_TRAITS = {
    "determinism": (
        "repeat same",
        "repeat differs",
        "the same bits in all {:,} repeats",
        "other bits in {:,} of {:,} repeats",
    ),
    "memory format": (
        "format kept",
        "format lost",
        "channels-last kept in all {:,} cases",
        "channels-last lost in {:,} of {:,} cases",
    ),
}


def judged(counts: Mapping[str, Any]) -> int:
    return sum(counts.get(status, 0) for status in JUDGED)


def total(cells: Iterable[Mapping[str, Any]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for cell in cells:
        counts.update({status: cell.get(status, 0) for status in STATUSES})
    return counts


def by_op(results: Results) -> defaultdict[tuple[str, str], Counter[str]]:
    """Counts for each backend and op."""
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for cell in results["cells"]:
        counts[cell["backend"], cell["op"]].update(total([cell]))
    return counts


def status_of(counts: Mapping[str, int], backend: Mapping[str, Any], op: str) -> str:
    lacks = op in backend["lacks"] or (op in backend["ops"] and not backend["ops"][op]["dtypes"])
    return next((status for status in STATUSES if counts.get(status)), "unsupported" if lacks else "not run")


def over_ops(backend: Mapping[str, Any], key: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for op in backend["ops"].values():
        counts.update(op[key])
    return counts


def traits(backend: Mapping[str, Any]) -> dict[str, str]:
    """Determinism and memory format, as the run's repeated and channels-last cases showed them."""
    found, events = {}, over_ops(backend, "events")
    for topic, (good, bad, fine, fault) in _TRAITS.items():
        culprits = [name for name, op in backend["ops"].items() if op["events"].get(bad)]
        if culprits:
            found[topic] = f"{fault.format(events[bad], events[good] + events[bad])}: {listed(culprits)}"
        elif events[good]:
            found[topic] = fine.format(events[good])
    return found


def listed(names: Iterable[str], most: int = 3, separator: str = ", ") -> str:
    items = list(names)
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
