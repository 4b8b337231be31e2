"""Writes files so that nothing of the user's is lost. A ledger of digests in the folder tells which are unedited."""

import contextlib
import hashlib
import json
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, count
from pathlib import Path

from opconform.reports.text import one_line

LEDGER = ".opconform-written.json"


class OutputFolder:
    """A folder to write to. `recognises` says whether a file is ours when the ledger lacks it, as in a copy."""

    def __init__(self, path: Path, recognises: Callable[[str], bool]) -> None:
        self.path, self._recognises = path, recognises
        self.digests = read_ledger(path)

    def holds_users_work(self, name: str) -> bool:
        """Returns whether the user has made or edited a file of this name."""
        path = self.path / name
        if not path.is_file():
            return path.exists()
        if not path.stat().st_size:
            return False
        if name in self.digests:
            return _digest(path.read_bytes()) not in self.digests[name]
        return not self._recognises(name)

    def would_lose(self, name: str, content: bytes) -> bool:
        path = self.path / name
        return self.holds_users_work(name) and not (path.is_file() and path.read_bytes() == content)

    def write(self, files: Mapping[str, str | bytes]) -> None:
        """Stages every file before it replaces any, in their order. The user's work is first set aside."""
        contents = {name: each.encode() if isinstance(each, str) else each for name, each in files.items()}
        in_the_way = [name for name, content in contents.items() if self.would_lose(name, content)]
        digests = self._ledger_with(contents)
        scratches: dict[str, Path] = {}
        try:
            for name, content in {LEDGER: json.dumps(digests).encode(), **contents}.items():
                scratches[name] = _stage(self.path / name, content)
            for name in in_the_way:
                self.set_aside(name)
            for name, scratch in scratches.items():
                scratch.replace(self.path / name)
        finally:
            for scratch in scratches.values():
                scratch.unlink(missing_ok=True)
        self.digests = digests

    def rename(self, name: str, new_name: str) -> None:
        """Renames a file of ours, which needs no room on the disk."""
        if self.holds_users_work(new_name):
            self.set_aside(new_name)
        (self.path / name).replace(self.path / new_name)
        self.digests[new_name] = [_digest((self.path / new_name).read_bytes())]
        with contextlib.suppress(OSError):
            self.write({})

    def remove_unedited(self, names: Iterable[str]) -> None:
        for name in names:
            if not self.holds_users_work(name):
                (self.path / name).unlink(missing_ok=True)

    def set_aside(self, name: str) -> None:
        """Renames the user's file, so that no pattern such as `*.xml` takes it for ours, and says so."""
        path = self.path / name
        numbered = (f"{path}.edited-{number}" for number in count(2))
        kept = next(each for each in chain([f"{path}.edited"], numbered) if not os.path.lexists(each))
        path.rename(kept)
        print(one_line(f"opconform: {path} was not as opconform wrote it, so it is kept as {kept}"), file=sys.stderr)

    def _ledger_with(self, contents: Mapping[str, bytes]) -> dict[str, list[str]]:
        """Returns the next ledger. A file keeps its last digest too, in case we are killed before replacing it."""
        digests = {name: each for name, each in self.digests.items() if (self.path / name).exists()}
        for name, content in contents.items():
            digests[name] = [*digests.get(name, [])[-1:], _digest(content)]
        return digests


def write_output(path: Path, content: str | bytes) -> None:
    """Writes one file. The caller has made sure that whatever is there began as ours."""
    OutputFolder(path.parent, lambda name: True).write({path.name: content})


def write_atomically(path: Path, content: str | bytes) -> None:
    _stage(path, content.encode() if isinstance(content, str) else content).replace(path)


def read_ledger(folder: Path) -> dict[str, list[str]]:
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        return {name: list(each) for name, each in dict(json.loads((folder / LEDGER).read_bytes())).items()}
    return {}


def _stage(path: Path, content: bytes) -> Path:
    """Returns a file beside `path` that holds the content, and can take its place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        with scratch.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise
    return scratch


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
