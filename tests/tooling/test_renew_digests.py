"""The script behind `./dev digests`, on a copy of the pinned digests."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from support.paths import ROOT

PINNED = (ROOT / "tests" / "digests.json").read_text()
OP = "avg_pool2d"


def _renew(folder, pinned):
    """Returns what the script said, and what the file then holds."""
    tests = folder / "tests"
    for name in ("support", "every_op"):
        shutil.copytree(ROOT / "tests" / name, tests / name)
    (tests / "digests.json").write_text(json.dumps(pinned))
    paths = os.pathsep.join(filter(None, [str(tests), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, tests / "every_op" / "renew.py", OP]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True, check=False)
    assert done.returncode == bool(done.stderr), done.stderr
    return done.stderr, (tests / "digests.json").read_text()


@pytest.fixture
def stale():
    pinned = json.loads(PINNED)
    pinned["ops"][OP] = {"cases": "old", "verdicts": "old"}
    pinned["intervals"][OP] = "old"
    return pinned


def test_new_cases_are_pinned_under_a_new_generator(tmp_path, stale):
    stale["generator"] -= 1
    assert _renew(tmp_path, stale) == ("", PINNED)


def test_new_cases_are_refused_under_the_old_one(tmp_path, stale):
    said, after = _renew(tmp_path, stale)
    assert f"the cases of {OP} have changed; raise GENERATOR" in said
    assert json.loads(after) == stale
