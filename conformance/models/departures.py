"""Why a stretch with no oracle departs from the source. These are measurements, and not proofs."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from opconform.conformance.core.arrays import Array
from opconform.conformance.models.alignment import Alignment
from opconform.conformance.models.fault import Fault
from opconform.conformance.models.graph import Graph, Step, is_real
from opconform.conformance.models.matching import distance, rms
from opconform.conformance.models.meaning import spelt
from opconform.conformance.models.repair import changed_node
from opconform.conformance.models.weights import weight_difference
from opconform.reports.model import listed

_WEIGHTED = ("convolution", "matmul")
_COMPARED = ("strides", "dilations", "group", "pads", "auto_pad", "epsilon", "alpha", "beta", "axis", "approximate")
_ACTIVATIONS = (
    "relu",
    "clip",
    "leakyrelu",
    "sigmoid",
    "tanh",
    "softmax",
    "logsoftmax",
    "elu",
    "hardswish",
    "hardsigmoid",
)
_SAME_CHECKPOINT = "export again from the same weights, with the model in eval mode"


def departure(alignment: Alignment, name: str) -> Fault:
    stretch = _Stretch(alignment, name)
    checks: Sequence[Callable[[], Fault | None]] = (
        stretch.does_not_run,
        stretch.wired_otherwise,
        stretch.mended_by_an_attribute,
        stretch.other_weights,
        stretch.rearranged,
        stretch.other_steps,
        stretch.other_attributes,
        stretch.other_constants,
        stretch.overflows,
        stretch.off_by_channel,
    )
    return next(filter(None, (check() for check in checks)), None) or stretch.unexplained()


class _Stretch:
    def __init__(self, alignment: Alignment, name: str) -> None:
        self.alignment, self.name, self.graph, self.source = alignment, name, alignment.graph, alignment.source
        pair = alignment.pairs[name]
        assert pair.measure is not None
        self.measure, self.right = pair.measure, alignment.right(name)
        active = self.graph.active(self.measure.steps)
        self.ours = [step for step in active if step.kind != "copy"] or active
        self.theirs = [step for step in alignment.source_steps(name) if step.kind != "copy"]
        self.main = _main(self.ours)

    @cached_property
    def got(self) -> Array:
        return self.graph.real(self.name)

    @cached_property
    def twins(self) -> list[tuple[Step, Step]]:
        """The steps of one kind, in their order."""
        left, found = list(self.theirs), []
        for step in self.ours:
            if other := next((each for each in left if each.kind == step.kind), None):
                left.remove(other)
                found.append((step, other))
        return found

    def fault(self, cause: str, remedy: str, step: Step | None = None, source: Step | None = None) -> Fault:
        step = step or self.main
        source = source or dict(self.twins).get(step) or (_main(self.theirs) if self.theirs else None)
        return Fault(step, "measured", cause, remedy, source)

    def does_not_run(self) -> Fault | None:
        if step := next((step for step in self.measure.steps if step in self.alignment.failed), None):
            cause = f"the runtime cannot run it on the source's values: {self.alignment.failed[step]}"
            traced = re.search("shape|dimension|broadcast", cause, re.IGNORECASE)
            remedy = "if tracing fixed a size, export with dynamic shapes" if traced else "avoid this op in this dtype"
            return self.fault(cause, remedy, step)
        return None

    def wired_otherwise(self) -> Fault | None:
        origin, source = self.alignment.matcher.origin, self.source
        ours = {origin(self.alignment.pairs[each].view.name) for each in self.measure.starts}
        made = {origin(name) for step in self.alignment.source_steps(self.name) for name in step.outputs}
        theirs = {origin(name) for step in self.theirs for name in step.inputs if name in source.activations} - made
        if not (missing := sorted(theirs - ours)):
            return None

        def named(names: Sequence[str]) -> str:
            return listed(source.producers[each].name if each in source.producers else "an input" for each in names)

        instead = f"it reads the result of {named(extra)}, where" if (extra := sorted(ours - theirs)) else "unlike it,"
        step = next((step for step in self.ours[::-1] if len(self.graph.activations & {*step.inputs}) > 1), None)
        return self.fault(
            f"{instead} the source reads the result of {named(missing)}", "connect it as in the source", step
        )

    def mended_by_an_attribute(self) -> Fault | None:
        """The stretch is run again with the change, so this cause is confirmed."""
        export: Any = self.alignment.export
        for step, other, changes in self._attribute_changes() if export.dialect == "onnx" else ():
            for some in (changes, *({name: value} for name, value in changes.items() if len(changes) > 1))[::-1]:
                nodes = changed_node(step.native, some, export.opset, None)
                steps = [export.step_of(nodes[-1]) if each is step else each for each in self.measure.steps]
                values = export.record(steps, self.alignment.given)[0]
                graph = replace(self.graph, values=values)
                if self.name in values and distance(graph.real(self.name), self.right) <= self.measure.allowed:
                    return replace(self._attribute_fault(step, other, some), changes=some)
        return None

    def other_attributes(self) -> Fault | None:
        padded = any(step.call for step in (*self.ours, *self.theirs))
        for step, other, changes in self._attribute_changes():
            # A pad may have been folded in, and an axis may be counted in another layout.
            doubtful = {"axis", *(("pads", "auto_pad") if padded or "pads" not in other.attributes else ())}
            same_spelling = "pads" not in step.attributes and "pads" not in other.attributes and not padded
            doubtful -= {"auto_pad"} if same_spelling else set()
            if sure := {name: value for name, value in changes.items() if name not in doubtful}:
                return self._attribute_fault(step, other, sure)
        return None

    def _attribute_changes(self) -> Iterator[tuple[Step, Step, dict[str, Any]]]:
        for step, other in self.twins:
            ours, theirs = _with_defaults(step, other), other.attributes
            shared = [name for name in _COMPARED if name in ours and name in theirs]
            if changes := {name: theirs[name] for name in shared if not _is_close(ours[name], theirs[name])}:
                yield step, other, changes

    def _attribute_fault(self, step: Step, other: Step, changes: dict[str, Any]) -> Fault:
        has, needs = ({name: _short(each[name]) for name in changes} for each in (_with_defaults(step, other), changes))
        return self.fault(f"it has {spelt(has)}, but the source has {spelt(needs)}", f"set {spelt(needs)}", step, other)

    def other_weights(self) -> Fault | None:
        for step, other in (each for each in self.twins if each[0].kind in _WEIGHTED):
            ours, theirs = _weights(self.graph, step), _weights(self.source, other)
            if (
                ours is not None
                and theirs is not None
                and (said := weight_difference(ours, theirs, self.measure.roundoff))
            ):
                return self.fault(said[0], said[1] or _SAME_CHECKPOINT, step, other)
        return None

    def rearranged(self) -> Fault | None:
        got, right = self.got, self.right
        limit = min(self.measure.allowed, self.measure.error / 20)
        if got.size != right.size or distance(np.sort(got, None), np.sort(right, None)) > limit:
            return None
        active = self.graph.active(self.measure.steps)
        step = next((each for each in active if each.kind == "concatenation" or "perm" in each.attributes), None)
        if step and step.kind == "concatenation":
            return self.fault(
                "it joins the right tensors, but in another order", "order its inputs as the source does", step
            )
        return self.fault(
            "it gives the source's elements, but in another order", "check its axes, and the layout", step
        )

    def other_steps(self) -> Fault | None:
        """Only an activation is sure to be a step of its own in both models, or else a fused one."""
        fused = [step.attributes.get("activation", "NONE") for step in self.ours]
        ours = [step for step in self.ours if step not in dict(self.twins)]
        theirs = [step for step in self.theirs if step not in dict(self.twins).values()]
        if not self.theirs:
            return self.fault("the source has no such step here", "remove it", self.ours[0])
        extra, missing = (
            [step for step in steps if step.kind in _ACTIVATIONS or step.call] for steps in (ours, theirs)
        )
        own = next((each for each in fused if each != "NONE"), "")
        if own and not any(step.kind in ("relu", "clip") for step in self.theirs):
            return self.fault(f"it ends in a fused {own}, which the source lacks", "remove the fused activation")
        if own and (clipped := self._clipped()):
            return self.fault(f"its fused {own} {clipped}", "use the source's activation")
        missing = [step for step in missing if not (own and step.kind in ("relu", "clip"))]
        if ours and theirs and (extra or missing) and len(ours) == len(theirs) == 1:
            cause = f"it computes {ours[0].op}, but the source computes {theirs[0].op}"
            return self.fault(cause, f"replace it by what {theirs[0].op} exports to", ours[0], theirs[0])
        earlier = [self.graph.producers.get(name) for name in self.measure.starts]
        fusing = next((step for step in earlier if step and step.attributes.get("activation") == "NONE"), None)
        if fusing and missing and missing[0] is self.theirs[0] and missing[0].kind in ("relu", "clip"):
            cause = f"the source has a {missing[0].op} after it, which the export lacks"
            return self.fault(cause, "set its fused activation", fusing, missing[0])
        if missing and not ours and not (missing[0].call and any(step.attributes.get("pads") for step in self.ours)):
            where = (
                "before"
                if self.twins and self.source.order[missing[0]] < self.source.order[self.twins[0][1]]
                else "after"
            )
            where = where if self.twins else "here, around"
            cause = f"the source has a {missing[0].op} {where} it, which the export lacks"
            return self.fault(cause, f"put the {missing[0].op} back", source=missing[0])
        if missing and missing[0].call and not ours:
            cause = f"it pads with zeros, but the source has a {missing[0].op} before it"
            return self.fault(cause, "pad in a node of its own, in the source's mode", source=missing[0])
        if extra and not theirs:
            return self.fault("the source has no such step here", "remove it", extra[0])
        return None

    def _clipped(self) -> str:
        low, high = float(self.got.min()), float(self.got.max())
        alike = distance(self.got, np.clip(self.right, low, high)) <= self.measure.allowed
        return f"holds it within {low:.4g} and {high:.4g}, and the source does not" if alike else ""

    def other_constants(self) -> Fault | None:
        for step, other in self.twins:
            ours, theirs = _numbers(self.graph, step), _numbers(self.source, other)
            if step.kind == "mul" and ("div" in step.op.lower()) != ("div" in other.op.lower()):
                theirs = [1 / each for each in theirs if each]
            if ours and len(ours) == len(theirs) and not _is_close(ours, theirs, self.measure.roundoff):
                has, needs = (" and ".join(f"{each:.6g}" for each in some) for some in (ours, theirs))
                return self.fault(f"its constant is {has}, but the source's is {needs}", f"use {needs}", step, other)
        return None

    def overflows(self) -> Fault | None:
        wild = (step for step in self.ours for name in step.outputs if _is_wild(self.graph.values.get(name)))
        if np.isfinite(self.right).all() and (step := next(wild, None)):
            dtype = self.graph.values[step.outputs[0]].dtype
            cause = f"its result in {dtype} is infinite or NaN, where the source's is finite"
            return self.fault(cause, "keep this node in float32" if dtype.itemsize < 4 else "check its operands", step)
        return None

    def off_by_channel(self) -> Fault | None:
        """Where an activation hides some elements, the others are fitted."""
        if self.got.shape != self.right.shape or self.got.ndim < 2:
            return None
        axis = -1 if self.alignment.export.dialect == "tf" or self.main.kind == "matmul" else 1
        got, right = (
            np.moveaxis(each, axis, 0).reshape(each.shape[axis], -1).astype(float) for each in (self.got, self.right)
        )
        seen = (got != 0) & (right != 0)
        counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
        ours, theirs = (
            np.where(seen, each - (each * seen).sum(axis=1, keepdims=True) / counts, 0) for each in (got, right)
        )
        if (counts.max() < 8 and self.main.kind not in _WEIGHTED) or not seen.any():
            return None
        limit = self.measure.allowed
        if rms(ours - theirs) <= limit:
            what = "bias" if self.main.kind in (*_WEIGHTED, "normalization") else "constant"
            sure = "its weights agree, but " * (self.main.kind in _WEIGHTED)
            return self.fault(f"{sure}each channel is off by a constant: the {what} differs", _SAME_CHECKPOINT)
        slopes = (ours * theirs).sum(axis=1, keepdims=True) / np.maximum(
            np.square(theirs).sum(axis=1, keepdims=True), 1e-300
        )
        if rms(ours - slopes * theirs) > limit:
            return None
        live = slopes[seen.sum(axis=1) > 1]
        if not any(step.kind == "normalization" or "norm" in step.name.lower() for step in (*self.ours, *self.theirs)):
            return self.fault(f"it is the source's result times {_span(live)}: a scale differs", _SAME_CHECKPOINT)
        cause = f"each channel is scaled, by {_span(live)}: the normalization's statistics, scale or epsilon differ"
        return self.fault(cause, f"{_SAME_CHECKPOINT}, and check the epsilon")

    def unexplained(self) -> Fault:
        got, right = self.got, self.right
        others = f"; the fault may lie in any of {listed((step.name for step in self.ours), 5)}" * (len(self.ours) > 1)
        if got.shape != right.shape:
            cause = f"its result has the shape {list(got.shape)}, but the source's has {list(right.shape)}"
            return self.fault(cause + others, "check its sizes and its padding against the source")
        return self.fault(
            f"it departs from the source, for an unknown cause{others}", "compare it with the source's layer"
        )


def _main(steps: Sequence[Step]) -> Step:
    """The likeliest to be at fault."""
    return min(steps, key=lambda step: (step.kind not in _WEIGHTED, not step.call))


def _with_defaults(step: Step, other: Step) -> dict[str, Any]:
    rank = len(other.attributes.get("strides", ())) if step.op.startswith("Conv") else 0
    plain = {"strides": [1] * rank, "dilations": [1] * rank, "pads": [0] * 2 * rank} if rank else {}
    return plain | dict(step.attributes)


def _is_close(ours: Any, theirs: Any, roundoff: float = 2.0**-24) -> bool:
    if isinstance(ours, str) or isinstance(theirs, str) or np.shape(ours) != np.shape(theirs):
        return bool(np.array_equal(ours, theirs))
    return bool(np.allclose(ours, theirs, rtol=4 * roundoff, atol=0))


def _short(value: Any) -> Any:
    return float(f"{value:.6g}") if isinstance(value, float) else value


def _constants(graph: Graph, step: Step) -> list[str]:
    return [name for name in step.inputs if name not in graph.activations and name in graph.values]


def _weights(graph: Graph, step: Step) -> Array | None:
    """Of a quantized one, only the integers are needed, since a scale for each channel is allowed for."""
    names = [name for name in _constants(graph, step) if graph.values[name].ndim > 1]
    return graph.real(max(names, key=lambda name: graph.values[name].size)) if names else None


def _numbers(graph: Graph, step: Step) -> list[float]:
    names = [name for name in _constants(graph, step) if is_real(graph.values[name]) or name in graph.grids]
    return [graph.real(name).item() for name in names if graph.values[name].size == 1 and step.kind not in _WEIGHTED]


def _is_wild(array: Array | None) -> bool:
    return array is not None and is_real(array) and not np.isfinite(array).all()


def _span(factors: Array) -> str:
    ends = (f"{each:.5g}" for each in (factors.min(initial=np.inf), factors.max(initial=-np.inf)))
    return " to ".join(dict.fromkeys(ends))
