"""A run, from settings to results: judge the cases, investigate the failures, and check the known divergences."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from operator import setitem
from typing import Any

from opconform.conformance.backends.code import digest_of
from opconform.conformance.backends.reference import DEFAULTS
from opconform.conformance.backends.under_test import BackendUnderTest
from opconform.conformance.core.errors import UsageError
from opconform.conformance.formats.cases import case_from
from opconform.conformance.generate.streams import Stream
from opconform.conformance.run import replays, tasks
from opconform.conformance.run.backend_results import BackendResults
from opconform.conformance.run.backends import load_backends, try_backends
from opconform.conformance.run.batches import REPLAYED, Batch, batches_for
from opconform.conformance.run.cluster import Cluster, ClusterLost
from opconform.conformance.run.counts import Counts
from opconform.conformance.run.driver import GAVE_UP, run_batch
from opconform.conformance.run.journal import Journal
from opconform.conformance.run.results import results_of
from opconform.conformance.run.scheduler import Call, Scheduler
from opconform.conformance.run.settings import Settings
from opconform.oracle import OPS, Op
from opconform.reports.results.events import Event
from opconform.reports.results.records import Results
from opconform.reports.text import listed
from opconform.reports.verdict import INTERRUPTED, OUT_OF_TIME, UNFINISHED
from opconform.reports.write import DISK_FULL

Progress = Callable[[str, int, int], None]  # a stage, and how much of it is done out of how much
Inquiry = tuple[Callable[[Any], None], Call]  # a call, after the function that keeps its result
_LEAST_FOR_DIAGNOSIS, _FOR_DIAGNOSIS = 0.1, 0.35  # of --max-time


def run(
    settings: Settings,
    progress: Progress = lambda *_: None,
    journal: Journal | None = None,
    on_failures: Callable[[Results], None] | None = None,
) -> Results:
    """Does a run. An interrupt, or a disk that fills, gives results that are marked incomplete.

    If cases fail, `on_failures` is given the results so far before any of them is diagnosed.
    """
    state = _Run(settings, progress, journal)
    stopped = ""
    try:
        state.load()
        state.judge()
        if on_failures and state.has_failures():
            on_failures(state.results(UNFINISHED))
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
    if changed := [name for own in state.per_backend for name in own.changed_files]:
        stopped = stopped or f"{listed(changed)} changed during the run"
    results = state.results(stopped)
    if settings.replays:
        replays.remember(settings.replays, results.findings)
    return results


class _Run:
    def __init__(self, settings: Settings, progress: Progress, journal: Journal | None) -> None:
        self.settings, self.progress, self.journal = settings, progress, journal
        self.started = time.monotonic()
        self.scheduler = Cluster(settings.scheduler) if settings.scheduler else Scheduler(settings.jobs)
        self.per_backend: list[BackendResults] = []
        self.absent: dict[str, str] = {}
        self.batches_left = self.cases_left = 0
        self.cut: dict[str, None] = {}  # what --max-time left no time for, besides cases
        self.deadline = self.started + (settings.max_time or math.inf)

    def results(self, stopped: str) -> Results:
        seconds = time.monotonic() - self.started
        return results_of(self.settings, self.per_backend, self.absent, stopped, seconds, list(self.cut))

    def has_failures(self) -> bool:
        return any(counts.failures for own in self.per_backend for counts in own.counts.values())

    def load(self) -> None:
        self.progress("starting", 0, 1)
        backends, self.absent = load_backends(self.scheduler, self.settings)
        self.per_backend = [BackendResults(backend, list(self._batches(backend))) for backend in backends]
        if self.journal:
            by_label = {own.label: own for own in self.per_backend}
            for label, key, counts in self.journal.begin(self._identity(backends)):
                by_label[label].counts[OPS[key.partition("/")[0]]].add(counts)
                by_label[label].finished.add(key)
        for own in self.per_backend:  # a file that is imported on a first call is not among those that are declared
            for name, digest in own.code - own.backend.capabilities.code.items():
                if (path := own.backend.ref.folder / name).is_file() and digest_of(path) != digest:
                    raise UsageError(f"{name} has changed since that run; leave out --resume")

    def judge(self) -> None:
        work = [(own, batch) for own in self.per_backend for batch in own.batches if batch.key not in own.finished]
        if self.settings.max_time:  # every op's first chunk comes before any op's second
            work.sort(key=lambda each: (each[1].stream != REPLAYED, _turn(each[1])))
        done, total = 0, sum(batch.share for _, batch in work)
        self.batches_left, self.cases_left = len(work), total
        for giant in (False, True):  # giants go one at a time, to have the memory to themselves
            calls = self._batch_calls([each for each in work if (each[1].stream >= Stream.LONG) == giant])
            for (own, batch), counts in self.scheduler.map(calls, width=1 if giant else None):
                own.counts[batch.op].add(counts)
                own.finished.add(batch.key)
                if self.journal:
                    self.journal.add(own.label, batch.key, counts)
                done += batch.share
                self.progress(own.label, done, total)

    def investigate(self) -> None:
        # Start-up or a slow case may have overrun the budget, and the failures still get a share of it.
        self.deadline = max(self.deadline, time.monotonic() + _LEAST_FOR_DIAGNOSIS * (self.settings.max_time or 0))
        failing = [(own, op) for own in self.per_backend for op in own.failing_ops()]
        inquiries = (each for own in self.per_backend if not own.always_dies for each in self._inquiries(own))
        for done, (keep, result) in enumerate(self.scheduler.map(chain(self._diagnoses(failing), inquiries)), 1):
            keep(result)
            self.progress("explaining", min(done, len(failing)), len(failing))

    def consult_peers(self) -> None:
        findings = [finding for own in self.per_backend for finding in own.findings]
        if not findings or not self._has_time_for("asking other backends about the findings"):
            return
        peers = [own.backend for own in self.per_backend if not own.always_dies]
        wanted = [name for name in DEFAULTS if name not in self.absent and all(name != each.ref.base for each in peers)]
        if self.settings.peers and wanted:
            peers += try_backends(self.scheduler, self.settings, wanted)[0]
        asked = [(peer, [each for each in findings if each.backend != peer.ref.label]) for peer in peers]
        calls = [
            (k, (tasks.second_opinions, peer, [case_from(each.smallest) for each in some]))
            for k, (peer, some) in enumerate(asked)
            if some
        ]
        for k, opinions in sorted(self.scheduler.map(calls)):
            peer, some = asked[k]
            for finding, opinion in zip(some, opinions, strict=True):
                finding.peers[peer.ref.label] = opinion

    def close(self) -> None:
        """Stops the workers, and keeps what the batches that were cut short had done."""
        self.scheduler.close()
        for future, key in self.scheduler.unfinished.items():
            returned = future.done() and not future.cancelled() and not future.exception()
            if returned and isinstance(counts := future.result(), Counts):
                own, batch = key
                own.counts[batch.op].add(counts)

    def _batches(self, backend: BackendUnderTest) -> Iterator[Batch]:
        settings = self.settings
        ops = [op for op in settings.ops if op in backend.capabilities.ops]
        if settings.replays and settings.cases is None and not settings.pinned_shapes:
            for op in ops:
                if cases := replays.recall(settings.replays, backend.ref.label, op):
                    yield Batch(op, REPLAYED, 0, len(cases), settings.seed, settings.shard, cases)
        # The first chunk of every op comes first, so that a backend that always dies is soon known for one.
        batches = [batch for op in ops for batch in batches_for(op, backend.capabilities, settings)]
        yield from sorted(batches, key=lambda batch: (batch.stream, batch.chunk))

    def _identity(self, backends: list[BackendUnderTest]) -> str:
        code = [(each.capabilities.versions, sorted(each.capabilities.code.items())) for each in backends]
        return hashlib.sha256(repr((self.settings.fingerprint, self.settings.shard, code)).encode()).hexdigest()[:16]

    def _batch_calls(
        self, work: list[tuple[BackendResults, Batch]]
    ) -> Iterator[tuple[tuple[BackendResults, Batch], Call]]:
        previous = None
        for own, batch in work:
            if previous not in (None, own) and not self.settings.max_time:
                self.scheduler.pool.close(previous.backend.ref, keep=2)
            previous = own
            seconds = None if batch.stream == REPLAYED else self._time_for(batch)
            self.batches_left -= 1
            self.cases_left -= batch.share
            late = seconds is not None and seconds <= 0
            if late or own.always_dies or own.gave_up_on(batch.op):
                own.counts[batch.op].skipped[OUT_OF_TIME if late else GAVE_UP] += batch.share
                own.counts[batch.op].events[Event.UNSWEPT] += batch.stream == Stream.SWEEP
            else:
                decided = list(own.counts[batch.op].decided) if batch.op in own.counts else []
                yield (own, batch), (run_batch, own.backend, batch, seconds, decided)

    def _time_for(self, batch: Batch) -> float | None:
        """Returns a share of what is left of --max-time. Some is kept for diagnosis, and more once a case fails."""
        if not self.settings.max_time:
            return None
        kept = _FOR_DIAGNOSIS if self.has_failures() else _LEAST_FOR_DIAGNOSIS
        remaining = self._seconds_left() - kept * self.settings.max_time
        done = sum(len(own.finished) for own in self.per_backend)
        if done and 2 * self.batches_left * (time.monotonic() - self.started) / done < remaining:
            return remaining / 2  # at this pace every batch fits, so a slow one need not be cut short
        ops = sum(len(own.backend.capabilities.ops) for own in self.per_backend)
        share = max(1 / min(self.batches_left, 3 * ops), batch.share / max(self.cases_left, 1))
        return remaining * min(share * self.scheduler.jobs, 1)

    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _has_time_for(self, what: str) -> bool:
        """Returns whether time is left. If none is, it notes for the report what was cut."""
        if self._seconds_left() <= 0:
            self.cut[what] = None
        return self._seconds_left() > 0

    def _diagnoses(self, failing: Sequence[tuple[BackendResults, Op]]) -> Iterator[Inquiry]:
        for done, (own, op) in enumerate(failing):
            if self._has_time_for("diagnosing some failures"):
                share = min(self.scheduler.jobs / (len(failing) - done), 1)
                seconds = share * self._seconds_left() if self.settings.max_time else tasks.DIAGNOSIS_SECONDS
                call = tasks.diagnose_failures, own.backend, own.counts[op], own.batches_of(op), seconds
                yield partial(own.add_findings, op), call

    def _inquiries(self, own: BackendResults) -> Iterator[Inquiry]:
        """Yields the calls that check and illustrate the known divergences, and that measure the conventions."""
        backend, generated = own.backend, self.settings.cases is None and not self.settings.pinned_shapes
        met = {entry for counts in own.counts.values() for _, entry in counts.known}
        for entry in (*backend.known, *backend.void):
            due = entry.id in met or ((generated or entry in backend.void) and any(map(entry.concerns, own.counts)))
            if due and self._has_time_for("looking for stale known divergences"):
                yield partial(setitem, own.pinned, entry.id), (tasks.check_pinned, backend, entry)
        if not generated or not self.settings.illustrates:
            return
        for op, counts in list(own.counts.items()):
            if any(entry.concerns(op) for entry in backend.known) and self._has_time_for("examples for the report"):
                sightings, batches = counts.sightings.copy(), own.batches_of(op)
                call = tasks.find_examples, backend, op, sightings, batches, self._seconds_left()
                yield partial(setitem, own.examples, op), call
        hangs = any(each.kind == "hang" for counts in own.counts.values() for each in counts.failures)
        if not hangs and self._has_time_for("measuring conventions"):
            yield own.conventions.update, (tasks.measure_conventions, backend, self._seconds_left())


def _turn(batch: Batch) -> float:
    """Returns when a batch is due under a time budget."""
    if batch.stream >= Stream.SWEEP:
        return math.inf
    return batch.chunk if batch.stream < Stream.PRODUCTS else 0
