"""Probes: small calls whose results show a backend's conventions. Each family lists its own."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.families import family_modules
from opconform.conformance.core.interop import case_of
from opconform.conformance.diagnose.fault_models.model import FaultModel
from opconform.conformance.diagnose.observation import Fit, Observation
from opconform.conformance.diagnose.registry import FAULT_MODELS
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import WRONG_RESULT, Trial
from opconform.oracle import BUILT_IN_OPS


class Convention(NamedTuple):
    """Where an op has one right answer, a backend follows the oracle or else, it may be, a fault model."""

    topic: str
    cases: Sequence[Case]  # one for each of a kernel's likely paths
    models: Sequence[str]  # a probe is too small to tell all fault models apart, so it is read through these
    agrees: str  # the oracle's convention
    agrees_without_indices: str = ""
    native: bool = False  # the indices are to stay in the framework's own frame

    def answer(self, trials: Sequence[Trial]) -> str:
        case, failing = trials[0].case, [each for each in trials if each.verdict.status != "conforms"]
        if not failing:
            has_indices = case.op.index_result in trials[0].outcome.results
            return self.agrees if has_indices else self.agrees_without_indices or self.agrees
        if (kind := failing[0].verdict.kind) not in WRONG_RESULT:
            return (kind or "unsupported") if len(failing) == len(trials) else f"varies: some calls are {kind}"
        seen = [Observation(each.case, each.outcome.results, loose=False) for each in trials if each.outcome.results]
        models = [FAULT_MODELS[name] for name in self.models]
        if always := [model for model in models if all(_follows(each, model) for each in seen)]:
            return ", or ".join(model.said_of(case.dtype) for model in always)
        wrong = [each for each in seen if each.wrong.any()]
        sometimes = next((model for model in models if all(each.explained_by([model]) for each in wrong)), None)
        return f"varies: on some paths, {sometimes.said_of(case.dtype)}" if sometimes else "varies, by no one rule"


class Question(NamedTuple):
    """Where a specification is silent, any reading is right. This finds out which one a backend takes."""

    topic: str
    cases: Sequence[Case]
    answers: Mapping[str, str]  # by the elements of one channel of the result
    result: int = 0
    native: bool = False

    def answer(self, trials: Sequence[Trial]) -> str:
        answers = set(map(self._answer_of, trials))
        return answers.pop() if len(answers) == 1 else "varies"

    def _answer_of(self, trial: Trial) -> str:
        case, results = trial.case, list(trial.outcome.results.values())
        if len(results) <= self.result:
            return "no indices" if results else trial.verdict.kind or "unsupported"
        (sample,) = to_numpy(results[self.result])
        planes = np.moveaxis(sample, -1, 0) if case.op.channels_last else sample
        planes = planes % case.shape[-1] if self.result else planes
        first, *others = {" ".join(f"{x:g}" for x in plane.ravel().tolist()) for plane in planes}
        return "varies" if others else self.answers.get(first, f"gives {first}")


Probe = Convention | Question


def probe_case(
    op: str, shape: Sequence[int], values: Iterable[float], dtype: str = "float32", /, **params: Any
) -> Case:
    """Returns a call on a tensor in which the values repeat."""
    return case_of(BUILT_IN_OPS[op], [np.resize(np.array(list(values), dtype), shape)], params)


def in_each_channel(op: str, rows: Sequence[Sequence[float]], dtype: str = "float32", /, **params: Any) -> list[Case]:
    """Returns a call on one channel, and one on enough copies of it for a vector loop."""
    images = [np.tile(np.array(rows, dtype), (1, channels, 1, 1)) for channels in (1, 19)]
    images = [np.moveaxis(each, 1, -1).copy() if BUILT_IN_OPS[op].channels_last else each for each in images]
    return [case_of(BUILT_IN_OPS[op], [each], params) for each in images]


@cache
def all_probes() -> list[Probe]:
    return [probe for family in family_modules("probes") for probe in family.probes()]


def questions() -> list[Question]:
    return [each for each in all_probes() if isinstance(each, Question)]


def conventions_of(runner: CaseRunner) -> dict[str, str]:
    found = {probe.topic: _on_every_route(runner, probe) for probe in all_probes()}
    return {topic: said for topic, said in found.items() if said}


def _on_every_route(runner: CaseRunner, probe: Probe) -> str:
    """A backend that compiles for each shape is asked only twice, and the answer says so."""
    backend = runner.backend
    cases = list(filter(backend.takes, probe.cases))
    asked = cases[: 2 if backend.relative_cost > 1 or backend.capabilities.shapes else None]
    by_route: dict[str, list[Trial]] = {}
    for case in takewhile(lambda _: not runner.is_late(), asked):
        for trial in runner.on_each_route(
            case.routed(NATIVE) if probe.native and backend.capabilities.native else case
        ):
            by_route.setdefault(trial.case.route, []).append(trial)
    said = [
        (route, probe.answer([each for each in own if each.verdict.judged] or own)) for route, own in by_route.items()
    ]
    others = [f"{route}: {text}" for route, text in said[1:] if text not in (said[0][1], "no indices")]
    answer = "; ".join([text for _, text in said[:1]] + others)
    return f"{answer} (only two shapes were tried)" if answer and len(asked) < len(cases) else answer


def _follows(seen: Observation, model: FaultModel) -> bool:
    return seen.fit(model) is Fit.WHOLE if seen.wrong.any() else not model.changes(seen.case)
