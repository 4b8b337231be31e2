"""Says what is wrong, where one small change to the formula gives the candidate's results on fresh values too."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opconform.conformance.backends.precision import precision_from
from opconform.conformance.check.attempts import Attempt, Runner
from opconform.conformance.check.boxes import cost_of
from opconform.conformance.check.judging import Sample, decisiveness, other_arithmetics
from opconform.conformance.check.process import Died
from opconform.oracle import Precision
from opconform.oracle.formulas.extras import terms_of
from opconform.oracle.formulas.nodes import Node, constant, in_order, less, positions, rewritten, sqrt, where

_BUDGET = 2**26  # the cost of all the changes that are tried
_FRESH = 1000  # added to a trial's seed
_STEPS = {
    "absolute": "an `abs`",
    "maximum": "a ReLU, a clamp or a maximum",
    "add": "an addition",
    "subtract": "a subtraction",
    "multiply": "a multiplication",
    "divide": "a division",
    **{name: f"a `{name}`" for name in ("tanh", "sigmoid", "sqrt", "square", "softmax")},
}


class Change(NamedTuple):
    sentence: str
    place: int  # of the node that it replaces, in the formula's order; -1 stands for any
    replacement: Callable[[Node], Node | None]

    def made_in(self, sample: Sample) -> Sample:
        places = iter(range(len(in_order([sample.formula]))))

        def change(node: Node) -> Node | None:
            new = self.replacement(node) if self.place in (next(places), -1) else None
            return new and new.broadcast_to(node.shape)

        return replace(sample, formula=rewritten([sample.formula], change)[0])


def cause_of(failed: Attempt, runner: Runner) -> str:
    if not failed.sample or not (wrong := failed.wrong):
        return ""
    if failed.outcome.repeats and _repeats_again(failed, runner):
        return "It returns the result of an earlier call, whatever the input."
    if failed.outcome.repeats and failed.trial.kept:
        return "It returns the result of the call before, whose inputs only began the same."
    if _depends_on_fresh_memory(failed, runner):
        return "It returns memory that it never wrote."
    if missing := runner.pairing(failed.trial.sizes).missing:
        return f"The candidate holds nothing that stands for the reference's `{missing[0]}`."
    fresh = runner.attempt(failed.trial._replace(seed=failed.trial.seed + _FRESH))
    if not fresh.sample or not fresh.wrong:
        return ""
    if all(np.isnan(each.due) for each in (wrong, fresh.wrong)):
        return "It loses a NaN that the reference passes on."
    samples, precision = [failed.sample, fresh.sample], runner.precision
    tries = _BUDGET // (cost_of(failed.sample.formula) + 2**16)
    # Where a softmax may overflow, any result is legal. So only an infinity or NaN shows that one did.
    overflows = all(not np.isfinite(each.got) for each in (wrong, fresh.wrong))
    for declared in [{"gelu": "either"}, *([{"softmax": "unshifted"}] if overflows else [])][:tries]:
        if _all_hold(samples, precision_from(declared, precision)):
            what = "It computes the other form of GELU." if "gelu" in declared else "Its softmax subtracts no maximum."
            return f"{what} If that is meant, give --precision '{json.dumps(declared)}'."
    for change in list(_changes(failed.sample))[:tries]:
        if _all_hold([change.made_in(each) for each in samples], precision, must_be_sharp=True):
            return change.sentence
    return ""


def bound_on(failed: Attempt, smallest: Attempt, runner: Runner) -> str:
    """Names a narrower arithmetic that holds the errors, even of the smallest failure, where it is sharpest."""
    if not (failed.sample and failed.wrong and smallest.sample and smallest.wrong):
        return ""
    fresh = runner.attempt(failed.trial._replace(seed=failed.trial.seed + _FRESH))
    if not fresh.sample or not fresh.wrong:
        return ""
    samples, tries = [smallest.sample, failed.sample, fresh.sample], _BUDGET // (cost_of(failed.sample.formula) + 2**16)
    narrow = [{"intermediates": "float16"}, {"intermediates": "bfloat16"}] if failed.sample.storage.size > 2 else []
    for declared in [*other_arithmetics(failed.sample), *narrow][:tries]:
        if _all_hold(samples, precision_from(declared, runner.precision), must_be_sharp="variance" not in declared):
            return f"Its errors are no larger than those of --precision '{json.dumps(declared)}'."
    return ""


@np.errstate(all="ignore")
def _all_hold(samples: list[Sample], precision: Precision, must_be_sharp: bool = False) -> bool:
    for sample in samples:
        balls = sample.balls(precision)
        if sample.outside(sample.got, balls, precision).any():
            return False
        if must_be_sharp and not decisiveness(balls, sample.dtype)[0]:
            return False
    return True


def _repeats_again(failed: Attempt, runner: Runner) -> bool:
    """A model that has just been built gives the right result, and then gives that again for other inputs."""
    runner.attempt(failed.trial._replace(inputs="zero", weights="large"))
    first, second = (runner.attempt(failed.trial._replace(inputs="normal", seed=_FRESH + k)) for k in (1, 2))
    return second.outcome.repeats and (first.passed or first.outcome.repeats) and bool(second.wrong)


def _depends_on_fresh_memory(failed: Attempt, runner: Runner) -> bool:
    """The rig fills fresh memory with NaN. Without that, an element that is never written holds something else."""
    sample = failed.sample
    assert sample is not None
    is_marked = np.isnan(sample.got) if sample.dtype.inexact else sample.got == sample.dtype.largest
    if not (is_marked & (sample.got != sample.reference) & ~np.isnan(sample.reference)).any():
        return False
    try:
        runner.prepare(failed.trial)
        if runner.rig.ask("call", False, seconds=runner.timeout).kind:
            return False
        got = runner.rig.ask("results", sample.result, sample.box)[0].ravel()[is_marked]
    except Died:
        return False
    return bool((~np.isnan(got) & (got != sample.got[is_marked])).any())


def _changes(sample: Sample) -> Iterator[Change]:
    nodes = in_order([sample.formula])
    for name in dict.fromkeys(each.setting.name for each in nodes if each.primitive == "operand"):
        for value in (1, 0):
            yield Change(f"It ignores `{name}`, as if that were {value}.", -1, _operand_as(name, value))
    for place, node in enumerate(nodes):
        if node.name == "eps":
            yield Change("It leaves out a norm's `eps`.", place, lambda _: constant(0))
        elif node.name == "rstd":
            yield Change("It adds a norm's `eps` outside the square root.", place, _with_eps_outside)
        elif node.name == "divisor":
            yield Change("It divides a variance by one too few.", place, lambda x: x - 1)
            yield Change("It divides a variance by one too many.", place, lambda x: x + 1)
        elif node.primitive in ("sum", "mean", "matmul") and terms_of(node) > 1:
            yield Change("It leaves out the last term of a sum.", place, _without_last_term)
        for k, arg in enumerate(node.args if node.primitive in _STEPS else ()):
            if arg.args or arg.primitive == "operand":
                yield Change(f"It leaves out {_STEPS[node.primitive]}.", place, _argument(k))


def _operand_as(name: str, value: float) -> Callable[[Node], Node | None]:
    return lambda node: constant(value) if node.primitive == "operand" and node.setting.name == name else None


def _argument(k: int) -> Callable[[Node], Node | None]:
    return lambda node: node.args[k] if k < len(node.args) else None


def _with_eps_outside(rstd: Node) -> Node | None:
    terms = rstd.args[0].args if rstd.args else ()
    return 1 / (sqrt(terms[0]) + terms[1]) if len(terms) == 2 else None


def _without_last_term(node: Node) -> Node | None:
    if node.primitive not in ("sum", "mean", "matmul"):
        return None
    x, *others = node.args
    axis = len(x.shape) - 1 if others else node.setting[-1]
    places = positions(x.shape[axis]).reshape((x.shape[axis], *(1,) * (len(x.shape) - axis - 1)))
    return node.with_args(where(less(places, x.shape[axis] - 1), x, 0), *others)
