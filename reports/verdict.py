"""The verdict. Every command, the pytest suite, `assert_conforms` and every report file take it from here."""

from collections import Counter
from collections.abc import Collection, Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

from opconform.reports.evidence import lack_of_evidence, undeclared_results
from opconform.reports.model import STATUSES, Results, by_op, judged, listed, over_ops, plural, total

INTERRUPTED = "interrupted"
UNFINISHED = "the run has not finished"
OUT_OF_TIME = "--max-time ran out"
_ENOUGH_TO_TELL = 20  # cases of a partial run, all unsupported, after which the rest are not expected to differ


class Exit(IntEnum):
    CONFORMS = 0
    FINDINGS = 1
    USAGE = 2
    INTERNAL = 3
    NOTHING_CHECKED = 5
    INTERRUPTED = 130


State = Literal["passed", "partial", "failed", "inconclusive", "incomplete"]
STATUS: dict[State, Exit] = {
    "passed": Exit.CONFORMS,
    "partial": Exit.CONFORMS,
    "failed": Exit.FINDINGS,
    "inconclusive": Exit.NOTHING_CHECKED,
    "incomplete": Exit.USAGE,
}


def conclude(*, failures: int, evidence: int, doubts: Collection[str], shortfalls: Collection[str] = ()) -> State:
    """Turns counts into a verdict. A pass takes some evidence, and no doubt about anything that had to be checked."""
    if failures:
        return "failed"
    if doubts or not evidence:
        return "inconclusive"
    return "partial" if shortfalls else "passed"


class RunVerdict(NamedTuple):
    state: State
    status: Exit
    line: str


def summarised(results: Results) -> Results:
    """The results, with their summary, completeness and verdict worked out from the rest."""
    counts = total(results["cells"])
    events: Counter[str] = sum((over_ops(backend, "events") for backend in results["backends"]), Counter())
    summary = {
        "cases": judged(counts),
        **{status: counts[status] for status in STATUSES},
        "skipped": _skipped(results).total(),
        "undecided": events["undecided"],
        "replayed": events["replayed"],
        "findings": len(results["findings"]),
        "stale": sum(bool(entry["stale"]) for entry in results["known"]),
    }
    gaps = [run["stopped"] for run in results["runs"] if run["stopped"]] + results.get("missing_shards", [])
    head = {"version": 1, "complete": not gaps, "incomplete": list(dict.fromkeys(gaps)), "summary": summary}
    head["verdict"] = verdict(results | head)._asdict()
    return head | {key: value for key, value in results.items() if key not in head}


def verdict(results: Results) -> RunVerdict:
    """Only a run that checked everything that it was asked to, and found it right, has passed."""
    summary = results["summary"]
    cases, failed = plural(summary["cases"], "case"), summary["differs"] + summary["crashes"]
    if not results["complete"]:
        status = Exit.INTERRUPTED if INTERRUPTED in results["incomplete"] else Exit.USAGE
        line = f"INCOMPLETE ({'; '.join(results['incomplete'])}): {cases} judged, {failed:,} failed"
        return RunVerdict("incomplete", status, line)
    missing, reasons, shortfalls = list(unchecked(results)), list(doubts(results)), list(_shortfalls(results))
    failures = failed + summary["findings"]
    state = conclude(failures=failures, evidence=summary["cases"], doubts=missing + reasons, shortfalls=shortfalls)
    known = f", {summary['known']:,} of them known divergences" if summary["known"] else ""
    left_out = f"; not checked, as declared: {listed(names)}" if (names := undeclared_results(results)) else ""
    if state == "failed":
        part = f", in a partial run ({'; '.join(shortfalls)})" if shortfalls else ""
        how = f"{failed:,} of {cases} failed" if failed else "only earlier failures that were replayed show that"
        line = f"FAILED: {plural(summary['findings'], 'finding')}; {how}{part}"
    elif state == "inconclusive":
        why = listed(reasons, 2, "; ")
        if not summary["cases"]:
            line = f"NOTHING WAS CHECKED, so the run is INCONCLUSIVE: {why or 'no case was judged'}"
        elif missing:
            line = f"NOT CHECKED: {listed(missing)}; {cases} judged{known}. The run is INCONCLUSIVE"
            line += f": {why}" if why else ""
        else:
            line = f"INCONCLUSIVE: {why}. In all, {cases} judged{known}"
    elif state == "partial":
        planned = f"{summary['cases']:,} of {summary['cases'] + summary['skipped']:,} cases"
        line = f"PARTIAL ({'; '.join(shortfalls)}): {planned if summary['skipped'] else cases} judged{known}{left_out}"
    else:
        line = f"PASSED: {cases}{known}{left_out}"
    return RunVerdict(state, STATUS[state], line)


def doubts(results: Results) -> Iterator[str]:
    """Yields each op that needs evidence and lacks it, with the reason.

    Each op of a user's file needs it. So does some op of each backend and of each glob that was asked for.
    """
    if _is_lone_shard(results) and results["summary"]["cases"]:  # the merge is judged
        return
    counts = by_op(results)
    ops = {(backend["name"], op): about for backend in results["backends"] for op, about in backend["ops"].items()}
    lacking = {pair: why for pair, about in ops.items() if (why := lack_of_evidence(about, counts[pair]))}
    needed = {pair for pair, about in ops.items() if about["evidence"]["needed"]}
    groups = [[pair for pair in ops if pair[0] == name] for name in _asked_backends(results)]
    groups += [[pair for pair in ops if pair[1] in names] for names in _asked_ops(results).values()]
    for group in (list(ops), *groups):
        if all(pair in lacking for pair in group):
            needed.update(group)
    for (name, op), why in lacking.items():
        about, tried = ops[name, op], counts[name, op].total()
        ran_out = OUT_OF_TIME in about["skipped"] and tried < _ENOUGH_TO_TELL and not about["evidence"]["withheld"]
        failed = counts[name, op]["differs"] or counts[name, op]["crashes"]
        if (name, op) in needed and not failed and not (ran_out and results["summary"]["cases"]):
            yield f"{op} on {name}: {why}"


def unchecked(results: Results) -> Iterator[str]:
    """Each backend, op and given case that was asked for, and of which nothing was judged."""
    runs, backends, counts = results["runs"], results["backends"], by_op(results)
    partial = _is_lone_shard(results) or OUT_OF_TIME in _skipped(results)

    def went_unchecked(pairs: list[tuple[str, str]]) -> bool:
        tried = sum((counts[pair] for pair in pairs), Counter[str]())
        return not judged(tried) and not (partial and pairs and tried["unsupported"] < _ENOUGH_TO_TELL)

    available = [(each["name"], op) for each in backends for op, about in each["ops"].items() if about["dtypes"]]
    for name in _asked_backends(results):
        if went_unchecked([pair for pair in available if pair[0] == name]):
            yield f"backend {name}"
    for pattern, ops in _asked_ops(results).items():
        if went_unchecked([pair for pair in available if pair[1] in ops]):
            yield f"op {pattern}"
    if OUT_OF_TIME not in _skipped(results):
        checked = {digest for run in runs for digest in run.get("cases_checked", ())}
        missed = {digest: why for run in runs for digest, why in run.get("cases_unchecked", {}).items()}
        yield from (why for digest, why in missed.items() if digest not in checked)


def _asked_backends(results: Results) -> list[str]:
    return list(dict.fromkeys(name for run in results["runs"] if run["asked_backends"] for name in run["backends"]))


def _asked_ops(results: Results) -> dict[str, list[str]]:
    """Returns the ops that each given name or glob selected."""
    return {pattern: ops for run in results["runs"] for pattern, ops in run.get("asked_ops", {}).items()}


def _shortfalls(results: Results) -> Iterator[str]:
    if _is_lone_shard(results):
        yield "shard {}/{}".format(*results["runs"][0]["shard"])
    yield from _skipped(results)


def _is_lone_shard(results: Results) -> bool:
    return len(results["runs"]) == 1 and results["runs"][0]["shard"][1] > 1


def _skipped(results: Results) -> Counter[str]:
    return sum((over_ops(backend, "skipped") for backend in results["backends"]), Counter())
