"""JUnit XML: a suite for each backend, and a test for each op."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from opconform.reports.evidence import lack_of_evidence
from opconform.reports.explanation import explanation
from opconform.reports.model import Results, by_op, judged
from opconform.reports.text import one_line, visible
from opconform.reports.verdict import verdict

# Verdicts that no op's test shows. Without a test of their own, a server would show plain green.
_OF_THE_RUN = {"incomplete": "error", "inconclusive": "error", "partial": "skipped"}


def junit_report(results: Results) -> str:
    root, counts = Element("testsuites", name="opconform"), by_op(results)
    for backend in results["backends"]:
        name = one_line(backend["name"])
        suite = SubElement(root, "testsuite", name=name)
        properties = SubElement(suite, "properties")
        for key, value in {"seed": str(results["seed"]), **backend["versions"]}.items():
            SubElement(properties, "property", name=one_line(key), value=one_line(value))
        for op in backend["ops"]:
            test, own = (
                SubElement(suite, "testcase", classname=name, name=one_line(op), time="0"),
                counts[backend["name"], op],
            )
            findings = [each for each in results["findings"] if (each["backend"], each["op"]) == (backend["name"], op)]
            if findings or own["differs"] or own["crashes"]:
                message = "; ".join(each["cause"] for each in findings) or "cases failed, and were not investigated"
                failure = SubElement(
                    test,
                    "failure",
                    message=one_line(message),
                    type=one_line(findings[0]["cause_id"]) if findings else "unknown",
                )
                failure.text = visible("\n\n".join(explanation(each, folder=".") for each in findings))
            elif not judged(own):
                SubElement(test, "skipped", message="no case was judged")
            elif why := lack_of_evidence(backend["ops"][op], own):
                SubElement(test, "skipped", message=one_line(why))
    state, _, line = verdict(results)
    if state in _OF_THE_RUN:
        suite = SubElement(root, "testsuite", name="opconform")
        test = SubElement(suite, "testcase", classname="opconform", name="run", time="0")
        SubElement(test, _OF_THE_RUN[state], message=one_line(line), type=state)
    for element in (*root, root):
        for attribute, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            if (element, attribute) != (root, "skipped"):
                element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'
