"""The records of `results.json`. A field has a default if an earlier release did not write it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from msgspec import UNSET, Meta, UnsetType, field

from opconform.reports.results.findings import CaseDocument, Count, Finding, Record, WriteUp, WrongElement, doc

ShardNumber = Annotated[int, Meta(ge=1, le=10_000)]


def summed(tables: Iterable[Mapping[str, int]]) -> Counter[str]:
    return sum(map(Counter, tables), Counter())


class Tally(Record, kw_only=True):
    """The number of cases with each status, the worst status first."""

    crashes: Count = 0
    differs: Count = 0
    known: Count = 0
    conforms: Count = 0
    unsupported: Count = 0

    @property
    def failed(self) -> int:
        return self.crashes + self.differs

    @property
    def judged(self) -> int:
        return self.failed + self.known + self.conforms

    def by_status(self) -> dict[str, int]:
        return {status: getattr(self, status) for status in STATUSES}


STATUSES = Tally.__struct_fields__


def total(tallies: Iterable[Tally]) -> Tally:
    return Tally(**summed(tally.by_status() for tally in tallies))


class Cell(Tally, omit_defaults=True):
    """The numbers of cases of one backend, op and dtype. An absent number is 0."""

    backend: str
    op: str
    dtype: str


class Summary(Record):
    cases: Annotated[Count, doc("The judged cases. Unsupported and skipped ones do not count.")] = 0
    crashes: Count = 0
    differs: Count = 0
    known: Count = 0
    conforms: Count = 0
    unsupported: Count = 0
    skipped: Count = 0
    undecided: Count = 0
    replayed: Count = 0
    findings: Count = 0
    stale: Count = 0


class Run(Record, kw_only=True):
    command: Annotated[str, doc("Reproduces the run.")]
    seed: int
    profile: str
    strict: bool
    shard: tuple[ShardNumber, ShardNumber]
    fingerprint: Annotated[str, doc("The same for shards of one run.")]
    backends: list[str]
    generator: Annotated[int | UnsetType, doc("With one generator, a seed always gives the same cases.")] = UNSET
    ops: list[str] | UnsetType = UNSET
    asked_backends: Annotated[bool | UnsetType, doc("The backends were named, and are not the defaults.")] = UNSET
    asked_ops: Annotated[dict[str, list[str]], doc("The ops that each given name or glob selected.")] = {}
    cases_checked: Annotated[list[str] | UnsetType, doc("The digests of the given cases that were judged.")] = UNSET
    cases_unchecked: Annotated[dict[str, str] | UnsetType, doc("Why each other given case was not.")] = UNSET
    finished: str
    seconds: int | float
    platform: str
    versions: dict[str, str]
    stopped: Annotated[str, doc("Why it ended early, if it did.")]
    cut: Annotated[list[str], doc("What --max-time left no time for, besides cases.")] = []

    @property
    def is_shard(self) -> bool:
        return self.shard[1] > 1


class Evidence(Record):
    needed: Annotated[bool, doc("Without evidence for this op, the run is inconclusive.")]
    due: Annotated[list[str], doc("The results that have to come back.")]
    decided: Annotated[dict[str, list[str]], doc("For each result, the dtypes in which a wrong one would have shown.")]
    withheld: Annotated[dict[str, Count], doc("The cases in which a result that is due did not come back.")]
    undeclared: Annotated[list[str], doc("The results that RESULTS leaves out.")]


class Route(Record):
    judged: int
    reason: Annotated[str, doc("Why some case was unsupported on this route.")]


class OpResults(Record, kw_only=True):
    dtypes: list[str]
    domain: list[str]
    left_out: dict[str, Count]
    unsupported: dict[str, Count]
    skipped: dict[str, Count]
    events: dict[str, Count]
    routes: dict[str, Route] = {}
    classes: Annotated[Count, doc("The number of coverage classes.")]
    missed: Annotated[list[str], doc("The classes that no case met.")]
    sweep: Annotated[str, doc("Every valid case within these ranges was judged.")]
    evidence: Evidence = field(default_factory=lambda: Evidence(False, [], {}, {}, []))


class DeclaredPrecision(Record):
    """Narrower arithmetic that a backend declares, and is judged by."""

    ops: list[str]
    dtypes: list[str]
    declares: dict[str, Any]


class Backend(Record, kw_only=True):
    name: str
    base: Annotated[str, doc("Its name in known divergences.")]
    versions: dict[str, str]
    hardware: str
    accumulate: str
    precision: list[DeclaredPrecision] = []
    note: str
    shapes: Annotated[int | None, doc("Distinct shapes for each op, under a per-shape plan.")] = None
    code: Annotated[dict[str, str], doc("A digest of each of its files.")] = {}
    warnings: list[str] = []
    lacks: Annotated[dict[str, str], doc("Why it lacks each op that it does.")]
    conventions: dict[str, str]
    readings: Annotated[list[str], doc("The conventions that are one of several legal readings.")] = []
    ops: dict[str, OpResults]

    @property
    def main_version(self) -> str:
        return " ".join(next(iter(self.versions.items()), ()))

    def left_out(self) -> Counter[str]:
        return summed(op.left_out for op in self.ops.values())

    def unsupported(self) -> Counter[str]:
        return summed(op.unsupported for op in self.ops.values())

    def skipped(self) -> Counter[str]:
        return summed(op.skipped for op in self.ops.values())

    def events(self) -> Counter[str]:
        return summed(op.events for op in self.ops.values())


class Example(Record):
    call: str
    route: str
    message: str
    elements: list[WrongElement]
    smallest: CaseDocument | UnsetType = UNSET
    script: Annotated[str, doc("The repro.")] = ""


class Applicability(Record):
    """A known divergence as it concerns one op."""

    when: Annotated[list[str], doc("Its condition in words.")]
    breaks: Annotated[list[str], doc("If it is about invalid calls, the rules of which they break one.")]
    dtypes: Annotated[list[str], doc("The dtypes for which its condition can hold.")]
    examples: Annotated[dict[str, Example], doc("An example for each dtype.")]


class KnownDivergence(Record, kw_only=True):
    id: str
    backend: str
    nature: Annotated[str, Meta(extra_json_schema={"enum": ["bug", "convention", "unspecified"]})]
    reason: str
    workaround: str = ""
    link: str
    ops: list[str]
    kinds: list[str]
    causes: list[str]
    count: Count
    cells: Annotated[dict[str, Count], doc("Its cases, keyed by op and dtype with a space between them.")]
    stale: Annotated[str, doc("What its pinned case does now, if that is not to fail as recorded.")]
    example: WriteUp | None
    intermittent: bool = False
    script: Annotated[str, doc("The repro of its pinned case, if that fails only at times and did not here.")] = ""
    applies: Annotated[dict[str, Applicability], doc("How it applies to each op of the run that it concerns.")] = {}

    @property
    def ops_with_examples(self) -> set[str]:
        """The ops of which some call has shown it in this run."""
        ops = {op for op, each in self.applies.items() if each.examples}
        return ops | {self.example.op} if self.example else ops

    @property
    def example_call(self) -> str:
        """A call that shows it, of one of the run's ops if there is one."""
        calls = (example.call for each in self.applies.values() for example in each.examples.values())
        return next(calls, self.example.call if self.example else "")


class Timing(TypedDict, total=False):
    seconds: float
    share: float
    problem: str


class BenchmarkRow(TypedDict):
    name: str
    dtype: str
    bytes: Count
    bandwidth_after: NotRequired[Annotated[float, doc("The bandwidth of a copy just after this row.")]]
    results: dict[str, Timing]


class Benchmark(TypedDict):
    """What a benchmark has to hold. Results carry it whole, with any other keys."""

    version: Literal[1]
    hardware: str
    versions: dict[str, str]
    bandwidth: Annotated[float, doc("The bytes that a copy reads and writes in a second.")]
    contestants: list[str]
    rows: list[BenchmarkRow]


class Results(Record, kw_only=True):
    """The results of a run, or of several merged. The keys from `complete` to `verdict` follow from the rest."""

    version: Literal[1] = 1
    complete: bool = False
    incomplete: list[str] = []
    summary: Summary = field(default_factory=Summary)
    verdict: Annotated[dict[str, Any], doc("The exit status and every report follow from this.")] = {}
    seed: int
    runs: Annotated[list[Run], Meta(min_length=1)]
    missing_shards: list[str] | UnsetType = UNSET
    ops: Annotated[dict[str, list[str]], doc("The dtypes of each selected op.")]
    groups: Annotated[dict[str, str], doc("The heading of each op.")] = {}
    backends: list[Backend]
    not_run: dict[str, str]
    cells: list[Cell]
    findings: list[Finding]
    known: list[KnownDivergence]
    benchmarks: list[Annotated[dict[str, Any], Meta(extra_json_schema={"$ref": "#/$defs/Benchmark"})]]

    def cells_of(self, backend: str, op: str) -> list[Cell]:
        return [cell for cell in self.cells if (cell.backend, cell.op) == (backend, op)]

    def known_of(self, backend: str) -> list[KnownDivergence]:
        return [entry for entry in self.known if entry.backend == backend]

    def tallies(self) -> defaultdict[tuple[str, str], Tally]:
        """Returns the numbers of cases by backend and op."""
        cells = defaultdict(list)
        for cell in self.cells:
            cells[cell.backend, cell.op].append(cell)
        return defaultdict(Tally, {pair: total(group) for pair, group in cells.items()})

    def skipped(self) -> Counter[str]:
        return summed(backend.skipped() for backend in self.backends)
