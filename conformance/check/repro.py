"""Writes a script that shows a failure with PyTorch alone."""

import tempfile
from math import isfinite
from pathlib import Path
from string import Template

from opconform.conformance.check.attempts import Attempt, Runner
from opconform.conformance.check.process import Damaged, Died
from opconform.conformance.check.trials import Refused
from opconform.reports.check import CALL, REPRO

_MOST_SAVED = 2**26  # elements of the inputs and the weights


def repro_files(failed: Attempt, runner: Runner, candidate: Path) -> dict[str, str | bytes]:
    """Returns the script and its tensors, or nothing if those are too large or the candidate cannot be loaded."""
    trial = failed.trial
    problem = runner.problem(trial.sizes, trial.in_eval)
    if sum(each.size for each in problem.operands.values()) > _MOST_SAVED:
        return {}
    update = problem.update_numbered(failed.wrong.result) if failed.wrong else None
    is_repeatable = not (update or problem.named("draw") or problem.remembers)
    needs_earlier_call = bool(failed.wrong) and is_repeatable  # since it may have kept an earlier answer
    with tempfile.TemporaryDirectory(prefix="opconform-") as folder:
        try:
            if runner.prepare(trial) or not runner.rig.ask(
                "save", Path(folder, CALL), needs_earlier_call, seconds=runner.timeout
            ):
                return {}
        except (Damaged, Died, Refused):
            return {}
        tensors = Path(folder, CALL).read_bytes()
    element = "None"
    if wrong := failed.wrong:
        dtype = update.dtype if update else problem.dtypes[wrong.result]
        ends = [wrong.due - wrong.radius, wrong.due + wrong.radius]
        if dtype.inexact and isfinite(wrong.due):
            ends = [dtype.decode(dtype.encode(each)) for each in ends]
        holder = dict(failed.outcome.updated)[update.name] if update else wrong.result
        element = f"{holder!r}, {wrong.place}, {ends[0]!r}, {ends[1]!r}"
    script = Template(Path(__file__).with_name("repro.txt").read_text()).substitute(
        candidate=repr(str(candidate.resolve())),
        device=repr(runner.rig.ask("device")[0]),
        call=repr(CALL),
        results=repr([(each.shape, dtype.name) for each, dtype in zip(problem.results, problem.dtypes, strict=True)]),
        element=element,
        checks_inputs=failed.kind == "changed input",
        keeps_the_start=failed.outcome.repeats and bool(failed.trial.kept),
    )
    return {CALL: tensors, REPRO: script}
