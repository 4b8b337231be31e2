"""What to do about a run that has not passed. Commands stand between backticks."""

from collections.abc import Iterator

from opconform.reports.model import Results, over_ops
from opconform.reports.verdict import OUT_OF_TIME, verdict


def next_steps(results: Results) -> Iterator[str]:
    state = verdict(results).state
    if state == "incomplete":
        yield from _to_finish(results)
    elif state == "failed":
        yield "Run a finding's repro with Python. It fails while the fault is there, and passes once that is fixed."
        yield "To live with these findings for now, run `opconform accept`. Any other fault will still fail the run."
    elif state == "inconclusive":
        yield "Look for a kernel that declines its cases, a misspelt op, or a domain that leaves every case out."
        yield "`OPS` and `RESULTS` in a backend file say what is not to be checked."
    if state != "incomplete" and OUT_OF_TIME in (
        why for each in results["backends"] for why in over_ops(each, "skipped")
    ):
        yield "Time ran out before every case was tried. Give a longer `--max-time` to try them all."


def _to_finish(results: Results) -> Iterator[str]:
    if results.get("missing_shards"):
        yield "Run the missing shards, and give all the results to `opconform report` again."
    for run in (run for run in results["runs"] if run["stopped"]):
        if run["command"]:
            yield f"To go on from where it stopped, run `{run['command']} --resume`, with the same --out if it had one."
        else:
            yield "If the run was killed, give the same command with `--resume`. If it could not start, mend the cause."
