"""Turns a backend into pytest tests."""

import inspect
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from opconform.conformance.api import pytest_plugin
from opconform.conformance.api.sending import added_folders
from opconform.conformance.backends.capabilities import Capabilities
from opconform.conformance.backends.reference import ONNX_ENGINE, BackendRef, backend_named
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core import own_ops
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import dtype_named, ops_matching
from opconform.conformance.run import tasks
from opconform.conformance.run.backend_results import BackendResults
from opconform.conformance.run.backends import entries_to_confirm, prepare_backend, without_entries
from opconform.conformance.run.batches import batches_for
from opconform.conformance.run.config import load_config
from opconform.conformance.run.driver import run_batch
from opconform.conformance.run.results import results_of
from opconform.conformance.run.scheduler import shared_pool
from opconform.conformance.run.settings import Settings
from opconform.oracle import DType, Op
from opconform.reports.explanation import explanation
from opconform.reports.results.events import Event
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict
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
    """Returns a test for each op and dtype that a backend has. Assign it to a name that starts with `test`.

    `backend` is as for `--backend`; a relative file is looked for beside the caller first. `ops` are names or globs.
    `examples` is for each test. The project's configuration supplies the domain and the known divergences.
    """
    if own_ops.loading:  # a worker is running the test file, only for the ops that it defines
        return lambda: None
    if not isinstance(backend, str | os.PathLike):
        raise UsageError(
            f"suite takes a backend's name, or the path of its file, and not a {type(backend).__name__}: "
            "for a module or for functions, call opconform.run in a test"
        )
    caller = inspect.stack(0)[1]
    root = pytest_plugin.rootdirs[-1] if pytest_plugin.rootdirs else Path.cwd()
    settings = load_config(starts=[root, Path()] if Path.cwd().is_relative_to(root) else [root])
    kind = ONNX_ENGINE if os.fspath(backend).startswith(ONNX_ENGINE) else ""
    beside = Path(caller.filename).parent / os.fspath(backend).removeprefix(kind)
    ref = backend_named(f"{kind}{beside}" if beside.is_file() else os.fspath(backend))
    ref = replace(ref, label=Path(ref.label).name, search_path=added_folders())
    asked = [ops] if isinstance(ops, str) else ops
    if ops:
        settings = replace(settings, asked_ops=asked, ops=ops_matching(asked))
    if dtypes:
        settings = replace(settings, dtypes=list(map(dtype_named, [dtypes] if isinstance(dtypes, str) else dtypes)))
    capabilities = tasks.load_capabilities(shared_pool(), ref)
    if isinstance(capabilities, str):
        raise UsageError(f"backend {ref.label} cannot run: {capabilities}")
    supports = prepare_backend(ref, capabilities, settings).capabilities.ops
    pairs = [(op, dtype) for op in settings.ops if op in supports for dtype in op.dtypes if supports[op].has(dtype)]
    if not pairs:
        raise UsageError(f"backend {ref.label} has none of those ops and dtypes, so nothing would be checked")
    for name in asked:
        if not {op for op, _ in pairs} & set(ops_matching([name])):
            raise UsageError(f"backend {ref.label} has no {name} in those dtypes, so it would not be checked")
    # An op of a user's file that has no dtype gets a test that says so.
    if not (ref.built_in or capabilities.may_decline_ops or settings.dtypes):
        tested = {op for op, _ in pairs}
        pairs += [(op, op.dtypes[0]) for op in settings.ops if op in supports and op not in tested]
    for warning in capabilities.warnings:
        warnings.warn(f"{ref.label}: {warning}", stacklevel=2)

    @pytest.mark.parametrize(("op", "dtype"), pairs, ids=[f"{op}-{dtype}" for op, dtype in pairs])
    def test(op: Op, dtype: DType, pytestconfig: pytest.Config) -> None:
        own = replace(settings, ops=[op], examples=examples or _EXAMPLES)
        own = own if seed is None else replace(own, seed=seed)
        flags = {name: pytestconfig.getoption(f"opconform_{name}", None) for name in ("seed", "examples", "strict")}
        _check(ref, capabilities, dtype, replace(own, **{k: value for k, value in flags.items() if value is not None}))

    # In a class, a plain function would be given `self` as its op.
    return staticmethod(test) if "__qualname__" in caller.frame.f_locals else test


def _check(ref: BackendRef, capabilities: Capabilities, dtype: DType, settings: Settings) -> None:
    (op,), pool = settings.ops, shared_pool()
    backend = prepare_backend(ref, capabilities, replace(settings, dtypes=[dtype]))
    whole = replace(backend, capabilities=capabilities)
    entries = entries_to_confirm(backend, settings)
    backend = without_entries(backend, [each for each in entries if not tasks.pinned_case_holds(pool, whole, each)])
    own = _run_cases(backend, op, settings)
    if own.counts[op].failures:
        own.add_findings(op, tasks.diagnose_failures(pool, backend, own.counts[op], own.batches))
    results = _results(own, replace(settings, dtypes=[dtype]))
    state, _, line = run_verdict(results)
    if state == "failed":
        text = "\n\n".join(f"{explanation(each)}\n\n{visible(each.script)}" for each in results.findings)
        pytest.fail(f"{text or line}\n(seed {settings.seed})", pytrace=False)
    if state == "inconclusive":
        # One dtype without evidence is a gap, as it is in a run. An op without any is not.
        in_any_dtype = _run_cases(prepare_backend(ref, capabilities, settings), op, settings)
        whole_results = _results(in_any_dtype, settings)
        whole_op = run_verdict(whole_results)
        needed = whole_results.backends[0].ops[op.name].evidence.needed or op.name in settings.asked_ops
        if own.counts[op].withheld or (whole_op.state == "inconclusive" and needed):
            pytest.fail(line, pytrace=False)
        pytest.skip(line)
    counts = own.counts[op]
    for route, reason in counts.route_reasons.items():
        if not counts.routes[route]:
            warnings.warn(f"the route {route!r} of {op} was unsupported on every case: {reason}", stacklevel=1)
    for entry in (entry for entry in backend.known if entry.is_wide and entry.concerns(op)):
        warnings.warn(f"the known divergence {entry.id} may hide other faults", stacklevel=1)


def _run_cases(backend: BackendUnderTest, op: Op, settings: Settings) -> BackendResults:
    own = BackendResults(backend, list(batches_for(op, backend.capabilities, settings)))
    counts = own.counts[op]
    for batch in own.batches:
        if not counts.events[Event.GAVE_UP]:
            counts.add(run_batch(shared_pool(), backend, batch, None, counts.decided))
    return own


def _results(own: BackendResults, settings: Settings) -> Results:
    """Returns the results of one test, which answers for no other op that was asked for."""
    return results_of(replace(settings, asked_ops=(), backends=()), [own], {}, "", 0)
