"""Reads results and benchmarks back, checked against the published schema."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from msgspec import convert

from opconform import reports
from opconform.conformance.core.errors import UsageError, at
from opconform.conformance.formats.migration import migrate
from opconform.conformance.formats.schema import TABLE, VERSION, validate
from opconform.conformance.formats.text import read_document
from opconform.reports.results.records import Results


def read_results(path: Path) -> Results:
    """Reads a results file, or the `results.json` in a folder."""
    return _results_from(*_read_versioned(path))


def read_results_or_benchmark(path: Path) -> Results | dict[str, Any]:
    path, document = _read_versioned(path)
    if "bandwidth" not in document:
        return _results_from(path, document)
    with at(path), at("not opconform's results"):
        return dict(validate(document, {"$defs": _schema()["$defs"], "$ref": "#/$defs/Benchmark"}, nulls=True))


def _read_versioned(path: Path) -> tuple[Path, Any]:
    path = path / "results.json" if path.is_dir() else path
    document = read_document(path)
    with at(path):
        validate(document, {**TABLE, "properties": {"version": VERSION}})
    return path, document


def _results_from(path: Path, document: Any) -> Results:
    with at(path):
        with at("not opconform's results"):
            validate(document, _schema(), nulls=True)
        names = {backend["name"] for backend in document["backends"]}
        for item in (*document["cells"], *document["findings"]):
            if item["backend"] not in names or item["op"] not in document["ops"]:
                raise UsageError(f"it has results of {item['op']} on {item['backend']}, but does not list them both")
        results = convert(document, Results, strict=False)  # to JSON Schema, 1.0 is an integer
        migrate(results)
    return results


@cache
def _schema() -> dict[str, Any]:
    return dict(json.loads(Path(reports.__file__).with_name("results.schema.json").read_text()))
