"""Measures a backend's conventions: small probes, each read through the rival rules."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from opconform.conformance.backends.declaration import NATIVE
from opconform.conformance.case import Case
from opconform.conformance.explain.observation import Fit, Observation
from opconform.conformance.explain.rules import RULES, upsample
from opconform.conformance.files.cases import case_from
from opconform.conformance.verdict import WRONG_RESULT
from opconform.conformance.workers.examiner import Examiner
from opconform.conformance.workers.subject import Trial

# A probe is too small to tell all rules apart, so each is read only through those on its topic.
_RIVALS = {
    "NaN": ("first-nan-wins", "nan-only-first", "nan-ignored", "nan-overwritten"),
    "ties": ("plus-zero-wins", "last-tie-wins", "any-zero-wins"),
    "all": ("starts-at-lowest-finite", "index-starts-at-zero", "index-starts-at-minus-one"),
    "subnormals": ("subnormals-flushed", "compares-flushed"),
    "index": tuple(name for name in RULES if name.startswith("index-")),
    "negative": ("negative-pad-ignored",),
    "nearest": tuple(rule.id for rule in upsample.RULES),
    "float16": ("sums-in-storage",),
}


class Probe(NamedTuple):
    topic: str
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
            _rows([nan, 1, 2], [1, nan, 2], [1, 2, nan], [nan, 1, nan], [nan] * 3),
            "NaN wins; the last of several",
            "NaN wins",
        ),
        Probe(
            "ties", _rows([5, 5, 1], [1, 5, 5], [0.0, -0.0, -1], [-0.0, 0.0, -1]), "the first wins", "the first wins"
        ),
        Probe("all -inf windows", _rows([1, 2], [low, low], [low, low]), "-inf, at the first tap", "-inf"),
        Probe("subnormals in a window", _rows([1e-45, 3e-45], [-3e-45, -1e-45]), "kept", "kept"),
        Probe(
            "index frame",
            _case("max_pool2d", [2, 3, 4, 6], [n * 37 % 97 for n in counting], kernel_size=2),
            "within one plane",
            "no indices",
        ),
        Probe("negative constant pads", _case("constant_pad_nd", [2, 4], counting[:8], pad=[-1, 2]), "crop"),
        Probe(
            "negative replication pads",
            _case("replication_pad1d", [1, 1, 3], [1, 2, 3], padding=[-4, 3]),
            "crop, even past the far edge",
        ),
        Probe(
            "nearest rounding",
            _case("upsample_nearest2d", [1, 1, 20, 26], counting, output_size=[48, 22]),
            "floor, in float32",
        ),
        Probe(
            "nearest-exact rounding",
            _case("upsample_nearest_exact2d", [1, 1, 40, 2], counting[:80], output_size=[12, 41]),
            "pixel centres, ties up, in float32",
        ),
        Probe(
            "float16 sums: replication pad",
            _case("replication_pad1d_backward", [1, 1, 4096], [1], "float16", input_shape=[1, 1, 1], padding=[4095, 0]),
            "float32 or wider",
        ),
        Probe(
            "float16 sums: upsampling",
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


def conventions_of(examiner: Examiner) -> dict[str, str]:
    subject, found = examiner.subject, {}
    for probe in probes():
        if subject.takes(probe.case):
            native = probe.topic == "index frame" and subject.declaration.native
            trials = examiner.on_each_route(probe.case.routed(NATIVE) if native else probe.case)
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
    rules = [RULES[name] for name in _RIVALS[probe.topic.split()[0].removesuffix("-exact")]]
    fitting = [rule.says.format(dtype=case.dtype) for rule in rules if seen.fit(rule) is Fit.WHOLE]
    return ", or ".join(fitting) or "differs, by no one rule"
