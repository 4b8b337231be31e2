"""Makes one trial on the rig, and judges it."""

import random
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from functools import cache
from math import prod
from pathlib import Path
from typing import Any, Protocol

from opconform.conformance.backends.precision import precision_from
from opconform.conformance.check import boxes
from opconform.conformance.check.judging import (
    Judgement,
    Sample,
    WrongElement,
    arithmetic_of_reference,
    judge,
    with_own_mask,
)
from opconform.conformance.check.process import BUILD_SECONDS, Died, available_memory
from opconform.conformance.check.trials import DENSE, Outcome, Pairing, Problem, Refused, Sizes, Trial
from opconform.conformance.core.errors import UsageError
from opconform.oracle import Precision, Shape
from opconform.oracle.formulas.nodes import Node, in_order

_WHOLE, _BOX, _HEAVY, _MOST = 2**22, 2**20, 2**24, 2**29  # costs, as `boxes.cost_of` counts them
_BYTES_PER_ELEMENT = 80  # of the largest node, while a rule works on it


class Rig(Protocol):
    starts: int

    def ask(self, method: str, *arguments: Any, seconds: float = BUILD_SECONDS) -> Any: ...

    def close(self) -> None: ...


@dataclass
class Attempt:
    trial: Trial
    outcome: Outcome = Outcome()  # noqa: RUF009
    refusal: str = ""  # why the trial could not be made
    lacks_memory: bool = False
    judgements: list[tuple[int, Judgement]] = field(default_factory=list)  # each with its result's number
    sample: Sample | None = None  # the one that holds a wrong element, or the last if that was asked for

    @property
    def wrong(self) -> WrongElement | None:
        return next((each.wrong for _, each in self.judgements if each.wrong), None)

    @property
    def kind(self) -> str:
        """The kind of fault that it shows, if any."""
        return self.outcome.kind or ("wrong values" if self.wrong else "")

    @property
    def passed(self) -> bool:
        return not self.kind and not self.refusal


class Runner:
    def __init__(self, rig: Rig, candidate: Path | None, precision: Precision, timeout: float) -> None:
        """With no `candidate`, the rig has been given one already."""
        self.rig, self.precision, self.timeout, self._candidate = rig, precision, timeout, candidate
        self.inherited: dict[str, str] = {}  # the declarations that the reference's own results call for
        self.has_own_draws = False  # the candidate's random numbers are not the reference's
        self.reads_masks = False  # and they can be read off its results
        self.problem, self.box_shape = cache(self._problem), cache(_box_shape)
        self._pairings: dict[Sizes, Pairing] = {}
        self._loaded_in = 0

    def _problem(self, sizes: Sizes, in_eval: bool = False) -> Problem:
        try:
            problem: Problem = self.rig.ask("problem", sizes, in_eval)
        except Died as death:
            raise Refused(str(death)) if sizes else UsageError(f"the reference cannot be run: {death}") from None
        return problem

    def obstacle(self, sizes: Sizes) -> str:
        """Says why the problem cannot be judged on this machine, if it cannot."""
        problem, (device, free) = self.problem(sizes), self.rig.ask("device")
        if problem.memory > 0.9 * (free := free or available_memory()):
            return (
                f"both models need about {problem.memory / 2**30:,.1f} GiB, and {device} has {free / 2**30:,.1f} free"
            )
        for result in problem.results:
            part = boxes.part_of(result, boxes.whole(self.box_shape(result)))
            largest = max(prod(each.shape) for each in in_order([part]))
            if boxes.cost_of(part) > _MOST or largest * _BYTES_PER_ELEMENT > available_memory():
                return f"one element of the result depends on {largest:,} values, which are too many to work through"
        return ""

    def is_sampled(self, problem: Problem) -> bool:
        return any(self.box_shape(each) != each.shape for each in problem.results)

    def is_heavy(self, problem: Problem) -> bool:
        parts = (boxes.part_of(each, boxes.whole(self.box_shape(each))) for each in problem.results)
        return sum(map(boxes.cost_of, parts)) > _HEAVY or (problem.work > 8 * _HEAVY and not self.rig.ask("device")[1])

    def pairing(self, sizes: Sizes) -> Pairing:
        return self._pairings.get(sizes) or Pairing([], [], [])

    def attempt(self, trial: Trial, keeps_sample: bool = False) -> Attempt:
        problem, attempt = self.problem(trial.sizes, trial.in_eval), Attempt(trial)
        try:
            if fault := self.prepare(trial):
                return Attempt(trial, fault)
            slowness = 1 + problem.work / 2**24
            attempt.outcome = self.rig.ask("call", seconds=self.timeout * slowness)
            updated = dict(attempt.outcome.updated) if trial.inputs in DENSE and not keeps_sample else {}
            for sample in self._samples(problem, trial, updated) if not attempt.outcome.kind else ():
                self._judge(sample, attempt)
                attempt.sample = attempt.sample or (sample if keeps_sample else None)
                if attempt.kind:
                    break
        except Refused as refusal:
            return Attempt(trial, refusal=f"the reference refuses it: {refusal}")
        except Died as death:
            if death.kind == "memory":
                return Attempt(trial, refusal=str(death), lacks_memory=True)
            return Attempt(trial, Outcome(death.kind, str(death)))
        if "CUDA" in attempt.outcome.message or "Accelerator" in attempt.outcome.message:
            self.rig.close()  # after such an error, every later call in that process fails
        return attempt

    def prepare(self, trial: Trial) -> Outcome | None:
        """Readies the rig for a call. It returns a fault if the candidate cannot be loaded or built."""
        self.rig.ask("device")
        is_fresh = self._loaded_in != self.rig.starts
        if is_fresh and self._candidate and (outcome := self.rig.ask("load_candidate", self._candidate)).kind:
            return Outcome(*outcome)
        self._loaded_in = self.rig.starts
        if is_fresh or trial.sizes not in self._pairings:
            pairing = self.rig.ask(
                "pairing", trial.sizes, seconds=self.timeout + self.problem(trial.sizes).work / 2**20
            )
            if isinstance(pairing, Outcome):
                return pairing
            self._pairings[trial.sizes] = pairing
        try:
            self.rig.ask("prepare", trial)
        except Died as death:
            if is_fresh and death.kind != "memory":  # the candidate has not yet run in this process
                raise Refused(str(death)) from None
            raise
        return None

    def _samples(self, problem: Problem, trial: Trial, updated: Container[str]) -> Iterator[Sample]:
        """Of a large result, it yields the box in which the models differ most, and then one more."""
        judged = dict(enumerate(zip(problem.results, problem.dtypes, strict=True)))
        judged |= {k: (x.formula, x.dtype) for k, x in enumerate(problem.updates, len(judged)) if x.name in updated}
        for k, (result, dtype) in judged.items():
            size, count = self.box_shape(result), prod(result.shape)
            chosen = [boxes.whole(result.shape)] if count else []
            if size != result.shape:
                places = [self.rig.ask("furthest_apart", k), random.Random(trial.seed).randrange(count)]
                chosen = list(dict.fromkeys(boxes.box_at(each, size, result.shape) for each in places))
            for box in chosen:
                formula = boxes.part_of(result, box)
                pieces = [each.setting for each in in_order([formula]) if each.primitive == "operand"]
                got, reference = (each.ravel() for each in self.rig.ask("results", k, box))
                operands = self.rig.ask("pieces", pieces)
                yield Sample(k, box, formula, operands, got, reference, dtype, problem.storage, trial.inputs)
                if boxes.cost_of(formula) > _HEAVY:
                    break

    def _judge(self, sample: Sample, attempt: Attempt) -> None:
        if self.has_own_draws and (masked := with_own_mask(sample, self.precision)):
            (sample, is_as_often), self.reads_masks = masked, True
            if not is_as_often and sample.pattern in ("given", "normal"):
                attempt.outcome = Outcome("wrong dropout", "it drops another share of the elements than the reference")
        judgement = judge(sample, self.precision)
        if judgement.reference_strays and (declared := arithmetic_of_reference(sample, self.precision)):
            self.inherited |= declared
            self.precision = precision_from(declared, self.precision)
            judgement = judge(sample, self.precision)
        attempt.judgements.append((sample.result, judgement))
        attempt.sample = sample if judgement.wrong else None


def _box_shape(result: Node) -> Shape:
    return result.shape if boxes.cost_of(result) <= _WHOLE else boxes.affordable_shape(result, _BOX)
