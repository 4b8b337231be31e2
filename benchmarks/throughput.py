"""Judged cases a second on one core, through a real worker: `python benchmarks/throughput.py [BACKEND]`.

The time is wall time, and covers making each case, calling the backend, judging and counting. It leaves out the
worker's start. Cases that the backend does not support take time too, but do not count.
"""

import sys
import time
from dataclasses import replace

from opconform.conformance.generate.streams import Stream
from opconform.conformance.run.backends import load_backends
from opconform.conformance.run.batches import batches_for
from opconform.conformance.run.driver import run_batch
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings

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
        (whole,), _ = load_backends(scheduler, settings)
        for name, stream, domain in ROWS:
            backend = replace(whole, capabilities=whole.capabilities.narrowed(domain))
            batches = [
                batch for op in backend.capabilities.ops for batch in batches_for(op, backend.capabilities, settings)
            ]
            started = time.perf_counter()
            counts = [run_batch(scheduler.pool, backend, batch, None) for batch in batches if batch.stream == stream]
            judged = sum(counts.total("conforms", "known", "differs") for counts in counts)
            print(f"{name}: {judged / (time.perf_counter() - started):,.0f} a second, over {judged:,}")
    finally:
        scheduler.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
