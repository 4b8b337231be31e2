"""A run's work, cut into units. What a unit holds does not depend on who runs it, or when."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opconform.conformance.backends.declaration import Declaration, Support
from opconform.conformance.case import Case
from opconform.conformance.generate.draft import Draft
from opconform.conformance.generate.giants import POWERS
from opconform.conformance.generate.invalid import constraint_cycle
from opconform.conformance.generate.streams import Index, Stream, draft_at, dtype_at
from opconform.conformance.generate.sweeps import sweep_size
from opconform.conformance.run.settings import PROFILES, Settings
from opconform.oracle import DTYPES, Op

GIVEN, REPLAYED = -1, -2  # streams whose cases are listed, not generated
_CHUNK = 1000
_MOST_PASSED_OVER = 60  # for each case taken; past this a narrow domain gets fewer cases


class Cursor(NamedTuple):
    number: int = 0
    taken: int = 0


@dataclass(frozen=True)
class Unit:
    op: Op
    stream: int
    chunk: int
    count: int
    seed: int
    shard: tuple[int, int] = (1, 1)
    cases: tuple[Case, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.op.name}/{self.stream}/{self.chunk}"

    @property
    def share(self) -> int:
        """About how many cases this shard has."""
        return -(-self.count // self.shard[1])

    def scan(self, support: Support, cursor: Cursor, left_out: Counter[str]) -> Iterator[tuple[Cursor, Draft]]:
        """This shard's drafts from `cursor` on, each with the cursor that points at it."""
        fixed = self.stream in (GIVEN, REPLAYED, Stream.SWEEP, Stream.GIANT)
        end = self.count if fixed else (self.count + 9) * _MOST_PASSED_OVER * (4 if self.stream else 20)
        taken, drawn = cursor.taken, 0
        for number in range(cursor.number, end):
            if not fixed and (taken == self.count or drawn > (taken - cursor.taken + 9) * _MOST_PASSED_OVER):
                return
            index = Index(self.stream, self.chunk, number)
            if self.stream >= 0 and not support.has(dtype_at(self.seed, self.op, index)):
                continue
            draft, drawn = self._draft(index, support), drawn + 1
            if draft is None:
                continue
            ours = (taken + len(self.op.name)) % self.shard[1] == self.shard[0] - 1
            reason = support.excludes(draft.case, values=False)
            if not reason and support.looks_at_values:
                reason = support.excludes(draft.build())
            if reason:
                left_out[reason] += ours
                continue
            if ours:
                yield Cursor(number, taken), draft
            taken += 1

    def case(self, number: int, support: Support) -> Case:
        draft = self._draft(Index(self.stream, self.chunk, number), support)
        assert draft is not None
        return draft.build()

    def _draft(self, index: Index, support: Support) -> Draft | None:
        draft = Draft(self.cases[index.number]) if self.stream < 0 else draft_at(self.seed, self.op, index)
        if draft is None or (fitted := support.fitted(draft.case)) is draft.case:
            return draft
        return Draft(fitted, *draft[1:])


def units_for(op: Op, declaration: Declaration, settings: Settings) -> Iterator[Unit]:
    support, seed, shard = declaration.ops[op], settings.seed, settings.shard
    if settings.cases is not None:
        if cases := tuple(case for case in settings.cases if case.op is op):
            yield Unit(op, GIVEN, 0, len(cases), seed, shard, cases)
        return
    dtypes = [dtype for dtype in op.dtypes if support.has(dtype)]
    if not dtypes:
        return
    profile = PROFILES[settings.profile]
    total = settings.examples or max(round(profile.examples * declaration.budget), 1)
    large = min(total // 100, 90) if support.allows("elements", 2**16 + 1) else 0
    turns = len(constraint_cycle(op))
    one_in = 18 if turns == len(op.constraints) else 7  # more where a constraint is to be broken in each dtype
    invalid = min(max(total // one_in, turns), 400) if total >= 40 and support.allows("invalid", True) else 0
    regular = total - large - invalid
    for chunk, done in enumerate(range(0, regular, _CHUNK)):
        yield Unit(op, Stream.REGULAR, chunk, min(regular - done, _CHUNK), seed, shard)
    yield from (
        Unit(op, stream, 0, n, seed, shard) for stream, n in ((Stream.LARGE, large), (Stream.INVALID, invalid)) if n
    )
    if profile.exhaustive and declaration.budget >= 0.1:
        yield Unit(op, Stream.SWEEP, op.dtypes.index(dtypes[0]), sweep_size(op), seed, shard)
        # The narrowest dtype that a kernel is likely to have, to spare memory.
        narrow = [DTYPES[name] for name in ("float16" if op.selects else "uint8", "float16", "bfloat16", "float32")]
        dtype = next((each for each in narrow if each in dtypes), dtypes[0])
        yield Unit(op, Stream.GIANT, op.dtypes.index(dtype), len(POWERS), seed, shard)
