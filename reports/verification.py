"""What `verify` found, for the terminal and as a page."""

import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec import convert

from opconform.reports.explanation import details, grid_lines
from opconform.reports.folder import OutputFolder
from opconform.reports.html import render_page
from opconform.reports.ownership import refuse_to_overwrite
from opconform.reports.publishing import map_strings, without_paths
from opconform.reports.results.findings import Diagnosis, Grid
from opconform.reports.text import case_text, listed, one_line, plural, visible
from opconform.reports.verdict import STATUS, Exit, conclude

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
    "runtime": "This is a measurement, of the same nodes on the same values in two runtimes.",
    "output": "This is a measurement, of the untouched file's outputs.",
    "precision": "This is a measurement: the export was run again with its nodes in float32.",
    "random": "This follows from the node itself.",
    "optimizer": "This is a measurement, of the untouched file against its nodes one by one.",
}
_WIDTH = 108
_KEEPERS = {
    "nodes_to_exclude": "Quantize the float32 model again, and add these to any nodes that you exclude already:",
    "node_block_list": "Convert the float32 model again, and add these to any nodes that you block already:",
}
_CASTS = (
    "ONNX Runtime's converter still casts to float16 between two blocked nodes. Take those casts out with"
    " OnnxModel's topological_sort(), remove_cascaded_cast_nodes() and remove_useless_cast_nodes(), in that order."
)
_RANKED = 5  # nodes in the terminal
_DECADES = 9  # of the chart, down from an error as large as the result


def status_of(result: Verification) -> Exit:
    state = conclude(failures=len(_faults(result)), evidence=len(result["samples"]), doubts=result["inconclusive"])
    return STATUS[state]


def verdict_line(result: Verification) -> str:
    export, faults = Path(result["export"]).name, _faults(result)
    if faults and faults[0]["kind"] in ("precision", "output"):
        off = [each["name"] for each in result["outputs"] if _is_off(each)]
        said = f"is past its budget in {listed(off)}" if off else "is not safe in float16"
        return f"FAILED: {export} {said}"
    if faults:
        where = f", first at {faults[0]['node']}" if faults[0]["node"] else ""
        return f"FAILED: {export} differs from its source in {plural(len(faults), 'place')}{where}"
    if result["conforms"]:
        samples = plural(len(result["samples"]), "sample")
        return f"PASSED: on {samples}, each output of {export} is within its budget, in {result['runtime']}"
    return f"INCONCLUSIVE: {export} cannot be judged: {'; and '.join(result['inconclusive'])}"


def _is_off(output: Verification) -> bool:
    return bool(output["error"] is None or output["error"] > output["budget"])


def _output_rows(result: Verification) -> list[dict[str, Any]]:
    rows = []
    for each in result["outputs"]:
        remarks = [f"worst in {each['where']}" if each["error"] is not None else each["where"]] * bool(each["where"])
        if each["sample"] and len(result["samples"]) > 1 and _is_off(each):
            remarks.append(f"on {each['sample']}")
        if top := each.get("top_1"):
            remarks.append(f"top-1 agrees in {top['agree']:,} of {top['of']:,}")
        rows.append({**each, "remarks": "; ".join(remarks), "off": _is_off(each)})
    return rows


def _outputs(result: Verification) -> Iterator[str]:
    yield f"Outputs of the untouched file, in {result['precision']}, on {plural(len(result['samples']), 'sample')}:"
    rows = _output_rows(result)
    width = max(len(one_line(each["name"])) for each in rows)
    for each in rows:
        error = "not comparable" if each["error"] is None else f"error {each['error']:.3g}"
        figures = f"{error:<14}  budget {each['budget']:<6g}  {'OFF' if each['off'] else 'ok':<3}"
        yield f"  {one_line(each['name']):<{width}}  {figures}  {each['remarks']}".rstrip()
    yield ""


def _keeping(result: Verification) -> list[str]:
    """Returns the advice, the argument to paste, and any warnings."""
    if "keep_in_float32" not in result:
        return []
    keeping = result["keeping"]
    lines = [_KEEPERS[keeping["argument"]], f"{keeping['argument']}={json.dumps(result['keep_in_float32'])}"]
    if keeping["argument"] == "node_block_list" and len(result["keep_in_float32"]) > 1:
        lines.append(_CASTS)
    if keeping["unnamed"]:
        lines.append("Some have no name, and are listed by their result. Name the float32 model's nodes first.")
    return lines


def _ranking(result: Verification) -> Iterator[str]:
    if "ranking" not in result:
        return
    yield "The error of the outputs with one node narrow, and all the others in float32:"
    for each in [each for each in result["ranking"] if each["nodes"] == 1][:_RANKED]:
        error = "inf/NaN" if each["error"] is None else f"{each['error']:.2g}"
        yield f"  {error:<10}{each['node']} ({each['op']})"
        yield from _wrapped("", each.get("cause", ""))
    advice, argument, *warnings = _keeping(result)
    yield from ("", advice, f"  {argument}", *warnings, "")


def verification_report(result: Verification, folder: Path | None = None) -> str:
    lines = [*_outputs(result), *(line for fault in _faults(result)[:1] for line in _first(fault, folder))]
    if result["later"]:
        lines += ["Later faults, each with a cause of its own:"]
        for fault in result["later"]:
            lines += [f"  {_title(fault)}", *_wrapped("", fault["cause"], 2), *_wrapped("remedy", fault["remedy"], 2)]
        lines.append("")
    page = f". Page: {folder / 'verify.html'}" if folder else ""
    return "\n".join(map(one_line, [*lines, *_ranking(result), *_summary(result), verdict_line(result) + page]))


def _faults(result: Verification) -> list[Any]:
    return [result["first"], *result["later"]] if "first" in result else []


def _title(fault: Verification) -> str:
    return f"{fault['node']} ({fault['op']})" if fault["node"] else "The whole model"


def _heading(fault: Verification) -> str:
    return "Too narrow" if fault["kind"] == "precision" else "First wrong node"


def _origin(fault: Verification) -> str:
    return (
        f"{fault['layer']} ({', '.join(filter(None, (fault['source_op'], fault['line'])))})" if fault["layer"] else ""
    )


def _first(fault: Verification, folder: Path | None) -> Iterator[str]:
    yield f"{_heading(fault)}: {_title(fault)}" if fault["node"] else _title(fault)
    rows = {"layer": _origin(fault), "cause": fault["cause"], "remedy": fault["remedy"], "seen": fault["seen"]}
    for label, text in rows.items():
        yield from _wrapped(label, text)
    if finding := fault.get("finding"):
        yield from (f"  {line}".rstrip() for line in details(convert(finding, Diagnosis)))
        yield (
            f"  repro     {folder / 'verify-repro.py'}" if folder else "  With --out, the case and its repro are saved."
        )
    elif fault["grids"]:
        yield from ("", *(f"  {line}".rstrip() for line in grid_lines(convert(fault["grids"], list[Grid]))), "")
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
    yield from ("Not entered: {node} ({op}), which is {reason}.".format(**each) for each in result["not_entered"])
    yield from result["notes"]
    if (fix := result.get("fix")) and fix["file"]:
        left = (
            f"it still differs, at {_title(fix['first'])}: {fix['first']['cause']}" if "first" in fix else "it passes"
        )
        said = left if fix["conforms"] or "first" in fix else f"it cannot be judged: {fix['inconclusive'][0]}"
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

    ranking, budget = result.get("ranking", []), result["outputs"][0]["budget"]
    top: float = max([budget, *(each["error"] or 0 for each in ranking)])

    def share(error: float | None) -> float:
        return 100 if error is None else round(100 * error / top, 1)

    faults = [
        each
        | {"title": _title(each), "heading": _heading(each), "origin": _origin(each), "basis": _BASES[each["kind"]]}
        | map_strings({key: each[key] for key in ("finding",) if key in each}, without_paths)
        for each in _faults(result)
    ]
    return render_page(
        "verify.html",
        ("dom", "verify"),
        state={Exit.CONFORMS: "passed", Exit.FINDINGS: "failed"}.get(status_of(result), "unchecked"),
        verdict=visible(verdict_line(result)),
        faults=faults,
        summary=list(_summary(result)),
        bars=[each | {"height": height(each["error"]), "limit": height(each["allowed"])} for each in result["errors"]],
        in_float32=result["errors_in_float32"],
        outputs=_output_rows(result),
        keeping=_keeping(result),
        ranking=ranking,
        shares=[each | {"height": share(each["error"])} for each in sorted(ranking, key=lambda each: each["place"])],
        budget={"height": share(budget), "top": f"{top:.2g}"},
        decades=_DECADES,
    )
