import fnmatch
import json
import tempfile
from argparse import Namespace
from pathlib import Path

from opconform.conformance.core.errors import unknown
from opconform.conformance.run.options import all_cores
from opconform.conformance.tools.score.baselines import BASELINES
from opconform.conformance.tools.score.catalogue import CATALOGUE
from opconform.conformance.tools.score.scoring import SUITES, score
from opconform.reports.folder import write_output
from opconform.reports.ownership import not_ours, refuse_to_overwrite
from opconform.reports.score import score_report
from opconform.reports.terminal import progress_bar
from opconform.reports.verdict import Exit


def main(arguments: Namespace) -> Exit:
    globs = arguments.fault or ["*"]
    entries = [entry for name, entry in CATALOGUE.items() if any(fnmatch.fnmatchcase(name, glob) for glob in globs)]
    if unmatched := [glob for glob in globs if not fnmatch.filter(CATALOGUE, glob)]:
        raise unknown("fault", unmatched[0], CATALOGUE)
    suites = [suite for suite in (*SUITES, *BASELINES) if not arguments.suite or suite in arguments.suite]
    with tempfile.TemporaryDirectory() as scratch, progress_bar() as progress:
        folder = (arguments.out or Path(scratch)).resolve()
        _refuse_users_folder(folder)
        jobs = arguments.jobs or all_cores()
        scores = score(entries, suites, arguments.seeds, not arguments.no_explain, jobs, folder, progress)
        write_output(folder / "score.json", json.dumps(scores, indent=1))
    print(score_report(scores))
    return Exit.CONFORMS if scores["suites"] else Exit.INCONCLUSIVE


def _refuse_users_folder(folder: Path) -> None:
    """Refuses a folder with the user's files in the way. Kernels are written first, so they mark a folder as ours."""
    refuse_to_overwrite(folder, {"score.json": rb'\A\{\s*"version": 1,\s*"suites"'})
    if not (folder / "faulty" / "catalogue" / "entries.py").is_file():
        for path in (folder / name for name in ("faulty", "mended", "repros")):
            if path.exists():
                raise not_ours(path)
