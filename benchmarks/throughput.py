"""Judged cases a second on one core, through a real worker: `python benchmarks/throughput.py [BACKEND]`.

The time is wall time, and covers making each case, calling the backend, judging and counting. It leaves out the
worker's start. Cases that the backend does not support take time too, but do not count.
"""

import sys
import time
from dataclasses import replace

from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings
from opconform.conformance.run.subjects import load_subjects
from opconform.conformance.run.tasks import run_unit
from opconform.conformance.run.units import units_for

SMALL = [("*", {"elements": {"max": 1000}})]
ROWS = [
    ("the sweeps of `deep`", Stream.SWEEP, []),
    ("random cases of up to 1,000 elements", Stream.REGULAR, SMALL),
    ("random cases of up to 150,000 elements", Stream.REGULAR, []),
    ("invalid cases", Stream.INVALID, []),
    ("cases with an axis or a parameter past 65,535", Stream.LARGE, []),
]


def main(backend: str = "torch-cpu") -> None:
    settings, scheduler = Settings(backends=[backend], profile="deep", examples=1000), Scheduler(1)
    try:
        (whole,), _ = load_subjects(scheduler, settings)
        for name, stream, domain in ROWS:
            subject = replace(whole, declaration=whole.declaration.narrowed(domain))
            units = [unit for op in subject.declaration.ops for unit in units_for(op, subject.declaration, settings)]
            started = time.perf_counter()
            tallies = [run_unit(scheduler.pool, subject, unit, None).tally for unit in units if unit.stream == stream]
            judged = sum(tally.total("conforms", "known", "differs") for tally in tallies)
            print(f"{name}: {judged / (time.perf_counter() - started):,.0f} a second, over {judged:,}")
    finally:
        scheduler.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
