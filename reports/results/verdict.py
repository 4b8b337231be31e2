"""The verdict on a run."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from opconform.reports.results.events import Event
from opconform.reports.results.evidence import lack_of_evidence, undeclared_results
from opconform.reports.results.records import Results, Summary, summed, total
from opconform.reports.text import listed, plural
from opconform.reports.verdict import INTERRUPTED, OUT_OF_TIME, STATUS, Exit, State, conclude

_ENOUGH_TO_TELL = 20  # cases of a partial run, all unsupported, after which the rest are not expected to differ


class RunVerdict(NamedTuple):
    state: State
    status: Exit
    line: str


def with_summary(results: Results) -> Results:
    """Returns the results with their summary, completeness and verdict worked out from the rest."""
    tally, events = total(results.cells), summed(backend.events() for backend in results.backends)
    summary = Summary(
        **tally.by_status(),
        cases=tally.judged,
        skipped=results.skipped().total(),
        undecided=events[Event.UNDECIDED],
        replayed=events[Event.REPLAYED],
        findings=len(results.findings),
        stale=sum(bool(entry.stale) for entry in results.known),
    )
    gaps = [run.stopped for run in results.runs if run.stopped] + (results.missing_shards or [])
    results = replace(results, complete=not gaps, incomplete=list(dict.fromkeys(gaps)), summary=summary)
    return replace(results, verdict=run_verdict(results)._asdict())


def run_verdict(results: Results) -> RunVerdict:
    """Returns the verdict. A run has passed only if it checked all that it was asked to, and found it right."""
    summary = results.summary
    cases, failed = plural(summary.cases, "case"), summary.crashes + summary.differs
    if not results.complete:
        status = Exit.INTERRUPTED if INTERRUPTED in results.incomplete else Exit.USAGE
        line = f"INCOMPLETE ({'; '.join(results.incomplete)}): {cases} judged, {failed:,} failed"
        return RunVerdict("incomplete", status, line)
    missing, doubts = list(unchecked_requests(results)), list(ops_without_evidence(results))
    shortfalls = ["shard {}/{}".format(*results.runs[0].shard)] if _is_lone_shard(results) else []
    shortfalls += results.skipped()
    failures = failed + summary.findings
    state = conclude(failures=failures, evidence=summary.cases, doubts=missing + doubts, shortfalls=shortfalls)
    known = f", {summary.known:,} of them known divergences" if summary.known else ""
    left_out = f"; not checked, as declared: {listed(names)}" if (names := undeclared_results(results)) else ""
    if state == "failed":
        part = f", in a partial run ({'; '.join(shortfalls)})" if shortfalls else ""
        how = f"{failed:,} of {cases} failed" if failed else "only earlier failures that were replayed show that"
        line = f"FAILED: {plural(summary.findings, 'finding')}; {how}{part}"
    elif state == "inconclusive":
        why = listed(doubts, 2, "; ")
        if not summary.cases:
            line = f"NOTHING WAS CHECKED, so the run is INCONCLUSIVE: {why or _why_no_case(results)}"
        elif missing:
            line = f"NOT CHECKED: {listed(missing)}; {cases} judged{known}. The run is INCONCLUSIVE"
            line += f": {why}" if why else ""
        else:
            line = f"INCONCLUSIVE: {why}. In all, {cases} judged{known}"
    elif state == "partial":
        planned = f"{summary.cases:,} of {summary.cases + summary.skipped:,} cases"
        line = f"PARTIAL ({'; '.join(shortfalls)}): {planned if summary.skipped else cases} judged{known}{left_out}"
    else:
        line = f"PASSED: {cases}{known}{left_out}"
    return RunVerdict(state, STATUS[state], line)


def ops_without_evidence(results: Results) -> Iterator[str]:
    """Yields each op that needs evidence and lacks it, with the reason.

    Each op of a user's file needs it. So does some op of each backend and of each glob that was asked for.
    """
    if _is_lone_shard(results) and results.summary.cases:  # the merge is judged
        return
    tallies = results.tallies()
    ops = {(backend.name, op): about for backend in results.backends for op, about in backend.ops.items()}
    lacking = {pair: why for pair, about in ops.items() if (why := lack_of_evidence(about, tallies[pair]))}
    needed = {pair for pair, about in ops.items() if about.evidence.needed}
    for group in (list(ops), *_requests(results, list(ops)).values()):
        if all(pair in lacking for pair in group):
            needed.update(group)
    for (name, op), why in lacking.items():
        about, tally = ops[name, op], tallies[name, op]
        barely_tried = tally.judged + tally.unsupported < _ENOUGH_TO_TELL
        ran_out = OUT_OF_TIME in about.skipped and barely_tried and not about.evidence.withheld
        if (name, op) in needed and not tally.failed and not (ran_out and results.summary.cases):
            yield f"{op} on {name}: {why}"


def unchecked_requests(results: Results) -> Iterator[str]:
    """Yields each backend, op and given case that was asked for, and of which nothing was judged."""
    tallies, ran_out = results.tallies(), OUT_OF_TIME in results.skipped()
    available = [(each.name, op) for each in results.backends for op, about in each.ops.items() if about.dtypes]
    for request, pairs in _requests(results, available).items():
        tally = total(tallies[pair] for pair in pairs)
        may_come_later = (ran_out or _is_lone_shard(results)) and pairs and tally.unsupported < _ENOUGH_TO_TELL
        if not tally.judged and not may_come_later:
            yield request
    if not ran_out:
        checked = {digest for run in results.runs for digest in run.cases_checked or ()}
        missed = {digest: why for run in results.runs for digest, why in (run.cases_unchecked or {}).items()}
        yield from (why for digest, why in missed.items() if digest not in checked)


def _requests(results: Results, pairs: list[tuple[str, str]]) -> dict[str, list[tuple[str, str]]]:
    """Returns, for each backend and each op or glob that was asked for, the pairs of backend and op that it selects."""
    backends = [name for run in results.runs if run.asked_backends for name in run.backends]
    patterns = {pattern: ops for run in results.runs for pattern, ops in run.asked_ops.items()}
    by_backend = {f"backend {name}": [pair for pair in pairs if pair[0] == name] for name in backends}
    by_op = {f"op {pattern}": [pair for pair in pairs if pair[1] in ops] for pattern, ops in patterns.items()}
    return by_backend | by_op


def _why_no_case(results: Results) -> str:
    if not results.backends or any(each.ops for each in results.backends):
        return "no case was judged"
    of_onnx = any(each.name.startswith("onnx:") for each in results.backends)
    return "no backend has any of the ops that were asked for" + "; an ONNX engine has those named 'onnx_*'" * of_onnx


def _is_lone_shard(results: Results) -> bool:
    return len(results.runs) == 1 and results.runs[0].is_shard
