"""Turns a run's ledgers into the results document, which reports/results.schema.json describes."""

import hashlib
import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import Any

import opconform
from opconform.conformance.generate.coverage import classes_of
from opconform.conformance.generate.streams import GENERATOR
from opconform.conformance.generate.sweeps import sweep_statement
from opconform.conformance.names import ops_matching
from opconform.conformance.run.given import given_cases
from opconform.conformance.run.ledger import Ledger
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.tally import MOST_FAILURES, Tally
from opconform.conformance.run.units import shapes_for
from opconform.oracle import OPS, Op
from opconform.reports.model import STATUSES, plural
from opconform.reports.verdict import summarised

_SLOW = 0.15  # seconds
_EVENTS = ("undecided", "replayed")


def finding_id(finding: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(repr((finding["backend"], finding["op"], finding["key"])).encode()).hexdigest()[:6]
    return f"{finding['op']}-{finding['cause_id']}-{digest}"


def results_of(
    settings: Settings, ledgers: Sequence[Ledger], absent: Mapping[str, str], stopped: str, seconds: float
) -> dict[str, Any]:
    ops = [op for op in settings.ops if settings.cases is None or any(case.op is op for case in settings.cases)]
    run = {
        "command": settings.command,
        "seed": settings.seed,
        "profile": settings.profile,
        "strict": settings.strict,
        "shard": list(settings.shard),
        "fingerprint": settings.fingerprint,
        "backends": [ledger.label for ledger in ledgers],
        "generator": GENERATOR,
        "ops": [op.name for op in ops],
        "asked_backends": bool(settings.backends),
        "asked_ops": {name: [op.name for op in ops_matching([name])] for name in settings.asked_ops},
        **({} if settings.cases is None else given_cases(settings, ledgers)),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "seconds": round(seconds, 1),
        "platform": f"{platform.system()} {platform.machine()}",
        "versions": {"opconform": opconform.__version__, "python": platform.python_version()},
        "stopped": stopped,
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
            "backends": [_backend(ledger, ops, settings) for ledger in ledgers],
            "not_run": dict(absent),
            "cells": [cell for ledger in ledgers for cell in _cells(ledger, ops)],
            "findings": [finding for ledger in ledgers for finding in _findings(ledger)],
            "known": [entry for ledger in ledgers for entry in _known(ledger)],
            "benchmarks": [],
        }
    )


def _backend(ledger: Ledger, ops: Sequence[Op], settings: Settings) -> dict[str, Any]:
    declaration = ledger.subject.declaration
    lacking = [op for op in ops if op not in declaration.ops]
    return {
        "name": ledger.label,
        "base": ledger.subject.target.base,
        "versions": dict(declaration.versions),
        "hardware": declaration.hardware,
        "accumulate": "storage" if declaration.storage else "float32",
        "note": declaration.note,
        "shapes": shapes_for(declaration, settings) if settings.cases is None else None,
        "code": dict(sorted(ledger.code)),
        "warnings": list(_warnings(ledger, ops, settings)),
        "lacks": {
            op.name: next(
                (why for glob, why in declaration.absent.items() if fnmatchcase(op.name, glob)), "not implemented"
            )
            for op in lacking
        },
        "conventions": ledger.conventions,
        "ops": {
            op.name: _op(ledger, op, ledger.tallies.get(op) or Tally(), settings) for op in ops if op in declaration.ops
        },
    }


def _warnings(ledger: Ledger, ops: Sequence[Op], settings: Settings) -> Iterator[str]:
    declaration = ledger.subject.declaration
    yield from declaration.warnings
    lacking = Counter(
        f"route {case.route!r} to {case.op}" if case.op in declaration.ops else f"{case.op}"
        for case in settings.cases or ()
        if case.op in ops and (case.op not in declaration.ops or case.route not in declaration.ops[case.op].routes)
    )
    yield from (
        f"it has no {what}, so {plural(count, 'given case')} did not run on it" for what, count in lacking.items()
    )
    known = [entry for entry in ledger.subject.known if any(map(entry.concerns, ledger.tallies))]
    for entry in (entry for entry in known if entry.is_wide):
        yield f"the known divergence {entry.id} may hide other faults; delete it, run again and accept the finding anew"
    if unmeasured := sum(not entry.covers(declaration.version) for entry in known):
        yield f"{plural(unmeasured, 'known divergence')} not measured on this version, and confirmed by pinned cases"
    cases = sum(tally.cells.total() for tally in ledger.tallies.values())
    seconds = sum(tally.events["seconds"] for tally in ledger.tallies.values())
    if not declaration.shapes and cases >= 20 and seconds > _SLOW * cases and settings.profile != "deep":
        yield f"a case took {seconds / cases:.2f} s; if it compiles for each shape, declare SHAPES = 60"


def _op(ledger: Ledger, op: Op, tally: Tally, settings: Settings) -> dict[str, Any]:
    support = ledger.subject.declaration.ops[op]
    complete = all(unit.key in ledger.finished for unit in ledger.units if unit.op is op)
    swept = tally.events["swept"] and not tally.events["unswept"] and complete
    met = {*tally.met, "sweep: every small case"} if swept else set(tally.met)
    classes = classes_of(op) if settings.cases is None else []
    unused = [each.name for each in op.parameters if each.name not in {*support.keywords, "input_shape"}]
    domain = [f"{name} at its default" for name in unused] + [
        f"{name} = {test}" for each in support.conditions for name, test in each.items()
    ]
    return {
        "dtypes": [dtype.name for dtype in op.dtypes if support.has(dtype)],
        "domain": domain,
        "left_out": dict(+tally.left_out),
        "unsupported": dict(+tally.unsupported),
        "skipped": dict(+tally.skipped),
        "events": {name: count for name, count in (+tally.events).items() if name in _EVENTS or " " in name},
        "routes": {
            route: {"judged": tally.routes[route], "reason": reason}
            for route, reason in (dict.fromkeys(+tally.routes, "") | tally.route_reasons).items()
        },
        "classes": len(classes),
        "missed": [name for name in classes if name not in met],
        "sweep": sweep_statement(op) if swept else "",
    }


def _cells(ledger: Ledger, ops: Sequence[Op]) -> Iterator[dict[str, Any]]:
    for op in (op for op in ops if op in ledger.tallies):
        for dtype in op.dtypes:
            counts = {status: max(ledger.tallies[op].cells[dtype.name, status], 0) for status in STATUSES}
            if any(counts.values()):
                yield {"backend": ledger.label, "op": op.name, "dtype": dtype.name} | {
                    k: n for k, n in counts.items() if n
                }


def _findings(ledger: Ledger) -> Iterator[dict[str, Any]]:
    order = list(OPS)
    for finding in sorted(ledger.findings, key=lambda each: (order.index(each["op"]), each["origin"])):
        tally = ledger.tallies[OPS[finding["op"]]]
        capped = (
            max(Counter(each.kind for each in tally.failures).values()) >= MOST_FAILURES or tally.events["gave up"] > 0
        )
        name = (
            f"{finding['id']}-{hashlib.sha256(repr((finding['smallest'], finding['script'])).encode()).hexdigest()[:6]}"
        )
        extra = {"at_least": capped, "case": f"cases/{name}.json", "repro": f"repros/{name}.py"}
        everywhere = {"where": ["every case of every op that was tried"], "region": None}
        yield finding | extra | (everywhere if ledger.dead else {})


def _known(ledger: Ledger) -> Iterator[dict[str, Any]]:
    for entry in (*ledger.subject.known, *ledger.subject.void):
        hits = {
            f"{op} {dtype}": count
            for op in OPS.values()
            for (dtype, name), count in (+ledger.tallies[op].known if op in ledger.tallies else {}).items()
            if name == entry.id
        }
        pinned = ledger.pinned.get(entry.id)
        if hits or pinned:
            yield {
                "id": entry.id,
                "backend": ledger.label,
                "nature": entry.nature,
                "reason": entry.reason,
                "link": entry.link,
                "ops": [op.name for op in OPS.values() if entry.concerns(op)],
                "kinds": list(entry.kinds),
                "causes": list(entry.causes),
                "count": sum(hits.values()),
                "cells": dict(sorted(hits.items())),
                "stale": pinned if isinstance(pinned, str) else "",
                "example": pinned if isinstance(pinned, dict) else None,
            }
