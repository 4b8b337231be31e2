"""The report as one page that needs no network. Its script builds it from the results, as text nodes only."""

import base64
import hashlib
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from opconform.reports.explanation import fails_line
from opconform.reports.model import STATUSES, SYMBOLS, WORDS, Results, traits
from opconform.reports.overview import warnings
from opconform.reports.text import visible
from opconform.reports.verdict import verdict

_PAGE = Path(__file__).with_name("page")
_MOST_SCRIPT = 12_000  # characters; a longer repro is only linked to
_DETAIL_BUDGET = 1_100_000  # characters; past it, findings lose their grids and repros


def html_report(results: Results) -> str:
    state, _, line = verdict(results)
    script = (_PAGE / "report.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return rendered("report.html", script, data=_page_data(results), digest=digest, state=state, verdict=line)


def rendered(name: str, script: str = "", **texts: Any) -> str:
    template = Environment(loader=FileSystemLoader(_PAGE), autoescape=True, trim_blocks=True).get_template(name)
    template.environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return template.render(script=script, style=(_PAGE / "report.css").read_text(encoding="utf-8"), **_shown(texts))


def _page_data(results: Results) -> dict[str, Any]:
    room = _DETAIL_BUDGET

    def slim(finding: dict[str, Any]) -> dict[str, Any]:
        nonlocal room
        kept = {
            key: value for key, value in finding.items() if key not in ("smallest", "key", "origin", "when", "region")
        }
        kept["script"] = kept["script"] if len(kept["script"]) <= _MOST_SCRIPT else ""
        kept["fails"] = fails_line(finding) if "count" in finding else ""
        room -= len(repr(kept))
        return kept if room > 0 else kept | {"script": "", "grids": [], "elements": []}

    return results | {
        "findings": [slim(finding) for finding in results["findings"]],
        "known": [entry | {"example": entry["example"] and slim(entry["example"])} for entry in results["known"]],
        "backends": [
            backend | {"conventions": backend["conventions"] | traits(backend)} for backend in results["backends"]
        ],
        "cells": [
            [cell["backend"], cell["op"], cell["dtype"], *(cell.get(each, 0) for each in STATUSES)]
            for cell in results["cells"]
        ],
        "warnings": list(warnings(results)),
        "statuses": STATUSES,
        "symbols": SYMBOLS,
        "words": WORDS,
    }


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {visible(key): _shown(each) for key, each in value.items()}
    return (
        [_shown(each) for each in value]
        if isinstance(value, list)
        else visible(value)
        if isinstance(value, str)
        else value
    )
