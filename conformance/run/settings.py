"""What a run is asked to do."""

import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import opconform
from opconform.conformance.run import options
from opconform.conformance.run.options import Option
from opconform.oracle import OPS, DType, Op, Shape

if TYPE_CHECKING:  # `--help` reads this module, and has to be instant
    from opconform.conformance.backends.capabilities import Domain
    from opconform.conformance.backends.reference import BackendRef
    from opconform.conformance.core.case import Case
    from opconform.conformance.diagnose.known import Divergence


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
_BACKEND_HELP = (
    "put onnx: before an ONNX engine, which has run(model, inputs); add :OPTION, or @PYTHON for another environment"
)
TRAITS = ("deterministic", "memory-format")


def _setting(default: Any, *option: Any) -> Any:
    return field(default=default, metadata={"option": Option(*option)})


@dataclass(frozen=True)
class Settings:
    """The one table of settings: each with its default, its flag, its configuration key, its kind and its help."""

    backends: Sequence[str] = _setting((), "--backend", "backends", options.BACKENDS, _BACKEND_HELP, "backend")
    specs: Sequence[Path] = _setting(
        (), "--spec", "specs", options.several(options.path("FILE.py")), "defines ops of your own", "common"
    )
    asked_ops: Sequence[str] = _setting((), "--op", "ops", options.names("NAME|GLOB"), "(default: all)", "selection")
    dtypes: Sequence[DType] = _setting((), "--dtype", "dtypes", options.DTYPES, "(default: all)", "selection")
    case_files: Sequence[Path] = _setting(
        (), "--cases", "", options.several(options.path("FILE")), "just these cases", "selection"
    )
    pinned_shapes: Sequence[Shape] = _setting(
        (), "--shape", "shape", options.SHAPES, "only cases whose forward op has an input of this shape"
    )
    profile: str = _setting("standard", "--profile", "profile", options.one_of(PROFILES))
    examples: int | None = _setting(
        None, "--examples", "examples", options.COUNT, "cases per op and backend", "selection"
    )
    shapes: int | None = _setting(
        None, "--shapes", "shapes", options.COUNT, "distinct shapes per op, for kernels that compile for each"
    )
    seed: int = _setting(0, "--seed", "seed", options.INTEGER, "", "selection")
    shard: tuple[int, int] = _setting((1, 1), "--shard", "", options.SHARD, "the Ith of N parts, from 1")
    require: Sequence[str] = _setting(
        (), "--require", "require", options.several(options.one_of(TRAITS)), "fail on a trait", "backend"
    )
    known_files: Sequence[Path] = _setting(
        (), "--known", "known", options.several(options.path("FILE")), "more known divergences", "backend"
    )
    config: Path | None = _setting(
        None, "--config", "", options.path("FILE"), "instead of opconform.toml or pyproject.toml", "backend"
    )
    strict: bool = _setting(False, "--strict", "strict", options.ON, "ignore known divergences", "backend")
    timeout: float | None = _setting(
        None, "--timeout", "timeout", options.SECONDS, "after which a small case counts as hung", "backend"
    )
    max_time: float | None = _setting(
        None, "--max-time", "max_time", options.SECONDS, "a budget for judging cases and diagnosing failures"
    )
    jobs: int = _setting(options.all_cores(), "--jobs", "jobs", options.JOBS, "workers, one per core", "backend")
    scheduler: str = _setting("", "--scheduler", "", options.text("ADDRESS"), "run on a Dask cluster")
    replay: bool = _setting(
        True, "--no-replay", "replay", options.OFF, "neither try earlier failures first, nor keep new ones"
    )
    out: Path = _setting(Path("opconform-report"), "--out", "out", options.path("DIR"), "the report's folder")
    peers: bool = _setting(True, "", "peers", options.ON)  # also try each finding on the default backends

    # These follow from those above, and from the project's files.
    ops: Sequence[Op] = field(default_factory=lambda: tuple(OPS.values()))
    refs: "Sequence[BackendRef]" = ()  # the backends, if they were given from Python and not by name
    cases: "Sequence[Case] | None" = None
    known: "Sequence[Divergence]" = ()  # besides those that ship
    names_known: bool = False  # a strict run still says which known divergences its failures are
    illustrates: bool = True  # it gathers examples and conventions for the report, which no verdict depends on
    domains: "Mapping[str, Domain]" = field(default_factory=dict)  # by a glob of backends
    folder: Path | None = None  # the project's
    command: str = ""

    @property
    def replays(self) -> Path | None:
        """Returns where failures are kept from run to run."""
        return self.folder / ".opconform" if self.folder and self.replay else None

    def as_command(self) -> str:
        """Returns a command that gives the same cases and verdicts."""
        words = ["opconform", "run"]
        for name in takewhile(lambda name: name != "strict", OPTIONS):  # the later ones do not choose cases
            value = getattr(self, name)
            if name == "shard":
                value = "{}/{}".format(*value) if value[1] > 1 else None
            if name == "pinned_shapes":
                value = [",".join(map(str, shape)) for shape in value]
            if value is not None and not (self.case_files and name in ("profile", "seed")):
                each = value if isinstance(value, list | tuple) else [value]
                words += [word for item in each for word in (OPTIONS[name].flag, str(item))]
        return shlex.join([*words, "--strict"] if self.strict else words)

    @property
    def fingerprint(self) -> str:
        """Returns a digest that is the same for runs that are given the same work, shards aside."""
        from opconform.conformance.core.own_ops import spec_files
        from opconform.conformance.generate.streams import GENERATOR

        cases = None
        if self.cases is not None:
            cases = [(case.op, case.params, dict(case.inputs), dict(case.layouts)) for case in self.cases]
        known = [
            (each.id, each.when, each.causes, each.kinds, each.symptoms, each.may_be, each.also_wrong, each.gives)
            for each in self.known
        ]
        work = (self.backends, self.ops, self.dtypes, self.seed, self.profile, self.examples, self.shapes, cases)
        pinned = repr(self.pinned_shapes).encode() if self.pinned_shapes else b""
        rules = (self.strict, self.require, known, self.domains, opconform.__version__, GENERATOR)
        definitions = b"".join(each.source for each in spec_files())
        return hashlib.sha256(repr((work, rules)).encode() + pinned + definitions).hexdigest()[:16]


OPTIONS: Mapping[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings) if each.metadata}
