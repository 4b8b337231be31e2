"""What a run has shown of an op, and what it has not. A pass needs evidence, and not just the absence of a failure."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from opconform.reports.model import Results, by_op, judged, listed, plural


def decided_dtypes(about: Mapping[str, Any]) -> list[str]:
    """Returns the dtypes in which some case would have shown a wrong value of each result that is due."""
    evidence = about["evidence"]
    return [
        each for each in about["dtypes"] if all(each in evidence["decided"].get(name, ()) for name in evidence["due"])
    ]


def lack_of_evidence(about: Mapping[str, Any], counts: Mapping[str, int]) -> str:
    """Returns why an op's cases cannot tell a right kernel from a wrong one, or nothing if they can."""
    evidence, declined = about["evidence"], listed(about["unsupported"], 1)
    for name, count in evidence["withheld"].items():
        return f"{name} was not returned in {plural(count, 'case')}; if that is meant, declare RESULTS"
    if decided_dtypes(about):
        return ""
    if not about["dtypes"]:
        return "its DTYPES or its domain allow none of the dtypes that the op is defined for"
    if not judged(counts):
        if counts["unsupported"]:
            return f"it declined every case ({declined})"
        if about["skipped"]:
            return f"every case was skipped ({listed(about['skipped'], 1)})"
        facts = [fact for fact, _ in Counter(about["left_out"]).most_common()]
        return f"its domain left out every case, by {listed(facts)}" if facts else "it was given no case"
    rest = [f"{counts['known']:,} were known divergences"] if counts["known"] else []
    rest += [f"it declined {counts['unsupported']:,} more ({declined})"] if counts["unsupported"] else []
    rest += ["its domain left others out"] if about["left_out"] else []
    return "; ".join([f"a wrong result would have passed each of its {plural(judged(counts), 'case')} too", *rest])


def gaps(results: Results) -> Iterator[str]:
    """Yields what lacks evidence without making the run inconclusive."""
    counts = by_op(results)
    for backend in results["backends"]:
        name = backend["name"]
        for op, about in backend["ops"].items():
            own = counts[name, op]
            if blunt := about["events"].get("blunt"):
                yield f"{name}: {op}: a wrong result would have passed {plural(blunt, 'given case')} too"
            if own["differs"] or own["crashes"] or not judged(own):
                continue
            if not about["evidence"]["needed"]:
                if why := lack_of_evidence(about, own):
                    yield f"{name}: {op}: {why}"
            elif decided := decided_dtypes(about):
                cells = (each for each in results["cells"] if (each["backend"], each["op"]) == (name, op))
                if undecided := [each["dtype"] for each in cells if each["dtype"] not in decided]:
                    yield f"{name}: {op} has no decisive case in {listed(undecided, 6)}"


def undeclared_results(results: Results) -> list[str]:
    """Returns the results that a backend has declared that it does not return."""
    return [
        f"{name} of {op}"
        for backend in results["backends"]
        for op, about in backend["ops"].items()
        for name in about["evidence"]["undeclared"]
        if not about["evidence"]["decided"].get(name)
    ]
