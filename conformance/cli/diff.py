from argparse import Namespace

from opconform.conformance.formats.results import read_results
from opconform.reports.diff import diff
from opconform.reports.text import one_line
from opconform.reports.verdict import Exit, verdict


def main(arguments: Namespace) -> Exit:
    old, new = read_results(arguments.old), read_results(arguments.new)
    difference = diff(old, new)
    print(difference)
    if difference.broke:
        return Exit.FINDINGS
    state, status, line = verdict(new)
    if state in ("incomplete", "unchecked", "partial"):  # the absence of a regression proves less
        print(one_line(f"The new results: {line}"))
        return status
    return Exit.CONFORMS
