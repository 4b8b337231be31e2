"""The GitHub workflow and `.ci/run` check the same things."""

import re
import tomllib

from support.paths import ROOT

WORKFLOW = (ROOT / ".github" / "workflows" / "ci.yml").read_text()


def test_the_workflow_has_the_commands_of_the_script_and_they_run_every_test():
    in_script = re.findall(r"(?m)^\s*(\./dev .*)", (ROOT / ".ci" / "run").read_text())
    in_workflow = re.findall(r"(?m)^[\s-]*run: (.*)", WORKFLOW)
    assert in_workflow == in_script
    assert set(in_script) >= {"./dev lint", "./dev test tests/unit", "./dev test --ignore tests/unit"}


def test_the_workflow_uses_the_oldest_python_that_is_supported():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    assert re.findall(r'python-version: "(.*)"', WORKFLOW) == [required.removeprefix(">=")]
