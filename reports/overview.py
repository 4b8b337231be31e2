"""The matrix and the remarks under it, which the terminal and Markdown share."""

from collections import Counter
from collections.abc import Iterator

from opconform.reports.results.events import Event
from opconform.reports.results.evidence import evidence_gaps, lack_of_evidence
from opconform.reports.results.records import Backend, KnownDivergence, Results, Tally, total
from opconform.reports.results.verdict import ops_without_evidence, unchecked_requests
from opconform.reports.text import listed, plural

LEGEND = "✓ conforms  ≈ known divergence  ✗ differs  ‼ crashes  ? inconclusive  ∅ unsupported  · not run"
_MOST_UNCHECKED, _MOST_KNOWN = 12, 4


def matrix(results: Results) -> list[list[str]]:
    """Returns a row for each op that some backend has."""
    tallies, backends = results.tallies(), results.backends
    ops = [op for op in results.ops if any(op in backend.ops for backend in backends)]
    shown = {(entry.backend, op) for entry in results.known if not entry.stale for op in entry.ops_with_examples}
    return [[op, *(_cell(tallies[x.name, op], x, op, (x.name, op) in shown) for x in backends)] for op in ops]


def _cell(tally: Tally, backend: Backend, op: str, has_example: bool) -> str:
    if tally.failed:
        return f"{'‼' if tally.crashes else '✗'} {tally.failed:,} of {tally.judged:,}"
    if tally.known:
        return f"≈ {tally.known:,} of {tally.judged:,}"
    if tally.conforms and lack_of_evidence(backend.ops[op], tally):
        return f"? {tally.judged:,}"
    if tally.conforms:  # A recorded call may differ, though none of the run's did.
        return f"≈ 0 of {tally.judged:,}" if has_example else f"✓ {tally.judged:,}"
    return "∅" if tally.unsupported else "·"  # What a backend's file leaves out, its engine may still have.


def summaries(results: Results) -> Iterator[str]:
    """Yields a line for each backend, and for what the reader has to act on."""
    tallies = results.tallies()
    for backend in results.backends:
        judged_ops = [tallies[backend.name, op] for op in backend.ops if tallies[backend.name, op].judged]
        tally = total(judged_ops)
        notable = {"failed": tally.failed, "known divergences": tally.known}
        notable |= {"unsupported": backend.unsupported().total(), "skipped": backend.skipped().total()}
        counts = "".join(f", {count:,} {what}" for what, count in notable.items() if count)
        name = f"{backend.name} ({backend.main_version})" if backend.versions else backend.name
        yield f"{name}: {plural(tally.judged, 'case')} of {plural(len(judged_ops), 'op')}{counts}"
        yield from (f"  {line}" for line in _note_and_readings(backend))
        known = list(results.known_of(backend.name))
        if len(met := [entry for entry in known if entry.count]) <= _MOST_KNOWN:
            yield from (f"  {_known_line(entry)}" for entry in met)
        yield from (f"  {_stale_line(entry)}" for entry in known if entry.stale)
    yield from (f"{name} did not run: {why}" for name, why in results.not_run.items())


def remarks(results: Results, *, with_known: bool = True) -> Iterator[str]:
    """Yields what did not run, what was left out, and what was excused."""
    yield from (f"{name} did not run: {why}" for name, why in results.not_run.items())
    for backend in results.backends:
        yield f"{backend.name} ({', '.join([*map(' '.join, backend.versions.items()), backend.hardware])})"
        yield from (f"  {line}" for line in _backend_remarks(backend))
        for entry in results.known_of(backend.name):
            if entry.stale:
                yield f"  {_stale_line(entry)}"
            elif entry.count and with_known:
                yield f"  {_known_line(entry)}"


def warnings(results: Results) -> Iterator[str]:
    """Yields what a reader might take to have been checked, and was not."""
    for backend in results.backends:
        yield from (f"{backend.name}: {warning}" for warning in backend.warnings)
        for op, about in backend.ops.items():
            for name, route in about.routes.items():
                if results.complete and not route.judged:
                    what = f"the route {name!r} of {op}" if name else op
                    yield f"{backend.name}: {what} was unsupported on every case: {route.reason}"
    yield from (f"--max-time left no time for {what}" for run in results.runs for what in run.cut)
    if not results.complete:
        return
    yield from evidence_gaps(results)
    missing = [*unchecked_requests(results), *ops_without_evidence(results)]
    yield from (f"not checked: {each}" for each in missing[:_MOST_UNCHECKED])
    if len(missing) > _MOST_UNCHECKED:
        yield f"not checked: {len(missing) - _MOST_UNCHECKED:,} more"


def conventions(backend: Backend) -> dict[str, str]:
    """Returns the measured conventions, with what the run's repeated and channels-last cases showed."""
    events, traits = backend.events(), {}
    if events[Event.REPEAT_SAME]:
        traits["determinism"] = f"the same bits in all {events[Event.REPEAT_SAME]:,} repeats"
    if events[Event.FORMAT_KEPT]:
        traits["memory format"] = f"channels-last kept in all {events[Event.FORMAT_KEPT]:,} cases"
    return backend.conventions | dict(sorted((traits | _broken_traits(backend)).items()))


def _broken_traits(backend: Backend) -> dict[str, str]:
    events, found = backend.events(), {}
    for topic, kept, broken, text in (
        ("determinism", Event.REPEAT_SAME, Event.REPEAT_DIFFERS, "other bits in {:,} of {:,} repeats"),
        ("memory format", Event.FORMAT_KEPT, Event.FORMAT_LOST, "channels-last lost in {:,} of {:,} cases"),
    ):
        if ops := [name for name, op in backend.ops.items() if op.events.get(broken)]:
            found[topic] = f"{text.format(events[broken], events[kept] + events[broken])}: {listed(ops)}"
    return found


def _known_line(entry: KnownDivergence) -> str:
    such_as = f", such as {entry.example_call}" if entry.example_call else ""
    return f"known divergence {entry.id}: {plural(entry.count, 'case')}{such_as}"


def _stale_line(entry: KnownDivergence) -> str:
    return f"STALE known divergence {entry.id}: its pinned case {entry.stale}"


def _note_and_readings(backend: Backend) -> Iterator[str]:
    """Yields the backend's note, and the reading that it takes wherever a specification allows several."""
    if backend.note:
        yield backend.note
    for topic, reading in backend.conventions.items():
        if topic in backend.readings:
            yield f"legal reading of {topic}: {reading}"


def _backend_remarks(backend: Backend) -> Iterator[str]:
    ops = backend.ops.values()
    yield from _note_and_readings(backend)
    if shapes := backend.shapes:
        yield f"per-shape plan: at most {plural(shapes, 'distinct shape')} an op, each with many kinds of values"
    if classes := sum(op.classes for op in ops):
        missed = Counter(name for op in ops for name in op.missed)
        gaps = listed(f"{name} ({plural(count, 'op')})" for name, count in missed.most_common())
        met = f"coverage: {classes - missed.total():,} of {classes:,} classes met"
        yield f"{met}; not met: {gaps}" if gaps else met
    if swept := sum(bool(op.sweep) for op in ops):
        yield f"swept: all cases up to a size, for {plural(swept, 'op')}"
    if domain := dict.fromkeys(line for op in ops for line in op.domain):
        yield f"declared domain: {listed(domain, 6)}"
    for precision in backend.precision:
        parts = ", ".join(f"{part} = {value}" for part, value in precision.declares.items())
        yield f"declared precision: {parts}; for {', '.join(precision.dtypes)} in {listed(precision.ops)}"
    for label, counts, most in (
        ("left out by", backend.left_out(), 6),
        ("unsupported:", backend.unsupported(), 2),
        ("skipped:", backend.skipped(), 6),
    ):
        if reasons := [f"{reason} ({count:,})" for reason, count in counts.most_common()]:
            yield f"{label} {listed(reasons, most)}"
    yield from (f"{topic}: {text}" for topic, text in _broken_traits(backend).items())
    if undecided := backend.events()[Event.UNDECIDED]:
        yield f"undecided: {plural(undecided, 'element')}, where legal kernels differ by more than rounding"
