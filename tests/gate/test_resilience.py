"""Backends that misbehave, runs that are cut short, and runs that are split up."""

import errno
import json
import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest
from msgspec.structs import replace
from support.project import SWAPPED, pad_case

from opconform.conformance.formats.results import read_results
from opconform.conformance.workers import heartbeat
from opconform.reports import write

MISBEHAVIOURS = {
    "segfault": ("ctypes.string_at(0)", "crash", "SIGSEGV"),
    "exit": ("os._exit(0)", "crash", "exited with status 0"),
    "sys.exit": ("sys.exit(0)", "crash", "SystemExit"),
    "hang": ("time.sleep(999)", "hang", "no answer"),
    "endless output": ("\n    while True: print('x' * 999)", "hang", "no answer"),
    "stdin": ("__builtins__['input']()", "refused", "EOFError"),
}


@pytest.fixture(params=["fork", "spawn"])
def either_start(request, monkeypatch):
    monkeypatch.setenv("OPCONFORM_START_METHOD", request.param)


def test_a_worker_starts_as_it_is_told_to(project, either_start):
    """A forked child has its server's command line."""
    kernel = project.backend("open('how', 'w').write(sys.orig_argv[4])")
    project.run("--backend", kernel, "--examples", 3)
    how = {"fork": "serve", "spawn": "work_alone"}[os.environ["OPCONFORM_START_METHOD"]]
    assert (project.path / "how").read_text() == how


def _cases(*widths):
    return list(map(pad_case, widths))


@pytest.mark.parametrize("name", MISBEHAVIOURS)
def test_misbehaviour_costs_one_case(project, either_start, name):
    code, kind, said = MISBEHAVIOURS[name]
    kernel = project.backend(f"if n == 2: {code}", "TIMEOUT = 0.5")
    results = project.run("--backend", kernel, "--cases", project.write("cases.json", _cases(1, 2, 3, 4)), status=1)
    (finding,) = results["findings"]
    assert (results["summary"]["conforms"], finding["kind"], said in finding["cause"]) == (3, kind, True)


def test_eating_memory_costs_one_case(project, either_start):
    kernel = project.backend(
        "if n == 2: hoard = [bytearray(b'x') * 2**24 for _ in range(60)]; time.sleep(9)", "TIMEOUT = 20"
    )
    environment = psutil.Process().environ() | {"OPCONFORM_MEMORY_MIB": "300"}
    results = project.run(
        "--backend", kernel, "--cases", project.write("cases.json", _cases(1, 2, 3)), status=1, env=environment
    )
    assert (results["summary"]["conforms"], "GiB of memory" in results["findings"][0]["cause"]) == (2, True)


@pytest.mark.parametrize(("signal_name", "status"), [("SIGKILL", 5), ("SIGSEGV", 1)])
def test_a_giant_that_the_system_kills_for_its_memory_is_skipped(project, signal_name, status):
    kernel = project.backend(f"if input.size > 9: os.kill(os.getpid(), signal.{signal_name})", "import signal")
    small, giant = _cases(2, 2)
    giant["inputs"]["input"] |= {"shape": [2**13, 2**13], "data": [1, 2, 3], "repeat": True}
    results = project.run("--backend", kernel, "--cases", project.write("cases.json", [small, giant]), status=status)
    assert (results["summary"]["conforms"], results["summary"]["skipped"]) == (1, status == 5)


def test_a_slow_first_call_is_no_hang(project, either_start):
    kernel = project.backend("if not os.environ.get('WARM'): os.environ['WARM'] = '1'; time.sleep(1.5)", "TIMEOUT = 1")
    assert project.run("--backend", kernel, "--examples", 10)["summary"]["conforms"] == 10


def test_a_hang_that_does_not_recur_is_not_called_one(project, either_start):
    stall = "if len(os.listdir('stalls')) < 2: open(f'stalls/{os.getpid()}', 'w'); time.sleep(99)"
    kernel = project.backend(f"{stall}\ntime.sleep(0.2)", "TIMEOUT = 0.8")
    (project.path / "stalls").mkdir()
    results = project.run("--backend", kernel, "--cases", project.write("cases.json", _cases(1)), status=1)
    assert [each["cause_id"] for each in results["findings"]] == ["intermittent"]


@pytest.mark.parametrize("name", ["segfault", "hang"])
def test_a_backend_that_always_dies_is_one_finding(project, name):
    aliases = "\nreplication_pad2d = replication_pad3d = reflection_pad1d = reflection_pad2d = replication_pad1d"
    source = "import ctypes, time\nARRAYS, TIMEOUT = 'numpy', 0.3\n"
    source += f"def replication_pad1d(input, *, padding): {MISBEHAVIOURS[name][0]}"
    results = project.run("--backend", project.write("kernel.py", source + aliases), status=1)
    assert len(results["findings"]) == 1
    assert results["summary"]["cases"] < 100 < results["summary"]["skipped"]


def _essence(results):
    return results["cells"], [(each["id"], each["count"], each["smallest"]) for each in results["findings"]]


def _started(project, *arguments, **options):
    """A run that has finished its first batch."""

    def hear_interrupts():  # which a shell's background job inherits as ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    process = project.start("run", "--out", "out", "--no-replay", *arguments, preexec_fn=hear_interrupts, **options)
    journal = project.path / "out" / "journal.jsonl"
    while not journal.exists() or journal.read_text().count("\n") < 2:
        assert process.poll() is None, process.communicate()
        time.sleep(0.02)
    return process, psutil.Process(process.pid).children(recursive=True)


IMPATIENT = "from opconform.conformance.run import cluster; assert cluster._GRACE; cluster._GRACE = 4"
RARELY = f"if n == 9: {SWAPPED}"
LONG = ("--examples", 4000, "--jobs", 1)


# The run has one handler for SIGINT and SIGTERM, so each way to start a worker meets one of the two.
@pytest.mark.parametrize(
    ("either_start", "how"),
    [("fork", signal.SIGINT), ("spawn", signal.SIGTERM), ("fork", signal.SIGKILL), ("spawn", signal.SIGKILL)],
    indirect=["either_start"],
)
def test_a_stopped_run_leaves_no_process_and_can_be_resumed(project, either_start, how):
    arguments = ("--backend", project.backend(RARELY), *LONG)
    process, children = _started(project, *arguments)
    process.send_signal(how)
    process.communicate()
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(children, 5)[1])
    if how != signal.SIGKILL:
        partial = project.results()
        assert (process.returncode, partial["complete"], partial["summary"]["cases"] >= 1000) == (130, False, True)
        assert "<error" in (project.path / "out" / "junit.xml").read_text()
    assert "other settings" in project("run", "--out", "out", "--resume", *arguments, "--seed", 1, status=2)
    resumed = project.run(*arguments, "--resume", status=1)
    assert (resumed["complete"], resumed["summary"]["cases"], len(resumed["findings"])) == (True, 4000, 1)


def test_jobs_and_shards_give_the_serial_run(project):
    arguments = ("--backend", project.backend(RARELY), "--examples", 1500)
    serial = project.run(*arguments, "--jobs", 1, status=1)
    assert _essence(project.run(*arguments, "--jobs", 3, status=1)) == _essence(serial)
    for k in (1, 2, 3):
        project.run(*arguments, "--shard", f"{k}/3", out=f"s{k}", status=1)
    project("report", "s1/results.json", "s2", "s3", "--out", "merged", status=1)
    assert _essence(project.results("merged")) == _essence(serial)
    assert "shard 2/3 is missing" in project("report", "s1", "s3", "--out", "merged", status=2)
    assert "shard 1/3 is repeated" in project("report", "s1", "s1", "--out", "merged", status=2)


def test_a_cluster_that_loses_a_worker_gives_the_serial_run(project):
    distributed = pytest.importorskip("distributed")
    project.write("sibling.py", "WIDTH = 9")
    arguments = (
        "--backend",
        project.backend(f"if n == sibling.WIDTH: {SWAPPED}", "import sibling"),
        "--examples",
        4000,
    )
    serial = project.run(*arguments, out="serial", status=1)
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        process, _ = _started(project, *arguments, "--scheduler", cluster.scheduler_address)
        psutil.Process(cluster.workers[0].pid).kill()
        said = process.communicate()
    assert process.returncode == 1, said
    assert _essence(project.results()) == _essence(serial)


@pytest.mark.parametrize("victim", ["scheduler", "worker"])
def test_a_cluster_that_is_lost_leaves_a_report(project, victim):
    """The scheduler is barred from importing opconform, and the backend needs a package with no `__init__.py`."""
    pytest.importorskip("distributed")
    (project.path / "loose").mkdir()
    project.write("loose/part.py", "")
    kernel, address = project.backend("", "import loose.part"), project.path / "address.json"
    barred = "import sys; sys.modules['opconform'] = None; from distributed.cli.dask_scheduler import main; main()"
    commands = {
        "scheduler": ["-c", barred, "--host", "127.0.0.1", "--port", "0"],
        "worker": ["-m", "distributed.cli.dask_worker", "--host", "127.0.0.1", "--no-nanny", "--nthreads", "1"],
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": project.path.parent}
    cluster = {
        name: subprocess.Popen([sys.executable, *words, "--no-dashboard", "--scheduler-file", address], **quiet)
        for name, words in commands.items()
    }
    try:
        while not address.exists() or not address.read_text().endswith("}"):
            assert cluster["scheduler"].poll() is None
            time.sleep(0.05)
        scheduler = json.loads(address.read_text())["address"]
        arguments = ("--backend", kernel, "--examples", 10**6, "--scheduler", scheduler)
        process, _ = _started(project, *arguments, prelude=IMPATIENT)
        cluster[victim].kill()
        out, err = process.communicate(timeout=90)
    finally:
        for each in cluster.values():
            each.kill()
            each.wait()
    assert (process.returncode, err) == (2, "")
    assert out.splitlines()[-1].startswith("INCOMPLETE (the Dask ")
    assert project.results()["summary"]["cases"] >= 1000


def test_max_time_is_spread_over_the_ops(project):
    results = project.run("--backend", "oracle", "--op", "*pad1d", "--examples", 10**6, "--max-time", 5)
    assert len({cell["op"] for cell in results["cells"]}) == 3
    assert results["summary"]["skipped"] > 10**6


def test_a_full_disk_is_never_green(project):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    limits = {"preexec_fn": limited, "env": os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}}  # which would be cut short
    results = project.run("--backend", project.backend(), "--examples", 20, status=2, **limits)
    assert (results["complete"], results["summary"]["cases"]) == (False, 20)


def test_earlier_results_survive_a_disk_with_no_room_at_all(project, monkeypatch):
    project.run("--backend", project.backend(SWAPPED), "--examples", 20, status=1)
    mended = replace(read_results(project.path / "out"), findings=[])
    before = {path: path.read_bytes() for path in (project.path / "out").rglob("*.*")}

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write.write_report(mended, project.path / "out")
    assert {path: path.read_bytes() for path in (project.path / "out").rglob("*.*")} == before


def test_a_beat_is_never_read_half_written(tmp_path):
    """One that read as zeros would be a timeout of no seconds, and so a false hang."""
    (tmp_path / "heartbeat").write_bytes(bytes(heartbeat.SIZE))
    with (tmp_path / "heartbeat").open("r+b") as file:
        shared = heartbeat.Heartbeat(file.fileno())
        shared.beat(0, 0, 5.0)
        code = f"from {heartbeat.__name__} import Heartbeat\nshared = Heartbeat({file.fileno()})\n"
        code += "for _ in range(10**6): shared.beat(1, 0, 5.0)"
        writer = subprocess.Popen([sys.executable, "-c", code], pass_fds=[file.fileno()])
        seen = set()
        while writer.poll() is None:
            seen.update(shared.read().seconds for _ in range(1000))
    assert (writer.returncode, seen) == (0, {5.0})
