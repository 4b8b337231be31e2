"""The report for a pull request or a step summary."""

import re
from collections.abc import Iterable, Iterator, Sequence

from tabulate import tabulate

from opconform.reports.explanation import count_of, details, headline
from opconform.reports.model import Results, plural, traits
from opconform.reports.overview import LEGEND, matrix, remarks, warnings
from opconform.reports.text import one_line, visible
from opconform.reports.verdict import verdict

_MOST_FINDING_CHARACTERS = 35_000  # a comment on GitHub holds 65,536


def escaped(text: str) -> str:
    """An underscore within a word means nothing to Markdown, and is left alone."""
    return re.sub(r"[\\`*\[\]<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)", r"\\\g<0>", one_line(text))


def _link(address: str) -> str:
    """Only a plain web address becomes a link."""
    return f"<{address}>" if re.fullmatch(r"https?://[\w./#?=%&+~-]+", address) else escaped(address)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[_link(cell) for cell in row] for row in rows]
    return tabulate(cells, [*map(escaped, headers)], "github", disable_numparse=True, stralign=None)  # unpadded


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{visible(text)}\n{fence}"


def markdown_report(results: Results) -> str:
    return "\n\n".join(_sections(results)) + "\n"


def _sections(results: Results) -> Iterator[str]:
    backends = results["backends"]
    names = [backend["name"] for backend in backends]
    yield from ("## opconform", f"**{escaped(verdict(results).line)}**")
    if lines := [f"- {escaped(line)}" for line in warnings(results)]:
        yield from ("### Warnings", "\n".join(lines))
    yield from _findings(results)
    yield from ("### Ops", table(["op", *names], matrix(results)), LEGEND)
    measured = [backend["conventions"] | traits(backend) for backend in backends]
    if topics := list(dict.fromkeys(topic for each in measured for topic in each)):
        yield from (
            "### Conventions",
            table(["", *names], ([topic, *(each.get(topic, "") for each in measured)] for topic in topics)),
        )
    if known := [entry for entry in results["known"] if entry["count"] or entry["stale"] or entry["example"]]:
        rows = (
            [
                each["backend"],
                each["id"],
                "stale" if each["stale"] else each["nature"],
                f"{each['count']:,}",
                each["reason"],
                each.get("workaround", ""),
                each["link"],
            ]
            for each in known
        )
        yield from (
            "### Known divergences",
            table(["backend", "id", "nature", "cases", "reason", "workaround", "link"], rows),
        )
    commands = [f"$ {run['command']}" for run in results["runs"]]
    notes = [line for line in remarks(results) if not line.startswith("  known")]
    yield from ("### Runs", fenced("\n".join(map(one_line, [*commands, "", *notes]))))


def _findings(results: Results) -> Iterator[str]:
    room = _MOST_FINDING_CHARACTERS
    for shown, finding in enumerate(results["findings"]):
        body = fenced("\n".join(map(one_line, details(finding, folder="."))))
        if (room := room - len(body) - len(headline(finding))) < 0:
            yield f"The HTML report has {plural(len(results['findings']) - shown, 'more finding')}."
            return
        yield from (f"#### {escaped(headline(finding))} ({count_of(finding)})", body)
