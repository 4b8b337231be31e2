from argparse import Namespace

from opconform.conformance.cli.run import supersede
from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.results import read_results_or_benchmark
from opconform.reports.ownership import folder_lock
from opconform.reports.results.merge import MergeError, merge
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.terminal import terminal_report
from opconform.reports.verdict import Exit
from opconform.reports.write import write_report


def main(arguments: Namespace) -> Exit:
    documents = [read_results_or_benchmark(path) for path in arguments.results]
    runs = [each for each in documents if isinstance(each, Results)]
    if not runs:
        raise UsageError("a report needs the results of at least one run")
    try:
        results = merge(runs)
    except MergeError as error:
        raise UsageError(f"cannot merge: {error}") from None
    results.benchmarks += [each for each in documents if isinstance(each, dict)]
    with folder_lock(arguments.out):
        results = write_report(results, arguments.out)
    print(terminal_report(results, str(arguments.out), verbose=arguments.verbose))
    return run_verdict(results).status


def abandon(arguments: Namespace, reason: str) -> None:
    sources = [(path if path.is_dir() else path.parent).resolve() for path in getattr(arguments, "results", ())]
    if arguments.out and sources and arguments.out.resolve() not in sources:
        supersede(arguments.out, reason)
