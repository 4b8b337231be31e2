"""The report as one page that needs no network. Its script builds it from the results, as text nodes only."""

import base64
import hashlib
import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from opconform.reports.evidence import decided_dtypes
from opconform.reports.explanation import fails_line
from opconform.reports.model import STATUSES, Results, traits
from opconform.reports.next_steps import next_steps
from opconform.reports.overview import warnings
from opconform.reports.publishing import each_text
from opconform.reports.text import visible
from opconform.reports.verdict import verdict

_PAGE = Path(__file__).with_name("page")
EQUIVALENTS = _PAGE / "equivalents.json"
_SCRIPTS = ("dom", "address", "results", "cases", "overview", "answer", "moving", "tables", "main")
_MOST_SCRIPT = 12_000  # characters; a longer repro is only linked to
_DETAIL_BUDGET = 900_000  # characters; past it, findings lose their grids and repros
_UNSHOWN = ("smallest", "key", "origin", "when", "region", "narrowest", "signature", "alternatives", "confirmations")


def html_report(results: Results) -> str:
    state, _, line = verdict(results)
    return rendered("report.html", _SCRIPTS, data=_page_data(results), state=state, verdict=line)


def rendered(name: str, scripts: tuple[str, ...], **texts: Any) -> str:
    script = "\n".join((_PAGE / f"{each}.js").read_text(encoding="utf-8") for each in scripts)
    template = Environment(loader=FileSystemLoader(_PAGE), autoescape=True, trim_blocks=True).get_template(name)
    template.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return template.render(
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        style=(_PAGE / "report.css").read_text(encoding="utf-8"),
        **each_text(texts, visible),
    )


def _page_data(results: Results) -> dict[str, Any]:
    room = _DETAIL_BUDGET

    def slim(finding: dict[str, Any]) -> dict[str, Any]:
        nonlocal room
        kept = {key: value for key, value in finding.items() if key not in _UNSHOWN}
        kept["script"] = kept["script"] if len(kept["script"]) <= _MOST_SCRIPT else ""
        kept["fails"] = fails_line(finding) if "count" in finding else ""
        kept["dtype"] = finding["call"].partition("(")[2].partition("[")[0]
        room -= len(repr(kept))
        return kept if room > 0 else kept | {"script": "", "grids": [], "elements": kept["elements"][:1]}

    cells = [
        [cell["backend"], cell["op"], cell["dtype"], *(cell.get(each, 0) for each in STATUSES)]
        for cell in results["cells"]
    ]
    return _pooled(
        results
        | {
            "findings": [slim(finding) for finding in results["findings"]],
            "known": [entry | {"example": entry["example"] and slim(entry["example"])} for entry in results["known"]],
            "backends": list(map(_page_backend, results["backends"])),
            "cells": cells,
            "statuses": STATUSES,
            "warnings": list(warnings(results)),
            "steps": list(next_steps(results)),
            "equivalents": json.loads(EQUIVALENTS.read_bytes()),
        }
    )


def _page_backend(backend: dict[str, Any]) -> dict[str, Any]:
    ops = backend["ops"].items()
    return backend | {
        "conventions": backend["conventions"] | traits(backend),
        "ops": {op: {key: value for key, value in about.items() if key != "evidence"} for op, about in ops},
        "decided": {op: [] if about["evidence"]["withheld"] else decided_dtypes(about) for op, about in ops},
    }


def _pooled(document: dict[str, Any]) -> dict[str, Any]:
    """Each distinct string once, and a short stand-in wherever it occurs. That halves a large page."""
    pool: dict[str, str] = {}
    body = each_text(document, lambda text: pool.setdefault(text, str(len(pool)) + "."))
    return {"texts": list(pool), "body": body}
