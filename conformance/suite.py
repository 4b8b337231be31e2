"""Turns a backend into pytest tests."""

import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from opconform.conformance.backends.target import target_named
from opconform.conformance.errors import UsageError
from opconform.conformance.files.config import load_config
from opconform.conformance.names import dtype_named, ops_matching
from opconform.conformance.run import tasks
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.subjects import subject_for
from opconform.conformance.run.tally import Tally
from opconform.conformance.run.units import units_for
from opconform.conformance.workers.pool import shared_pool
from opconform.conformance.workers.subject import Subject
from opconform.oracle import DType, Op
from opconform.reports.explanation import explanation
from opconform.reports.model import JUDGED
from opconform.reports.text import visible

_EXAMPLES = 320  # enough to meet every size class once


def suite(
    backend: str | os.PathLike[str],
    *,
    ops: Sequence[str] = (),
    dtypes: Sequence[Any] = (),
    examples: int | None = None,
    seed: int | None = None,
) -> Callable[..., None]:
    """A test for each op and dtype that a backend has. Assign it to a name that starts with `test`.

    `backend` is as for `--backend`; a relative file is looked for beside the caller first. `ops` are names or globs.
    `examples` is for each test. The project's configuration supplies the domain and the known divergences.
    """
    beside = Path(inspect.stack(0)[1].filename).parent / backend
    target = target_named(str(beside) if beside.is_file() else os.fspath(backend))
    target = replace(target, label=Path(target.label).name)
    configured = load_config()[1]
    if ops:
        configured["ops"] = ops_matching([ops] if isinstance(ops, str) else ops)
    if dtypes:
        configured["dtypes"] = [dtype_named(name) for name in ([dtypes] if isinstance(dtypes, str) else dtypes)]
    settings = Settings.among(configured)
    declaration = tasks.describe(shared_pool(), target)
    if isinstance(declaration, str):
        raise UsageError(f"backend {target.label} cannot run: {declaration}")
    supports = subject_for(target, declaration, settings).declaration.ops
    pairs = [(op, dtype) for op in settings.ops if op in supports for dtype in op.dtypes if supports[op].has(dtype)]
    if not pairs:
        raise UsageError(f"backend {target.label} has none of those ops and dtypes, so nothing would be checked")

    @pytest.mark.parametrize(("op", "dtype"), pairs, ids=[f"{op}-{dtype}" for op, dtype in pairs])
    def test(op: Op, dtype: DType, pytestconfig: pytest.Config) -> None:
        own = replace(settings, dtypes=[dtype], examples=examples or _EXAMPLES)
        own = own if seed is None else replace(own, seed=seed)
        flags = {name: pytestconfig.getoption(f"opconform_{name}", None) for name in ("seed", "examples", "strict")}
        own = replace(own, **{name: value for name, value in flags.items() if value is not None})
        _check(subject_for(target, declaration, own), op, own)

    return test


def _check(subject: Subject, op: Op, settings: Settings) -> None:
    pool, tally, units = shared_pool(), Tally(), list(units_for(op, subject.declaration, settings))
    for unit in units:
        if not tally.events["gave up"]:
            tally.add(tasks.run_unit(pool, subject, unit, None).tally)
    if tally.failures:
        findings = tasks.sort_failures(pool, subject, tally.failures, units)
        text = "\n\n".join(f"{explanation(finding)}\n\n{visible(finding['script'])}" for finding in findings)
        pytest.fail(f"{text or tally.failures[0].message}\n(seed {settings.seed})", pytrace=False)
    if not tally.total(*JUDGED):
        pytest.skip(f"no case was judged: {', '.join(tally.unsupported) or 'all are outside the domain'}")
