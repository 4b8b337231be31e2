import contextlib
import signal
import sys
from argparse import Namespace
from functools import partial
from pathlib import Path

from opconform.conformance.backends.reference import backend_named
from opconform.conformance.cli.options import settings_from
from opconform.conformance.run.config import report_folder
from opconform.conformance.run.engine import run
from opconform.conformance.run.journal import Journal
from opconform.conformance.run.results import results_of
from opconform.conformance.run.settings import Settings
from opconform.reports.ownership import REPORT_FILES, folder_lock, refuse_to_overwrite
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.terminal import failures_so_far, progress_bar, terminal_report
from opconform.reports.verdict import UNFINISHED, Exit
from opconform.reports.write import release_space, reserve_space, withdraw_report, write_report


def main(arguments: Namespace) -> Exit:
    settings = settings_from(arguments)
    for name in settings.backends:
        backend_named(name)  # a misspelt one is refused before a folder is made
    with folder_lock(settings.out):
        return _run_and_report(settings, arguments)


def _run_and_report(settings: Settings, arguments: Namespace) -> Exit:
    out = settings.out
    journal = Journal(out, resume=arguments.resume)
    refuse_to_overwrite(out, REPORT_FILES)
    _replace_report(out, UNFINISHED)  # in case it is killed
    reserve_space(out)
    try:
        with progress_bar() as progress:
            results = run(settings, progress, journal, partial(_save_failures, out))
        # From here a second Ctrl-C would only lose the results.
        handlers = {each: signal.signal(each, signal.SIG_IGN) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            results = write_report(results, out)
        finally:
            for each, handler in handlers.items():
                signal.signal(each, handler)
    finally:
        release_space(out)
    if results.complete:
        journal.end()
    advice = "" if results.complete else "To go on from here, run the same command with --resume."
    folder = str(out) if (out / "report.html").exists() else ""
    print(terminal_report(results, folder, advice, verbose=arguments.verbose))
    return run_verdict(results).status


def _save_failures(out: Path, results: Results) -> None:
    """Saves and prints the failures before they are diagnosed, so that a run that is killed then has lost none."""
    write_report(results, out, interim=True)
    reserve_space(out)
    print(failures_so_far(results), file=sys.stderr, flush=True)


def abandon(arguments: Namespace, reason: str) -> None:
    supersede(arguments.out or report_folder(arguments.config), reason)


def supersede(folder: Path, reason: str) -> None:
    """Replaces an earlier report, if there is one, by one that says why there is no verdict."""
    if folder.is_dir():
        with contextlib.suppress(OSError), folder_lock(folder):  # a run that is under way keeps its folder
            _replace_report(folder, reason)


def _replace_report(folder: Path, reason: str) -> None:
    with contextlib.suppress(OSError):  # the reason is on the terminal too
        if withdraw_report(folder):
            write_report(results_of(Settings(ops=()), [], {}, reason, 0), folder)
