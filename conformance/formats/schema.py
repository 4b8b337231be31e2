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
    "null": "null",
}
_LIMITS = {
    "minimum": "at least",
    "exclusiveMinimum": "more than",
    "maximum": "at most",
    "exclusiveMaximum": "less than",
}


def closed_object(required: Sequence[str] = (), /, **properties: Schema) -> Schema:
    """Returns the schema of an object that allows only these keys."""
    return {**TABLE, "properties": properties, "additionalProperties": False, "required": list(required)}


def one_or_more(item: Schema) -> Schema:
    """Returns the schema of a list, for which one item may stand."""
    return {"if": LIST, "then": {"items": item}, "else": item}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def validate(document: Any, schema: Schema, *, nulls: bool = False) -> Any:
    """Returns the document, or raises UsageError. Unless `nulls` are values, a key that holds one is dropped."""
    if isinstance(document, dict) and not nulls:
        document = {key: value for key, value in document.items() if value is not None}
    if errors := list(Draft202012Validator(schema).iter_errors(document)):
        # Another version may differ in anything, and a misspelt key is also a missing one.
        first = [each for kind in ("const", "additionalProperties") for each in errors if each.validator == kind]
        raise UsageError(_describe_error(first[0] if first else best_match(errors)))
    return document


def _describe_error(error: ValidationError) -> str:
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
            wanted = " or ".join(_TYPES[each] for each in as_list(rule))
        case "anyOf":
            if deeper := [each for each in error.context if each.validator != "type" or each.relative_path]:
                return _describe_error(deeper[0])  # the value has the type of one alternative
            wanted = " or ".join(_TYPES[each.get("type", "object")] for each in rule)
        case str(limit) if limit in _LIMITS:
            wanted = f"{_LIMITS[limit]} {rule:,}"
        case _:
            return within + error.message[-120:]
    return f"{place} must be {wanted}, got {value!r:.60}" if place else f"expected {wanted}, got {value!r:.60}"
