"""Turns what a run has learnt into the results document, which reports/results.schema.json describes."""

import hashlib
import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

import opconform
from opconform.conformance.backends.precision import declared_precisions
from opconform.conformance.core.conditions import may_hold_for, passes
from opconform.conformance.core.names import ops_matching
from opconform.conformance.diagnose.finding import StatedFinding, WriteUp
from opconform.conformance.diagnose.known import Divergence
from opconform.conformance.diagnose.phrases import phrases
from opconform.conformance.generate.coverage import SWEPT, classes_of, in_words
from opconform.conformance.generate.streams import GENERATOR
from opconform.conformance.generate.sweeps import sweep_statement
from opconform.conformance.investigate.readings import questions
from opconform.conformance.run.backend_results import BackendResults
from opconform.conformance.run.batches import shapes_for
from opconform.conformance.run.counts import MOST_FAILURES, Counts, Event
from opconform.conformance.run.given import given_cases
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS, Op
from opconform.oracle.registry import group_of
from opconform.reports.model import STATUSES, plural
from opconform.reports.verdict import summarised

_SLOW = 0.15  # seconds
_UNREPORTED = (Event.SWEPT, Event.UNSWEPT, Event.SECONDS)


def _finding_id(finding: StatedFinding) -> str:
    example = finding.example
    return f"{example.op}-{example.cause_id}-{_short_digest(example.backend, example.op, finding.key)}"


def _short_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]


def results_of(
    settings: Settings,
    per_backend: Sequence[BackendResults],
    absent: Mapping[str, str],
    stopped: str,
    seconds: float,
    cut: Sequence[str] = (),
) -> dict[str, Any]:
    ops = [op for op in settings.ops if settings.cases is None or any(case.op is op for case in settings.cases)]
    run = {
        "command": settings.command,
        "seed": settings.seed,
        "profile": settings.profile,
        "strict": settings.strict,
        "shard": list(settings.shard),
        "fingerprint": settings.fingerprint,
        "backends": [own.label for own in per_backend],
        "generator": GENERATOR,
        "ops": [op.name for op in ops],
        "asked_backends": bool(settings.backends),
        "asked_ops": {name: [op.name for op in ops_matching([name])] for name in settings.asked_ops},
        **({} if settings.cases is None else given_cases(settings, per_backend)),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(seconds, 1),
        "platform": f"{platform.system()} {platform.machine()}",
        "versions": {"opconform": opconform.__version__, "python": platform.python_version()},
        "stopped": stopped,
        "cut": list(cut),
    }
    return summarised(
        {
            "version": 1,
            "seed": settings.seed,
            "runs": [run],
            "ops": {
                op.name: [dtype.name for dtype in op.dtypes if not settings.dtypes or dtype in settings.dtypes]
                for op in ops
            },
            "groups": {op.name: group_of(op) for op in ops},
            "backends": [_backend(own, ops, settings) for own in per_backend],
            "not_run": dict(absent),
            "cells": [cell for own in per_backend for cell in _cells(own, ops)],
            "findings": [finding for own in per_backend for finding in _findings(own)],
            "known": [entry for own in per_backend for entry in _known(own)],
            "benchmarks": [],
        }
    )


def _backend(own: BackendResults, ops: Sequence[Op], settings: Settings) -> dict[str, Any]:
    capabilities = own.backend.capabilities
    lacking = [op for op in ops if op not in capabilities.ops]
    return {
        "name": own.label,
        "base": own.backend.ref.base,
        "versions": dict(capabilities.versions),
        "hardware": capabilities.hardware,
        "accumulate": "storage" if capabilities.storage else "float32",
        "precision": declared_precisions({op: capabilities.ops[op] for op in ops if op in capabilities.ops}),
        "note": capabilities.note,
        "shapes": shapes_for(capabilities, settings) if settings.cases is None else None,
        "code": dict(sorted(own.code)),
        "warnings": list(_warnings(own, ops, settings)),
        "lacks": {
            op.name: next(
                (why for glob, why in capabilities.absent.items() if fnmatchcase(op.name, glob)), "not implemented"
            )
            for op in lacking
        },
        "conventions": own.conventions,
        "readings": [each.topic for each in questions() if each.topic in own.conventions and each.cases[0].op in ops],
        "ops": {
            op.name: _op(own, op, own.counts.get(op) or Counts(), settings) for op in ops if op in capabilities.ops
        },
    }


def _warnings(own: BackendResults, ops: Sequence[Op], settings: Settings) -> Iterator[str]:
    capabilities = own.backend.capabilities
    yield from capabilities.warnings
    lacking = Counter(
        f"route {case.route!r} to {case.op}" if case.op in capabilities.ops else f"{case.op}"
        for case in settings.cases or ()
        if case.op in ops and (case.op not in capabilities.ops or case.route not in capabilities.ops[case.op].routes)
    )
    yield from (
        f"it has no {what}, so {plural(count, 'given case')} did not run on it" for what, count in lacking.items()
    )
    known = [entry for entry in own.backend.known if any(map(entry.concerns, own.counts))]
    for entry in (entry for entry in known if entry.is_wide):
        yield f"the known divergence {entry.id} may hide other faults; delete it, run again and accept the finding anew"
    if unmeasured := sum(not entry.covers(capabilities.version) for entry in known):
        yield f"{plural(unmeasured, 'known divergence')} not measured on this version, and confirmed by pinned cases"
    cases = sum(counts.cells.total() for counts in own.counts.values())
    seconds = sum(counts.events[Event.SECONDS] for counts in own.counts.values())
    if not capabilities.shapes and cases >= 20 and seconds > _SLOW * cases and settings.profile != "deep":
        yield f"a case took {seconds / cases:.2f} s; if it compiles for each shape, declare SHAPES = 60"


def _op(own: BackendResults, op: Op, counts: Counts, settings: Settings) -> dict[str, Any]:
    support = own.backend.capabilities.ops[op]
    complete = all(batch.key in own.finished for batch in own.batches if batch.op is op)
    swept = counts.events[Event.SWEPT] and not counts.events[Event.UNSWEPT] and complete
    met = {*counts.met, SWEPT} if swept else set(counts.met)
    classes = classes_of(op) if settings.cases is None else []
    unused = [each.name for each in op.parameters if each.name not in support.keywords and each.role != "shape"]
    domain = [f"{name} at its default" for name in unused] + [
        f"{name} = {test}" for each in support.conditions for name, test in each.items()
    ]
    return {
        "dtypes": [dtype.name for dtype in op.dtypes if support.has(dtype)],
        "domain": domain,
        "left_out": dict(+counts.left_out),
        "unsupported": dict(+counts.unsupported),
        "skipped": dict(+counts.skipped),
        "events": {str(name): count for name, count in (+counts.events).items() if name not in _UNREPORTED},
        "routes": {
            route: {"judged": counts.routes[route], "reason": reason}
            for route, reason in (dict.fromkeys(+counts.routes, "") | counts.route_reasons).items()
        },
        "classes": len(classes),
        "missed": [in_words(each) for each in classes if each not in met],
        "sweep": sweep_statement(op) if swept else "",
        "evidence": _evidence(own, op, counts, settings),
    }


def _evidence(own: BackendResults, op: Op, counts: Counts, settings: Settings) -> dict[str, Any]:
    """An op needs evidence if a user's file defines it, unless the run has left out all of its dtypes or cases."""
    support = own.backend.capabilities.ops[op]
    due = support.results_due(op)
    selected = bool(support.dtypes) or not settings.dtypes
    if settings.cases is not None:
        selected = bool(counts.given)  # another backend may be there for the cases that this one does not take
    return {
        "needed": selected and not own.backend.ref.built_in,
        "due": list(due),
        "decided": {
            name: [dtype.name for dtype in op.dtypes if (dtype.name, name) in counts.decided] for name in op.results
        },
        "withheld": dict(+counts.withheld),
        "undeclared": [name for name in op.results if support.results and name not in due],
    }


def _cells(own: BackendResults, ops: Sequence[Op]) -> Iterator[dict[str, Any]]:
    for op in (op for op in ops if op in own.counts):
        for dtype in op.dtypes:
            counts = {status: max(own.counts[op].cells[dtype.name, status], 0) for status in STATUSES}
            if any(counts.values()):
                yield {"backend": own.label, "op": op.name, "dtype": dtype.name} | {
                    k: n for k, n in counts.items() if n
                }


def _findings(own: BackendResults) -> Iterator[dict[str, Any]]:
    order = list(OPS)
    for finding in sorted(own.all_findings(), key=lambda each: (order.index(each.example.op), each.origin)):
        counts = own.counts[OPS[finding.example.op]]
        capped = (
            max(Counter(each.kind for each in counts.failures).values()) >= MOST_FAILURES
            or counts.events[Event.GAVE_UP] > 0
        )
        id = _finding_id(finding)
        name = f"{id}-{_short_digest(finding.example.smallest, finding.example.script)}"
        extra = {"id": id, "at_least": capped, "case": f"cases/{name}.json", "repro": f"repros/{name}.py"}
        everywhere = {"where": ["every case of every op that was tried"], "region": None}
        yield finding.document() | extra | (everywhere if own.dead else {})


def _known(own: BackendResults) -> Iterator[dict[str, Any]]:
    backend = own.backend
    for entry in (*backend.known, *backend.void, *backend.noted):
        ops = [op for op in OPS.values() if op in own.counts]
        hits = {
            f"{op} {dtype}": count
            for op in ops
            for (dtype, name), count in (+own.counts[op].known).items()
            if name == entry.id
        }
        pinned = own.pinned.get(entry.id)
        if hits or pinned or (entry.id in own.pinned and any(map(entry.concerns, ops))):
            yield {
                "id": entry.id,
                "backend": own.label,
                "nature": entry.nature,
                "reason": entry.reason,
                "workaround": entry.workaround,
                "link": entry.link,
                "ops": [op.name for op in OPS.values() if entry.concerns(op)],
                "kinds": list(entry.kinds),
                "causes": list(entry.causes),
                "count": sum(hits.values()),
                "cells": dict(sorted(hits.items())),
                "stale": pinned if isinstance(pinned, str) else "",
                "example": pinned.document() if isinstance(pinned, WriteUp) else None,
                "applies": {op.name: _applies(own, entry, op) for op in ops if entry.concerns(op)},
            }


def _applies(own: BackendResults, entry: Divergence, op: Op) -> dict[str, Any]:
    """A known divergence as it concerns one op."""
    support, examples = own.backend.capabilities.ops[op], own.examples.get(op, {})
    when = {name: test for name, test in entry.when.items() if name not in ("dtype", "constraint")}
    rules = [name for name in op.constraints if passes(entry.when.get("constraint", []), name)]
    return {
        "when": phrases(op, when),
        "breaks": [op.constraints[name].text for name in rules],
        "dtypes": [dtype.name for dtype in op.dtypes if support.has(dtype) and may_hold_for(entry.when, dtype)],
        "examples": {dtype: example for (dtype, id), example in examples.items() if id == entry.id},
    }
