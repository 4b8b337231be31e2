"""Tells the files that opconform wrote from the user's own, so that an output folder loses nothing."""

import errno
import fcntl
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from opconform.reports.folder import read_ledger

PREVIOUS = "results.previous.json"
_HEAD = 4096  # bytes that are enough to recognise a file

# The start of each file of a report matches this, in every release.
REPORT_FILES = {
    **dict.fromkeys(["results.json", PREVIOUS], rb'\A\{\s*"version": ?1,\s*"complete": ?\w+,\s*"incomplete"'),
    "report.html": rb"<title>opconform report</title>",
    "report.md": rb"\A## opconform\r?\n\r?\n\*\*",
    "junit.xml": rb'<testsuites name="opconform"',
}


def is_ours(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.search(mark, file.read(_HEAD)) is not None


def refuse_to_overwrite(folder: Path, marks: Mapping[str, bytes]) -> None:
    """Raises FileExistsError if one of the named files is there, and neither the ledger nor its mark shows it ours."""
    written = read_ledger(folder)
    for name, mark in marks.items():
        path = folder / name
        if name not in written and path.exists() and path.stat().st_size and not is_ours(path, mark):
            raise not_ours(path)


def not_ours(path: Path) -> FileExistsError:
    advice = "opconform did not write this, so it will not overwrite it; move it, or write somewhere else"
    return FileExistsError(errno.EEXIST, advice, str(path))


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Keeps other commands out of a report folder. The system lifts the lock when the process ends in any way."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            advice = "another run is writing here; wait for it, or give this one another --out"
            raise BlockingIOError(errno.EAGAIN, advice, str(folder)) from None
        except OSError:  # some network file systems cannot lock a folder
            pass
        yield
    finally:
        os.close(descriptor)
