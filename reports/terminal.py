"""The report on a terminal, and the progress bar before it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tabulate import tabulate

from opconform.reports.explanation import explanation
from opconform.reports.overview import LEGEND, matrix, remarks, summaries, warnings
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.text import one_line, plural

_MOST_FINDINGS, _MOST_WARNINGS = 40, 6


def terminal_report(results: Results, folder: str = "", advice: str = "", *, verbose: bool = False) -> str:
    """Returns the report with the findings first, and the verdict on its last line."""
    findings, warned = results.findings, [one_line(f"warning: {line}") for line in warnings(results)]
    brief = len(findings) > 1 and not verbose
    parts = [explanation(finding, brief=brief, folder=folder) for finding in findings[:_MOST_FINDINGS]]
    if len(findings) > _MOST_FINDINGS:
        parts.append(f"{len(findings) - _MOST_FINDINGS} more findings are in the report.")
    if verbose:
        headers = ["op", *(one_line(backend.name) for backend in results.backends)]
        rows = [[one_line(cell) for cell in row] for row in matrix(results)]
        if rows:
            parts.append(f"{tabulate(rows, headers, disable_numparse=True)}\n{LEGEND}")
    elif (hidden := len(warned) - _MOST_WARNINGS) > 1:
        warned[_MOST_WARNINGS:] = [f"--verbose shows {plural(hidden, 'more warning')}."]
    lines = remarks(results) if verbose else summaries(results)
    parts += ["\n".join([*map(one_line, lines), *warned]), advice]
    seeds = ", ".join(dict.fromkeys(str(run.seed) for run in results.runs))
    link = f". Report: {folder}/report.html" if folder else ""
    parts.append(one_line(f"{run_verdict(results).line} (seed {seeds}){link}"))
    return "\n\n".join(filter(None, parts))


def failures_so_far(results: Results) -> str:
    """Lists the failing calls that are about to be diagnosed."""
    lines = [f"  {each.backend}: {each.call}: {each.message}" for each in results.findings]
    if len(lines) > _MOST_FINDINGS:
        lines[_MOST_FINDINGS:] = [f"  and {len(lines) - _MOST_FINDINGS:,} more"]
    return "\n".join(["These calls failed, and are saved in the report. Diagnosing them...", *map(one_line, lines), ""])


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function that shows progress on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("")
        yield lambda stage, done, total: bar.update(task, description=one_line(stage), completed=done, total=total + 1)
