"""Reads results and benchmarks back, checked against the published schema."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from opconform import reports
from opconform.conformance.errors import UsageError
from opconform.conformance.files.text import at, check_version, read_document, table
from opconform.reports.model import Results


def read_results(path: Path, *, or_benchmark: bool = False) -> Results:
    """A folder stands for the `results.json` in it."""
    path = path / "results.json" if path.is_dir() else path
    document = read_document(path)
    with at(path):
        check_version(table(document))
        benchmark = or_benchmark and "bandwidth" in document
        schema = {"$defs": _schema()["$defs"], "$ref": "#/$defs/benchmark"} if benchmark else _schema()
        if error := best_match(Draft202012Validator(schema).iter_errors(document)):
            raise UsageError(f"not opconform's results: at {error.json_path}, {error.message[-120:]}")
        if not benchmark:
            names = {backend["name"] for backend in document["backends"]}
            for item in (*document["cells"], *document["findings"]):
                if item["backend"] not in names or item["op"] not in document["ops"]:
                    raise UsageError(
                        f"it has results of {item['op']} on {item['backend']}, but does not list them both"
                    )
            for run in document["runs"]:  # release 1.0 has this only in its command
                run.setdefault("asked_backends", "--backend" in run["command"].split())
    return dict(document)


@cache
def _schema() -> dict[str, Any]:
    return dict(json.loads(Path(reports.__file__).with_name("results.schema.json").read_text()))
