from argparse import Namespace

from opconform.conformance.commands import Exit
from opconform.conformance.commands.options import exit_status
from opconform.conformance.errors import UsageError
from opconform.conformance.files.results import read_results
from opconform.reports.merge import MergeError, merge
from opconform.reports.terminal import terminal_report
from opconform.reports.write import write_report


def main(arguments: Namespace) -> Exit:
    documents = [read_results(path, or_benchmark=True) for path in arguments.results]
    runs = [each for each in documents if "runs" in each]
    if not runs:
        raise UsageError("a report needs the results of at least one run")
    try:
        results = merge(runs)
    except MergeError as error:
        raise UsageError(f"cannot merge: {error}") from None
    results["benchmarks"] += [each for each in documents if "runs" not in each]
    results = write_report(results, arguments.out)
    print(terminal_report(results, str(arguments.out)))
    return exit_status(results)
