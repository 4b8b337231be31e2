"""Writes a report folder. `results.json` goes last, and every file that it names is there before it is."""

import contextlib
import errno
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from opconform.reports.folder import OutputFolder
from opconform.reports.ownership import PREVIOUS, REPORT_FILES, is_ours, refuse_to_overwrite
from opconform.reports.publishing import without_machine_paths
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import with_summary
from opconform.reports.text import case_text

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RESERVE, _RESERVE_BYTES = ".opconform-reserve", 2**20
_SAVED = re.compile(r"cases/[\w-]+\.json|repros/[\w-]+\.py")
_PAGES = ("report.html", "report.md", "junit.xml")


def reserve_space(folder: Path) -> None:
    """Fails now if the folder cannot be written, and sets space aside for the results in case the disk fills."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise


def release_space(folder: Path) -> None:
    (folder / _RESERVE).unlink(missing_ok=True)


def withdraw_report(folder: Path) -> bool:
    """Takes down an earlier report, so that nobody reads its verdict as that of a run which then fails to finish.

    Its results are kept under another name until the next report is written. Returns whether there was one.
    """
    output = _report_folder(folder)
    present = [name for name in ("results.json", *_PAGES) if (folder / name).is_file()]
    ours = [name for name in present if name in output.digests or is_ours(folder / name, REPORT_FILES[name])]
    for name in ours:
        if output.holds_users_work(name):
            output.set_aside(name)
        elif name == "results.json" and _read_unchecked(folder / name).get("backends"):
            refuse_to_overwrite(folder, {PREVIOUS: REPORT_FILES[PREVIOUS]})
            output.rename(name, PREVIOUS)
        else:
            (folder / name).unlink()
    return bool(ours)


def write_report(results: Results, folder: Path, *, interim: bool = False) -> Results:
    """Returns the results as they were written: marked incomplete, and alone, if there was no room for the rest.

    An `interim` report, of a run that is still under way, leaves the last run's results and findings in place.
    """
    from opconform.reports.html import html_report
    from opconform.reports.junit import junit_report
    from opconform.reports.markdown import markdown_report

    refuse_to_overwrite(folder, REPORT_FILES)
    # Results with no backend say only why a run did not start, and do not replace those of the last one that did.
    output = _report_folder(folder)
    saved = filter(_SAVED.fullmatch, [*output.digests, *_saved_files(folder)])
    earlier = {PREVIOUS, *saved} if results.backends and not interim else set()
    public = without_machine_paths(results)
    pages = dict(zip(_PAGES, (html_report(public), markdown_report(public), junit_report(public)), strict=True))
    document = results.document()
    finding_files = _finding_files(document)
    try:
        output.write(finding_files | pages | {"results.json": _results_text(document)})
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        release_space(folder)
        stopped = f"the report was not written: {error.strerror}"
        runs = [replace(run, stopped=run.stopped or stopped) for run in results.runs]
        results = with_summary(replace(results, runs=runs))
        output.write({"results.json": json.dumps(_without_absent_ops(results).document(), separators=(",", ":"))})
        earlier = earlier - {PREVIOUS} | set(_PAGES)  # the pages are of the earlier results
    finally:
        release_space(folder)
    output.remove_unedited(earlier - set(finding_files))
    return results


def _report_folder(folder: Path) -> OutputFolder:
    saved = _saved_files(folder)  # without a ledger, these tell whether a case or a repro is unedited

    def recognises(name: str) -> bool:
        if name in REPORT_FILES:
            return is_ours(folder / name, REPORT_FILES[name])
        return name in saved and (folder / name).read_bytes() == saved[name].encode()

    return OutputFolder(folder, recognises)


def _finding_files(document: Mapping[str, Any]) -> dict[str, str]:
    """Returns the cases and repros of results as JSON holds them, which may be from any release."""
    files = {}
    for finding in document["findings"]:
        files[finding["case"]] = case_text(finding["smallest"]) + "\n"
        files[finding["repro"]] = finding["script"]
    return files


def _results_text(document: Mapping[str, Any]) -> str:
    """Returns JSON with a line for each item of each list, which is small and can be compared by line."""
    parts = [
        f' "{key}": [\n  ' + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        if isinstance(value, list) and value
        else f' "{key}": {json.dumps(value)}'
        for key, value in document.items()
    ]
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _without_absent_ops(results: Results) -> Results:
    """Drops the ops that no backend has, which take up most of a small run's results, to fit a nearly full disk."""
    ops = {op: dtypes for op, dtypes in results.ops.items() if any(op in each.ops for each in results.backends)}
    backends = [
        replace(each, lacks={op: why for op, why in each.lacks.items() if op in ops}) for each in results.backends
    ]
    return replace(results, ops=ops, groups={}, backends=backends)


def _saved_files(folder: Path) -> dict[str, str]:
    """Returns the cases and repros of the results that are about to be replaced, as they were written."""
    files: dict[str, str] = {}
    for name in (PREVIOUS, "results.json"):
        with contextlib.suppress(KeyError, TypeError, AttributeError):  # these results are absent or damaged
            files |= _finding_files(_read_unchecked(folder / name))
    return {name: text for name, text in files.items() if isinstance(name, str) and isinstance(text, str)}


def _read_unchecked(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return dict(json.loads(path.read_bytes()))
    return {}
