"""A pass is earned: no way to excuse a case lets a spoiled kernel through."""

from dataclasses import replace
from typing import NamedTuple

import pytest
from support.project import Project

from opconform.conformance.diagnose.known import Divergence
from opconform.conformance.diagnose.known.files import read_divergences
from opconform.conformance.generate.specs import example
from opconform.conformance.run import tasks
from opconform.conformance.run.engine import run
from opconform.conformance.run.settings import Settings
from opconform.oracle import DTYPES, OPS
from opconform.reports.results.verdict import run_verdict

# Right, but for `fault`, and for `spoil` on the cases that are `excused`.
KERNEL = """
import ctypes, os
import numpy as np
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.interop import case_of
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.oracle import OPS

ARRAYS, DTYPES, DOMAIN = "numpy", ["float32"], {{"invalid": False, "elements": {{"max": 3000}}}}
{declarations}
def {op}(x, *, out, **params):
    case = case_of(OPS["{op}"], [x], params)
    y, *others = [to_numpy(as_tensor(each)).copy() for each in expected(case.readings[-1]).values()]
    excused, spoiler, missing = {excused}, os.environ.get("SPOILER"), False
    outs = out if isinstance(out, tuple) else (out,)
    if excused and spoiler == "stray write":
        ctypes.memset(outs[0].ctypes.data - 4, 1, 4)
    if excused and spoiler == "changed input" and x.size:
        ctypes.memset(x.ctypes.data, ctypes.c_uint8.from_address(x.ctypes.data).value ^ 1, 1)
    if excused:
        {fault}
        y = {{"zeros": np.zeros_like(y), "NaN": np.full_like(y, np.nan), "other sign": -y}}.get(spoiler, y)
    results = list(zip(outs, [y, *others]))
    for target, result in results[:-1] if excused and spoiler == "missing result" else results:
        target[...] = result
"""
SPOILERS = ["zeros", "NaN", "other sign", "missing result", "stray write", "changed input"]


class Excuse(NamedTuple):
    op: str
    excused: str
    fault: str = "pass"
    declarations: str = ""
    accepted: bool = False
    known: tuple = ()  # the causes of entries that are written by hand, one each
    excuses: tuple = ()  # the spoilers that are the very thing excused


EXCUSES = {
    "known divergence with a cause": Excuse(
        "replication_pad1d", "np.isnan(x).any()", "y[np.isnan(y)] = 0", accepted=True
    ),
    "two known divergences in one element": Excuse(
        "upsample_nearest_exact1d_backward",
        "(tiny := (x != 0) & (abs(x) < 2.0**-126)).any()",
        'y = opconform.evaluate("upsample_nearest1d_backward", np.where(tiny, 0, x), **params)',
        "import opconform",
        known=("is-nearest", "subnormals-flushed"),
        excuses=("zeros",),  # which is what flushing makes of subnormals
    ),
    "accepted entry with no cause": Excuse(
        "max_pool1d", "x.shape[-1] % 2 and x.size > 30", "y = y * np.float32(1.37) + np.float32(0.11)", accepted=True
    ),
    "accepted entry with a baseline": Excuse(
        "replication_pad1d",
        "x.size > 30 and hash((*x.shape, *params['padding'])) % 4 == 0",
        "y = y * np.float32(1.37) + np.float32(0.11)",
        accepted=True,
    ),
    "accepted refusal": Excuse(
        "replication_pad1d", "x.shape[-1] == 3", 'raise ValueError("three")', accepted=True, excuses=SPOILERS[:4]
    ),
    "precision": Excuse(
        "upsample_linear1d", "x.shape[-1] > 32", declarations='PRECISION = {"coordinates": "bfloat16"}'
    ),
    "precision that the op has no use for": Excuse(
        "adaptive_avg_pool1d", "x.shape[-1] > 32", declarations='PRECISION = {"coordinates": "bfloat16"}'
    ),
    "undecided element": Excuse("avg_pool1d", "not np.isfinite(x).all()"),
    "undecided plane": Excuse(
        "avg_pool1d", "not np.isfinite(x).all()", declarations='PRECISION = {"non_finite": "plane"}'
    ),
    "reading": Excuse(
        "onnx_average_pool",
        "case.plan.readings",
        declarations='DOMAIN |= {"ceil_mode": True, "count_include_pad": True}',
    ),
    "domain": Excuse("replication_pad1d", "True", declarations='DOMAIN["shape[-1]"] = {"max": 2}'),
    "declined case": Excuse("replication_pad1d", "x.shape[-1] > 4", "raise NotImplementedError", excuses=SPOILERS[:4]),
}


@pytest.fixture(scope="module", params=EXCUSES)
def excused_kernel(request, tmp_path_factory):
    """The settings under which a kernel passes thanks to an excuse."""
    excuse, project = EXCUSES[request.param], Project(tmp_path_factory.mktemp("excuse"))
    path = project.path / project.write("kernel.py", KERNEL.format(**excuse._asdict()))
    pinned, when = example(OPS[excuse.op], DTYPES["float32"]), {"subnormal": True}
    known = [
        Divergence(cause, ["*"], [excuse.op], ["value"], cause, pinned, when, [cause], intermittent=True)
        for cause in excuse.known
    ]
    if excuse.accepted:
        project.run("--backend", "kernel.py", "--examples", 150, status=1)
        project("accept", "out")
        # Without its digest, an entry is not saved by a pinned case that the spoiler has changed too.
        known = [replace(each, gives="") for each in read_divergences(project.path / "opconform-known.toml")]
    own = Settings(backends=[str(path)], examples=150, seed=5, jobs=1, peers=False, known=known, illustrates=False)
    assert run_verdict(run(own)).state == "passed"
    return excuse, own


def test_no_excuse_hides_a_spoiler_from_a_run(excused_kernel, monkeypatch):
    excuse, own = excused_kernel
    monkeypatch.setattr(tasks, "DIAGNOSIS_SECONDS", 0)
    states = {}
    for spoiler in SPOILERS:
        monkeypatch.setenv("SPOILER", spoiler)
        states[spoiler] = run_verdict(run(own)).state
    assert states == {each: "passed" if each in excuse.excuses else "failed" for each in SPOILERS}
