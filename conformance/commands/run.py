import signal
from argparse import Namespace

from opconform.conformance.backends.target import target_named
from opconform.conformance.commands import Exit
from opconform.conformance.commands.options import exit_status, settings_from
from opconform.conformance.run.engine import run
from opconform.conformance.run.journal import Journal
from opconform.reports.terminal import progress_bar, terminal_report
from opconform.reports.write import prepare, release, write_report


def main(arguments: Namespace) -> Exit:
    settings, out = settings_from(arguments)
    for name in settings.backends:
        target_named(name)  # a misspelt one is refused before anything is written
    prepare(out)
    journal = Journal(out, resume=arguments.resume)
    try:
        with progress_bar() as progress:
            results = run(settings, progress, journal)
        # From here a second Ctrl-C would only lose the results.
        handlers = {each: signal.signal(each, signal.SIG_IGN) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            results = write_report(results, out)
        finally:
            for each, handler in handlers.items():
                signal.signal(each, handler)
    finally:
        release(out)
    if results["complete"]:
        journal.end()
    print(terminal_report(results, str(out) if (out / "report.html").exists() else ""))
    if not results["complete"]:
        print("To go on from here, run the same command with --resume.")
    return exit_status(results, each_backend=bool(settings.backends))
