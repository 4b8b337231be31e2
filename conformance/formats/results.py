"""Reads results and benchmarks back, checked against the published schema."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from opconform import reports
from opconform.conformance.core.errors import UsageError, at
from opconform.conformance.formats.migration import migrate
from opconform.conformance.formats.schema import TABLE, VERSION, validated
from opconform.conformance.formats.text import read_document
from opconform.reports.model import Results


def read_results(path: Path, *, or_benchmark: bool = False) -> Results:
    """A folder stands for the `results.json` in it."""
    path = path / "results.json" if path.is_dir() else path
    document = read_document(path)
    with at(path):
        validated(document, {**TABLE, "properties": {"version": VERSION}})
        benchmark = or_benchmark and "bandwidth" in document
        schema = {"$defs": _schema()["$defs"], "$ref": "#/$defs/benchmark"} if benchmark else _schema()
        with at("not opconform's results"):
            validated(document, schema, nulls=True)
        if not benchmark:
            names = {backend["name"] for backend in document["backends"]}
            for item in (*document["cells"], *document["findings"]):
                if item["backend"] not in names or item["op"] not in document["ops"]:
                    raise UsageError(
                        f"it has results of {item['op']} on {item['backend']}, but does not list them both"
                    )
            migrate(document)
    return dict(document)


@cache
def _schema() -> dict[str, Any]:
    return dict(json.loads(Path(reports.__file__).with_name("results.schema.json").read_text()))
