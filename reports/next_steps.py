"""What to do about a run that has not passed. Commands stand between backticks."""

from collections.abc import Iterator

from opconform.reports.results.records import Results
from opconform.reports.verdict import OUT_OF_TIME, State


def next_steps(results: Results, state: State) -> Iterator[str]:
    if state == "incomplete":
        yield from _steps_to_finish(results)
        return
    if state == "failed":
        yield "Run a finding's repro with Python. It fails while the fault is there, and passes once that is fixed."
        yield "To live with these findings for now, run `opconform accept`. Other faults will still fail the run."
        if not all(finding.narrowest and finding.narrowest.get("causes") for finding in results.findings):
            yield "Where a finding has no rule, though, another fault that looks the same in its region may be excused."
    elif state == "inconclusive":
        yield "Look for a kernel that declines its cases, a misspelt op, or a domain that leaves every case out."
        yield "`OPS` and `RESULTS` in a backend file say what is not to be checked."
    if OUT_OF_TIME in results.skipped():
        yield "Time ran out before every case was tried. Give a longer `--max-time` to try them all."


def _steps_to_finish(results: Results) -> Iterator[str]:
    if results.missing_shards:
        yield "Run the missing shards, and give all the results to `opconform report` again."
    for run in results.runs:
        if run.stopped and run.command:
            yield f"To go on from where it stopped, run `{run.command} --resume`, with the same --out if it had one."
        elif run.stopped:
            yield "If the run was killed, give the same command with `--resume`. If it could not start, mend the cause."
