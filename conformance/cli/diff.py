from argparse import Namespace

from opconform.conformance.formats.results import read_results
from opconform.reports.results.diff import diff
from opconform.reports.results.verdict import ops_without_evidence, run_verdict, unchecked_requests
from opconform.reports.text import listed, one_line
from opconform.reports.verdict import STATUS, Exit, conclude


def main(arguments: Namespace) -> Exit:
    old, new = read_results(arguments.old), read_results(arguments.new)
    difference = diff(old, new)
    print(difference)
    state, status, line = run_verdict(new)
    reasons = [*difference.unclear, *ops_without_evidence(new), *unchecked_requests(new)]
    concluded = conclude(failures=len(difference.broke), evidence=new.summary.cases, doubts=reasons)
    if concluded == "failed":
        return STATUS[concluded]
    if state in ("incomplete", "inconclusive", "partial"):  # the absence of a regression proves less
        print(one_line(f"The new results: {line}"))
    elif difference.unclear:
        print("INCONCLUSIVE: these results cannot tell an old fault from a new one; compare two runs of one seed")
    elif reasons:
        print(one_line(f"INCONCLUSIVE: {listed(reasons, 2, '; ')}"))
    return status if state == "incomplete" else STATUS[concluded]
