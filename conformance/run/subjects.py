"""From the names of backends to subjects that are ready to be tested."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from opconform.conformance.backends.declaration import Declaration
from opconform.conformance.backends.target import DEFAULTS, Target, target_named
from opconform.conformance.errors import UsageError
from opconform.conformance.known import Divergence
from opconform.conformance.known.files import shipped
from opconform.conformance.run import tasks
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings
from opconform.conformance.verdict import Standard
from opconform.conformance.workers.subject import Subject


def load_subjects(scheduler: Scheduler, settings: Settings) -> tuple[list[Subject], dict[str, str]]:
    """The subjects, and why each default backend that is absent is. One that was asked for has to run."""
    subjects, absent = try_subjects(scheduler, settings, settings.backends or DEFAULTS)
    if settings.backends and absent:
        raise UsageError("backend {} cannot run: {}".format(*next(iter(absent.items()))))
    return subjects, absent


def try_subjects(
    scheduler: Scheduler, settings: Settings, names: Sequence[str]
) -> tuple[list[Subject], dict[str, str]]:
    targets: list[Target] = []
    for target in dict.fromkeys(map(target_named, names)):
        twins = sum(each.label.partition(" #")[0] == target.label for each in targets)
        targets.append(scheduler.reachable(replace(target, label=f"{target.label} #{twins + 1}") if twins else target))
    # With cores to spare, a backend's other workers start now too.
    calls = [(target, (tasks.describe, target)) for target in targets] * max(min(scheduler.jobs, 4) // len(targets), 1)
    described = dict(scheduler.map(calls))
    subjects = [
        subject_for(each, described[each], settings) for each in targets if not isinstance(described[each], str)
    ]
    checks = [
        ((k, entry.id), (tasks.still_holds, replace(each, declaration=described[each.target]), entry))
        for k, each in enumerate(subjects)
        for entry in doubted(each, settings)
    ]
    holding = dict(scheduler.map(checks))
    subjects = [
        without(each, [entry for entry in each.known if not holding.get((k, entry.id), True)])
        for k, each in enumerate(subjects)
    ]
    return subjects, {each.label: described[each] for each in targets if isinstance(described[each], str)}


def subject_for(target: Target, declaration: Declaration, settings: Settings) -> Subject:
    names = (target.label, target.base)
    domain = [
        rule
        for glob, rules in settings.domains.items()
        if any(n == glob or fnmatchcase(n, glob) for n in names)
        for rule in rules
    ]
    declaration = declaration.narrowed(domain, settings.dtypes)
    declaration = replace(
        declaration, timeout=settings.timeout or declaration.timeout, shapes=settings.shapes or declaration.shapes
    )
    ours = [entry for entry in shipped() if target.built_in and entry.names(target.base)]
    theirs = [entry for entry in settings.known if entry.names(target.base) and entry.covers(declaration.version)]
    known = () if settings.strict else (*ours, *theirs)
    return Subject(target, declaration, Standard(declaration.storage, tuple(settings.require)), known)


def doubted(subject: Subject, settings: Settings) -> list[Divergence]:
    """The entries that apply only once their pinned case has confirmed them.

    Those are the ones that state what it gives, and those that ship and were not measured on this version.
    """
    ops = settings.ops if settings.cases is None else {case.op for case in settings.cases}
    return [
        entry
        for entry in subject.known
        if (entry.gives or not entry.covers(subject.declaration.version)) and any(map(entry.concerns, ops))
    ]


def without(subject: Subject, unconfirmed: Sequence[Divergence]) -> Subject:
    void = tuple(entry for entry in unconfirmed if entry.covers(subject.declaration.version))
    return replace(subject, known=tuple(entry for entry in subject.known if entry not in unconfirmed), void=void)
