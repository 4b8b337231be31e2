"""The matrix and the remarks under it, which the terminal and Markdown share."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from opconform.reports.evidence import gaps, lack_of_evidence
from opconform.reports.model import (
    SYMBOLS,
    WORDS,
    Results,
    by_op,
    judged,
    listed,
    over_ops,
    plural,
    status_of,
    traits,
)
from opconform.reports.verdict import doubts, unchecked

_MOST_UNCHECKED = 12
LEGEND = "  ".join(
    f"{SYMBOLS[status]} {WORDS[status]}"
    for status in ("conforms", "known", "differs", "crashes", "inconclusive", "unsupported", "not run")
)


def matrix(results: Results) -> list[list[str]]:
    """A row for each op that some backend has."""
    counts, backends = by_op(results), results["backends"]
    ops = [op for op in results["ops"] if any(op in backend["ops"] for backend in backends)]
    return [[op, *(_cell(counts[backend["name"], op], backend, op) for backend in backends)] for op in ops]


def _cell(counts: Counter[str], backend: Mapping[str, Any], op: str) -> str:
    status, cases = status_of(counts, backend, op), judged(counts)
    if status == "conforms" and lack_of_evidence(backend["ops"][op], counts):
        status = "inconclusive"
    notable = counts["known"] if status == "known" else counts["differs"] + counts["crashes"]
    return SYMBOLS[status] + (f" {notable:,} of {cases:,}" if notable else f" {cases:,}" if cases else "")


def summaries(results: Results) -> Iterator[str]:
    """A line for each backend, and for what the reader has to act on."""
    counts = by_op(results)
    for backend in results["backends"]:
        name = backend["name"]
        own = [each for op in backend["ops"] if judged(each := counts[name, op])]
        total = sum(own, Counter[str]())
        version = " ".join(next(iter(backend["versions"].items()), ()))
        notable = {"failed": total["differs"] + total["crashes"], "known divergences": total["known"]}
        notable |= {"unsupported": over_ops(backend, "unsupported").total()}
        notable |= {"skipped": over_ops(backend, "skipped").total()}
        said = [f"{plural(judged(total), 'case')} of {plural(len(own), 'op')}"]
        said += [f"{count:,} {what}" for what, count in notable.items() if count]
        yield f"{name}{f' ({version})' * bool(version)}: {', '.join(said)}"
        yield from [f"  {backend['note']}"] * bool(backend["note"])
        yield from (f"  {line}" for line in _readings(backend))
        yield from (f"  {_stale(each)}" for each in results["known"] if each["backend"] == name and each["stale"])
    yield from (f"{name} did not run: {why}" for name, why in results["not_run"].items())


def _readings(backend: Mapping[str, Any]) -> Iterator[str]:
    """Yields the reading that a backend takes, wherever a specification allows several."""
    for topic, reading in backend["conventions"].items():
        if topic in backend.get("readings", ()):
            yield f"legal reading of {topic}: {reading}"


def _stale(entry: Mapping[str, Any]) -> str:
    return f"STALE known divergence {entry['id']}: its pinned case {entry['stale']}"


def remarks(results: Results) -> Iterator[str]:
    """What did not run, what was left out, and what was excused."""
    yield from (f"{name} did not run: {why}" for name, why in results["not_run"].items())
    for backend in results["backends"]:
        yield f"{backend['name']} ({versions_of(backend)})"
        yield from (
            f"  {line}"
            for line in _about(backend, [each for each in results["known"] if each["backend"] == backend["name"]])
        )


def warnings(results: Results) -> Iterator[str]:
    """What a reader might take to have been checked, and was not."""
    for backend in results["backends"]:
        name = backend["name"]
        yield from (f"{name}: {warning}" for warning in backend.get("warnings", ()))
        for op, about in backend["ops"].items() if results["complete"] else ():
            for route, tried in about.get("routes", {}).items():
                if not tried["judged"]:
                    what = f"the route {route!r} of {op}" if route else op
                    yield f"{name}: {what} was unsupported on every case: {tried['reason']}"
    yield from (f"--max-time left no time for {what}" for run in results["runs"] for what in run.get("cut", ()))
    if not results["complete"]:
        return
    yield from gaps(results)
    missing = [*unchecked(results), *doubts(results)]
    yield from (f"not checked: {each}" for each in missing[:_MOST_UNCHECKED])
    if len(missing) > _MOST_UNCHECKED:
        yield f"not checked: {len(missing) - _MOST_UNCHECKED:,} more"


def precision_line(declared: Mapping[str, Any]) -> str:
    said = ", ".join(f"{part} = {value}" for part, value in declared["declares"].items())
    return f"{said}; for {', '.join(declared['dtypes'])} in {listed(declared['ops'], 3)}"


def versions_of(backend: Mapping[str, Any]) -> str:
    return ", ".join([*(f"{name} {version}" for name, version in backend["versions"].items()), backend["hardware"]])


def _about(backend: Mapping[str, Any], known: list[Mapping[str, Any]]) -> Iterator[str]:
    ops = backend["ops"].values()
    if backend["note"]:
        yield backend["note"]
    yield from _readings(backend)
    if shapes := backend.get("shapes"):
        yield f"per-shape plan: at most {plural(shapes, 'distinct shape')} an op, each with many kinds of values"
    if classes := sum(op["classes"] for op in ops):
        missed = Counter(name for op in ops for name in op["missed"])
        gaps = listed(f"{name} ({plural(count, 'op')})" for name, count in missed.most_common())
        met = f"coverage: {classes - missed.total():,} of {classes:,} classes met"
        yield f"{met}; not met: {gaps}" if gaps else met
    if swept := sum(bool(op["sweep"]) for op in ops):
        yield f"swept: all cases up to a size, for {plural(swept, 'op')}"
    if domain := dict.fromkeys(line for op in ops for line in op["domain"]):
        yield f"declared domain: {listed(domain, 6)}"
    for each in backend.get("precision", ()):
        yield f"declared precision: {precision_line(each)}"
    for key, label in (("left_out", "left out by"), ("unsupported", "unsupported:"), ("skipped", "skipped:")):
        if counts := over_ops(backend, key):
            reasons = [f"{reason} ({count:,})" for reason, count in counts.most_common()]
            yield f"{label} {listed(reasons, 2 if key == 'unsupported' else 6)}"
    yield from (f"{topic}: {text}" for topic, text in traits(backend).items() if " in all " not in text)
    if undecided := over_ops(backend, "events")["undecided"]:
        yield f"undecided: {plural(undecided, 'element')}, where legal kernels differ by more than rounding"
    for entry in known:
        if entry["stale"]:
            yield _stale(entry)
        elif entry["count"]:
            yield f"known divergence {entry['id']}: {plural(entry['count'], 'case')}"
