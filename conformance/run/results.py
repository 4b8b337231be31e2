"""Turns what a run has learnt into the records of its results."""

import hashlib
import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from msgspec.structs import asdict

import opconform
from opconform.conformance.backends.precision import declared_precisions
from opconform.conformance.core.conditions import may_hold_for, passes
from opconform.conformance.core.names import ops_matching
from opconform.conformance.diagnose.cause import short_id
from opconform.conformance.diagnose.known import Divergence
from opconform.conformance.diagnose.phrases import phrases
from opconform.conformance.generate.coverage import SWEPT, classes_of, in_words
from opconform.conformance.generate.streams import GENERATOR
from opconform.conformance.generate.sweeps import sweep_statement
from opconform.conformance.investigate.examples import Unseen
from opconform.conformance.investigate.probes import questions
from opconform.conformance.run.backend_results import BackendResults
from opconform.conformance.run.batches import shapes_for
from opconform.conformance.run.counts import MOST_FAILURES, Counts
from opconform.conformance.run.given import given_cases, given_shapes
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS, Op
from opconform.oracle.registry import group_of
from opconform.reports.results import records
from opconform.reports.results.events import Event
from opconform.reports.results.findings import Finding, WriteUp
from opconform.reports.results.verdict import with_summary
from opconform.reports.text import listed, plural

_SLOW = 0.15  # seconds
_UNREPORTED = (Event.SWEPT, Event.UNSWEPT, Event.SECONDS)


def results_of(
    settings: Settings,
    per_backend: Sequence[BackendResults],
    absent: Mapping[str, str],
    stopped: str,
    seconds: float,
    cut: Sequence[str] = (),
) -> records.Results:
    ops = [op for op in settings.ops if settings.cases is None or any(case.op is op for case in settings.cases)]
    run = records.Run(
        command=settings.command,
        seed=settings.seed,
        profile=settings.profile,
        strict=settings.strict,
        shard=settings.shard,
        fingerprint=settings.fingerprint,
        backends=[own.label for own in per_backend],
        generator=GENERATOR,
        ops=[op.name for op in ops],
        asked_backends=bool(settings.backends),
        asked_ops={name: [op.name for op in ops_matching([name])] for name in settings.asked_ops},
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=round(seconds, 1),
        platform=f"{platform.system()} {platform.machine()}",
        versions={"opconform": opconform.__version__, "python": platform.python_version()},
        stopped=stopped,
        cut=list(cut),
    )
    if settings.cases is not None:
        run.cases_checked, run.cases_unchecked = given_cases(settings, per_backend)
    elif settings.pinned_shapes:
        run.cases_checked, run.cases_unchecked = given_shapes(settings, per_backend)
    results = records.Results(
        seed=settings.seed,
        runs=[run],
        ops={op.name: [each.name for each in op.dtypes if each in (settings.dtypes or op.dtypes)] for op in ops},
        groups={op.name: group_of(op) for op in ops},
        backends=[_backend(own, ops, settings) for own in per_backend],
        not_run=dict(absent),
        cells=[cell for own in per_backend for cell in _cells(own, ops)],
        findings=[finding for own in per_backend for finding in _findings(own)],
        known=[entry for own in per_backend for entry in _known_divergences(own)],
        benchmarks=[],
    )
    return with_summary(results)


def _backend(own: BackendResults, ops: Sequence[Op], settings: Settings) -> records.Backend:
    capabilities = own.backend.capabilities
    supports = {op: capabilities.ops[op] for op in ops if op in capabilities.ops}

    def why_lacking(op: Op) -> str:
        return next((why for glob, why in capabilities.absent.items() if fnmatchcase(op.name, glob)), "not implemented")

    return records.Backend(
        name=own.label,
        base=own.backend.ref.base,
        versions=dict(capabilities.versions),
        hardware=capabilities.hardware,
        accumulate="storage" if capabilities.storage else "float32",
        precision=[records.DeclaredPrecision(**each) for each in declared_precisions(supports)],
        note=capabilities.note,
        shapes=shapes_for(capabilities, settings) if settings.cases is None else None,
        code=dict(sorted(own.code)),
        warnings=list(_warnings(own, ops, settings)),
        lacks={op.name: why_lacking(op) for op in ops if op not in supports},
        conventions=own.conventions,
        readings=[each.topic for each in questions() if each.topic in own.conventions and each.cases[0].op in ops],
        ops={op.name: _op(own, op, own.counts.get(op) or Counts(), settings) for op in supports},
    )


def _warnings(own: BackendResults, ops: Sequence[Op], settings: Settings) -> Iterator[str]:
    capabilities = own.backend.capabilities
    yield from capabilities.warnings
    lacking = Counter(
        f"route {case.route!r} to {case.op}" if case.op in capabilities.ops else f"{case.op}"
        for case in settings.cases or ()
        if case.op in ops and (case.op not in capabilities.ops or case.route not in capabilities.ops[case.op].routes)
    )
    for what, count in lacking.items():
        yield f"it has no {what}, so {plural(count, 'given case')} did not run on it"
    pinned = {batch.op for batch in own.batches}
    if settings.pinned_shapes and (others := [op.name for op in ops if op in capabilities.ops and op not in pinned]):
        yield f"not checked, for want of a valid call of that shape within the domain: {listed(others)}"
    known = [entry for entry in own.backend.known if any(map(entry.concerns, own.counts))]
    for entry in (entry for entry in known if entry.is_wide):
        yield f"the known divergence {entry.id} may hide other faults; delete it, run again and accept the finding anew"
    if unmeasured := sum(not entry.covers(capabilities.version) for entry in known):
        yield f"{plural(unmeasured, 'known divergence')} not measured on this version, and confirmed by pinned cases"
    cases = sum(counts.cells.total() for counts in own.counts.values())
    seconds = sum(counts.events[Event.SECONDS] for counts in own.counts.values())
    if not capabilities.shapes and cases >= 20 and seconds > _SLOW * cases and settings.profile != "deep":
        yield f"a case took {seconds / cases:.2f} s; if it compiles for each shape, declare SHAPES = 60"


def _op(own: BackendResults, op: Op, counts: Counts, settings: Settings) -> records.OpResults:
    support = own.backend.capabilities.ops[op]
    complete = all(batch.key in own.finished for batch in own.batches_of(op))
    swept = counts.events[Event.SWEPT] and not counts.events[Event.UNSWEPT] and complete
    met = {*counts.met, SWEPT} if swept else set(counts.met)
    classes = classes_of(op) if settings.cases is None and not settings.pinned_shapes else []
    unused = [each.name for each in op.parameters if each.name not in support.keywords and each.role != "shape"]
    domain = [f"{name} at its default" for name in unused]
    domain += [f"{name} = {test}" for each in support.conditions for name, test in each.items()]
    reasons = dict.fromkeys(+counts.routes, "") | counts.route_reasons
    return records.OpResults(
        dtypes=[dtype.name for dtype in op.dtypes if support.has(dtype)],
        domain=domain,
        left_out=dict(+counts.left_out),
        unsupported=dict(+counts.unsupported),
        skipped=dict(+counts.skipped),
        events={str(name): count for name, count in (+counts.events).items() if name not in _UNREPORTED},
        routes={route: records.Route(counts.routes[route], reason) for route, reason in reasons.items()},
        classes=len(classes),
        missed=[in_words(each) for each in classes if each not in met],
        sweep=sweep_statement(op) if swept else "",
        evidence=_evidence(own, op, counts, settings),
    )


def _evidence(own: BackendResults, op: Op, counts: Counts, settings: Settings) -> records.Evidence:
    support = own.backend.capabilities.ops[op]
    due = support.results_due(op)
    # An op needs evidence if a user's file defines it, unless the run has left out all of its dtypes or cases.
    selected = bool(support.dtypes) or not settings.dtypes
    if settings.cases is not None:
        selected = bool(counts.given)  # another backend may be there for the cases that this one does not take
    elif settings.pinned_shapes:
        selected = bool(own.batches_of(op))
    if own.backend.capabilities.may_decline_ops and _never_answered(own, counts):
        selected = bool(counts.skipped)  # it lacks the op; but one that it answers at all needs evidence
    return records.Evidence(
        needed=selected and not own.backend.ref.built_in,
        due=list(due),
        decided={name: [each.name for each in op.dtypes if (each.name, name) in counts.decided] for name in op.results},
        withheld=dict(+counts.withheld),
        undeclared=[name for name in op.results if support.results and name not in due],
    )


def _never_answered(own: BackendResults, counts: Counts) -> bool:
    """Whether each case was unsupported, or refused in a way that has been accepted."""
    refusals = {entry.id for entry in own.backend.known if set(entry.kinds) == {"refused"}}
    only_refusals = all(id in refusals for _, id in +counts.known)
    return only_refusals and counts.cells.total() == counts.total("unsupported", "known")


def _cells(own: BackendResults, ops: Sequence[Op]) -> Iterator[records.Cell]:
    for op in (op for op in ops if op in own.counts):
        for dtype in op.dtypes:
            counts = {status: max(own.counts[op].cells[dtype.name, status], 0) for status in records.STATUSES}
            if any(counts.values()):
                yield records.Cell(own.label, op.name, dtype.name, **counts)


def _findings(own: BackendResults) -> Iterator[Finding]:
    order = list(OPS)
    for found in sorted(own.all_findings(), key=lambda each: (order.index(each.op), each.origin)):
        counts = own.counts[OPS[found.op]]
        commonest = max(Counter(each.kind for each in counts.failures).values())
        capped = commonest >= MOST_FAILURES or counts.events[Event.GAVE_UP] > 0
        id = f"{found.op}-{short_id(found.cause_id)}-{_short_digest(found.backend, found.op, found.key)}"
        stem = f"{id}-{_short_digest(found.smallest, found.script)}"
        finding = Finding(**asdict(found), id=id, at_least=capped, case=f"cases/{stem}.json", repro=f"repros/{stem}.py")
        if own.always_dies:
            finding.where, finding.region = ["every case of every op that was tried"], None
        yield finding


def _short_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:6]


def _known_divergences(own: BackendResults) -> Iterator[records.KnownDivergence]:
    backend, ops = own.backend, [op for op in OPS.values() if op in own.counts]
    for entry in (*backend.known, *backend.void, *backend.noted):
        hits = {
            f"{op} {dtype}": count
            for op in ops
            for (dtype, name), count in (+own.counts[op].known).items()
            if name == entry.id
        }
        pinned = own.pinned.get(entry.id)
        if hits or pinned or (entry.id in own.pinned and any(map(entry.concerns, ops))):
            yield records.KnownDivergence(
                id=entry.id,
                backend=own.label,
                nature=entry.nature,
                reason=entry.reason,
                workaround=entry.workaround,
                link=entry.link,
                ops=[op.name for op in OPS.values() if entry.concerns(op)],
                kinds=list(entry.kinds),
                causes=list(entry.causes),
                count=sum(hits.values()),
                cells=dict(sorted(hits.items())),
                stale=pinned if isinstance(pinned, str) else "",
                example=pinned if isinstance(pinned, WriteUp) else None,
                intermittent=entry.intermittent,
                script=pinned.script if isinstance(pinned, Unseen) else "",
                applies={op.name: _applicability(own, entry, op) for op in ops if entry.concerns(op)},
            )


def _applicability(own: BackendResults, entry: Divergence, op: Op) -> records.Applicability:
    support, examples = own.backend.capabilities.ops[op], own.examples.get(op, {})
    when = {name: test for name, test in entry.when.items() if name not in ("dtype", "constraint")}
    return records.Applicability(
        when=phrases(op, when),
        breaks=[rule.text for name, rule in op.constraints.items() if passes(entry.when.get("constraint", []), name)],
        dtypes=[dtype.name for dtype in op.dtypes if support.has(dtype) and may_hold_for(entry.when, dtype)],
        examples={dtype: example for (dtype, id), example in examples.items() if id == entry.id},
    )
