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
    """Where a finding occurs, with the counts that show it. They cover the run's cases and fresh ones."""
    region, where = finding.get("region"), ", ".join(finding["where"])
    if region is None:  # results of release 1.0 have phrases alone
        return count_of(finding) + (f": {where}" if where else "")
    if not region["confirmed"]:
        return f"{count_of(finding)}; {where or 'fresh cases confirmed no region'}"
    inside = "{:,} of {:,}".format(*region["inside"])
    if not where:
        return f"{inside} cases tried, with no condition that sets them apart"
    return f"{inside} with {where}; " + "{:,} of {:,} others".format(*region["outside"])


def explanation(finding: Mapping[str, Any], *, brief: bool = False, folder: str = "") -> str:
    """`brief` leaves out the grids and all but the first wrong element. `folder` is where its files were saved."""
    return "\n".join([headline(finding), *(f"  {one_line(line)}".rstrip() for line in details(finding, brief, folder))])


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
    yield from (f"{key:<10}{finding[key]}" for key in ("note", "hint") if finding.get(key))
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
