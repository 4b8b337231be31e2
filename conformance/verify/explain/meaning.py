"""Whether a spatial node means what the source's op does, by their plans; and if not, what to change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from opconform.conformance.core.arrays import to_numpy
from opconform.conformance.core.case import Case
from opconform.conformance.core.comparison import Likeness, likeness
from opconform.conformance.core.geometry import spatial_axes
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.formats.respelling import respellings
from opconform.conformance.generate.values import counting
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.verify.align.alignment import Alignment
from opconform.conformance.verify.align.matching import distance, layouts
from opconform.conformance.verify.explain.fault import Fault, picture
from opconform.conformance.verify.explain.repair import opset_for
from opconform.conformance.verify.load.calls import geometry
from opconform.conformance.verify.load.graph import Step
from opconform.oracle import BUILT_IN_OPS, Params, Tensor
from opconform.oracle.plan import Either
from opconform.oracle.registry import family_of
from opconform.reports.results.findings import Grid

_TOGETHER = (("scales", "sizes", "axes", "keep_aspect_ratio_policy"), ("pads", "auto_pad", "ceil_mode", "axes"))
_FUSED = ("relu", "clip", "copy")  # what may follow a spatial op within one node


class Twins(NamedTuple):
    """A spatial node, and the source's op that it stands for."""

    step: Step
    source: Step
    ours: Case  # the export's call
    theirs: Case
    order: Sequence[int]  # for each axis of `ours`, that of `theirs`

    @property
    def likeness(self) -> Likeness:
        return likeness(self.ours, self.theirs, self.order)


def meaning_fault(alignment: Alignment, name: str) -> Fault | None:
    """Of the stretch that ends in a value. A difference counts even if the recorded input hides it."""
    pair = alignment.pairs[name]
    assert pair.measure is not None
    if pair.fails and (fault := _fault_on_constants(alignment, name, pair.measure.steps)):
        return fault
    ours = [step for step in alignment.graph.active(pair.measure.steps) if step.call]
    steps = alignment.source_steps(name) if ours else []
    theirs = [step for step in steps if step.call] or _idle_steps(alignment, name, ours)
    found = [each for both in zip(ours, theirs, strict=False) if (each := _twins(alignment, *both))]
    if len(ours) != len(theirs):
        return _padded_first(alignment, ours, theirs, pair.fails)
    alone = len(ours) == 1 and all(
        step.call or step.kind in _FUSED for step in (*steps, *alignment.graph.active(pair.measure.steps))
    )
    for twins in found if pair.fails or alone else ():
        if twins.likeness is Likeness.DIFFERENT and (pair.fails or not _has_an_equal(alignment, twins)):
            return _different(alignment, twins, hidden=not pair.fails)
        if twins.likeness is Likeness.OPEN and pair.fails and (fault := _open(alignment, twins)):
            return fault
    return None


def _fault_on_constants(alignment: Alignment, name: str, steps: Sequence[Step]) -> Fault | None:
    """Weights may pass through a spatial op too, as a transformer's position embedding does through a resize."""
    ours = [step for step in alignment.graph.passive(steps) if step.call]
    theirs = [step for step in alignment.source_constant_steps(name) if step.call]
    for both in zip(ours, theirs, strict=True) if len(ours) == len(theirs) else ():
        if (twins := _twins(alignment, *both)) and twins.likeness is Likeness.DIFFERENT:
            return _different(alignment, twins, hidden=False)
    return None


def _idle_steps(alignment: Alignment, name: str, ours: Sequence[Step]) -> list[Step]:
    """An op that changed nothing on this input lies outside the stretch."""
    origin, source = alignment.matcher.origin, alignment.source
    own = alignment.origin_of(name)
    idle = [step for step in source.steps if step.call and origin(step.inputs[0]) == origin(step.outputs[0]) == own]
    return idle[:1] if len(ours) == 1 and not alignment.pairs[name].fails else []


def _twins(alignment: Alignment, step: Step, other: Step) -> Twins | None:
    graph, source = alignment.graph, alignment.source
    ours, theirs = geometry(graph, step, graph.values | alignment.given), geometry(source, other, source.values)
    if not ours or not theirs or family_of(ours.op) != family_of(theirs.op) or ours.op.index_operand:
        return None
    theirs = _lowered(theirs) if len(theirs.shape) == len(ours.shape) + 1 else theirs
    fitting = [order for order in layouts(len(theirs.shape)) if tuple(theirs.shape[k] for k in order) == ours.shape]
    if len(fitting) > 1:  # the shapes do not tell the layout, so the elements have to
        name = step.inputs[0]
        got = alignment.right(name) if name in alignment.pairs else graph.real(name)
        right = source.real(other.inputs[0]).reshape(theirs.shape)
        fitting.sort(key=lambda order: distance(got, right.transpose(order)))
    return Twins(step, other, ours, theirs, fitting[0]) if fitting else None


def _lowered(case: Case) -> Case:
    """PyTorch runs a 1d pool as a 2d one of one row."""
    op = BUILT_IN_OPS.get(case.op.name.replace("2d", "1d"))
    if op is None or op is case.op or case.shape[-2] != 1:
        return case
    params = {
        each.name: case.params[each.name][1:] if each.length else case.params[each.name] for each in op.parameters
    }
    return Case(op, params, {op.tensors[0]: replace(case.primary, shape=(*case.shape[:-2], case.shape[-1]))})


def _has_an_equal(alignment: Alignment, twins: Twins) -> bool:
    """Another op on the same input may have given the same elements, and be the one that the node stands for."""
    origin, source = alignment.matcher.origin, alignment.source
    rivals = [step for step in source.steps if step.call and origin(step.inputs[0]) == origin(twins.source.inputs[0])]
    same = [s for s in rivals if np.array_equal(source.values[s.outputs[0]], source.values[twins.source.outputs[0]])]
    return any((other := _twins(alignment, twins.step, step)) and other.likeness for step in same)


def _different(alignment: Alignment, twins: Twins, hidden: bool) -> Fault:
    step, ours, theirs = twins.step, twins.ours, twins.theirs
    equals = [each.case for each in respellings(theirs, ours.op.dialect) if each.case.shape == ours.shape]
    mends = [_least_change(twins, each.params) for each in equals if each.op is ours.op]
    best = max(filter(None, mends), key=lambda each: (each[0], -len(each[1])), default=None)
    unseen = "; this input hides the difference" * hidden
    fault = Fault(step, "meaning", "", "", twins.source, grids=_on_counting_values(twins) if hidden else [])
    if best:
        changes = best[1]
        has = spelt({name: ours.params[name] for name in changes})
        cause = f"it has {has}, but the source's {theirs.op} needs {spelt(changes)}{unseen}"
        opset = opset_for(alignment.export, step, changes)
        remedy = f"set {spelt(changes)}"
        if opset:
            cause = cause.replace("it has", "in this opset it works as with", 1)
            remedy = f"export with opset {opset} or later, and {remedy}"
        return replace(fault, cause=cause, remedy=remedy, changes=changes if ours.op.dialect == "onnx" else {})
    cause = f"it computes {call_text(ours)}, but the source computes {call_text(theirs)}{unseen}"
    if equals:
        return replace(fault, cause=cause, remedy=f"replace it by {call_text(equals[0])}")
    advice = "pad explicitly before it" if family_of(ours.op) == "pool" else "build it from other ops"
    remedy = f"no single {step.op} means that: {advice}, or change the source to one that the format has"
    return replace(fault, cause=cause, remedy=remedy)


def _least_change(twins: Twins, params: Params) -> tuple[Likeness, dict[str, Any]] | None:
    """From parameters that mean the right thing, each goes back to the node's own where that is as good."""

    def alike(changes: Mapping[str, Any]) -> Likeness:
        other = Case(twins.ours.op, twins.ours.params | dict(changes), twins.ours.inputs)
        return Likeness.DIFFERENT if other.violation else likeness(other, twins.theirs, twins.order)

    changes = {name: value for name, value in params.items() if value != twins.ours.params[name]}
    if not changes or not (level := alike(changes)):
        return None
    for names in (*_TOGETHER, *([name] for name in changes), *([name] for name in changes)):
        fewer = {name: value for name, value in changes.items() if name not in names}
        if fewer and len(fewer) < len(changes) and alike(fewer) >= level:
            changes = fewer
    return level, changes


def _open(alignment: Alignment, twins: Twins) -> Fault | None:
    """The plans agree in one reading, and the engine has taken another."""
    ours, theirs, step = twins.ours, twins.theirs, twins.step
    got, right = alignment.graph.real(step.outputs[0]), alignment.source.real(twins.source.outputs[0])
    if got.size != right.size or not distance(got, right.reshape(theirs.result_shape).transpose(twins.order)):
        return None
    if isinstance(ours.base, Either) or isinstance(theirs.base, Either):
        exact = _different(alignment, twins, hidden=False)
        sizes = [f"{ours.shape[k]} to {ours.result_shape[k]}" for k in spatial_axes(ours.op, len(ours.shape))]
        if exact.changes and _least_change(twins, ours.params | dict(exact.changes)) == (Likeness.SAME, exact.changes):
            return exact
        cause = (
            f"resizing {' and '.join(dict.fromkeys(sizes))}, a coordinate lies on the boundary between two pixels,"
            " and the two engines round it to different sides"
        )
        remedy = "resize by a whole factor, or to another size, or gather the source's pixels by explicit indices"
        return Fault(step, "meaning", cause, remedy, twins.source)
    if ours.op.weighs and ours.params.get("ceil_mode"):
        cause = "the runtime counts what ceil_mode adds in the divisor, and the source does not; ONNX allows both"
        return Fault(step, "meaning", cause, "pad explicitly, or do without ceil_mode", twins.source)
    return None


def _padded_first(alignment: Alignment, ours: Sequence[Step], theirs: Sequence[Step], fails: bool) -> Fault | None:
    """A pool's own padding never wins, but that of a Pad before it may."""
    graph, source = alignment.graph, alignment.source
    cases = [geometry(graph, step, graph.values | alignment.given) for step in ours]
    other = geometry(source, theirs[0], source.values) if len(theirs) == 1 else None
    if len(cases) != 2 or not (cases[0] and cases[1] and other and other.op.selects and cases[1].op.selects):
        return None
    role = cases[0].op.parameter("fill")
    fill = cases[0].params[role.name] if role and cases[0].params.get("mode", "constant") == "constant" else -np.inf
    origin = source.producers.get(theirs[0].inputs[0])
    floor = 0 if origin and origin.kind in ("relu", "clip", "sigmoid") else -1e4
    if fill <= floor or (not fails and origin is not None and origin.call):
        return None
    cause = f"it pads with {fill:g}, which can win in the {ours[1].op} after it, but the source's padding never wins"
    hidden = "; this input hides the difference" * (not fails)
    changes = {role.name: -np.inf} if role and cases[0].op.dialect == "onnx" else {}
    return Fault(
        ours[0], "meaning", cause + hidden, "pad with -inf, or give the pool its own padding", theirs[0], changes
    )


def _on_counting_values(twins: Twins) -> list[Grid]:
    """Both ops on the first plane of an input that shows their difference."""
    ours, theirs = twins.ours, twins.theirs
    if len(ours.inputs) > 1:
        return []
    values = counting(theirs.dtype, theirs.primary.count).view(np.float32).reshape(theirs.shape)
    results = []
    for case, array in ((theirs, values), (ours, values.transpose(twins.order))):
        filled = case.with_inputs({case.op.tensors[0]: Tensor(case.dtype, case.shape, array.tobytes())})
        results.append(to_numpy(as_tensor(expected(filled)[case.op.results[0]])))
    grids = picture(results[0].transpose(twins.order), results[1], 1e-4, ours.op.channels_last)
    return [Grid(f"on 1, 2, 3...: {each.title}", each.rows) for each in grids]


def spelt(params: Mapping[str, Any]) -> str:
    return " and ".join(
        f"no {name}" if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"
        for name, value in params.items()
    )
