"""What a run has shown of an op, and what it has not. A pass needs evidence, and not just the absence of a failure."""

from collections import Counter
from collections.abc import Iterator

from opconform.reports.results.events import Event
from opconform.reports.results.records import OpResults, Results, Tally
from opconform.reports.text import listed, plural


def decided_dtypes(about: OpResults) -> list[str]:
    """Returns the dtypes in which some case would have shown a wrong value of each result that is due."""
    due, decided = about.evidence.due, about.evidence.decided
    return [dtype for dtype in about.dtypes if all(dtype in decided.get(name, ()) for name in due)]


def lack_of_evidence(about: OpResults, tally: Tally) -> str:
    """Returns why an op's cases cannot tell a right kernel from a wrong one, or nothing if they can."""
    declined = listed(about.unsupported, 1)
    if about.evidence.withheld:
        name, count = next(iter(about.evidence.withheld.items()))
        return f"{name} was not returned in {plural(count, 'case')}; if that is meant, declare RESULTS"
    if decided_dtypes(about):
        return ""
    if not about.dtypes:
        return "its DTYPES or its domain allow none of the dtypes that the op is defined for"
    if not tally.judged:
        if tally.unsupported:
            return f"it declined every case ({declined})"
        if about.skipped:
            return f"every case was skipped ({listed(about.skipped, 1)})"
        facts = [fact for fact, _ in Counter(about.left_out).most_common()]
        return f"its domain left out every case, by {listed(facts)}" if facts else "it was given no case"
    cases = "its one case" if tally.judged == 1 else f"each of its {tally.judged:,} cases"
    reason = f"a wrong result would have passed {cases} too"
    if tally.known:
        reason += f"; {tally.known:,} were known divergences"
    if tally.unsupported:
        reason += f"; it declined {tally.unsupported:,} more ({declined})"
    return f"{reason}; its domain left others out" if about.left_out else reason


def evidence_gaps(results: Results) -> Iterator[str]:
    """Yields what lacks evidence without making the run inconclusive."""
    tallies = results.tallies()
    for backend in results.backends:
        name = backend.name
        for op, about in backend.ops.items():
            tally = tallies[name, op]
            if blunt := about.events.get(Event.BLUNT):
                yield f"{name}: {op}: a wrong result would have passed {plural(blunt, 'given case')} too"
            if tally.failed or not tally.judged:
                continue
            if not about.evidence.needed:
                if why := lack_of_evidence(about, tally):
                    yield f"{name}: {op}: {why}"
            elif decided := decided_dtypes(about):
                undecided = [cell.dtype for cell in results.cells_of(name, op) if cell.dtype not in decided]
                if undecided:
                    yield f"{name}: {op} has no decisive case in {listed(undecided, 6)}"


def undeclared_results(results: Results) -> list[str]:
    """Returns the results that a backend has declared that it does not return."""
    return [
        f"{name} of {op}"
        for backend in results.backends
        for op, about in backend.ops.items()
        for name in about.evidence.undeclared
        if not about.evidence.decided.get(name)
    ]
