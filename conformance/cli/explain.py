import json
from argparse import Namespace
from dataclasses import replace

from opconform.conformance.cli.options import settings_from
from opconform.conformance.cli.run import supersede
from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.cases import read_cases
from opconform.conformance.run.engine import run
from opconform.reports.explanation import explanation
from opconform.reports.ownership import folder_lock
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict, unchecked_requests
from opconform.reports.text import listed, one_line, plural, visible
from opconform.reports.verdict import Exit
from opconform.reports.write import write_report


def main(arguments: Namespace) -> Exit:
    cases = read_cases(arguments.case)
    settings = settings_from(arguments, selects=False)
    if not settings.backends:
        raise UsageError("say which backend to explain it on, with --backend")
    # A known divergence is explained like any failure, and then named.
    results = run(replace(settings, cases=cases, strict=True, names_known=not settings.strict))
    if arguments.out:
        with folder_lock(arguments.out):
            write_report(results, arguments.out)
    status = run_verdict(results).status
    if arguments.json:
        findings = [finding.document() for finding in results.findings]
        answer = {"conforms": status == Exit.CONFORMS, **(findings[0] if findings else {})}
        if status != Exit.CONFORMS and not findings:
            answer["cause"] = _why_unchecked(results)
        print(json.dumps(answer | {"findings": findings, "known": [entry.id for entry in results.known]}))
    elif results.findings:
        for finding in results.findings:
            print(explanation(finding, folder=str(arguments.out or "")), visible(finding.script), sep="\n\n")
        for entry in results.known:
            print(one_line(f"`run` excuses this as the known divergence {entry.id}: {entry.reason} {entry.link}"))
    elif status == Exit.CONFORMS:
        print(f"conforms: {plural(results.summary.cases, 'case')}")
    else:
        print(one_line(_why_unchecked(results)))
    return status


def abandon(arguments: Namespace, reason: str) -> None:
    if arguments.out:
        supersede(arguments.out, reason)


def _why_unchecked(results: Results) -> str:
    if results.complete and results.summary.cases:
        missing = listed(unchecked_requests(results))
        return f"not checked: {missing}" if missing else run_verdict(results).line
    reasons = list(results.incomplete)
    for backend in results.backends:
        reasons += [f"{op}: {why}" for op, why in backend.lacks.items()] + list(backend.unsupported())
        reasons += [f"its {fact} is outside the backend's domain" for fact in backend.left_out()]
    return f"nothing was checked: {'; '.join(reasons) or 'there is no case'}"
