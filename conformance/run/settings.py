"""What a run is asked to do."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import opconform
from opconform.conformance.backends.declaration import Domain
from opconform.conformance.case import Case
from opconform.conformance.known import Divergence
from opconform.oracle import OPS, DType, Op


class Profile(NamedTuple):
    examples: int  # per op and backend
    exhaustive: bool = False  # adds the sweeps and the giants


PROFILES = {"quick": Profile(120), "standard": Profile(900), "deep": Profile(5000, exhaustive=True)}


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    backends: Sequence[str] = ()  # none: those of the defaults that can run
    ops: Sequence[Op] = tuple(OPS.values())
    dtypes: Sequence[DType] = ()  # none: all
    seed: int = 0
    profile: str = "standard"
    examples: int | None = None
    cases: Sequence[Case] | None = None  # run just these
    strict: bool = False
    require: Sequence[str] = ()  # traits
    known: Sequence[Divergence] = ()  # besides those that ship
    domains: Mapping[str, Domain] = field(default_factory=dict)  # by a glob of backends
    timeout: float | None = None
    max_time: float | None = None
    shard: tuple[int, int] = (1, 1)
    jobs: int = field(default_factory=all_cores)
    scheduler: str = ""
    replays: Path | None = None  # where failures are kept from run to run
    peers: bool = True  # also try each finding on the default backends
    command: str = ""

    @classmethod
    def among(cls, choices: Mapping[str, Any]) -> "Settings":
        """From a configuration, which holds other things too."""
        return cls(**{each.name: choices[each.name] for each in fields(cls) if each.name in choices})

    @property
    def fingerprint(self) -> str:
        """The same for runs that are given the same work, shards aside."""
        cases = (
            None
            if self.cases is None
            else [(case.op, case.params, dict(case.inputs), dict(case.layouts)) for case in self.cases]
        )
        known = [(entry.id, entry.when, entry.causes, entry.kinds) for entry in self.known]
        work = (self.backends, self.ops, self.dtypes, self.seed, self.profile, self.examples, cases)
        rules = (self.strict, self.require, known, self.domains, opconform.__version__)
        return hashlib.sha256(repr((work, rules)).encode()).hexdigest()[:16]
