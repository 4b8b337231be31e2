import json
import tempfile
from argparse import Namespace
from fnmatch import fnmatchcase
from pathlib import Path

from opconform.conformance.commands import Exit
from opconform.conformance.errors import unknown
from opconform.conformance.run.settings import PROFILES, all_cores
from opconform.conformance.score.baselines import BASELINES
from opconform.conformance.score.catalogue import CATALOGUE
from opconform.conformance.score.scoring import score
from opconform.reports.score import score_report
from opconform.reports.terminal import progress_bar
from opconform.reports.write import write_atomically


def main(arguments: Namespace) -> Exit:
    globs = arguments.fault or ["*"]
    entries = [entry for name, entry in CATALOGUE.items() if any(fnmatchcase(name, glob) for glob in globs)]
    if not entries:
        raise unknown("fault", globs[0], CATALOGUE)
    suites = [suite for suite in (*PROFILES, *BASELINES) if not arguments.suite or suite in arguments.suite]
    with tempfile.TemporaryDirectory() as scratch, progress_bar() as progress:
        folder = (arguments.out or Path(scratch)).resolve()
        scores = score(
            entries, suites, arguments.seeds, not arguments.no_explain, arguments.jobs or all_cores(), folder, progress
        )
        write_atomically(folder / "score.json", json.dumps(scores, indent=1))
    print(score_report(scores))
    return Exit.CONFORMS if scores["suites"] else Exit.NOTHING_CHECKED
