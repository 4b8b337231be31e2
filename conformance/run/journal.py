"""A line for each finished batch, so that a run that was killed can go on from there."""

import json
from collections.abc import Iterator
from pathlib import Path

from opconform.conformance.core.errors import UsageError
from opconform.conformance.run.counts import Counts
from opconform.reports.ownership import refuse_to_overwrite

NAME = "journal.jsonl"
# A journal that was deleted during its run starts again without its first line.
_MARK = rb'\A\{"version": 1, "run": |\A\{"backend": ".*", "batch": '


class Journal:
    def __init__(self, folder: Path, *, resume: bool) -> None:
        refuse_to_overwrite(folder, {NAME: _MARK})
        self.path, self._resume = folder / NAME, resume

    def begin(self, identity: str) -> Iterator[tuple[str, str, Counts]]:
        """Yields the backend, the batch and the counts of all that is done already."""
        header = json.dumps({"version": 1, "run": identity})
        content = self.path.read_bytes() if self._resume and self.path.exists() else b""
        lines = content.split(b"\n")[:-1]  # the last may be torn
        if lines and lines[0] != header.encode():
            raise UsageError(f"{self.path} is of a run with other settings or other backend code; leave out --resume")
        for number, line in enumerate(lines[1:], 2):
            try:
                entry = json.loads(line)
                done = str(entry["backend"]), str(entry["batch"]), Counts.from_json(entry["counts"])
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                raise UsageError(f"{self.path}: line {number} is damaged; leave out --resume") from None
            yield done
        with self.path.open("ab") as file:
            file.truncate(sum(len(line) + 1 for line in lines))
            file.write(b"" if lines else f"{header}\n".encode())

    def add(self, backend: str, batch: str, counts: Counts) -> None:
        with self.path.open("a") as file:
            file.write(json.dumps({"backend": backend, "batch": batch, "counts": counts.to_json()}) + "\n")

    def end(self) -> None:
        self.path.unlink(missing_ok=True)
