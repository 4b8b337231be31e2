"""Measures a backend's conventions: small probes, each read through fault models."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from opconform.conformance.backends.capabilities import NATIVE
from opconform.conformance.core.case import Case
from opconform.conformance.diagnose.fault_models import FAULT_MODELS, upsample
from opconform.conformance.diagnose.observation import Fit, Observation
from opconform.conformance.formats.cases import case_from
from opconform.conformance.investigate.runner import CaseRunner
from opconform.conformance.judge.verdict import WRONG_RESULT, Trial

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
    case: Case
    agrees: str  # the oracle's convention
    agrees_without_indices: str = ""


def _case(op: str, shape: Sequence[int], data: Sequence[Any], dtype: str = "float32", **params: Any) -> Case:
    tensor = {"dtype": dtype, "shape": list(shape), "data": list(data), "repeat": True}
    return case_from(
        {"op": op, "params": params, "inputs": {"grad_output" if "input_shape" in params else "input": tensor}}
    )


def _rows(*rows: Sequence[Any]) -> Case:
    return _case(
        "max_pool2d", [1, 1, len(rows), len(rows[0])], [x for row in rows for x in row], kernel_size=[1, len(rows[0])]
    )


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
            _rows([5, 5, 1], [1, 5, 5], [0.0, -0.0, -1], [-0.0, 0.0, -1]),
            "the first wins",
            "the first wins",
        ),
        Probe("all -inf windows", _LOWEST, _rows([1, 2], [low, low], [low, low]), "-inf, at the first tap", "-inf"),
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
        if backend.takes(probe.case):
            native = probe.models is _FRAMES and backend.capabilities.native
            trials = runner.on_each_route(probe.case.routed(NATIVE) if native else probe.case)
            said = [(trial.case.route, _described(probe, trial)) for trial in trials]
            others = [f"{route}: {text}" for route, text in said[1:] if text != said[0][1] and "no indices" not in text]
            found[probe.topic] = "; ".join([said[0][1], *others])
    return found


def _described(probe: Probe, trial: Trial) -> str:
    verdict, case = trial.verdict, trial.case
    if verdict.status == "conforms":
        lacks_indices = case.op.selects and "indices" not in trial.outcome.results
        return probe.agrees_without_indices if lacks_indices else probe.agrees
    if verdict.kind not in WRONG_RESULT:
        return {"": "unsupported", "refused": "refused"}.get(verdict.kind, verdict.kind)
    seen = Observation(case, trial.outcome.results, loose=False)
    rules = [FAULT_MODELS[name] for name in probe.models]
    fitting = [rule.said_of(case.dtype) for rule in rules if seen.fit(rule) is Fit.WHOLE]
    return ", or ".join(fitting) or "differs, by no one rule"
