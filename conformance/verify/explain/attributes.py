"""Finds the attribute of a node with no oracle that differs from the source's."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from opconform.conformance.verify.explain.fault import Fault
from opconform.conformance.verify.explain.meaning import spelt
from opconform.conformance.verify.explain.repair import changed_node
from opconform.conformance.verify.explain.stretch import Stretch, is_close
from opconform.conformance.verify.load.graph import Step

_COMPARED = ("strides", "dilations", "group", "pads", "auto_pad", "epsilon", "alpha", "beta", "axis", "approximate")


def mended_by_an_attribute(stretch: Stretch) -> Fault | None:
    """The stretch is run again with the change, so this cause is confirmed."""
    export: Any = stretch.alignment.export
    twins = [*stretch.twins, *stretch.constant_twins] if export.dialect == "onnx" else []
    for step, other, changes in _attribute_changes(twins):
        for some in (changes, *({name: value} for name, value in changes.items() if len(changes) > 1))[::-1]:
            nodes = changed_node(step.native, some, export.opset, None)
            steps = [export.step_of(nodes[-1]) if each is step else each for each in stretch.measure.steps]
            if stretch.passes_with({}, steps):
                return replace(_attribute_fault(stretch, step, other, some), changes=some)
    return None


def other_attributes(stretch: Stretch) -> Fault | None:
    padded = any(step.call for step in (*stretch.ours, *stretch.theirs))
    for step, other, changes in _attribute_changes(stretch.twins):
        # A pad may have been folded in, and an axis may be counted in another layout.
        doubtful = {"axis", *(("pads", "auto_pad") if padded or "pads" not in other.attributes else ())}
        same_spelling = "pads" not in step.attributes and "pads" not in other.attributes and not padded
        doubtful -= {"auto_pad"} if same_spelling else set()
        if sure := {name: value for name, value in changes.items() if name not in doubtful}:
            return _attribute_fault(stretch, step, other, sure)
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
