import fnmatch
import json
import tempfile
from argparse import Namespace
from pathlib import Path

from opconform.conformance.core.errors import unknown
from opconform.conformance.run.options import all_cores
from opconform.conformance.tools.score.baselines import BASELINES
from opconform.conformance.tools.score.catalogue import CATALOGUE
from opconform.conformance.tools.score.mutants.benchmark import score_mutants
from opconform.conformance.tools.score.scoring import SUITES, score
from opconform.reports.folder import write_output
from opconform.reports.ownership import not_ours, refuse_to_overwrite
from opconform.reports.score import mutants_report, score_report
from opconform.reports.terminal import progress_bar
from opconform.reports.verdict import Exit

_MUTANTS = 300


def main(arguments: Namespace) -> Exit:
    jobs = arguments.jobs or all_cores()
    wants_catalogue = arguments.suite or arguments.fault or arguments.no_explain
    if arguments.out:
        _refuse_users_folder(arguments.out.resolve())
    if arguments.mutants or not wants_catalogue:
        _print_mutants(arguments.mutants or _MUTANTS, arguments.seed, jobs)
    return _print_catalogue(arguments, jobs) if wants_catalogue or not arguments.mutants else Exit.CONFORMS


def _print_mutants(count: int, seed: int, jobs: int) -> None:
    scores = []
    for each in score_mutants(count, seed, jobs):
        print(each, flush=True)
        scores.append(each)
    print(mutants_report(scores))


def _print_catalogue(arguments: Namespace, jobs: int) -> Exit:
    globs = arguments.fault or ["*"]
    entries = [entry for name, entry in CATALOGUE.items() if any(fnmatch.fnmatchcase(name, glob) for glob in globs)]
    if unmatched := [glob for glob in globs if not fnmatch.filter(CATALOGUE, glob)]:
        raise unknown("fault", unmatched[0], CATALOGUE)
    suites = [suite for suite in (*SUITES, *BASELINES) if not arguments.suite or suite in arguments.suite]
    with tempfile.TemporaryDirectory() as scratch, progress_bar() as progress:
        folder = (arguments.out or Path(scratch)).resolve()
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
