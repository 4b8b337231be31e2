"""Runs fresh seeds on the installed engines, and lists what is red and what only some seeds find.

`./dev soak` runs this. It exits 1 if any seed is not green.
"""

import argparse
import secrets
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import count, cycle

from opconform.conformance.backends.reference import BUILT_IN
from opconform.conformance.core.errors import UsageError
from opconform.conformance.core.names import ops_matching
from opconform.conformance.run import options
from opconform.conformance.run.backends import try_backends
from opconform.conformance.run.engine import run
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import PROFILES, Settings
from opconform.reports.results.records import Results
from opconform.reports.results.verdict import run_verdict
from opconform.reports.text import plural
from opconform.reports.verdict import INTERRUPTED

_TOO_SLOW = ("oracle", "torch-compile")  # unless they are named


@dataclass
class SoakRecord:
    """What the seeds of one backend have shown."""

    seeds: int = 0
    green: int = 0
    red: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))  # the seeds of each finding
    met: Counter[str] = field(default_factory=Counter)  # the seeds that met each known divergence

    def add(self, results: Results) -> None:
        state, _, line = run_verdict(results)
        self.seeds += 1
        self.green += state == "passed"
        self.met.update({entry.id: int(entry.count > 0) for entry in results.known})
        findings = [f"{each.op}: {each.cause}" for each in results.findings]
        if not findings and state != "passed":
            findings = [line]
        for finding in findings:
            self.red[finding].append(results.seed)

    def lines(self) -> Iterator[str]:
        for finding, seeds in self.red.items():
            yield f"red on {len(seeds)}, such as --seed {seeds[0]}: {finding}"
        for entry, seeds_met in sorted(self.met.items()):
            if seeds_met < self.seeds:
                yield f"only {seeds_met} met the known divergence {entry}"


def installed_backends(settings: Settings) -> list[str]:
    with closing(Scheduler(settings.jobs)) as scheduler:
        backends, _ = try_backends(scheduler, settings, [name for name in BUILT_IN if name not in _TOO_SLOW])
    return [each.ref.label for each in backends if set(each.capabilities.ops) & set(settings.ops)]


def soak(settings: Settings, backends: list[str], seconds: float, most_seeds: int | None) -> dict[str, SoakRecord]:
    """Runs the backends in turn. A run that has started is finished, so each verdict is that of a whole run."""
    soaked, deadline = {name: SoakRecord() for name in backends}, time.monotonic() + seconds
    turns = range(most_seeds * len(backends)) if most_seeds else count()
    for _, name in zip(turns, cycle(backends), strict=False):
        results = run(replace(settings, backends=[name], seed=secrets.randbelow(10**9)))
        if INTERRUPTED in results.incomplete:
            break
        soaked[name].add(results)
        print(f"{name} --seed {results.seed}: {run_verdict(results).line}", flush=True)
        for finding in results.findings:
            print(f"  {finding.call}: {finding.cause}", flush=True)
        if time.monotonic() > deadline:
            break
    return soaked


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("time", nargs="?", default="10m", type=options.SECONDS.argument["type"], help="such as 30m")
    parser.add_argument("--backend", action="append", help="(default: every engine that is installed)")
    parser.add_argument("--op", action="append", metavar="NAME|GLOB", help="(default: all)")
    parser.add_argument("--profile", choices=PROFILES, default="standard")
    parser.add_argument("--seeds", type=options.positive, metavar="N", help="stop after this many for each backend")
    parser.add_argument("--jobs", type=options.positive, default=options.all_cores(), metavar="N")
    arguments = parser.parse_args()
    try:
        ops = ops_matching(arguments.op or ["*"])
        settings = Settings(ops=ops, profile=arguments.profile, jobs=arguments.jobs, peers=False, illustrates=False)
        soaked = soak(settings, arguments.backend or installed_backends(settings), arguments.time, arguments.seeds)
    except UsageError as error:
        parser.error(str(error))
    for name, each in soaked.items():
        print(f"\n{name}: green on {each.green} of {plural(each.seeds, 'seed')}")
        print(*(f"  {line}" for line in each.lines()), sep="\n")
    tried = sum(each.seeds for each in soaked.values())
    return int(not tried or any(each.red for each in soaked.values()))


if __name__ == "__main__":
    sys.exit(main())
