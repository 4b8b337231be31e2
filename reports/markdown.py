"""The report for a pull request or a step summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from opconform.reports.explanation import case_count, details, headline
from opconform.reports.overview import LEGEND, conventions, matrix, remarks, warnings
from opconform.reports.results.records import KnownDivergence, Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.text import one_line, plural, visible

_MOST_FINDING_CHARACTERS = 35_000  # a comment on GitHub holds 65,536


def _escape(text: str) -> str:
    """Escapes what Markdown would read as markup. An underscore within a word is none, and is left alone."""
    return re.sub(r"[\\`*\[\]<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)", r"\\\g<0>", one_line(text))


def _link_or_text(address: str) -> str:
    """Returns a link for a plain web address, and any other text escaped."""
    return f"<{address}>" if re.fullmatch(r"https?://[\w./#?=%&+~-]+", address) else _escape(address)


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[_link_or_text(cell) for cell in row] for row in rows]
    return tabulate(cells, [*map(_escape, headers)], "github", disable_numparse=True, stralign=None)  # unpadded


def _code_block(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{visible(text)}\n{fence}"


def markdown_report(results: Results) -> str:
    return "\n\n".join(_sections(results)) + "\n"


def _sections(results: Results) -> Iterator[str]:
    names = [backend.name for backend in results.backends]
    yield from ("## opconform", f"**{_escape(run_verdict(results).line)}**")
    if lines := [f"- {_escape(line)}" for line in warnings(results)]:
        yield from ("### Warnings", "\n".join(lines))
    yield from _findings(results)
    yield from ("### Ops", _table(["op", *names], matrix(results)), LEGEND)
    measured = [conventions(backend) for backend in results.backends]
    if topics := dict.fromkeys(topic for each in measured for topic in each):
        rows = [[topic, *(each.get(topic, "") for each in measured)] for topic in topics]
        yield from ("### Conventions", _table(["", *names], rows))
    if rows := [_known_row(entry) for entry in results.known if entry.count or entry.stale or entry.example]:
        headers = ["backend", "id", "nature", "cases", "reason", "example", "workaround", "link"]
        yield from ("### Known divergences", _table(headers, rows))
    lines = [*(f"$ {run.command}" for run in results.runs), "", *remarks(results, with_known=False)]
    yield from ("### Runs", _code_block("\n".join(map(one_line, lines))))


def _known_row(entry: KnownDivergence) -> list[str]:
    nature = "stale" if entry.stale else entry.nature
    said = entry.reason, entry.example_call, entry.workaround, entry.link
    return [entry.backend, entry.id, nature, f"{entry.count:,}", *said]


def _findings(results: Results) -> Iterator[str]:
    room = _MOST_FINDING_CHARACTERS
    for shown, finding in enumerate(results.findings):
        body = _code_block("\n".join(map(one_line, details(finding, folder="."))))
        room -= len(body) + len(headline(finding))
        if room < 0:
            yield f"The HTML report has {plural(len(results.findings) - shown, 'more finding')}."
            return
        yield from (f"#### {_escape(headline(finding))} ({case_count(finding)})", body)
