"""JUnit XML: a suite for each backend, and a test for each op."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from opconform.reports.explanation import explanation
from opconform.reports.results.evidence import lack_of_evidence
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.text import one_line, visible

# No op's test shows these verdicts. Without a test of their own, a server would show plain green.
_TAG_OF_VERDICT = {"incomplete": "error", "inconclusive": "error", "partial": "skipped"}
_TOTALS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}  # the tag each counts


def junit_report(results: Results) -> str:
    root, tallies = Element("testsuites", name="opconform"), results.tallies()
    for backend in results.backends:
        name = one_line(backend.name)
        suite = SubElement(root, "testsuite", name=name)
        properties = SubElement(suite, "properties")
        for key, value in {"seed": str(results.seed), **backend.versions}.items():
            SubElement(properties, "property", name=one_line(key), value=one_line(value))
        for op, about in backend.ops.items():
            test = SubElement(suite, "testcase", classname=name, name=one_line(op), time="0")
            tally = tallies[backend.name, op]
            findings = [each for each in results.findings if (each.backend, each.op) == (backend.name, op)]
            if findings or tally.failed:
                message = "; ".join(each.cause for each in findings) or "cases failed, and were not investigated"
                cause_id = findings[0].cause_id if findings else "unknown"
                failure = SubElement(test, "failure", message=one_line(message), type=one_line(cause_id))
                failure.text = visible("\n\n".join(explanation(each, folder=".") for each in findings))
            elif not tally.judged:
                SubElement(test, "skipped", message="no case was judged")
            elif why := lack_of_evidence(about, tally):
                SubElement(test, "skipped", message=one_line(why))
    state, _, line = run_verdict(results)
    if state in _TAG_OF_VERDICT:
        suite = SubElement(root, "testsuite", name="opconform")
        test = SubElement(suite, "testcase", classname="opconform", name="run", time="0")
        SubElement(test, _TAG_OF_VERDICT[state], message=one_line(line), type=state)
    for element in (*root, root):
        for attribute, tag in _TOTALS.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    del root.attrib["skipped"]  # JUnit's root has no such attribute
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
