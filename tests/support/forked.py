"""Runs the command line in a fork of a process that has imported it, which saves each test half a second."""

import gc
import multiprocessing
import os
import sys
import tempfile

_CONTEXT = multiprocessing.get_context("forkserver")
_COMMANDS = ("accept", "compare", "diff", "explain", "export", "report", "run")
_CONTEXT.set_forkserver_preload(
    [*(f"opconform.conformance.cli.{name}" for name in _COMMANDS), "opconform.reports.html", __name__]
)


def _main(arguments, folder, environment, paths):
    from opconform.conformance.cli import main

    gc.freeze()  # or the first collection would copy every page of the fork
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(paths, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    sys.exit(main(arguments))


def opconform(arguments, folder, timeout):
    """Returns the exit status, the output and the errors."""
    with tempfile.NamedTemporaryFile("r") as out, tempfile.NamedTemporaryFile("r") as err:
        process = _CONTEXT.Process(target=_main, args=(arguments, folder, dict(os.environ), (out.name, err.name)))
        process.start()
        process.join(timeout)
        process.kill()
        return process.exitcode, out.read(), err.read()
