import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import tomlkit

from opconform.conformance.core.errors import UsageError, at
from opconform.conformance.diagnose.known.accepting import entry_for
from opconform.conformance.diagnose.known.files import read_divergences
from opconform.conformance.formats.results import read_results
from opconform.conformance.formats.text import read_document, read_text
from opconform.conformance.run.config import KNOWN_FILE, load_config
from opconform.reports.model import plural
from opconform.reports.text import one_line
from opconform.reports.verdict import Exit
from opconform.reports.write import case_text, write_atomically

_HEADER = "# Known divergences. Delete an entry once `opconform run` calls it stale.\nversion = 1\n"


def main(arguments: Namespace) -> Exit:
    config = load_config(arguments.config)
    results = read_results(arguments.results or config.out)
    path: Path = arguments.to or next(iter(config.known_files), (config.folder or Path()) / KNOWN_FILE)
    if not results["complete"]:
        raise UsageError("those results are incomplete, so not every failure in them has been investigated")
    taken = {entry.id for entry in read_divergences(path)} if path.exists() else set()
    bases = {backend["name"]: backend["base"] for backend in results["backends"]}
    entries = []
    for finding in results["findings"]:
        if finding["kind"] == "expected":
            print(one_line(f"not accepted, since the case file is what is wrong: {finding['op']}: {finding['cause']}"))
            continue
        with at(f"finding {finding['id']}"):
            entry = entry_for(finding, bases[finding["backend"]])
        names = (f"{entry['id']}{'' if k == 1 else f'-{k}'}" for k in range(1, len(taken) + 2))
        entry["id"] = next(name for name in names if name not in taken)
        taken.add(entry["id"])
        entries.append(entry)
        print(one_line(f"accepted {entry['id']}: {entry['reason']}"))
    if entries:
        write_atomically(path, _appended(path, entries))
    print(f"{plural(len(entries), 'known divergence')} added to {path}")
    return Exit.CONFORMS


def _appended(path: Path, entries: list[dict[str, Any]]) -> str:
    """TOML is added to as text, so that its comments stay."""
    if path.suffix.lower() != ".toml":
        document: dict[str, Any] = read_document(path) if path.exists() else {"version": 1}
        return json.dumps(document | {"divergence": document.get("divergence", []) + entries}, indent=1) + "\n"
    blocks = [(read_text(path) if path.exists() else _HEADER).rstrip() + "\n"]
    for entry in entries:
        fields = {key: _inline(value) for key, value in entry.items() if key != "case" and value}
        pinned = tomlkit.string("\n" + case_text(entry["case"]).replace("'", "\\u0027"), literal=True, multiline=True)
        blocks.append(tomlkit.dumps({"divergence": [fields | {"case": pinned}]}))
    return "\n".join(blocks)


def _inline(value: Any) -> Any:
    """A condition is easiest to read on one line."""
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update(value)
    return table
