"""Finds the attribute of a node with no oracle that differs from the source's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.meaning import spelt
from opconform.conformance.verify.explain.stretch import Stretch, is_close
from opconform.conformance.verify.load.graph import Step

_COMPARED = ("strides", "dilations", "group", "pads", "auto_pad", "epsilon", "alpha", "beta", "axis", "approximate")
# What an attribute may be, for a node that stands for more than one step of the source or for a part of one.
_CHOICES: dict[str, dict[str, Sequence[Any]]] = {
    "AveragePool": {"count_include_pad": (0, 1), "ceil_mode": (0, 1)},
    "MaxPool": {"ceil_mode": (0, 1)},
    "Pad": {"mode": ("constant", "reflect", "edge", "wrap")},
    "DepthToSpace": {"mode": ("DCR", "CRD")},
    "Resize": {
        "coordinate_transformation_mode": ("half_pixel", "asymmetric", "align_corners"),
        "nearest_mode": ("floor", "round_prefer_floor", "round_prefer_ceil", "ceil"),
        "mode": ("nearest", "linear", "cubic"),
    },
    "Gemm": {"alpha": (1.0,), "beta": (1.0,)},
}


def mended_by_an_attribute(stretch: Stretch) -> Fault | None:
    is_onnx = stretch.alignment.export.dialect == "onnx"
    for step, other, changes in _attribute_changes([*stretch.twins, *stretch.constant_twins]):
        for some in (changes, *({name: value} for name, value in changes.items() if len(changes) > 1))[::-1]:
            if stretch.passes_with({}, stretch.with_attributes(step, some)):
                return replace(_attribute_fault(stretch, step, other, some), changes=some if is_onnx else {})
    return None


def mended_by_another_choice(stretch: Stretch) -> Fault | None:
    for step in stretch.ours:
        for name, choices in _CHOICES.get(step.op, {}).items():
            for change in ({name: each} for each in choices if each != step.attributes.get(name, each)):
                if stretch.passes_with({}, stretch.with_attributes(step, change)):
                    source = " and ".join(dict.fromkeys(each.op for each in stretch.theirs))
                    has = spelt({name: _short(step.attributes[name])})
                    cause = f"it has {has}, but it takes {spelt(change)} to give the result of the source's {source}"
                    return replace(stretch.fault(cause, f"set {spelt(change)}", step), changes=change)
    return None


def normalizes_as_in_training(stretch: Stretch) -> Fault | None:
    for step in (each for each in stretch.ours if each.op == "BatchNormalization"):
        if step.attributes.get("training_mode"):
            data, *vectors = map(stretch.real, step.inputs)
            scale, bias, mean, variance = (each.reshape(-1, *[1] * (data.ndim - 2)) for each in vectors)
            result = (data - mean) / (variance + step.attributes["epsilon"]) ** 0.5 * scale + bias
            if stretch.passes_if_it_gives(step, result):
                cause = "it has training_mode=1, so it uses the statistics of the batch, and the source does not"
                return stretch.fault(cause, "export with the model in eval mode", step)
    return None


def _attribute_changes(twins: Sequence[tuple[Step, Step]]) -> Iterator[tuple[Step, Step, dict[str, Any]]]:
    for step, other in twins:
        ours, theirs = _with_defaults(step, other), other.attributes
        shared = [name for name in _COMPARED if name in ours and name in theirs]
        if changes := {name: theirs[name] for name in shared if not is_close(ours[name], theirs[name])}:
            yield step, other, changes


def _attribute_fault(stretch: Stretch, step: Step, other: Step, changes: dict[str, Any]) -> Fault:
    has, needs = ({name: _short(each[name]) for name in changes} for each in (_with_defaults(step, other), changes))
    return stretch.fault(f"it has {spelt(has)}, but the source has {spelt(needs)}", f"set {spelt(needs)}", step, other)


def _with_defaults(step: Step, other: Step) -> dict[str, Any]:
    rank = len(other.attributes.get("strides", ())) if step.op.startswith("Conv") else 0
    plain = {"strides": [1] * rank, "dilations": [1] * rank, "pads": [0] * 2 * rank} if rank else {}
    return plain | dict(step.attributes)


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value
