"""Small pieces of a message, and users' text made safe to show."""

import json
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

# These are control characters, lone surrogates, line separators, and the marks that reorder text.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Returns the text with each unshowable character spelt as an escape. Line breaks and tabs stay."""
    return _UNSHOWABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", " ")


def listed(names: Iterable[str], most: int = 3, separator: str = ", ") -> str:
    """Returns the first few names, and how many more there are."""
    items = list(names)
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def plural(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def first_unused(stem: str, separator: str, taken: Container[str], end: str = "") -> str:
    """Returns a name that is not taken. If need be, a number from 2 up follows its stem."""
    name, number = stem + end, 2
    while name in taken:
        name, number = f"{stem}{separator}{number}{end}", number + 1
    return name


def case_text(document: Mapping[str, Any]) -> str:
    """Returns a case as JSON with a line for each key."""
    return "{" + ",\n ".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()) + "}"
