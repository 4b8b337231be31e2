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
from opconform.conformance.generate.streams import GENERATOR
from opconform.conformance.known import Divergence
from opconform.oracle import OPS, DType, Op


class Profile(NamedTuple):
    examples: int  # random cases per op and backend
    shapes: float  # its multiple of the shapes that a backend declares
    usual: int = 0  # more cases, with the parameters that models use; then the large products of axes come too
    exhaustive: bool = False  # adds the sweeps, the long axes and the giants


PROFILES = {
    "quick": Profile(120, 0.25),
    "standard": Profile(900, 1, usual=120),
    "deep": Profile(5000, 4, usual=1000, exhaustive=True),
}


def all_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Settings:
    backends: Sequence[str] = ()  # none: those of the defaults that can run
    ops: Sequence[Op] = tuple(OPS.values())
    asked_ops: Sequence[str] = ()  # the names and globs that selected them
    dtypes: Sequence[DType] = ()  # none: all
    seed: int = 0
    profile: str = "standard"
    examples: int | None = None
    shapes: int | None = None  # distinct shapes for each op, in place of what a backend declares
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
        known = [(entry.id, entry.when, entry.causes, entry.kinds, entry.symptoms, entry.gives) for entry in self.known]
        work = (self.backends, self.ops, self.dtypes, self.seed, self.profile, self.examples, self.shapes, cases)
        rules = (self.strict, self.require, known, self.domains, opconform.__version__, GENERATOR)
        return hashlib.sha256(repr((work, rules)).encode()).hexdigest()[:16]
