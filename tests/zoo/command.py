"""Runs the command line in the test's own process, which has imported the frameworks already."""

import contextlib
import io

from opconform.conformance.cli import main


def command(project, *arguments, status=0):
    said = io.StringIO()
    with contextlib.chdir(project.path), contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        ended = main(list(map(str, arguments)))
    assert ended == status, said.getvalue()
    assert "Traceback" not in said.getvalue()
    return said.getvalue()
