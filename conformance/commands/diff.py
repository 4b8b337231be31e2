from argparse import Namespace

from opconform.conformance.commands import Exit
from opconform.conformance.commands.options import exit_status
from opconform.conformance.files.results import read_results
from opconform.reports.diff import diff
from opconform.reports.model import verdict
from opconform.reports.text import one_line


def main(arguments: Namespace) -> Exit:
    old, new = read_results(arguments.old), read_results(arguments.new)
    difference = diff(old, new)
    print(difference)
    if difference.broke:
        return Exit.FINDINGS
    state, line = verdict(new)
    if state in ("incomplete", "empty"):  # the absence of a regression proves nothing
        print(one_line(f"The new results: {line}"))
        return exit_status(new)
    return Exit.CONFORMS
