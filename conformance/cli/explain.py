import json
from argparse import Namespace
from dataclasses import replace

from opconform.conformance.cli.options import settings_from
from opconform.conformance.cli.run import supersede
from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.cases import read_cases
from opconform.conformance.run.engine import run
from opconform.reports.explanation import explanation
from opconform.reports.model import Results, listed, over_ops, plural
from opconform.reports.ownership import claimed
from opconform.reports.text import one_line, visible
from opconform.reports.verdict import Exit, unchecked, verdict
from opconform.reports.write import write_report


def main(arguments: Namespace) -> Exit:
    cases = read_cases(arguments.case)
    settings = settings_from(arguments, selects=False)
    if not settings.backends:
        raise UsageError("say which backend to explain it on, with --backend")
    # A known divergence is explained like any failure, and then named.
    results = run(replace(settings, cases=cases, strict=True, names_known=not settings.strict))
    known = results["known"]
    if arguments.out:
        with claimed(arguments.out):
            write_report(results, arguments.out)
    status, findings = verdict(results).status, results["findings"]
    if arguments.json:
        answer = {"conforms": status == Exit.CONFORMS, **(findings[0] if findings else {})}
        if status != Exit.CONFORMS and not findings:
            answer["cause"] = _why_unchecked(results)
        print(json.dumps(answer | {"findings": findings, "known": [entry["id"] for entry in known]}))
    elif findings:
        for finding in findings:
            print(explanation(finding, folder=str(arguments.out or "")), visible(finding["script"]), sep="\n\n")
        for entry in known:
            print(
                one_line(f"`run` excuses this as the known divergence {entry['id']}: {entry['reason']} {entry['link']}")
            )
    else:
        print(
            f"conforms: {plural(results['summary']['cases'], 'case')}"
            if status == Exit.CONFORMS
            else one_line(_why_unchecked(results))
        )
    return status


def abandon(arguments: Namespace, reason: str) -> None:
    if arguments.out:
        supersede(arguments.out, reason)


def _why_unchecked(results: Results) -> str:
    if results["complete"] and results["summary"]["cases"]:
        missing = listed(unchecked(results))
        return f"not checked: {missing}" if missing else verdict(results).line
    reasons = list(results["incomplete"])
    for backend in results["backends"]:
        reasons += [f"{op}: {why}" for op, why in backend["lacks"].items()] + list(over_ops(backend, "unsupported"))
        reasons += [f"its {fact} is outside the backend's domain" for fact in over_ops(backend, "left_out")]
    return f"nothing was checked: {'; '.join(reasons) or 'there is no case'}"
