from argparse import Namespace

from opconform.conformance.cli.options import settings_from
from opconform.conformance.tools.vectors import vectors, write_vectors
from opconform.reports.text import plural
from opconform.reports.verdict import Exit


def main(arguments: Namespace) -> Exit:
    cases = vectors(settings_from(arguments))
    if not cases:
        print("nothing was exported: no valid case has those ops and dtypes")
        return Exit.INCONCLUSIVE
    for format, count in write_vectors(cases, arguments.out, arguments.format or ["json"]).items():
        others = f"; it cannot express the other {len(cases) - count:,}" if count < len(cases) else ""
        print(f"{format}: {plural(count, 'case')}{others}")
    return Exit.CONFORMS
