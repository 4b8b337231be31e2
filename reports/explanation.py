"""A finding, or the verdict on one call, as plain text."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from msgspec import UNSET

from opconform.reports.results.findings import CallFailure, CallVerdict, Diagnosis, Finding, Grid
from opconform.reports.text import one_line, plural

_BRACKETS = {"": " {} ", "read": "[{}]", "wrong": "*{}*"}
_WIDTH = 106


def headline(failure: Diagnosis | CallFailure) -> str:
    return one_line(f"{failure.op} on {failure.backend}: {failure.cause}")


def case_count(finding: Diagnosis) -> str:
    cases = plural(finding.count, "case")
    return f"at least {cases}" if isinstance(finding, Finding) and finding.at_least else cases


def fails_line(finding: Diagnosis) -> str:
    """Says how often a finding occurred in the run, and where it does once diagnosis has added cases of its own."""
    region, where, cases = finding.region, ", ".join(finding.where), case_count(finding)
    if not region or finding.cut:
        return f"{cases}: {where}" if where else cases
    if not region.confirmed:
        return f"{cases}; {where or 'fresh cases confirmed no region'}"
    inside, outside = (f"{failed:,} of {tried:,}" for failed, tried in (region.inside, region.outside))
    start = f"{cases} of the run. With those tried to diagnose it, {inside}"
    return f"{start} with {where}; {outside} others" if where else f"{start}, and no condition sets them apart"


def explanation(failure: Diagnosis | CallFailure, *, brief: bool = False, folder: str = "") -> str:
    lines = (f"  {one_line(line)}".rstrip() for line in details(failure, brief, folder))
    return "\n".join([headline(failure), *lines])


def call_report(verdict: CallVerdict | CallFailure) -> str:
    """Says what came of judging one call's results."""
    if isinstance(verdict, CallFailure):
        # A count of wrong elements would only alarm, where each is off by noise.
        return headline(verdict) if verdict.cause_id == "input-noise" else explanation(verdict)
    if not verdict.conforms:
        return one_line(f"INCONCLUSIVE: nothing is proven wrong, but {verdict.cause}: {verdict.call}")
    noise = "" if verdict.noise is UNSET else f", up to noise of {verdict.noise:.1g} in the input"
    undecided = f", with {plural(verdict.undecided, 'undecided element')}" if verdict.undecided else ""
    return f"conforms{noise}{undecided}: {verdict.call}"


def details(failure: Diagnosis | CallFailure, brief: bool = False, folder: str = "") -> Iterator[str]:
    """Yields the lines under a headline.

    `brief` leaves out the grids and all but the first wrong element. `folder` is where a finding's files were saved.
    """
    if isinstance(failure, Diagnosis):
        earlier = len(failure.smallest.get("before", ())) if failure.kind != "accepted" else 0
        yield f"fails     {fails_line(failure)}"
        yield f"smallest  {failure.call}" + (f", after {plural(earlier, 'earlier call')}" if earlier else "")
    elif failure.count:
        yield f"fails     {plural(failure.count, 'case')}"
        yield f"smallest  {failure.call}"
    else:
        yield f"call      {failure.call}"
    if failure.message not in failure.cause and not (failure.elements and brief):
        yield f"seen      {failure.message}"
    for element in failure.elements[:1] if brief else failure.elements:
        yield f"wrong     {element.at} is {element.got}, expected {element.expected}"
        if element.reads:
            yield f"          {element.reads}"
        yield f"          {element.origin}"
    if isinstance(failure, Diagnosis) and failure.weight_grids:
        for label, line in zip_longest(["weights"], grid_lines(failure.weight_grids)):
            yield f"{label or '':<10}{line}"
    if failure.grids and not brief:
        legend = ["[read by the first wrong element]  *wrong*"] if failure.elements else []
        yield from ("", *grid_lines(failure.grids), *legend, "")
    if isinstance(failure, Diagnosis):
        peers = "; ".join(f"{name}: {said}" for name, said in failure.peers.items() if said != "unsupported")
        remarks = {"others": peers, "cut": failure.cut, "hint": failure.hint}
    else:
        remarks = {"note": failure.note}
    if folder and isinstance(failure, Finding):
        remarks |= {"case": f"{folder}/{failure.case}", "repro": f"{folder}/{failure.repro}"}
    yield from (f"{label:<10}{text}" for label, text in remarks.items() if text)


def grid_lines(grids: Sequence[Grid]) -> list[str]:
    """Returns the grids side by side, or one below another if they are too wide for that."""
    blocks = []
    for grid in grids:
        cells = [[_BRACKETS[cell.mark].format(cell.text) for cell in row] for row in grid.rows]
        width = max(len(cell) for row in cells for cell in row) + 1
        blocks.append([grid.title, *("".join(cell.rjust(width) for cell in row) for row in cells)])
    widths = [max(map(len, block)) + 4 for block in blocks]
    if sum(widths) > _WIDTH:
        return [line for block in blocks for line in block]
    return ["".join(map(str.ljust, row, widths)) for row in zip_longest(*blocks, fillvalue="")]
