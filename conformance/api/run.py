"""A run from a script or a notebook."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from types import ModuleType
from typing import Any

from tabulate import tabulate

from opconform.conformance.api.sending import added_folders, backend_of_functions, backend_of_module
from opconform.conformance.backends.reference import BackendRef, backend_named
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import dtype_named
from opconform.conformance.run import engine
from opconform.conformance.run.config import load_config, with_keys
from opconform.conformance.run.settings import Settings
from opconform.conformance.workers import server
from opconform.reports.explanation import explanation
from opconform.reports.overview import LEGEND, matrix, summaries, warnings
from opconform.reports.ownership import REPORT_FILES, folder_lock, refuse_to_overwrite
from opconform.reports.results import findings
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.text import one_line
from opconform.reports.verdict import Exit
from opconform.reports.write import withdraw_report, write_report

Backend = str | os.PathLike[str] | ModuleType | Mapping[str, Any]
_TRUSTS_ITS_CALLER = 'Invalid calls were not tried. To try them too, give domain={"invalid": [False, True]}.'


class Finding(dict[str, Any]):
    """A finding as `results.json` holds it. Its keys are attributes too, and it prints as on the command line."""

    def __init__(self, record: findings.Finding) -> None:
        super().__init__(record.document())
        self._text = explanation(record)

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    def __repr__(self) -> str:
        return self._text


class Result:
    """What `opconform.run` returns. It is true if the run passed, and it displays as a table."""

    def __init__(self, results: Results) -> None:
        self._results = results
        _, status, self.verdict = run_verdict(results)
        self.status, self.passed = int(status), status == Exit.CONFORMS
        self.findings = list(map(Finding, results.findings))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        table = tabulate(*self._table(), disable_numparse=True)
        return "\n\n".join([*map(repr, self.findings), f"{table}\n{LEGEND}", "\n".join(self._remarks()), self.verdict])

    def _repr_html_(self) -> str:
        parts = [f"<p><strong>{escape(self.verdict)}</strong></p>"]
        parts += [tabulate(*self._table(), tablefmt="html", disable_numparse=True), f"<p>{escape(LEGEND)}</p>"]
        for finding in self.findings:
            title, _, details = repr(finding).partition("\n")
            shown = " open" if len(self.findings) <= 3 else ""
            parts.append(f"<details{shown}><summary>{escape(title)}</summary><pre>{escape(details)}</pre></details>")
        return "\n".join([*parts, f"<p>{'<br>'.join(map(escape, self._remarks()))}</p>"])

    def _table(self) -> tuple[list[list[str]], list[str]]:
        headers = ["op", *(one_line(backend.name) for backend in self._results.backends)]
        return [list(map(one_line, row)) for row in matrix(self._results)], headers

    def _remarks(self) -> list[str]:
        warned = (f"warning: {line}" for line in warnings(self._results))
        return list(map(one_line, [*summaries(self._results), *warned]))


def run(
    backend: Backend | Sequence[Backend] = (),
    ops: str | Sequence[str] | None = None,
    *,
    arrays: str | None = None,
    device: str | None = None,
    config: str | os.PathLike[str] | None = None,
    **keys: Any,
) -> Result:
    """Does what `opconform run` does, and returns the result. The keywords are the keys of the configuration.

    `backend` is a name or a path as for `--backend`, a module, or a dict from op names to functions; or a list of
    those. For a dict, `arrays`, `dtypes` and `device` say what a file would declare. A report is written only if
    `out` is given. Raises ValueError for a bad argument, or a backend that cannot run.
    """
    if server.is_worker:
        raise UsageError('a worker imports this file, so it may call run only under `if __name__ == "__main__"`')
    given: list[Any] = list(backend) if isinstance(backend, list | tuple) else [backend]
    keys = {key: _plain(value) for key, value in {"ops": ops, **keys}.items() if value is not None}
    if (arrays or device) and not any(isinstance(each, Mapping) for each in given):
        raise UsageError("arrays and device are for a dict of functions; any other backend declares its own")
    by_op = keys.pop("dtypes") if isinstance(keys.get("dtypes"), dict) else None
    declared = {"ARRAYS": arrays, "DEVICE": device, "DTYPES": by_op or keys.get("dtypes")}
    declared = {name: str(value) if name == "DEVICE" else value for name, value in declared.items() if value}
    if by_op and not all(isinstance(each, Mapping) for each in given):
        raise UsageError("dtypes may be given by op only for a dict of functions")
    settings = with_keys(load_config(Path(config) if config else None), {"replay": False, **keys})
    if not any("invalid" in repr(domain) for domain in settings.domains.values()):
        declared |= {"DOMAIN": {"invalid": False}, "NOTE": _TRUSTS_ITS_CALLER}
    refs = [_reference(each, declared) for each in given]
    settings = replace(settings, backends=[ref.label for ref in refs] or settings.backends, refs=refs)
    settings = replace(settings, command=settings.as_command())
    return Result(_run_into_folder(settings) if "out" in keys else engine.run(settings))


def _plain(value: Any) -> Any:
    """Returns a keyword's value as a configuration file would hold it."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, list | tuple | set):
        return list(map(_plain, value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return dtype_named(value).name if isinstance(value, type) or "dtype" in type(value).__name__.lower() else value


def _reference(backend: Backend, declared: Mapping[str, Any]) -> BackendRef:
    if isinstance(backend, Mapping):
        return backend_of_functions(backend, declared)
    if isinstance(backend, ModuleType):
        return backend_of_module(backend)
    if not isinstance(backend, str | os.PathLike):
        kinds = "a name, a path, a module, or a dict from op names to functions"
        raise UsageError(f"a backend is {kinds}, and not a {type(backend).__name__}")
    ref = backend_named(os.fspath(backend))
    return ref if ref.built_in or ref.python else replace(ref, search_path=added_folders())


def _run_into_folder(settings: Settings) -> Results:
    with folder_lock(settings.out):
        refuse_to_overwrite(settings.out, REPORT_FILES)
        withdraw_report(settings.out)  # so that an earlier pass does not outlive a run that fails to finish
        return write_report(engine.run(settings), settings.out)
