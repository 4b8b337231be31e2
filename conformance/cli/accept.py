import json
import re
from argparse import Namespace
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Array

from opconform.conformance.core.errors import UsageError, at
from opconform.conformance.core.messages import mentions
from opconform.conformance.diagnose.known.accepting import entry_for
from opconform.conformance.diagnose.known.files import divergence_from, read_divergences
from opconform.conformance.formats.results import read_results
from opconform.conformance.formats.text import parse_document, read_document, read_text
from opconform.conformance.run.config import KNOWN_FILE, load_config
from opconform.reports.folder import write_atomically
from opconform.reports.results.findings import Finding
from opconform.reports.text import case_text, first_unused, one_line, plural
from opconform.reports.verdict import Exit

_HEADER = "# Known divergences. Delete an entry once `opconform run` calls it stale.\nversion = 1\n"


def main(arguments: Namespace) -> Exit:
    config = load_config(arguments.config)
    results = read_results(arguments.results or config.out)
    path: Path = arguments.to or next(iter(config.known_files), (config.folder or Path()) / KNOWN_FILE)
    if not results.complete:
        raise UsageError("those results are incomplete, so not every failure in them has been investigated")
    taken = {entry.id for entry in read_divergences(path)} if path.exists() else set()
    bases = {backend.name: backend.base for backend in results.backends}
    entries, accepted = [], []
    for finding in results.findings:
        if finding.kind == "expected":
            print(one_line(f"not accepted, since the case file is what is wrong: {finding.op}: {finding.cause}"))
            continue
        with at(f"finding {finding.id}"):
            entry = entry_for(finding, bases[finding.backend])
        entry["id"] = first_unused(entry["id"], "-", taken)
        taken.add(entry["id"])
        entries.append(entry)
        accepted.append(finding)
    if entries:
        text = _text_with_entries(path, entries)
        with at(f"{path} was not changed"):
            _check_read_back(text, _is_toml(path), accepted, bases)
        write_atomically(path.resolve(), text)
    for entry in entries:
        print(one_line(f"accepted {entry['id']}: {entry['reason']}"))
        if "baseline" in entry:
            print("  No region fits it well, so the entry holds only while some fixed calls that pass today still do.")
    print(f"{plural(len(entries), 'known divergence')} added to {path}")
    return Exit.CONFORMS


def _is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _check_read_back(text: str, toml: bool, findings: list[Finding], bases: dict[str, str]) -> None:
    """Refuses a file that a run could not read, or whose last entries would not match their findings."""
    stored = parse_document(text, toml=toml)["divergence"][-len(findings) :]
    for document, finding in zip(stored, findings, strict=True):
        with at(f"finding {finding.id}"):
            entry = divergence_from(document)
            if not entry.names(bases[finding.backend]) or not mentions(finding.message, entry.message):
                raise UsageError("its entry would not match it")


def _text_with_entries(path: Path, entries: list[dict[str, Any]]) -> str:
    if not _is_toml(path):
        document: dict[str, Any] = read_document(path) if path.exists() else {"version": 1}
        return json.dumps(document | {"divergence": document.get("divergence", []) + entries}, indent=1) + "\n"
    text = _toml_with_entries(read_text(path) if path.exists() else _HEADER, entries)
    if re.search("[\ud800-\udfff]", text):
        raise UsageError(f"{path} was not changed: TOML cannot hold a name that is not UTF-8; give --to FILE.json")
    return text


def _toml_with_entries(text: str, entries: list[dict[str, Any]]) -> str:
    """Returns the text with the entries added. It keeps its comments, and a list that is not empty keeps its form."""
    document = tomlkit.parse(text)
    listed = document.get("divergence")
    if isinstance(listed, Array) and listed:
        listed.extend(_toml_value(_stated_fields(entry) | {"case": json.dumps(entry["case"])}) for entry in entries)
        return document.as_string()
    if isinstance(listed, Array):
        text = re.sub(r"""(?m)^\s*["']?divergence["']?\s*=\s*\[((?:\s|#.*\n)*)\]""", r"\1", text, count=1)
    blocks = [text.rstrip() + "\n"]
    for entry in entries:
        fields = {key: _toml_value(value) for key, value in _stated_fields(entry).items()}
        pinned = tomlkit.string("\n" + case_text(entry["case"]).replace("'", "\\u0027"), literal=True, multiline=True)
        blocks.append(tomlkit.dumps({"divergence": [fields | {"case": pinned}]}))
    return "\n".join(blocks)


def _stated_fields(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key != "case" and value}


def _toml_value(value: Any) -> Any:
    """Returns a value for tomlkit. A table goes on one line, where a condition is easiest to read."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _toml_value(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        array = tomlkit.array()
        array.extend(map(_toml_value, value))
        return array
    if isinstance(value, str) and "\x1b" in value:  # tomlkit would write an escape that only TOML 1.1 has
        return tomlkit.value(json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f"))
    return value
