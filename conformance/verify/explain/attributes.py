"""Finds the attribute of a node with no oracle that differs from the source's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.meaning import params_text
from opconform.conformance.verify.explain.stretch import Stretch, is_close, match_by_kind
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


def wrong_attributes(stretch: Stretch) -> Iterator[Fault]:
    """Tries the source's value of each attribute that differs, and then of all of them together."""
    alignment = stretch.alignment
    constant_steps = stretch.graph.on_constants(stretch.measure.steps), alignment.source_constant_steps(stretch.name)
    for step, other in (stretch.matched_steps | match_by_kind(*constant_steps)).items():
        ours, theirs = _with_defaults(step, other), other.attributes
        shared = [name for name in _COMPARED if name in ours and name in theirs]
        differing = tuple(name for name in shared if not is_close(ours[name], theirs[name]))
        for names in filter(None, dict.fromkeys([*((name,) for name in reversed(differing)), differing])):
            changes = {name: theirs[name] for name in names}
            if stretch.passes_with_attributes(step, changes):
                has, needs = _text(ours, names), _text(theirs, names)
                fault = stretch.fault(f"it has {has}, but the source has {needs}", f"set {needs}", step, other)
                yield replace(fault, changes=changes if alignment.export.dialect == "onnx" else {})


def wrong_choice(stretch: Stretch) -> Iterator[Fault]:
    for step in stretch.ours:
        for name, choices in _CHOICES.get(step.op, {}).items():
            for change in ({name: each} for each in choices if each != step.attributes.get(name, each)):
                if stretch.passes_with_attributes(step, change):
                    has, needs = _text(step.attributes, [name]), params_text(change)
                    cause = (
                        f"it has {has}, but it takes {needs} to give the result of the source's {stretch.source_ops}"
                    )
                    yield replace(stretch.fault(cause, f"set {needs}", step), changes=change)


def normalization_in_training_mode(stretch: Stretch) -> Iterator[Fault]:
    for step in stretch.ours:
        if step.op == "BatchNormalization" and step.attributes.get("training_mode"):
            data, *vectors = map(stretch.real, step.inputs)
            scale, bias, mean, variance = (each.reshape(-1, *[1] * (data.ndim - 2)) for each in vectors)
            result = (data - mean) / (variance + step.attributes["epsilon"]) ** 0.5 * scale + bias
            if stretch.passes_if_it_gives(step, result):
                cause = "it has training_mode=1, so it uses the statistics of the batch, and the source does not"
                yield stretch.fault(cause, "export with the model in eval mode", step)


def wrong_fused_activation(stretch: Stretch) -> Iterator[Fault]:
    for step in (each for each in stretch.ours if "activation" in each.attributes):
        own = step.attributes["activation"]
        if own != "NONE" and stretch.passes_with_attributes(step, {"activation": "NONE"}):
            yield stretch.fault(
                f"it ends in a fused {own}, which the source lacks", "remove the fused activation", step
            )
        for needed in ("RELU", "RELU6", "RELU_N1_TO_1"):
            if needed != own and stretch.passes_with_attributes(step, {"activation": needed}):
                cause = f"its fused activation is {own}, but the source has a {needed.capitalize()} after it"
                yield stretch.fault(cause, f"set its fused activation to {needed}", step)


def _with_defaults(step: Step, other: Step) -> dict[str, Any]:
    rank = len(other.attributes.get("strides", ())) if step.op.startswith("Conv") else 0
    plain = {"strides": [1] * rank, "dilations": [1] * rank, "pads": [0] * 2 * rank} if rank else {}
    return plain | dict(step.attributes)


def _text(attributes: Mapping[str, Any], names: Sequence[str]) -> str:
    chosen = {name: attributes[name] for name in names}
    return params_text({name: float(f"{x:.6g}") if isinstance(x, float) else x for name, x in chosen.items()})
