"""Turns a backend into pytest tests."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from opconform.conformance import pytest_plugin
from opconform.conformance.backends.declaration import Declaration
from opconform.conformance.backends.target import Target, target_named
from opconform.conformance.errors import UsageError
from opconform.conformance.files.config import load_config
from opconform.conformance.names import dtype_named, ops_matching
from opconform.conformance.run import tasks
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.subjects import doubted, subject_for, without
from opconform.conformance.run.tally import Tally
from opconform.conformance.run.units import Unit, units_for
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
    caller = inspect.stack(0)[1]
    beside = Path(caller.filename).parent / backend
    target = target_named(str(beside) if beside.is_file() else os.fspath(backend))
    # What pytest has added to the path, such as its `pythonpath`, is for the backend too.
    added = [folder for folder in sys.path if folder and not folder.startswith((sys.prefix, sys.base_prefix))]
    target = replace(target, label=Path(target.label).name, search_path=tuple(added))
    root = pytest_plugin.rootdirs[-1] if pytest_plugin.rootdirs else Path.cwd()
    configured = load_config(starts=[root, Path()] if Path.cwd().is_relative_to(root) else [root])[1]
    if ops:
        configured["asked_ops"] = [ops] if isinstance(ops, str) else ops
        configured["ops"] = ops_matching(configured["asked_ops"])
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
    for name in [ops] if isinstance(ops, str) else ops:
        if not {op for op, _ in pairs} & set(ops_matching([name])):
            raise UsageError(f"backend {target.label} has no {name} in those dtypes, so it would not be checked")
    for warning in declaration.warnings:
        warnings.warn(f"{target.label}: {warning}", stacklevel=2)

    @pytest.mark.parametrize(("op", "dtype"), pairs, ids=[f"{op}-{dtype}" for op, dtype in pairs])
    def test(op: Op, dtype: DType, pytestconfig: pytest.Config) -> None:
        own = replace(settings, ops=[op], examples=examples or _EXAMPLES)
        own = own if seed is None else replace(own, seed=seed)
        flags = {name: pytestconfig.getoption(f"opconform_{name}", None) for name in ("seed", "examples", "strict")}
        _check(
            target, declaration, dtype, replace(own, **{k: value for k, value in flags.items() if value is not None})
        )

    # In a class, a plain function would be given `self` as its op.
    return staticmethod(test) if "__qualname__" in caller.frame.f_locals else test


def _check(target: Target, declaration: Declaration, dtype: DType, settings: Settings) -> None:
    (op,), pool = settings.ops, shared_pool()
    subject = subject_for(target, declaration, replace(settings, dtypes=[dtype]))
    whole = replace(subject, declaration=declaration)
    subject = without(
        subject, [each for each in doubted(subject, settings) if not tasks.still_holds(pool, whole, each)]
    )
    tally, units = _judged(subject, op, settings)
    findings, correction = tasks.sort_failures(pool, subject, tally, units) if tally.failures else ([], Tally())
    tally.add(correction)
    if findings or tally.total("differs", "crashes") > 0:
        text = "\n\n".join(f"{explanation(finding)}\n\n{visible(finding['script'])}" for finding in findings)
        pytest.fail(f"{text or tally.failures[0].message}\n(seed {settings.seed})", pytrace=False)
    if not tally.total(*JUDGED):
        why = f"no case was judged: {', '.join(tally.unsupported) or 'all are outside the domain'}"
        in_any_dtype = subject_for(target, declaration, settings)
        if op.name in settings.asked_ops and not _judged(in_any_dtype, op, settings)[0].total(*JUDGED):
            pytest.fail(f"{op} was asked for by name, and {why}", pytrace=False)
        pytest.skip(why)
    for route, reason in tally.route_reasons.items():
        if not tally.routes[route]:
            warnings.warn(f"the route {route!r} of {op} was unsupported on every case: {reason}", stacklevel=1)
    for entry in (entry for entry in subject.known if entry.is_wide and entry.concerns(op)):
        warnings.warn(f"the known divergence {entry.id} may hide other faults", stacklevel=1)


def _judged(subject: Subject, op: Op, settings: Settings) -> tuple[Tally, list[Unit]]:
    tally, units = Tally(), list(units_for(op, subject.declaration, settings))
    for unit in units:
        if not tally.events["gave up"]:
            tally.add(tasks.run_unit(shared_pool(), subject, unit, None).tally)
    return tally, units
