"""Reads JSON and TOML as editors and shells save them, and says where in a file a problem is."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from opconform.conformance.core.errors import UsageError, at

MOST_BYTES = 2**29
MOST_NESTING = 64


def read_bytes(path: Path, limit: int = MOST_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise UsageError(f"{path}: larger than the limit of {limit // 2**20} MiB")
        with path.open("rb") as file:
            return file.read(size or (0 if path.is_file() else limit))  # a pipe has no size
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    content = read_bytes(path)
    with at(path):
        return decode_text(content)


def read_document(path: Path) -> Any:
    text = read_text(path)
    with at(path):
        return parse_document(text, toml=path.suffix.lower() == ".toml")


def parse_document(text: str, *, toml: bool = False) -> Any:
    if not toml and not text.strip():
        raise UsageError("it is empty")
    try:
        if toml:
            document = tomllib.loads(text)
        else:
            parse_int = _integer_or_negative_zero if "-0" in text else None
            document = json.loads(text, object_pairs_hook=_refuse_repeated_keys, parse_int=parse_int)
        if isinstance(document, dict | list) and _nests_deeper(document, MOST_NESTING):
            raise RecursionError
    except RecursionError:
        raise UsageError(f"nested more than {MOST_NESTING} deep") from None
    except json.JSONDecodeError as error:
        raise UsageError(f"line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from None
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"not {'TOML' if toml else 'JSON'}: {str(error)[:200]}") from None
    return document


def decode_text(content: bytes) -> str:
    encoding = json.detect_encoding(content)  # by BOM, or by where the zero bytes are
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line}: not {encoding.upper()} text; save the file as UTF-8") from None
    return re.sub(r"\r+\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a\0")


def _integer_or_negative_zero(text: str) -> int | float:
    return -0.0 if text == "-0" else int(text)


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise UsageError(f"the key {next(key for key in found if keys.count(key) > 1)!r} is given twice")
    return found


def _nests_deeper(value: Any, room: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return room < 0 or any(_nests_deeper(each, room - 1) for each in items if isinstance(each, dict | list))
