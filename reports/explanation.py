"""A finding as plain text."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from opconform.reports.model import plural
from opconform.reports.text import one_line

_BRACKETS = {"": " {} ", "read": "[{}]", "wrong": "*{}*"}
_WIDTH = 106


def headline(finding: Mapping[str, Any]) -> str:
    return one_line(f"{finding['op']} on {finding['backend']}: {finding['cause']}")


def count_of(finding: Mapping[str, Any]) -> str:
    return ("at least " if finding.get("at_least") else "") + plural(finding["count"], "case")


def fails_line(finding: Mapping[str, Any]) -> str:
    """Says how often a finding occurred in the run, and where it does once diagnosis has added cases of its own."""
    region, where = finding.get("region"), ", ".join(finding["where"])
    if region is None or finding.get("cut"):
        return count_of(finding) + (f": {where}" if where else "")
    if not region["confirmed"]:
        return f"{count_of(finding)}; {where or 'fresh cases confirmed no region'}"
    inside, tried = (
        "{:,} of {:,}".format(*region["inside"]),
        f"{count_of(finding)} of the run. With those tried to diagnose it",
    )
    if not where:
        return f"{tried}, {inside}, and no condition sets them apart"
    return f"{tried}, {inside} with {where}; " + "{:,} of {:,} others".format(*region["outside"])


def explanation(finding: Mapping[str, Any], *, brief: bool = False, folder: str = "") -> str:
    """`brief` leaves out the grids and all but the first wrong element. `folder` is where its files were saved."""
    return "\n".join([headline(finding), *(f"  {one_line(line)}".rstrip() for line in details(finding, brief, folder))])


def lone_verdict(assessed: Mapping[str, Any]) -> str:
    """Says what came of judging one call's results."""
    if assessed["verdict"] == "inconclusive":
        return one_line(f"INCONCLUSIVE: nothing is wrong, but {assessed['cause']}: {assessed['call']}")
    if assessed["verdict"] == "failed":
        # A count of wrong elements would only alarm, where each is off by noise.
        return headline(assessed) if assessed["cause_id"] == "input-noise" else explanation(assessed)
    noise = f", up to noise of {assessed['noise']:.1g} in the input" if "noise" in assessed else ""
    undecided = f", with {plural(count, 'undecided element')}" if (count := assessed.get("undecided")) else ""
    return f"conforms{noise}{undecided}: {assessed['call']}"


def details(finding: Mapping[str, Any], brief: bool = False, folder: str = "") -> Iterator[str]:
    if "count" in finding:
        yield f"fails     {fails_line(finding) if 'where' in finding else count_of(finding)}"
    earlier = len(finding.get("smallest", {}).get("before", ())) if finding["kind"] != "accepted" else 0
    after = f", after {plural(earlier, 'earlier call')}" if earlier else ""
    yield f"{'smallest' if 'count' in finding else 'call':<10}{finding['call']}{after}"
    if finding["message"] not in finding["cause"] and (not finding["elements"] or not brief):
        yield f"seen      {finding['message']}"
    for element in finding["elements"][: 1 if brief else None]:
        yield f"wrong     {element['at']} is {element['got']}, expected {element['expected']}"
        yield f"          {element['reads']}"
        yield f"          {element['origin']}"
    for k, each in enumerate(finding.get("weights", ())):
        yield f"{'' if k else 'weights':<10}" + "{at}: {measured:.6g} measured, {expected:.6g} expected".format(**each)
    if finding["grids"] and not brief:
        legend = ["[read by the first wrong element]  *wrong*"] if finding["elements"] else []
        yield from ("", *drawn(finding["grids"]), *legend, "")
    if peers := {name: said for name, said in finding.get("peers", {}).items() if said != "unsupported"}:
        yield f"others    {'; '.join(f'{name}: {said}' for name, said in peers.items())}"
    yield from (f"{key:<10}{finding[key]}" for key in ("note", "cut", "hint") if finding.get(key))
    if folder:
        yield from (f"{key:<10}{folder}/{finding[key]}" for key in ("case", "repro"))


def drawn(grids: Sequence[Mapping[str, Any]]) -> list[str]:
    blocks = []
    for grid in grids:
        cells = [[_BRACKETS[cell["mark"]].format(cell["text"]) for cell in row] for row in grid["rows"]]
        width = max(len(cell) for row in cells for cell in row) + 1
        blocks.append([grid["title"], *("".join(cell.rjust(width) for cell in row) for row in cells)])
    widths = [max(map(len, block)) + 4 for block in blocks]
    if sum(widths) > _WIDTH:
        return [line for block in blocks for line in block]
    return [
        "".join(line.ljust(width) for line, width in zip(row, widths, strict=True))
        for row in zip_longest(*blocks, fillvalue="")
    ]
