"""What `verify` found, for the terminal and as a page."""

import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from opconform.reports.explanation import details, drawn
from opconform.reports.folder import OutputFolder
from opconform.reports.html import rendered
from opconform.reports.model import plural
from opconform.reports.ownership import refuse_to_overwrite
from opconform.reports.publishing import each_text, without_paths
from opconform.reports.text import one_line, visible
from opconform.reports.verdict import Exit
from opconform.reports.write import case_text

Verification = Mapping[str, Any]

_FILES = {
    "verify.html": rb"<title>opconform verify</title>",
    "verify.json": rb'\A\{\s*"version": 1,\s*"source"',
    "verify-repro.py": rb"\A# \w+ on ",
    "verify-case.json": rb'"op"',
}
_BASES = {
    "meaning": "The two ops' plans were compared, so this holds for any input of this shape.",
    "kernel": "The node was judged by its specification, on its own recorded input.",
    "measured": "There is no oracle for this op, so this is a measurement and not a proof.",
    "optimizer": "This is a measurement, of the untouched file against its nodes one by one.",
}
_WIDTH = 108
_DECADES = 9  # of the chart, down from an error as large as the result


def status_of(result: Verification) -> Exit:
    return Exit.CONFORMS if result["conforms"] else Exit.FINDINGS if "first" in result else Exit.NOTHING_CHECKED


def verdict_line(result: Verification) -> str:
    export, faults = Path(result["export"]).name, _faults(result)
    if faults:
        where = f", first at {faults[0]['node']}" if faults[0]["node"] else ""
        return f"FAILED: {export} differs from its source in {plural(len(faults), 'place')}{where}"
    if result["conforms"]:
        return f"PASSED: on these inputs, {export} computes what its source does, in {result['runtime']}"
    return f"NOT CHECKED: nothing differs in what could be run, but part of {export} could not be"


def verification_report(result: Verification, folder: Path | None = None) -> str:
    lines = [line for fault in _faults(result)[:1] for line in _first(fault, folder)]
    if result["later"]:
        lines += ["Later faults, each with a cause of its own:"]
        for fault in result["later"]:
            lines += [f"  {_title(fault)}", *_wrapped("", fault["cause"], 2), *_wrapped("remedy", fault["remedy"], 2)]
        lines.append("")
    page = f". Page: {folder / 'verify.html'}" if folder else ""
    return "\n".join(map(one_line, [*lines, *_summary(result), verdict_line(result) + page]))


def _faults(result: Verification) -> list[Any]:
    return [result["first"], *result["later"]] if "first" in result else []


def _title(fault: Verification) -> str:
    return f"{fault['node']} ({fault['op']})" if fault["node"] else "The whole model"


def _origin(fault: Verification) -> str:
    return (
        f"{fault['layer']} ({', '.join(filter(None, (fault['source_op'], fault['line'])))})" if fault["layer"] else ""
    )


def _first(fault: Verification, folder: Path | None) -> Iterator[str]:
    yield f"First wrong node: {_title(fault)}"
    rows = {"layer": _origin(fault), "cause": fault["cause"], "remedy": fault["remedy"], "seen": fault["seen"]}
    for label, text in rows.items():
        yield from _wrapped(label, text)
    if finding := fault.get("finding"):
        yield from (f"  {line}".rstrip() for line in details(finding))
        yield (
            f"  repro     {folder / 'verify-repro.py'}" if folder else "  With --out, the case and its repro are saved."
        )
    elif fault["grids"]:
        yield from ("", *(f"  {line}".rstrip() for line in drawn(fault["grids"])), "")
    yield from (f"  {_BASES[fault['kind']]}", "")


def _wrapped(label: str, text: str, indent: int = 0) -> list[str]:
    start = f"{'':{indent}}  {label:<10}"
    options = {"initial_indent": start, "subsequent_indent": " " * len(start), "break_on_hyphens": False}
    return textwrap.wrap(one_line(text), _WIDTH, break_long_words=False, **options)  # type: ignore[arg-type]


def _summary(result: Verification) -> Iterator[str]:
    yield (
        f"{plural(result['nodes'], 'node')}: {result['judged']:,} judged by their specification,"
        f" {result['measured']:,} measured against the source, {result['not_reached']:,} not reached."
    )
    errors = [each["error"] for each in result["outputs"]]
    if None in errors:
        yield "Run untouched, an output has another shape than the source's, or other infinities or NaN."
    elif errors:
        yield f"Run untouched, its output differs from the source's by {max(errors):.2g} of its size."
    yield from ("Not entered: {node} ({op}), which is {reason}.".format(**each) for each in result["not_entered"])
    yield from result["notes"]
    if (fix := result.get("fix")) and fix["file"]:
        left = (
            f"it still differs, at {_title(fix['first'])}: {fix['first']['cause']}" if "first" in fix else "it passes"
        )
        said = left if fix["conforms"] or "first" in fix else "part of it could not be run"
        yield f"Wrote {fix['file']}, and verified it: {said}."
    if fix and fix["problem"]:
        yield f"Not repaired: {fix['problem']}."


def refuse_to_replace(folder: Path) -> None:
    refuse_to_overwrite(folder, _FILES)


def write_verification(result: Verification, folder: Path) -> None:
    files = {"verify.json": json.dumps(result, indent=1), "verify.html": _page(result)}
    if finding := next((each["finding"] for each in _faults(result) if "finding" in each), None):
        files |= {"verify-repro.py": finding["script"], "verify-case.json": case_text(finding["smallest"])}
    refuse_to_replace(folder)
    output = OutputFolder(folder, lambda name: True)
    output.write(files)
    output.remove_unedited(_FILES.keys() - files.keys())


def _page(result: Verification) -> str:
    def height(share: float | None) -> float:
        return 100 if share is None else round(100 * min(max(math.log10(share or 1e-99) / _DECADES + 1, 0.01), 1), 1)

    faults = [
        each
        | {"title": _title(each), "origin": _origin(each), "basis": _BASES[each["kind"]]}
        | each_text({key: each[key] for key in ("finding",) if key in each}, without_paths)
        for each in _faults(result)
    ]
    return rendered(
        "verify.html",
        ("dom", "verify"),
        state={Exit.CONFORMS: "passed", Exit.FINDINGS: "failed"}.get(status_of(result), "unchecked"),
        verdict=visible(verdict_line(result)),
        faults=faults,
        summary=list(_summary(result)),
        bars=[each | {"height": height(each["error"]), "limit": height(each["allowed"])} for each in result["errors"]],
        decades=_DECADES,
    )
