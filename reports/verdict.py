"""The verdict on a run. The exit status, the last line and every report file take it from here."""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum
from typing import Literal, NamedTuple

from opconform.reports.model import STATUSES, Results, by_op, judged, listed, over_ops, plural, total

INTERRUPTED = "interrupted"
OUT_OF_TIME = "--max-time ran out"
_ENOUGH_TO_TELL = 20  # cases of a partial run, all unsupported, after which the rest are not expected to differ


class Exit(IntEnum):
    CONFORMS = 0
    FINDINGS = 1
    USAGE = 2
    INTERNAL = 3
    NOTHING_CHECKED = 5
    INTERRUPTED = 130


class RunVerdict(NamedTuple):
    state: Literal["passed", "partial", "failed", "unchecked", "incomplete"]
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
    if results["findings"] or failed:
        line = f"FAILED: {plural(summary['findings'], 'finding')}; {failed:,} of {cases} failed"
        return RunVerdict("failed", Exit.FINDINGS, line)
    if not summary["cases"]:
        return RunVerdict("unchecked", Exit.NOTHING_CHECKED, "NOTHING WAS CHECKED: no case was judged")
    known = f", {summary['known']:,} of them known divergences" if summary["known"] else ""
    if missing := list(unchecked(results)):
        return RunVerdict("unchecked", Exit.NOTHING_CHECKED, f"NOT CHECKED: {listed(missing)}; {cases} judged{known}")
    if shortfalls := list(_shortfalls(results)):
        planned = f"{summary['cases']:,} of {summary['cases'] + summary['skipped']:,} cases"
        done = planned if summary["skipped"] else cases
        return RunVerdict("partial", Exit.CONFORMS, f"PARTIAL ({'; '.join(shortfalls)}): {done} judged{known}")
    return RunVerdict("passed", Exit.CONFORMS, f"PASSED: {cases}{known}")


def unchecked(results: Results) -> Iterator[str]:
    """Each backend, op and given case that was asked for, and of which nothing was judged."""
    runs, backends, counts = results["runs"], results["backends"], by_op(results)
    partial = _is_lone_shard(results) or OUT_OF_TIME in _skipped(results)

    def went_unchecked(pairs: list[tuple[str, str]]) -> bool:
        tried = sum((counts[pair] for pair in pairs), Counter[str]())
        return not judged(tried) and not (partial and pairs and tried["unsupported"] < _ENOUGH_TO_TELL)

    available = [(each["name"], op) for each in backends for op, about in each["ops"].items() if about["dtypes"]]
    for name in dict.fromkeys(name for run in runs if run.get("asked_backends") for name in run["backends"]):
        if went_unchecked([pair for pair in available if pair[0] == name]):
            yield f"backend {name}"
    for pattern, ops in {key: ops for run in runs for key, ops in run.get("asked_ops", {}).items()}.items():
        if went_unchecked([pair for pair in available if pair[1] in ops]):
            yield f"op {pattern}"
    if OUT_OF_TIME not in _skipped(results):
        checked = {digest for run in runs for digest in run.get("cases_checked", ())}
        missed = {digest: why for run in runs for digest, why in run.get("cases_unchecked", {}).items()}
        yield from (why for digest, why in missed.items() if digest not in checked)


def _shortfalls(results: Results) -> Iterator[str]:
    if _is_lone_shard(results):
        yield "shard {}/{}".format(*results["runs"][0]["shard"])
    yield from _skipped(results)


def _is_lone_shard(results: Results) -> bool:
    return len(results["runs"]) == 1 and results["runs"][0]["shard"][1] > 1


def _skipped(results: Results) -> Counter[str]:
    return sum((over_ops(backend, "skipped") for backend in results["backends"]), Counter())
