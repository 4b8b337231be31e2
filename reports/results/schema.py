"""Derives `results.schema.json` from the records. Run this module to print it."""

import json
from typing import Any

from msgspec.json import schema_components

from opconform.reports.results.records import Benchmark, Results, Summary


def results_schema() -> dict[str, Any]:
    _, definitions = schema_components([Results, Benchmark])
    results = definitions.pop("Results")
    del results["title"]
    # These have defaults until `with_summary` fills them in, but every file has them.
    results["required"][:0] = ["version", "complete", "incomplete", "summary"]
    definitions["Summary"]["required"] = list(Summary.__struct_fields__)
    head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "opconform results, version 1"}
    return {**head, **results, "$defs": definitions}


def _pretty(value: Any, indent: str = "") -> str:
    """Returns JSON in which each short value stays on one line."""
    flat = json.dumps(value)
    if len(flat) <= 160 or not isinstance(value, dict):
        return flat
    lines = [f"{indent}  {json.dumps(key)}: {_pretty(each, indent + '  ')}" for key, each in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


if __name__ == "__main__":
    print(_pretty(results_schema()))
