"""Measures a backend's conventions: small probes, each read through fault models."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.core.case import Case
from opconform.conformance.core.layout import Layout
from opconform.conformance.diagnose.fault_models import FAULT_MODELS, FaultModel, upsample
from opconform.conformance.diagnose.observation import Fit, Observation
from opconform.conformance.formats.cases import case_from
from opconform.conformance.investigate.readings import Question, questions
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import WRONG_RESULT, Trial
from opconform.oracle import BUILT_IN_OPS

_NAN = ("first-nan-wins", "nan-only-first", "nan-ignored", "nan-overwritten")
_TIES = ("plus-zero-wins", "last-tie-wins", "any-zero-wins")
_LOWEST = ("starts-at-lowest-finite", "index-starts-at-zero", "index-starts-at-minus-one")
_FLUSHING = ("subnormals-flushed", "compares-flushed")
_FRAMES = tuple(name for name in FAULT_MODELS if name.startswith("index-"))
_CROPS, _SUMS = ("negative-pad-ignored",), ("sums-in-storage",)
_NEAREST = tuple(rule.id for rule in upsample.FAULT_MODELS)


class Probe(NamedTuple):
    topic: str
    models: Sequence[str]  # a probe is too small to tell all fault models apart, so it is read through these
    cases: Sequence[Case]  # one for each of a kernel's likely paths
    agrees: str  # the oracle's convention
    agrees_without_indices: str = ""


def _case(op: str, shape: Sequence[int], data: Sequence[Any], dtype: str = "float32", /, **params: Any) -> list[Case]:
    tensor = {"dtype": dtype, "shape": list(shape), "data": list(data), "repeat": True}
    inputs = {"grad_output" if "input_shape" in params else "input": tensor}
    return [case_from({"op": op, "params": params, "inputs": inputs}, BUILT_IN_OPS)]


def _rows(*rows: Sequence[Any]) -> list[Case]:
    """Each row as a window; and the same values under the windows that kernels have their own paths for."""
    values, width = [x for row in rows for x in row], len(rows[0])
    windows = [
        {"kernel_size": k, "stride": s, "padding": p} for k, s, p in ((2, 2, 0), (2, 1, 0), (3, 2, 1), (3, 1, 1))
    ]
    small = [case for each in windows for case in _case("max_pool2d", [1, 1, 2, 2], values[:4], **each)]
    cases = _case("max_pool2d", [1, 1, len(rows), width], values, kernel_size=[1, width])
    cases += _case("max_pool2d", [8, 8, 9, 9], values, kernel_size=2)  # large enough for another library to take over
    cases += [
        case for each in windows for case in _case("max_pool2d", [1, 9, 2 * width + 1, 6 * width], values, **each)
    ]
    cases += [case.with_layouts({"input": Layout.of_kind("channels_last", 4)}, ()) for case in cases[1:]]
    return cases + small


@cache
def probes() -> list[Probe]:
    nan, low, counting = "nan", "-inf", range(1, 98)
    return [
        Probe(
            "NaN in a window",
            _NAN,
            _rows([nan, 1, 2], [1, nan, 2], [1, 2, nan], [nan, 1, nan], [nan] * 3),
            "NaN wins; the last of several",
            "NaN wins",
        ),
        Probe(
            "ties",
            _TIES,
            _rows([0.0, -0.0, -0.0], [-0.0, 0.0, -1], [5, 5, 1], [1, 5, 5]),
            "the first wins",
            "the first wins",
        ),
        Probe(
            "all -inf windows",
            _LOWEST,
            _rows([low, low], [low, low], [1, 2], *[[low, low]] * 20),
            "-inf, at the first tap",
            "-inf",
        ),
        Probe("subnormals in a window", _FLUSHING, _rows([1e-45, 3e-45], [-3e-45, -1e-45]), "kept", "kept"),
        Probe(
            "index frame",
            _FRAMES,
            _case("max_pool2d", [2, 3, 4, 6], [n * 37 % 97 for n in counting], kernel_size=2),
            "within one plane",
            "no indices",
        ),
        Probe("negative constant pads", _CROPS, _case("constant_pad_nd", [2, 4], counting[:8], pad=[-1, 2]), "crop"),
        Probe(
            "negative replication pads",
            _CROPS,
            _case("replication_pad1d", [1, 1, 3], [1, 2, 3], padding=[-4, 3]),
            "crop, even past the far edge",
        ),
        Probe(
            "nearest rounding",
            _NEAREST,
            _case("upsample_nearest2d", [1, 1, 20, 26], counting, output_size=[48, 22]),
            "floor, in float32",
        ),
        Probe(
            "nearest-exact rounding",
            _NEAREST,
            _case("upsample_nearest_exact2d", [1, 1, 40, 2], counting[:80], output_size=[12, 41]),
            "pixel centres, ties up, in float32",
        ),
        Probe(
            "float16 sums: replication pad",
            _SUMS,
            _case("replication_pad1d_backward", [1, 1, 4096], [1], "float16", input_shape=[1, 1, 1], padding=[4095, 0]),
            "float32 or wider",
        ),
        Probe(
            "float16 sums: upsampling",
            _SUMS,
            _case(
                "upsample_nearest_exact2d_backward",
                [1, 1, 1, 4096],
                [1],
                "float16",
                input_shape=[1, 1, 1, 1],
                output_size=[1, 4096],
            ),
            "float32 or wider",
        ),
    ]


def conventions_of(runner: CaseRunner) -> dict[str, str]:
    backend, found = runner.backend, {}
    for probe in probes():
        native = probe.models is _FRAMES and backend.capabilities.native
        cases = [case.routed(NATIVE) if native else case for case in probe.cases if backend.takes(case)]
        found[probe.topic] = _on_every_route(runner, cases, partial(_described, probe))
    for question in questions():
        cases = list(filter(backend.takes, question.cases))
        found[question.topic] = _on_every_route(runner, cases, partial(_answered, question))
    return {topic: said for topic, said in found.items() if said}


def _on_every_route(runner: CaseRunner, cases: Sequence[Case], describe: Callable[[list[Trial]], str]) -> str:
    """A backend that compiles for each shape is asked only twice, and the answer says so."""
    asked = cases[: 2 if runner.backend.relative_cost > 1 or runner.backend.capabilities.shapes else None]
    by_route: dict[str, list[Trial]] = {}
    for case in takewhile(lambda _: not runner.is_late(), asked):
        for trial in runner.on_each_route(case):
            by_route.setdefault(trial.case.route, []).append(trial)
    said = [(route, describe([each for each in own if each.verdict.judged] or own)) for route, own in by_route.items()]
    others = [f"{route}: {text}" for route, text in said[1:] if text not in (said[0][1], "no indices")]
    answer = "; ".join([text for _, text in said[:1]] + others)
    return f"{answer} (only two shapes were tried)" if answer and len(asked) < len(cases) else answer


def _answered(question: Question, trials: Sequence[Trial]) -> str:
    answers = set(map(question.answer, trials))
    return answers.pop() if len(answers) == 1 else "varies"


def _described(probe: Probe, trials: Sequence[Trial]) -> str:
    """The oracle's convention, or the rules that give every result; or else that it varies."""
    case, failing = trials[0].case, [each for each in trials if each.verdict.status != "conforms"]
    if not failing:
        lacks_indices = case.op.selects and "indices" not in trials[0].outcome.results
        return probe.agrees_without_indices if lacks_indices else probe.agrees
    if (kind := failing[0].verdict.kind) not in WRONG_RESULT:
        return (kind or "unsupported") if len(failing) == len(trials) else f"varies: some calls are {kind}"
    seen = [Observation(each.case, each.outcome.results, loose=False) for each in trials if each.outcome.results]
    rules = [FAULT_MODELS[name] for name in probe.models]
    if always := [rule for rule in rules if all(_follows(each, rule) for each in seen)]:
        return ", or ".join(rule.said_of(case.dtype) for rule in always)
    wrong = [each for each in seen if each.wrong.any()]
    sometimes = next((rule for rule in rules if all(each.explained_by([rule]) for each in wrong)), None)
    return f"varies: on some paths, {sometimes.said_of(case.dtype)}" if sometimes else "varies, by no one rule"


def _follows(seen: Observation, rule: FaultModel) -> bool:
    return seen.fit(rule) is Fit.WHOLE if seen.wrong.any() else not rule.changes(seen.case)
