"""Puts small random cases to the catalogue's legal weighted kernels: counts false alarms, and measures the intervals.

Usage: python benchmarks/intervals.py [CALLS]
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import repeat

import numpy as np
from tabulate import tabulate

from opconform.conformance.backends.capabilities import Support
from opconform.conformance.backends.precision import precision_from
from opconform.conformance.core.arrays import from_numpy, spacing, to_numpy
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.generate.patterns import Pattern
from opconform.conformance.generate.streams import Stream
from opconform.conformance.judge.expected import expected
from opconform.conformance.judge.weighted import Weighted
from opconform.conformance.run.batches import Batch, Cursor
from opconform.conformance.tools.score import catalogue
from opconform.oracle import OPS
from opconform.oracle.dtypes import FLOAT32
from opconform.oracle.precision import DEFAULT_PRECISION

CORRECT = [entry for name, entry in catalogue.CATALOGUE.items() if name.startswith("correct.")]
LEGAL = [(op, entry) for entry in CORRECT for op in entry.ops if OPS[op].weighs]


def measure(name: str, cases: int) -> list[object]:
    op, calls, alarms, widths, used = OPS[name], 0, 0, [], 0.0
    kernels = [
        (entry.name, catalogue.backend(entry.name)[name], precision_from(dict(entry.declares)["PRECISION"]))
        for own, entry in LEGAL
        if own == name
    ]
    support = replace(Support.of_everything(op), conditions=({"elements": {"max": 1000}},))
    for _, spec in Batch(op, Stream.REGULAR, 0, cases, 1).scan(support, Cursor(), Counter()):
        case = spec.materialize()
        answers, arrays = list(expected(case).values()), list(map(to_numpy, case.inputs.values()))
        measured = case.dtype is FLOAT32 and spec.pattern is Pattern.ORDINARY and case.size
        for label, kernel, precision in kernels:
            results = kernel(*arrays, **case.params)
            results = results if isinstance(results, tuple) else (results,)
            calls += 1
            if any(each.check(from_numpy(got), precision)[0].any() for each, got in zip(answers, results, strict=True)):
                alarms += 1
                print("false alarm:", label, call_text(case), spec.pattern, flush=True)
            if measured and precision == DEFAULT_PRECISION and isinstance(answers[0], Weighted):
                mid, radius = answers[0].interval(precision)
                sharp = (radius > 0) & (radius < 0.01 * abs(mid))  # ties and kinks aside
                used = max(used, float((abs(results[0].ravel() - mid)[sharp] / radius[sharp]).max(initial=0)))
                widths += [float(np.median((radius / spacing(FLOAT32, abs(mid)))[sharp]))] if sharp.any() else []
    return [name, calls, alarms, round(float(np.median(widths))), f"{used:.0%}"]


if __name__ == "__main__":
    each = -(-int(sys.argv[1] if len(sys.argv) > 1 else 10**6) // len(LEGAL))
    with ProcessPoolExecutor() as pool:
        names = [name for name, _ in Counter(op for op, _ in LEGAL).most_common()]
        rows = sorted(pool.map(measure, names, repeat(each)), key=str)
    print(tabulate(rows, ["op", "calls", "false alarms", "median radius, in ulps", "most of it used"], "github"))
