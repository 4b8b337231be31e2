"""Checks a document against a JSON Schema, and says in plain words what is wrong with it, and where."""

from collections.abc import Mapping, Sequence
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match

from opconform.conformance.core.errors import UsageError, unknown

Schema = Mapping[str, Any]
TABLE, LIST, TEXT = {"type": "object"}, {"type": "array"}, {"type": "string"}
FLAG, INTEGER, NUMBER = {"type": "boolean"}, {"type": "integer"}, {"type": "number"}
VERSION = {"const": 1}
_TYPES = {
    "object": "a table of keys and values",
    "array": "a list",
    "string": "text",
    "boolean": "true or false",
    "integer": "an integer",
    "number": "a number",
}
_LIMITS = {
    "minimum": "at least",
    "exclusiveMinimum": "more than",
    "maximum": "at most",
    "exclusiveMaximum": "less than",
}


def table(required: Sequence[str] = (), /, **properties: Schema) -> Schema:
    """With no other keys."""
    return {**TABLE, "properties": properties, "additionalProperties": False, "required": list(required)}


def one_or_more(item: Schema) -> Schema:
    """A list, for which one item may stand."""
    return {"if": LIST, "then": {"items": item}, "else": item}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def validated(document: Any, schema: Schema, *, nulls: bool = False) -> Any:
    """Unless `nulls` are values, a key of the document that holds one counts as absent."""
    if isinstance(document, dict) and not nulls:
        document = {key: value for key, value in document.items() if value is not None}
    if errors := list(Draft202012Validator(schema).iter_errors(document)):
        # Another version may differ in anything, and a misspelt key is also a missing one.
        first = [each for kind in ("const", "additionalProperties") for each in errors if each.validator == kind]
        raise UsageError(_in_words(first[0] if first else best_match(errors)))
    return document


def _in_words(error: ValidationError) -> str:
    rule: Any = error.validator_value
    value: Any = error.instance
    schema: Any = error.schema
    place = ".".join(str(each) for each in error.absolute_path)
    within = f"{place}: " if place else ""
    match error.validator:
        case "const" if place == "version":
            return f"it has format version {value!r:.20}, and this opconform reads version {rule}"
        case "additionalProperties":
            known = schema.get("properties", {})
            return within + str(unknown("key", next(key for key in value if key not in known), known))
        case "required":
            return f"{within}{next(key for key in rule if key not in value)!r} is missing"
        case "enum":
            return within + str(unknown("value", value, map(str, rule)))
        case "type":
            wanted = " or ".join(_TYPES.get(each, each) for each in as_list(rule))
        case str(limit) if limit in _LIMITS:
            wanted = f"{_LIMITS[limit]} {rule:,}"
        case _:
            return within + error.message[-120:]
    return f"{place} must be {wanted}, got {value!r:.60}" if place else f"expected {wanted}, got {value!r:.60}"
