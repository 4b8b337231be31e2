"""Green means that everything asked for was checked, and was right; and nothing of the user's is lost."""

import json
import subprocess
import sys
import time

import pytest
from support.paths import ROOT
from support.project import pad_case

from opconform.conformance.formats.results import read_results
from opconform.reports.results.merge import MergeError, merge

QUICK = ("--examples", 30)
UNSUPPORTED = "def reflection_pad1d(input, *, padding): raise NotImplementedError('no-such-kernel')"
WRONG = "def wrong(input, *, padding): return input * 0"


def verdicts(project, said, out="out"):
    """The last line, and whether every report file has the same one."""
    line = project.results(out)["verdict"]["line"]
    assert said.splitlines()[-1].startswith(line)
    word = line.split()[0].rstrip(":")
    assert all(word in (project.path / out / name).read_text() for name in ("report.md", "report.html"))
    assert (word in (project.path / out / "junit.xml").read_text()) == (word not in ("PASSED", "FAILED"))
    return line


@pytest.mark.parametrize(
    ("declarations", "warning", "status"),
    [
        ("def reflection_pad_1d(input, *, padding): ...", "did you mean 'reflection_pad1d'", 0),
        (UNSUPPORTED, "reflection_pad1d was unsupported on every case: no-such-kernel", 5),
    ],
)
def test_an_op_that_is_not_checked_is_a_warning_and_fails_if_named(project, declarations, warning, status):
    arguments = ("run", "--backend", project.backend("", declarations), "--out", "out", *QUICK)
    assert warning in project(*arguments, status=status)
    assert warning in project(*arguments, "--op", "re*_pad1d", status=status)
    said = project(*arguments, "--op", "replication_pad1d,reflection_pad1d", status=5)
    assert verdicts(project, said).startswith("NOT CHECKED: op reflection_pad1d; 30 cases judged")


@pytest.mark.parametrize(
    ("routes", "status", "said"),
    [
        ('"replication_pad1d": {"native": wrong}', 1, "FAILED"),
        ('"replication_pad*": {"fast": wrong}', 1, "FAILED"),
        ('"replication_pad_1d": {"fast": wrong}', 2, "ROUTES: unknown op"),
        ('"replication_pad2d": {"fast": wrong}', 0, "the routes of replication_pad2d are not checked"),
        ('"replication_pad1d": {"fast": declines}', 0, "route 'fast' of replication_pad1d was unsupported"),
    ],
)
def test_no_route_is_dropped_in_silence(project, routes, status, said):
    kernel = project.backend(
        "", f"{WRONG}\n{UNSUPPORTED.replace('reflection_pad1d', 'declines')}\nROUTES = {{{routes}}}"
    )
    assert said in project("run", "--backend", kernel, *QUICK, status=status)


@pytest.mark.parametrize(
    ("change", "why"),
    [({"op": "reflection_pad1d"}, "not implemented"), ({"route": "fast"}, "its route is outside the domain")],
)
def test_a_given_case_has_to_be_checked_by_some_backend(project, change, why):
    cases = project.write("cases.json", [pad_case(3), pad_case(3) | change])
    said = project("run", "--backend", project.backend(), "--cases", cases, "--out", "out", status=5)
    assert (f": {why})" in verdicts(project, said), "1 given case did not run on it" in said) == (True, True)


@pytest.mark.parametrize("error", ["IndexError('out of memory bounds')", "MemoryError", "RuntimeError('bad_alloc')"])
def test_an_error_on_a_small_case_is_a_failure_whatever_it_says(project, error):
    results = project.run("--backend", project.backend(f"if min(padding) < 0: raise {error}"), *QUICK, status=1)
    assert [each["kind"] for each in results["findings"]] == ["refused"]


def test_a_shard_and_a_time_budget_are_partial(project):
    arguments = ("run", "--backend", project.backend("time.sleep(0.002)"), "--out", "out")
    assert verdicts(project, project(*arguments, *QUICK, "--shard", "1/2")) == "PARTIAL (shard 1/2): 15 cases judged"
    line = verdicts(project, project(*arguments, "--examples", 10**5, "--max-time", 3))
    assert line.startswith("PARTIAL (--max-time ran out): ")
    assert line.endswith(" of 100,000 cases judged")


def test_a_merge_has_the_verdict_of_the_serial_run(project):
    backends = ("--backend", project.backend(), "--backend", project.backend("raise NotImplementedError", name="no.py"))
    serial = project.run(*backends, *QUICK, status=5)
    for k in (1, 2):
        project.run(*backends, *QUICK, "--shard", f"{k}/2", out=f"s{k}")
    assert verdicts(project, project("report", "s1", "s2", "--out", "out", status=5)) == serial["verdict"]["line"]


def test_runs_that_share_cases_are_not_merged(project):
    kernel = project.backend()
    project.run("--backend", kernel, *QUICK, out="few")
    project.run("--backend", kernel, "--examples", 40, out="more")
    with pytest.raises(MergeError, match="would count twice"):
        merge([read_results(project.path / name) for name in ("few", "more")])


@pytest.mark.parametrize("where", ["at the top", "in the function"])
def test_results_of_other_code_are_not_mixed(project, where):
    kernel = project.backend("import helper") if where == "in the function" else project.backend("", "import helper")
    for k, (arguments, source) in enumerate([(("--shard", "1/2"), "A = 1"), (("--shard", "2/2"), "A = 22")]):
        project.write("helper.py", source)
        time.sleep(0.05)  # a file that is newer than its worker counts as built by it
        project.run("--backend", kernel, *QUICK, *arguments, out=f"s{k}")
    assert "different code for kernel.py: helper.py" in project("report", "s0", "s1", "--out", "out", status=2)

    process = project.start("run", "--backend", kernel, "--examples", 10**6, "--out", "long")
    journal = project.path / "long" / "journal.jsonl"
    while not journal.exists() or journal.read_text().count("\n") < 2:
        time.sleep(0.02)
    process.kill()
    process.communicate()
    project.write("helper.py", "A = 333")
    assert "leave out --resume" in project(
        "run", "--backend", kernel, "--examples", 10**6, "--out", "long", "--resume", status=2
    )


@pytest.mark.parametrize("arguments", [("--backend", "broken.py"), ("--backend", "nowhere.py"), ("--exampels", "3")])
def test_a_run_that_cannot_start_takes_down_the_last_verdict(project, arguments):
    passed = project.run("--backend", project.backend(), *QUICK)
    project.write("broken.py", "import an_extension_that_did_not_build")
    assert project.run(*arguments, status=2)["verdict"]["state"] == "incomplete"
    assert not any("PASSED" in (project.path / "out" / name).read_text() for name in ("report.md", "report.html"))
    assert "<error" in (project.path / "out" / "junit.xml").read_text()
    assert json.loads((project.path / "out" / "results.previous.json").read_text()) == passed


EXPORT = ("export", "--op", "max_pool2d", "--examples", 1, "--format", "npz", "--out", "mine")
RUN = ("run", "--backend", "kernel.py", *QUICK, "--out", "mine")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *((RUN, name) for name in ("report.md", "report.html", "results.json", "junit.xml", "journal.jsonl")),
        (("report", ROOT / "tests/formats/v1/results.json", "--out", "mine"), "report.md"),
        (EXPORT, "cases.json"),
        (EXPORT, "npz/max_pool2d-0001.npz"),
        (("score", "--suite", "quick", "--fault", "wraps", "--out", "mine"), "repros/wraps.py"),
        (("audit", "model.py:make", "--save", "mine/calls.json"), "calls.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_file_of_the_user_s_is_not_overwritten(project, command, name):
    project.backend()
    (project.path / "mine" / name).parent.mkdir(parents=True)
    project.write(f"mine/{name}", [pad_case(2)])
    assert "opconform did not write this" in project(*command, status=2)
    assert json.loads((project.path / "mine" / name).read_text()) == [pad_case(2)]


def test_our_own_files_are_replaced(project):
    project.backend()
    for command in (RUN, RUN, EXPORT, EXPORT):
        project(*command)
    assert not (project.path / "mine" / "results.previous.json").exists()


def test_a_kernel_is_never_called_outside_its_domain(project):
    source = """
import os, numpy as np
ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {"channels": {"multiple_of": 4}, "layout": "channels_last"}
def replication_pad1d(input, *, padding):
    if input.ndim not in (2, 3) or 0 in input.shape[-2:] or not 1 <= input.shape[-1] + sum(padding) < 2**40:
        raise ValueError("invalid")
    if input.shape[-2] % 4:
        os.abort()
    return input.take(np.clip(np.arange(input.shape[-1] + sum(padding)) - padding[0], 0, input.shape[-1] - 1), -1)
"""
    for domain in (source, source.replace(', "layout": "channels_last"', "")):
        assert project.run("--backend", project.write("kernel.py", domain), "--examples", 100)["summary"]["conforms"]


@pytest.mark.parametrize("victim", ["watched_attempt", "classes_met", "Progress"])
def test_damage_inside_a_worker_is_a_verdict_on_the_kernel(project, victim):
    """A stray write may land anywhere in our code's own memory."""
    damage = f"if n == 3: vars(next(m for k, m in sys.modules.items() if k.endswith('.execute')))[{victim!r}] = None"
    results = project.run("--backend", project.backend(damage), "--examples", 200, status=1)
    assert (results["summary"]["cases"], [each["kind"] for each in results["findings"]]) == (200, ["crash"])


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        (
            "kernel.py",
            "if input.size and input.flags.c_contiguous: ctypes.memset(input.ctypes.data + input.nbytes, 0, 4)",
        ),
        ("kernel.py", "if padding[0] < 0: os._exit(0)"),
        ("select.py", "if padding[0] < 0: sys.exit(0)"),
        ("k.v2.py", "output = output + 1"),
    ],
)
def test_a_repro_fails_until_the_fault_is_mended(project, name, fault):
    (project.path / "tests").mkdir()
    (finding,) = project.run("--backend", project.backend(fault, name=f"tests/{name}"), *QUICK, status=1)["findings"]

    def status():
        return subprocess.run(
            [sys.executable, f"out/{finding['repro']}"], cwd=project.path, capture_output=True
        ).returncode

    assert status() == 1
    project.backend(name=f"tests/{name}")
    assert status() == 0
