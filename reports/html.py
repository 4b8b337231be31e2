"""The report as one page that needs no network. Its script builds it from the results, as text nodes only."""

import base64
import hashlib
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from opconform.reports.explanation import fails_line
from opconform.reports.next_steps import next_steps
from opconform.reports.overview import conventions, warnings
from opconform.reports.publishing import map_strings
from opconform.reports.results.evidence import decided_dtypes
from opconform.reports.results.findings import Finding, WriteUp
from opconform.reports.results.records import STATUSES, Backend, KnownDivergence, Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.text import visible
from opconform.reports.verdict import State

_PAGE = Path(__file__).with_name("page")
EQUIVALENTS = _PAGE / "equivalents.json"
_SCRIPTS = (
    "dom",
    "address",
    "names",
    "results",
    "cases",
    "overview",
    "translation",
    "answer",
    "comparing",
    "tables",
    "main",
)
_MOST_SCRIPT = 1_000_000  # characters; a finding's longer repro is only linked to
_MOST_FURTHER_SCRIPT = 12_000  # characters, for the repro of a known divergence that has a shorter one too
_DETAIL_BUDGET = 900_000  # characters; past it, findings lose their grids
_UNSHOWN = (
    "script",
    "smallest",
    "key",
    "origin",
    "when",
    "region",
    "narrowest",
    "signature",
    "alternatives",
    "confirmations",
)


def html_report(results: Results) -> str:
    state, _, line = run_verdict(results)
    return render_page("report.html", _SCRIPTS, data=_page_data(results, state), state=state, verdict=line)


@cache
def _templates() -> Environment:
    environment = Environment(loader=FileSystemLoader(_PAGE), autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment


def render_page(name: str, scripts: tuple[str, ...], **texts: Any) -> str:
    script = "\n".join((_PAGE / f"{each}.js").read_text(encoding="utf-8") for each in scripts)
    return (
        _templates()
        .get_template(name)
        .render(
            script=script,
            equivalents=lambda: EQUIVALENTS.read_text(encoding="utf-8").replace("<", r"\u003c"),
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            style=(_PAGE / "report.css").read_text(encoding="utf-8"),
            **map_strings(texts, visible),
        )
    )


def _page_data(results: Results, state: State) -> dict[str, Any]:
    room = _DETAIL_BUDGET

    def page_example(example: WriteUp) -> dict[str, Any]:
        nonlocal room
        kept = {key: value for key, value in example.document().items() if key not in _UNSHOWN}
        kept["fails"] = fails_line(example) if isinstance(example, Finding) else ""
        kept["dtype"] = example.call.partition("(")[2].partition("[")[0]  # a call starts `op(dtype[`
        room -= len(repr(kept))
        kept["script"] = _paragraphs(example.script, _MOST_SCRIPT)
        return kept if room > 0 else kept | {"grids": [], "elements": kept["elements"][:1]}

    data = results.document() | {
        "findings": [page_example(finding) for finding in results.findings],
        "known": [
            _page_entry(each) | {"example": each.example and page_example(each.example)} for each in results.known
        ],
        "backends": [_page_backend(backend) for backend in results.backends],
        "cells": [[cell.backend, cell.op, cell.dtype, *cell.by_status().values()] for cell in results.cells],
        "statuses": STATUSES,
        "warnings": list(warnings(results)),
        "steps": list(next_steps(results, state)),
    }
    return _with_string_pool(data)


def _page_entry(entry: KnownDivergence) -> dict[str, Any]:
    document = entry.document()
    examples = [example for about in document["applies"].values() for example in about["examples"].values()]
    scripts = [entry.example.script if entry.example else entry.script, *(each["script"] for each in examples)]
    limit = max(_MOST_FURTHER_SCRIPT, min(map(len, filter(None, scripts)), default=0))
    for holder in (document, *examples):
        holder["script"] = _paragraphs(holder["script"], limit)
    return document


def _paragraphs(script: str, limit: int) -> list[str]:
    """Cuts a repro into pieces, most of which other repros share, so that the page stores each once."""
    return script.split("\n\n") if 0 < len(script) <= limit else []


def _page_backend(backend: Backend) -> dict[str, Any]:
    document = backend.document()
    for about in document["ops"].values():
        del about["evidence"]
    decided = {op: [] if about.evidence.withheld else decided_dtypes(about) for op, about in backend.ops.items()}
    return document | {"conventions": conventions(backend), "decided": decided}


def _with_string_pool(document: dict[str, Any]) -> dict[str, Any]:
    """Stores each distinct string once, with a short stand-in wherever it occurs. That halves a large page."""
    pool: dict[str, str] = {}
    body = map_strings(document, lambda text: pool.setdefault(text, str(len(pool)) + "."))
    return {"texts": list(pool), "body": body}
