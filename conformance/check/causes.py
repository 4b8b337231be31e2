"""Says what is wrong, where one small change to the formula gives the candidate's results on fresh values too."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from opconform.conformance.backends.precision import precision_from
from opconform.conformance.check.attempts import Attempt, Runner
from opconform.conformance.check.boxes import cost_of
from opconform.conformance.check.judging import Sample, decisiveness, other_arithmetics
from opconform.conformance.check.process import Died
from opconform.conformance.check.sizes import reduced
from opconform.conformance.check.trials import Trial
from opconform.conformance.judge.balls.arithmetic import distance
from opconform.oracle import Precision
from opconform.oracle.formulas.extras import terms_of
from opconform.oracle.formulas.nodes import Node, constant, in_order, less, positions, rewritten, sqrt, where

_BUDGET = 2**26  # the cost of all the changes that are tried
_TINY = 2**10  # elements, in a problem on which every change can be tried
_FRESH = 1000  # added to a trial's seed
_USUAL_EPS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
_UNSHIFTED = {"softmax": "unshifted"}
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


class _Found(NamedTuple):
    result: int
    change: Change
    alike: list[Change]  # all with its sentence, in the formula's order

    def in_formula_of(self, sample: Sample) -> Change | None:
        """Returns the same change at other sizes."""
        alike = [each for each in _changes(sample) if each.sentence == self.change.sentence]
        fits = sample.result == self.result and len(alike) == len(self.alike)
        return alike[self.alike.index(self.change)] if fits else None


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
    fresh, samples = runner.attempt(failed.trial._replace(seed=failed.trial.seed + _FRESH)), [failed.sample]
    if fresh.sample and fresh.wrong:
        samples.append(fresh.sample)
        if all(np.isnan(each.due) for each in (wrong, fresh.wrong)):
            return "It loses a NaN that the reference passes on."
        # Where a softmax may overflow, any result is legal. So only an infinity or NaN shows that one did.
        overflows = all(not np.isfinite(each.got) for each in (wrong, fresh.wrong))
        if overflows and _all_hold(samples, precision_from(_UNSHIFTED, runner.precision)):
            return f"Its softmax subtracts no maximum. {_if_meant(_UNSHIFTED)}"
        if change := _first_that_holds(_changes(failed.sample), samples, failed.trial, runner):
            return change.sentence
    # At small sizes a fault shows more often, and every change can be tried.
    found = _change_at_small_sizes(failed.trial, runner)
    change = found and found.in_formula_of(failed.sample)
    return change.sentence if change and _first_that_holds([change], samples, failed.trial, runner) else ""


def _if_meant(declared: dict[str, str]) -> str:
    return f"If that is meant, give --precision '{json.dumps(declared)}'."


def hidden_cause(trial: Trial, runner: Runner) -> str:
    """Names the cause of a failure at small sizes, if the stated ones show it too, though within their intervals."""
    found = _change_at_small_sizes(trial, runner)
    stated = found and runner.attempt(trial._replace(sizes=()), keeps_sample=True).sample
    if not (found and stated and (change := found.in_formula_of(stated))):
        return ""
    with np.errstate(all="ignore"):
        right, changed = (each.balls(runner.precision).mid for each in (stated, change.made_in(stated)))
        is_nearer = np.nansum((stated.got - changed) ** 2) < np.nansum((stated.got - right) ** 2)
    return change.sentence if is_nearer else ""


def _change_at_small_sizes(trial: Trial, runner: Runner) -> _Found | None:
    """Finds a change that gives two failures of the trial at small sizes."""
    trial = trial._replace(sizes=reduced(runner, runner.rig.ask("stated_sizes"), _TINY))
    first = runner.attempt(trial).sample
    second = first and runner.attempt(trial._replace(seed=trial.seed + _FRESH)).sample
    if not (first and second and first.result == second.result):
        return None
    changes = list(_changes(first))
    if not (change := _first_that_holds(changes, [first, second], trial, runner)):
        return None
    return _Found(first.result, change, [each for each in changes if each.sentence == change.sentence])


def _first_that_holds(changes: Iterable[Change], samples: list[Sample], trial: Trial, runner: Runner) -> Change | None:
    """A change has to hold on tiny values too, which tell one `eps` from another, and on weights that are varied."""

    @cache
    def further() -> list[Sample]:
        attempts = [runner.attempt(trial._replace(inputs="tiny", kept=()), keeps_sample=True)]
        attempts += [runner.attempt(trial._replace(weights="varied"))] if trial.weights == "initial" else []
        return [each.sample for each in attempts if each.sample and each.sample.result == samples[0].result]

    for change in islice(changes, max(_tries(samples[0]), 1)):
        changed = [change.made_in(each) for each in samples]
        if (
            _all_hold(changed, runner.precision, must_be_sharp=True)
            and _is_nearer(changed[0], samples[0], runner)
            and _all_hold([change.made_in(each) for each in further()], runner.precision)
        ):
            return change
    return None


@np.errstate(all="ignore")
def _is_nearer(changed: Sample, sample: Sample, runner: Runner) -> bool:
    """A change that only widens the intervals may hold the wrong elements too, but does not explain them."""
    right = sample.balls(runner.precision)
    wrong = sample.outside(sample.got, right, runner.precision)
    before, after = (distance(sample.got, each.mid)[wrong] for each in (right, changed.balls(runner.precision)))
    return bool(np.mean(after < before / 2) > 0.5)


def _tries(sample: Sample) -> int:
    return _BUDGET // (cost_of(sample.formula) + 2**16)


def bound_on(failed: Attempt, smallest: Attempt, runner: Runner) -> str:
    """Names a narrower arithmetic that holds the errors, even of the smallest failure, where it is sharpest."""
    if not (failed.sample and failed.wrong and smallest.sample and smallest.wrong):
        return ""
    fresh = runner.attempt(failed.trial._replace(seed=failed.trial.seed + _FRESH))
    if not fresh.sample or not fresh.wrong:
        return ""
    samples = [smallest.sample, failed.sample, fresh.sample]
    narrow = [{"intermediates": "float16"}, {"intermediates": "bfloat16"}] if failed.sample.storage.size > 2 else []
    for declared in [*other_arithmetics(failed.sample), *narrow][: _tries(failed.sample)]:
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
    if any(map(_other_gelu, nodes)):
        yield Change(f"It computes the other form of GELU. {_if_meant({'gelu': 'either'})}", -1, _other_gelu)
    for name in dict.fromkeys(each.setting.name for each in nodes if each.primitive == "operand"):
        for value in (1, 0):
            yield Change(f"It ignores `{name}`, as if that were {value}.", -1, _operand_as(name, value))
    for place, node in enumerate(nodes):
        if node.name == "eps":
            yield Change("It leaves out a norm's `eps`.", place, _constant(0))
            for eps in _USUAL_EPS:
                yield Change(f"It takes a norm's `eps` to be about {eps:g}.", place, _constant(eps))
        elif node.name == "rstd":
            yield Change("It adds a norm's `eps` outside the square root.", place, _with_eps_outside)
        elif node.name == "variance" and node.primitive == "divide":
            yield Change("It divides a norm's variance by n - 1.", place, lambda x: x.args[0] / (x.args[1] - 1))
        elif node.name == "divisor":
            yield Change("It divides a variance by one too few.", place, lambda x: x - 1)
            yield Change("It divides a variance by one too many.", place, lambda x: x + 1)
        elif node.primitive in ("sum", "mean", "matmul") and terms_of(node) > 1:
            yield Change("It leaves out the last term of a sum.", place, _without_last_term)
        for k, arg in enumerate(node.args if node.primitive in _STEPS else ()):
            if arg.args or arg.primitive == "operand":
                yield Change(f"It leaves out {_STEPS[node.primitive]}.", place, _argument(k))


def _other_gelu(node: Node) -> Node | None:
    return node.args[1] if node.primitive == "either" and node.setting == ("gelu", "either") else None


def _operand_as(name: str, value: float) -> Callable[[Node], Node | None]:
    return lambda node: constant(value) if node.primitive == "operand" and node.setting.name == name else None


def _constant(value: float) -> Callable[[Node], Node | None]:
    return lambda _: constant(value)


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
