"""A run, from settings to results: judge the cases, investigate the failures, and check the known divergences."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any

from opconform.conformance.backends.code import digest_of
from opconform.conformance.backends.target import DEFAULTS
from opconform.conformance.errors import UsageError
from opconform.conformance.files.cases import case_from
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run import replays, tasks
from opconform.conformance.run.cluster import Cluster, ClusterLost
from opconform.conformance.run.journal import Journal
from opconform.conformance.run.ledger import Ledger
from opconform.conformance.run.results import finding_id, results_of
from opconform.conformance.run.scheduler import Call, Scheduler
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.subjects import load_subjects, try_subjects
from opconform.conformance.run.units import REPLAYED, Unit, units_for
from opconform.conformance.workers.subject import Subject
from opconform.oracle import OPS
from opconform.reports.model import listed
from opconform.reports.verdict import INTERRUPTED, OUT_OF_TIME
from opconform.reports.write import DISK_FULL

Progress = Callable[[str, int, int], None]  # a stage, and how much of it is done out of how much


def run(settings: Settings, progress: Progress = lambda *_: None, journal: Journal | None = None) -> dict[str, Any]:
    """An interrupt, or a disk that fills, gives results that are marked incomplete."""
    state = _Run(settings, progress, journal)
    stopped = ""
    try:
        state.load()
        state.judge()
        state.investigate()
        state.consult_peers()
    except KeyboardInterrupt:
        stopped = INTERRUPTED
    except ClusterLost as error:
        stopped = str(error)
    except OSError as error:
        if error.errno not in DISK_FULL:
            raise
        stopped = f"stopped: {error.strerror}"
    finally:
        state.close()
    if changed := [name for ledger in state.ledgers for name in ledger.changed_files]:
        stopped = stopped or f"{listed(changed)} changed during the run"
    results = results_of(settings, state.ledgers, state.absent, stopped, time.monotonic() - state.started)
    if settings.replays:
        replays.remember(settings.replays, results["findings"])
    return results


class _Run:
    def __init__(self, settings: Settings, progress: Progress, journal: Journal | None) -> None:
        self.settings, self.progress, self.journal = settings, progress, journal
        self.started = time.monotonic()
        self.scheduler = Cluster(settings.scheduler) if settings.scheduler else Scheduler(settings.jobs)
        self.ledgers: list[Ledger] = []
        self.absent: dict[str, str] = {}
        self.left = 0  # units that have not started

    def load(self) -> None:
        self.progress("starting", 0, 1)
        subjects, self.absent = load_subjects(self.scheduler, self.settings)
        self.ledgers = [Ledger(subject, list(self._units(subject))) for subject in subjects]
        by_label = {ledger.label: ledger for ledger in self.ledgers}
        for label, key, tally in self.journal.begin(self._identity(subjects)) if self.journal else ():
            by_label[label].tallies[OPS[key.partition("/")[0]]].add(tally)
            by_label[label].finished.add(key)
        for ledger in self.ledgers:  # a file that is imported on a first call is not among those that are declared
            for name, digest in ledger.code - ledger.subject.declaration.code.items():
                if (path := ledger.subject.target.folder / name).is_file() and digest_of(path) != digest:
                    raise UsageError(f"{name} has changed since that run; leave out --resume")

    def judge(self) -> None:
        work = [(ledger, unit) for ledger in self.ledgers for unit in ledger.units if unit.key not in ledger.finished]
        if self.settings.max_time:  # every op's first chunk comes before any op's second
            work.sort(key=lambda each: (each[1].stream != REPLAYED, _turn(each[1])))
        self.left = len(work)
        done, total = 0, sum(unit.share for _, unit in work)
        for giant in (False, True):  # giants go one at a time, to have the memory to themselves
            calls = self._unit_calls([each for each in work if (each[1].stream >= Stream.LONG) == giant])
            for (ledger, unit), result in self.scheduler.map(calls, width=1 if giant else None):
                self._enter(ledger, unit, result)
                done += unit.share
                self.progress(ledger.label, done, total)

    def investigate(self) -> None:
        calls = [call for ledger in self.ledgers for call in self._inquiries(ledger)]
        for done, ((ledger, topic), result) in enumerate(self.scheduler.map(calls), 1):
            if topic is None:
                ledger.conventions = result
            elif isinstance(topic, str):
                ledger.pinned[topic] = result
            else:
                ledger.findings += [each | {"id": finding_id(each), "peers": {}} for each in result.findings]
                ledger.tallies[topic].add(result.correction)
            self.progress("explaining", done, len(calls))

    def consult_peers(self) -> None:
        findings = [finding for ledger in self.ledgers for finding in ledger.findings]
        peers = [ledger.subject for ledger in self.ledgers if not ledger.dead]
        wanted = [
            name for name in DEFAULTS if name not in self.absent and all(name != each.target.base for each in peers)
        ]
        if findings and self.settings.peers and wanted:
            peers += try_subjects(self.scheduler, self.settings, wanted)[0]
        asked = [(peer, [each for each in findings if each["backend"] != peer.target.label]) for peer in peers]
        calls = [
            (k, (tasks.second_opinions, peer, [case_from(each["smallest"]) for each in some]))
            for k, (peer, some) in enumerate(asked)
            if some
        ]
        for k, opinions in sorted(self.scheduler.map(calls)):
            for finding, opinion in zip(asked[k][1], opinions, strict=True):
                finding["peers"][asked[k][0].target.label] = opinion

    def close(self) -> None:
        """Keeps what the units that were cut short had done."""
        self.scheduler.close()
        for future, key in self.scheduler.unfinished.items():
            returned = future.done() and not future.cancelled() and not future.exception()
            if returned and isinstance(result := future.result(), tasks.Done):
                ledger, unit = key
                ledger.tallies[unit.op].add(result.tally)

    def _units(self, subject: Subject) -> Iterator[Unit]:
        settings = self.settings
        ops = [op for op in settings.ops if op in subject.declaration.ops]
        if settings.replays and settings.cases is None:
            for op in ops:
                if cases := replays.recall(settings.replays, subject.target.label, op):
                    yield Unit(op, REPLAYED, 0, len(cases), settings.seed, settings.shard, cases)
        # The first chunk of every op comes first, so that a backend that always dies is soon known for one.
        units = [unit for op in ops for unit in units_for(op, subject.declaration, settings)]
        yield from sorted(units, key=lambda unit: (unit.stream, unit.chunk))

    def _identity(self, subjects: list[Subject]) -> str:
        code = [(each.declaration.versions, sorted(each.declaration.code.items())) for each in subjects]
        return hashlib.sha256(repr((self.settings.fingerprint, self.settings.shard, code)).encode()).hexdigest()[:16]

    def _unit_calls(self, work: list[tuple[Ledger, Unit]]) -> Iterator[tuple[tuple[Ledger, Unit], Call]]:
        previous = None
        for ledger, unit in work:
            if previous not in (None, ledger) and not self.settings.max_time:
                self.scheduler.pool.close(previous.subject.target, keep=2)
            previous, seconds = ledger, None if unit.stream == REPLAYED else self._time_for_a_unit()
            self.left -= 1
            late = seconds is not None and seconds <= 0
            if late or ledger.dead or ledger.gave_up_on(unit.op):
                ledger.tallies[unit.op].skipped[OUT_OF_TIME if late else tasks.GAVE_UP] += unit.share
                ledger.tallies[unit.op].events["unswept"] += unit.stream == Stream.SWEEP
            else:
                yield (ledger, unit), (tasks.run_unit, ledger.subject, unit, seconds)

    def _time_for_a_unit(self) -> float | None:
        """Its share of what is left of --max-time, a tenth of which is kept for explaining."""
        if not self.settings.max_time:
            return None
        remaining = 0.9 * self.settings.max_time - (time.monotonic() - self.started)
        ops = sum(len(ledger.subject.declaration.ops) for ledger in self.ledgers)
        return min(remaining, remaining * self.scheduler.jobs / min(self.left, 3 * ops))

    def _enter(self, ledger: Ledger, unit: Unit, result: tasks.Done) -> None:
        ledger.tallies[unit.op].add(result.tally)
        ledger.finished.add(unit.key)
        if self.journal:
            self.journal.add(ledger.label, unit.key, result.tally)

    def _inquiries(self, ledger: Ledger) -> Iterator[tuple[tuple[Ledger, Any], Call]]:
        subject, generated = ledger.subject, self.settings.cases is None
        failing = [op for op in self.settings.ops if op in ledger.tallies and ledger.tallies[op].failures]
        for op in failing[:1] if ledger.dead else failing:
            units = [unit for unit in ledger.units if unit.op is op]
            yield (ledger, op), (tasks.sort_failures, subject, ledger.tallies[op], units)
        if ledger.dead:
            return
        met = {entry for tally in ledger.tallies.values() for _, entry in tally.known}
        for entry in (*subject.known, *subject.void):
            if entry.id in met or ((generated or entry in subject.void) and any(map(entry.concerns, ledger.tallies))):
                yield (ledger, entry.id), (tasks.check_pinned, subject, entry)
        hangs = any(each.kind == "hang" for tally in ledger.tallies.values() for each in tally.failures)
        if generated and not hangs:
            yield (ledger, None), (tasks.measure_conventions, subject)


def _turn(unit: Unit) -> float:
    """When a unit is due under a time budget."""
    return 0 if unit.stream == Stream.PRODUCTS else unit.chunk if unit.stream < Stream.SWEEP else math.inf
