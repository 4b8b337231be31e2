from argparse import Namespace
from contextlib import closing

from tabulate import tabulate

from opconform.conformance.backends.reference import BUILT_IN, DEFAULTS, plugins
from opconform.conformance.run.backends import try_backends
from opconform.conformance.run.scheduler import Scheduler
from opconform.conformance.run.settings import Settings
from opconform.reports.text import one_line
from opconform.reports.verdict import Exit


def main(arguments: Namespace) -> Exit:
    settings, names = Settings(strict=True), list(dict.fromkeys([*BUILT_IN, *plugins()]))
    with closing(Scheduler(settings.jobs)) as scheduler:
        backends, absent = try_backends(scheduler, settings, names)
    states = {name: ("no", why) for name, why in absent.items()}
    for backend in backends:
        versions = ", ".join(map(" ".join, backend.capabilities.versions.items()))
        states[backend.ref.label] = ("yes", f"{len(backend.capabilities.ops)} ops; {versions}")
    rows = [[one_line(text) for text in (name, "yes" if name in DEFAULTS else "", *states[name])] for name in names]
    print(tabulate(rows, ["backend", "default", "runs here", ""]))
    return Exit.CONFORMS
