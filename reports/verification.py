"""What `verify` found, for the terminal and as a page."""

import json
import math
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from opconform.reports.explanation import details, grid_lines
from opconform.reports.folder import OutputFolder
from opconform.reports.html import render_page
from opconform.reports.ownership import refuse_to_overwrite
from opconform.reports.publishing import map_strings, without_paths
from opconform.reports.results.verification import FaultKind, OutputResult, ReportedFault, Verification
from opconform.reports.text import case_text, listed, one_line, plural
from opconform.reports.verdict import Exit

_FILES = {
    "verify.html": rb"<title>opconform verify</title>",
    "verify.json": rb'\A\{\s*"version": 1,\s*"source"',
    "verify-repro.py": rb"\A# \w+ on ",
    "verify-case.json": rb'"op"',
}
_EVIDENCE: dict[FaultKind, str] = {
    "meaning": "The two ops' plans were compared, so this holds for any input of this shape.",
    "kernel": "The node was judged by its specification, on its own recorded input.",
    "measured": "No specification gives the source's weights and layers, so this is a measurement, not a proof.",
    "runtime": "This is a measurement, of the same nodes on the same values in two runtimes.",
    "output": "This is a measurement, of the whole export's outputs.",
    "precision": "This is a measurement: the export was run again with its nodes in float32.",
    "random": "This follows from the node itself.",
    "optimizer": "This is a measurement, of the whole export against its nodes one by one.",
}
_WIDTH = 108
_KEEPING_ADVICE = {
    "nodes_to_exclude": "Quantize the float32 model again, and add these to any nodes that you exclude already:",
    "node_block_list": "Convert the float32 model again, and add these to any nodes that you block already:",
}
_CASTS = (
    "ONNX Runtime's converter still casts to float16 between two blocked nodes. Take those casts out with"
    " OnnxModel's topological_sort(), remove_cascaded_cast_nodes() and remove_useless_cast_nodes(), in that order."
)
_RANKED = 5  # nodes in the terminal
_DECADES = 9  # of the chart, down from an error as large as the result


def verification_report(result: Verification, folder: Path | None = None) -> str:
    lines = list(_output_lines(result))
    if result.first:
        lines += _first_fault_lines(result.first, folder)
    if result.later:
        lines.append("Later faults, each with a cause of its own:")
        for fault in result.later:
            lines += [f"  {_title(fault)}", *_wrapped("", fault.cause, 2), *_wrapped("remedy", fault.remedy, 2)]
        lines.append("")
    page = f". Page: {folder / 'verify.html'}" if folder else ""
    lines += [*_ranking_lines(result), *_summary_lines(result), _verdict_line(result) + page]
    return "\n".join(map(one_line, lines))


def _verdict_line(result: Verification) -> str:
    export, first = Path(result.export).name, result.first
    if first and first.kind in ("precision", "output"):
        off = [each.name for each in result.outputs if each.is_off]
        said = f"is past its budget in {listed(off)}" if off else "is not safe in float16"
        return f"FAILED: {export} {said}"
    if first:
        where = f", first at {first.node}" if first.node else ""
        on = f"on {result.runtime}, " if first.kind in ("kernel", "runtime", "optimizer") else ""
        return f"FAILED: {on}{export} differs from its source in {plural(len(result.faults), 'place')}{where}"
    if result.conforms:
        samples = plural(len(result.samples), "sample")
        return f"PASSED: on {samples}, each output of {export} is within its budget, in {result.runtime}"
    return f"INCONCLUSIVE: {export} cannot be judged: {'; and '.join(result.inconclusive)}"


def _remarks(output: OutputResult, result: Verification) -> str:
    remarks = []
    if output.where:
        remarks.append(output.where if output.error is None else f"worst in {output.where}")
    if output.sample and len(result.samples) > 1 and output.is_off:
        remarks.append(f"on {output.sample}")
    if output.top_1:
        remarks.append(f"top-1 agrees in {output.top_1.agree:,} of {output.top_1.of:,}")
    return "; ".join(remarks)


def _output_lines(result: Verification) -> Iterator[str]:
    yield f"Outputs of the whole export, in {result.precision}, on {plural(len(result.samples), 'sample')}:"
    width = max(len(one_line(each.name)) for each in result.outputs)
    for each in result.outputs:
        error = "not comparable" if each.error is None else f"error {each.error:.3g}"
        figures = f"{error:<14}  budget {each.budget:<6g}  {'OFF' if each.is_off else 'ok':<3}"
        yield f"  {one_line(each.name):<{width}}  {figures}  {_remarks(each, result)}".rstrip()
    yield ""


def _keeping_lines(result: Verification) -> Iterator[str]:
    """Yields the advice, the argument to paste, and any warnings."""
    if keeping := result.keeping:
        yield _KEEPING_ADVICE[keeping.argument]
        yield f"{keeping.argument}={json.dumps(result.keep_in_float32)}"
        if keeping.argument == "node_block_list" and len(result.keep_in_float32 or ()) > 1:
            yield _CASTS
        if keeping.unnamed:
            yield "Some have no name, and are listed by their result. Name the float32 model's nodes first."


def _ranking_lines(result: Verification) -> Iterator[str]:
    if result.ranking is None:
        return
    yield "The error of the outputs with one node narrow, and all the others in float32:"
    for each in [each for each in result.ranking if each.nodes == 1][:_RANKED]:
        error = "inf/NaN" if each.error is None else f"{each.error:.2g}"
        yield f"  {error:<10}{each.node} ({each.op})"
        yield from _wrapped("", each.cause or "")
    advice, argument, *warnings = _keeping_lines(result)
    yield from ("", advice, f"  {argument}", *warnings, "")


def _title(fault: ReportedFault) -> str:
    return f"{fault.node} ({fault.op})" if fault.node else "The whole model"


def _heading(fault: ReportedFault) -> str:
    return "Too narrow" if fault.kind == "precision" else "First wrong node"


def _origin(fault: ReportedFault) -> str:
    return f"{fault.layer} ({', '.join(filter(None, (fault.source_op, fault.line)))})" if fault.layer else ""


def _first_fault_lines(fault: ReportedFault, folder: Path | None) -> Iterator[str]:
    yield f"{_heading(fault)}: {_title(fault)}" if fault.node else _title(fault)
    rows = {"layer": _origin(fault), "cause": fault.cause, "remedy": fault.remedy, "seen": fault.seen}
    for label, text in rows.items():
        yield from _wrapped(label, text)
    if fault.finding:
        yield from (f"  {line}".rstrip() for line in details(fault.finding))
        repro = f"repro     {folder / 'verify-repro.py'}" if folder else "With --out, the case and its repro are saved."
        yield f"  {repro}"
    elif fault.grids:
        yield from ("", *(f"  {line}".rstrip() for line in grid_lines(fault.grids)), "")
    yield from (f"  {_EVIDENCE[fault.kind]}", "")


def _wrapped(label: str, text: str, indent: int = 0) -> list[str]:
    start = f"{'':{indent}}  {label:<10}"
    wrapper = textwrap.TextWrapper(_WIDTH, start, " " * len(start), break_long_words=False, break_on_hyphens=False)
    return wrapper.wrap(one_line(text))


def _summary_lines(result: Verification) -> Iterator[str]:
    checked = f"{result.judged:,} judged by their specification, {result.measured:,} measured against the source"
    yield f"{plural(result.nodes, 'node')}: {checked}, {result.not_reached:,} not reached."
    yield from (f"Not entered: {each.node} ({each.op}), which is {each.reason}." for each in result.not_entered)
    yield from result.notes
    if (fix := result.fix) and fix.file:
        said = f"it cannot be judged: {fix.inconclusive[0]}" if fix.inconclusive else "it passes"
        if fix.first:
            said = f"it still differs, at {_title(fix.first)}: {fix.first.cause}"
        yield f"Wrote {fix.file}, and verified it: {said}."
    if fix and fix.problem:
        yield f"Not repaired: {fix.problem}."


def refuse_to_replace(folder: Path) -> None:
    refuse_to_overwrite(folder, _FILES)


def write_verification(result: Verification, folder: Path) -> None:
    files = {"verify.json": json.dumps(result.document(), indent=1), "verify.html": _page(result)}
    if finding := next((each.finding for each in result.faults if each.finding), None):
        files |= {"verify-repro.py": finding.script, "verify-case.json": case_text(finding.smallest)}
    refuse_to_replace(folder)
    output = OutputFolder(folder, lambda name: True)
    output.write(files)
    output.remove_unedited(_FILES.keys() - files.keys())


def _page(result: Verification) -> str:
    budget = result.outputs[0].budget
    top = max([budget, *(each.error or 0 for each in result.ranking or ())])

    def log_height(share: float | None) -> float:
        return 100 if share is None else round(100 * min(max(math.log10(share or 1e-99) / _DECADES + 1, 0.01), 1), 1)

    return render_page(
        "verify.html",
        ("dom", "verify"),
        result=result,
        state={Exit.CONFORMS: "passed", Exit.FINDINGS: "failed"}.get(result.status, "unchecked"),
        verdict=_verdict_line(result),
        outputs=[(each, _remarks(each, result)) for each in result.outputs],
        faults=list(map(_fault_card, result.faults)),
        keeping=list(_keeping_lines(result)),
        summary=list(_summary_lines(result)),
        budget=budget,
        top=f"{top:.2g}",
        height=lambda error: 100 if error is None else round(100 * error / top, 1),
        log_height=log_height,
        decades=_DECADES,
    )


def _fault_card(fault: ReportedFault) -> dict[str, Any]:
    texts = {"title": _title(fault), "heading": _heading(fault), "origin": _origin(fault)}
    finding = map_strings(fault.finding, without_paths)
    return fault.document() | texts | {"basis": _EVIDENCE[fault.kind], "finding": finding}
