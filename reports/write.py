"""Writes a report folder. `results.json` goes last, and every file that it names is there before it is."""

import contextlib
import errno
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from opconform.reports.folder import OutputFolder, staged
from opconform.reports.model import Results
from opconform.reports.ownership import PREVIOUS, REPORT_FILES, is_ours, refuse_to_overwrite
from opconform.reports.publishing import publishable
from opconform.reports.verdict import summarised

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_RESERVE, _RESERVE_BYTES = ".opconform-reserve", 2**20
_SAVED = re.compile(r"cases/[\w-]+\.json|repros/[\w-]+\.py")
_PAGES = ("report.html", "report.md", "junit.xml")


def write_atomically(path: Path, content: str | bytes) -> None:
    staged(path, content.encode() if isinstance(content, str) else content).replace(path)


def prepare(folder: Path) -> None:
    """Fails now if the folder cannot be written, and sets space aside for the results in case the disk fills."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise


def release(folder: Path) -> None:
    (folder / _RESERVE).unlink(missing_ok=True)


def withdraw(folder: Path) -> bool:
    """Takes down an earlier report, so that nobody reads its verdict as that of a run which then fails to finish.

    Its results are kept under another name until the next report is written. Returns whether there was one.
    """
    output = _report_folder(folder)
    present = [name for name in ("results.json", *_PAGES) if (folder / name).is_file()]
    ours = [name for name in present if name in output.digests or is_ours(folder / name, REPORT_FILES[name])]
    for name in ours:
        if output.holds_users_work(name):
            output.set_aside(name)
        elif name == "results.json" and _document(folder / name).get("backends"):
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
    earlier = {PREVIOUS, *saved} if results["backends"] and not interim else set()
    public = publishable(results)
    pages = dict(zip(_PAGES, (html_report(public), markdown_report(public), junit_report(public)), strict=True))
    try:
        output.write(_finding_files(results) | pages | {"results.json": _json(results)})
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        release(folder)
        stopped = f"the report was not written: {error.strerror}"
        results = summarised(
            results | {"runs": [run | {"stopped": run["stopped"] or stopped} for run in results["runs"]]}
        )
        output.write({"results.json": _json(_without_absent_ops(results), indent=None)})
        earlier = earlier - {PREVIOUS} | set(_PAGES)  # the pages are of the earlier results
    finally:
        release(folder)
    output.remove_unedited(earlier - set(_finding_files(results)))
    return results


def _report_folder(folder: Path) -> OutputFolder:
    """Without a ledger, a case or a repro is unedited if it is what the folder's results say that it is."""
    saved = _saved_files(folder)

    def recognises(name: str) -> bool:
        if name in REPORT_FILES:
            return is_ours(folder / name, REPORT_FILES[name])
        return name in saved and (folder / name).read_bytes() == saved[name].encode()

    return OutputFolder(folder, recognises)


def _finding_files(results: Results) -> dict[str, str]:
    files = {}
    for finding in results["findings"]:
        files[finding["case"]] = case_text(finding["smallest"]) + "\n"
        files[finding["repro"]] = finding["script"]
    return files


def case_text(document: Mapping[str, Any]) -> str:
    """JSON with a line per key."""
    return "{" + ",\n ".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in document.items()) + "}"


def _json(results: Results, indent: int | None = 1) -> str:
    """A line for each item of each list, which keeps it small and lets it be compared by line."""
    if indent is None:
        return json.dumps(results, separators=(",", ":"))
    parts = [
        f' "{key}": [\n  ' + ",\n  ".join(map(json.dumps, value)) + "\n ]"
        if isinstance(value, list) and value
        else f' "{key}": {json.dumps(value)}'
        for key, value in results.items()
    ]
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _without_absent_ops(results: Results) -> Results:
    """For a disk with little room: the ops that no backend has take up most of a small run's results."""
    ops = {
        op: dtypes for op, dtypes in results["ops"].items() if any(op in each["ops"] for each in results["backends"])
    }
    backends = [
        each | {"lacks": {op: why for op, why in each["lacks"].items() if op in ops}} for each in results["backends"]
    ]
    return results | {"ops": ops, "groups": {}, "backends": backends}


def _saved_files(folder: Path) -> dict[str, str]:
    """Returns the cases and repros of the results that are about to be replaced, as they were written."""
    files: dict[str, str] = {}
    for name in (PREVIOUS, "results.json"):
        with contextlib.suppress(KeyError, TypeError, AttributeError):  # these results are absent or damaged
            files |= _finding_files(_document(folder / name))
    return {name: text for name, text in files.items() if isinstance(name, str) and isinstance(text, str)}


def _document(path: Path) -> Results:
    with contextlib.suppress(OSError, ValueError, RecursionError):
        return dict(json.loads(path.read_bytes()))
    return {}
