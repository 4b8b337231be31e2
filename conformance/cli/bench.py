import contextlib
import json
from argparse import Namespace
from fnmatch import fnmatchcase
from typing import Any

from opconform.conformance.backends.loading import Backend, load
from opconform.conformance.backends.reference import backend_named
from opconform.conformance.core.errors import UsageError, unknown
from opconform.conformance.core.names import dtype_named
from opconform.conformance.tools.bench.distribution import random_workloads
from opconform.conformance.tools.bench.workloads import BUILT_IN, perturbed, read_workloads
from opconform.reports.bench import SHARED, bench_chart, bench_report
from opconform.reports.folder import write_output
from opconform.reports.ownership import refuse_to_overwrite
from opconform.reports.terminal import progress_bar
from opconform.reports.text import one_line
from opconform.reports.verdict import Exit

_FILES = {"bench.json": rb'\A\{\s*"version": 1,\s*"hardware"', "bench.png": rb"Software\x00Matplotlib"}
_MOST_RANDOM = 10_000
_RIVALS = {"torch-eager": "torch-cuda", "torch-compile": "torch-compile:cuda"}


def main(arguments: Namespace) -> Exit:
    dtypes = [dtype_named(name) for name in arguments.dtype or ("float32", "bfloat16")]
    if arguments.random is None:
        every = read_workloads(arguments.workloads or BUILT_IN, dtypes)
    elif arguments.workloads or arguments.dtype or not 0 < arguments.random <= _MOST_RANDOM:
        raise UsageError(f"--random takes a count from 1 to {_MOST_RANDOM:,}, and draws its own workloads and dtypes")
    else:
        every = random_workloads(arguments.random, arguments.seed)
    workloads = [each for each in every if any(fnmatchcase(each.name, glob) for glob in arguments.name or ["*"])]
    if not workloads:
        raise unknown("workload", (arguments.name or [""])[0], [each.name for each in every])
    if arguments.perturb is not None:
        workloads = [perturbed(each, arguments.perturb) for each in workloads]
    refuse_to_overwrite(arguments.out, _FILES)
    contestants = _contestants(arguments)
    from opconform.conformance.tools.bench.timing import copy_bandwidth, timed_row

    bandwidth, rows = copy_bandwidth(), list[dict[str, Any]]()
    with progress_bar() as progress, contextlib.suppress(KeyboardInterrupt):  # the rows so far are still reported
        for workload in workloads:
            progress(workload.name, len(rows), len(workloads))
            rows.append(timed_row(workload, contestants, bandwidth))
    versions = {
        name: version for backend in contestants.values() for name, version in backend.capabilities.versions.items()
    }
    hardware = contestants["cuda"].capabilities.hardware
    bench = {
        "version": 1,
        "hardware": hardware,
        "versions": versions,
        "bandwidth": bandwidth,
        "contestants": list(contestants),
        "rows": rows,
    }
    write_output(arguments.out / "bench.json", json.dumps(bench, indent=1))
    print(bench_report(bench))
    try:
        write_output(arguments.out / "bench.png", bench_chart(bench))
    except ImportError:
        print("No chart was drawn: install the `charts` extra.")
    if len(rows) < len(workloads):
        print(f"INCOMPLETE (interrupted): {len(rows)} of {len(workloads)} workloads were timed")
        return Exit.INTERRUPTED
    problems = {each.get("problem") for row in rows for name, each in row["results"].items() if name not in _RIVALS}
    return Exit.FINDINGS if problems - {None, "unsupported"} else Exit.CONFORMS


def _contestants(arguments: Namespace) -> dict[str, Backend]:
    """In this process, so that all share one GPU and one clock."""
    names = {
        "cuda": "cuda",
        SHARED: "cuda",
        **_RIVALS,
        **{name: name for name in arguments.backend or () if name not in _RIVALS},
    }
    loaded = {}
    for name in (name for name in names if name not in arguments.without):
        ref = backend_named(names[name])
        try:
            loaded[name] = load(ref)
            if not loaded[name].capabilities.device.startswith("cuda") or ref.python:
                raise UsageError("only backends with a CUDA device, in this environment, can be timed")
        except UsageError as error:
            if name not in _RIVALS:
                raise UsageError(f"backend {name} cannot run: {error}") from None
            print(one_line(f"{name} did not run: {error}"))
    return loaded
