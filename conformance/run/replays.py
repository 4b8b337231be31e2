"""Failures that were found once, kept so that the next run tries them first whatever its seed."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

from opconform.conformance.core.case import Case
from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.cases import read_cases
from opconform.oracle import Op
from opconform.reports.folder import write_atomically, write_output
from opconform.reports.results.findings import Finding
from opconform.reports.text import case_text


def recall(folder: Path, backend: str, op: Op) -> tuple[Case, ...]:
    cases: list[Case] = []
    for path in sorted(_backend_folder(folder, backend).glob(f"{op.name}-*.json")):
        with contextlib.suppress(UsageError):  # it is only a cache
            cases += [case for case in read_cases(path) if case.op is op and not case.giant]
    return tuple(cases)


def remember(folder: Path, findings: Iterable[Finding]) -> None:
    with contextlib.suppress(OSError):  # a read-only checkout still gets its verdict
        for finding in findings:
            if finding.kind != "expected":
                if not (folder / ".gitignore").exists():
                    write_atomically(folder / ".gitignore", "*\n")
                path = _backend_folder(folder, finding.backend) / f"{finding.id}.json"
                write_output(path, case_text(finding.smallest) + "\n")


def _backend_folder(folder: Path, backend: str) -> Path:
    return folder / "failures" / hashlib.sha256(backend.encode(errors="replace")).hexdigest()[:12]
