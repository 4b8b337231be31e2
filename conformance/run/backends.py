"""From the names of backends to backends that are ready to be tested."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from opconform.conformance.backends.capabilities import Capabilities
from opconform.conformance.backends.reference import DEFAULTS, BackendRef, backend_named
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.errors import UsageError
from opconform.conformance.diagnose.known import Divergence
from opconform.conformance.diagnose.known.files import shipped
from opconform.conformance.run import tasks
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings
from opconform.reports.text import first_unused


def load_backends(scheduler: Scheduler, settings: Settings) -> tuple[list[BackendUnderTest], dict[str, str]]:
    """Returns the backends, and why each absent default cannot run. One that was asked for has to run."""
    backends, absent = try_backends(scheduler, settings, settings.refs or settings.backends or DEFAULTS)
    if settings.backends and absent:
        raise UsageError("backend {} cannot run: {}".format(*next(iter(absent.items()))))
    return backends, absent


def try_backends(
    scheduler: Scheduler, settings: Settings, names: Sequence[str | BackendRef]
) -> tuple[list[BackendUnderTest], dict[str, str]]:
    """Returns the backends that can run, and why each other one cannot."""
    refs: list[BackendRef] = []
    for ref in dict.fromkeys(backend_named(each) if isinstance(each, str) else each for each in names):
        label = first_unused(ref.label, " #", [each.label for each in refs])
        refs.append(scheduler.reachable(replace(ref, label=label)))
    # With cores to spare, a backend's other workers start now too.
    workers_each = max(min(scheduler.jobs, 4) // len(refs), 1)
    described = dict(scheduler.map((ref, (tasks.load_capabilities, ref)) for ref in refs * workers_each))
    absent = {ref.label: described[ref] for ref in refs if isinstance(described[ref], str)}
    backends = [prepare_backend(ref, described[ref], settings) for ref in refs if ref.label not in absent]
    checks = [
        ((k, entry.id), (tasks.pinned_case_holds, replace(each, capabilities=described[each.ref]), entry))
        for k, each in enumerate(backends)
        for entry in entries_to_confirm(each, settings)
    ]
    holding = dict(scheduler.map(checks))
    backends = [
        without_entries(each, [entry for entry in each.known if not holding.get((k, entry.id), True)])
        for k, each in enumerate(backends)
    ]
    if settings.strict:
        backends = [replace(each, known=(), void=(), noted=each.known) for each in backends]
    return backends, absent


def prepare_backend(ref: BackendRef, capabilities: Capabilities, settings: Settings) -> BackendUnderTest:
    """Applies the settings to what a backend declares, and gives it its known divergences."""
    names = (ref.label, ref.base)
    globs = [glob for glob in settings.domains if any(name == glob or fnmatchcase(name, glob) for name in names)]
    domain = [rule for glob in globs for rule in settings.domains[glob]]
    capabilities = capabilities.narrowed(domain, settings.dtypes)
    capabilities = replace(
        capabilities, timeout=settings.timeout or capabilities.timeout, shapes=settings.shapes or capabilities.shapes
    )
    ours = shipped(ref.base) if ref.built_in else ()
    theirs = [entry for entry in settings.known if entry.names(ref.base) and entry.covers(capabilities.version)]
    known = () if settings.strict and not settings.names_known else (*ours, *theirs)
    return BackendUnderTest(ref, capabilities, capabilities.standard(settings.require), known)


def entries_to_confirm(backend: BackendUnderTest, settings: Settings) -> list[Divergence]:
    """Returns the entries that apply only once their pinned case has confirmed them.

    Those are the ones that have `gives` or a baseline, and those that ship and were not measured on this version.
    """
    ops = settings.ops if settings.cases is None else {case.op for case in settings.cases}
    return [
        entry
        for entry in backend.known
        if (entry.gives or entry.baseline or not entry.covers(backend.capabilities.version))
        and any(map(entry.concerns, ops))
    ]


def without_entries(backend: BackendUnderTest, unconfirmed: Sequence[Divergence]) -> BackendUnderTest:
    void = tuple(entry for entry in unconfirmed if entry.covers(backend.capabilities.version))
    return replace(backend, known=tuple(entry for entry in backend.known if entry not in unconfirmed), void=void)
