"""Compares the plan of a spatial node with that of the source's op, and says what to change if they differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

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
from opconform.conformance.verify.explain.fault import Fault, difference_grids
from opconform.conformance.verify.explain.repair import opset_for
from opconform.conformance.verify.load.calls import call_without_values
from opconform.conformance.verify.load.graph import Step
from opconform.oracle import BUILT_IN_OPS, Params, Tensor
from opconform.oracle.plan import Either
from opconform.oracle.registry import family_of
from opconform.reports.results.findings import Grid

_SET_TOGETHER = (("scales", "sizes", "axes", "keep_aspect_ratio_policy"), ("pads", "auto_pad", "ceil_mode", "axes"))
_HIDDEN = "; this input hides the difference"
_FUSED = ("relu", "clip", "copy")  # what may follow a spatial op within one node


@dataclass
class SpatialPair:
    """A spatial node, and the source's op that it stands for."""

    step: Step
    source: Step
    ours: Case  # the export's call
    theirs: Case
    order: Sequence[int]  # for each axis of `ours`, that of `theirs`
    _compared: dict[str, Likeness] = field(default_factory=dict)

    @cached_property
    def likeness(self) -> Likeness:
        return likeness(self.ours, self.theirs, self.order)

    def likeness_with(self, changes: Params) -> Likeness:
        """Compares the plans once the node has these changes. A search asks about the same ones many times."""
        if (key := repr(changes)) not in self._compared:
            ours = Case(self.ours.op, self.ours.params | changes, self.ours.inputs)
            self._compared[key] = Likeness.DIFFERENT if ours.violation else likeness(ours, self.theirs, self.order)
        return self._compared[key]


def meaning_faults(alignment: Alignment, name: str) -> Iterator[Fault | None]:
    """Yields the faults of the stretch that ends in a value. A difference counts even if this input hides it."""
    graph, steps, fails = alignment.graph, alignment.measure_of(name).steps, alignment.pairs[name].fails
    if fails:  # Weights may pass through a spatial op too, as a position embedding does through a resize.
        ours, theirs = _spatial(graph.on_constants(steps)), _spatial(alignment.source_constant_steps(name))
        for pair in _spatial_pairs(alignment, ours, theirs):
            if pair.likeness is Likeness.DIFFERENT:
                yield _difference_fault(alignment, pair, hidden=False)
    steps = graph.on_activations(steps)
    ours = _spatial(steps)
    source_steps = alignment.source_steps(name) if ours else []
    theirs = _spatial(source_steps) or _idle_steps(alignment, name, ours)
    if len(ours) != len(theirs):
        yield _winning_pad_fault(alignment, ours, theirs, fails)
    if fails or (len(ours) == 1 and all(step.is_spatial or step.kind in _FUSED for step in (*source_steps, *steps))):
        for pair in _spatial_pairs(alignment, ours, theirs):
            if pair.likeness is Likeness.DIFFERENT and (fails or not _stands_for_another_op(alignment, pair)):
                yield _difference_fault(alignment, pair, hidden=not fails)
            if pair.likeness is Likeness.OPEN and fails:
                yield _other_reading_fault(alignment, pair)


def _spatial(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.is_spatial]


def _spatial_pairs(alignment: Alignment, ours: Sequence[Step], theirs: Sequence[Step]) -> Iterator[SpatialPair]:
    if len(ours) == len(theirs):
        yield from filter(None, map(partial(_spatial_pair, alignment), ours, theirs))


def _idle_steps(alignment: Alignment, name: str, ours: Sequence[Step]) -> list[Step]:
    """Returns a source's op that changed nothing on this input, and so lies outside the stretch."""
    origin, source = alignment.matcher.origin, alignment.source
    own = alignment.origin_of(name)
    idle = [
        step for step in source.steps if step.is_spatial and origin(step.inputs[0]) == origin(step.outputs[0]) == own
    ]
    return idle[:1] if len(ours) == 1 and not alignment.pairs[name].fails else []


def _spatial_pair(alignment: Alignment, step: Step, other: Step) -> SpatialPair | None:
    graph, source = alignment.graph, alignment.source
    ours = call_without_values(graph, step, graph.values | alignment.given)
    theirs = call_without_values(source, other, source.values)
    if not ours or not theirs or family_of(ours.op) != family_of(theirs.op) or ours.op.index_operand:
        return None
    theirs = _as_1d_pool(theirs) if len(theirs.shape) == len(ours.shape) + 1 else theirs
    fitting = [order for order in layouts(len(theirs.shape)) if tuple(theirs.shape[k] for k in order) == ours.shape]
    if len(fitting) > 1:  # The shapes do not tell the layout, so the elements have to.
        name = step.inputs[0]
        got = alignment.expected(name) if name in alignment.pairs else graph.real(name)
        right = source.real(other.inputs[0]).reshape(theirs.shape)
        fitting.sort(key=lambda order: distance(got, right.transpose(order)))
    return SpatialPair(step, other, ours, theirs, fitting[0]) if fitting else None


def _as_1d_pool(case: Case) -> Case:
    """Undoes PyTorch's running a 1d pool as a 2d one of one row."""
    op = BUILT_IN_OPS.get(case.op.name.replace("2d", "1d"))
    if op is None or op is case.op or case.shape[-2] != 1:
        return case
    params = {each.name: case.params[each.name] for each in op.parameters}
    params |= {each.name: params[each.name][1:] for each in op.parameters if each.length}
    return Case(op, params, {op.tensors[0]: replace(case.primary, shape=(*case.shape[:-2], case.shape[-1]))})


def _stands_for_another_op(alignment: Alignment, pair: SpatialPair) -> bool:
    """Returns whether another op gave the same elements from the same input, and means what the node does."""
    origin, source = alignment.matcher.origin, alignment.source
    rivals = [
        step for step in source.steps if step.is_spatial and origin(step.inputs[0]) == origin(pair.source.inputs[0])
    ]
    same = [s for s in rivals if np.array_equal(source.values[s.outputs[0]], source.values[pair.source.outputs[0]])]
    return any((other := _spatial_pair(alignment, pair.step, step)) and other.likeness for step in same)


def _difference_fault(alignment: Alignment, pair: SpatialPair, hidden: bool) -> Fault:
    step, ours, theirs = pair.step, pair.ours, pair.theirs
    equals = [each.case for each in respellings(theirs, ours.op.dialect) if each.case.shape == ours.shape]
    mends = [_least_change(pair, each.params) for each in equals if each.op is ours.op]
    best = max(filter(None, mends), key=lambda each: (each[0], -len(each[1])), default=None)
    unseen = _HIDDEN if hidden else ""
    fault = Fault(step, "meaning", "", "", pair.source, grids=_grids_on_counting_values(pair) if hidden else [])
    if best:
        changes = best[1]
        has = params_text({name: ours.params[name] for name in changes})
        verb, remedy = "it has", f"set {params_text(changes)}"
        if opset := opset_for(alignment.export, step, changes):
            verb, remedy = "in this opset it works as with", f"export with opset {opset} or later, and {remedy}"
        cause = f"{verb} {has}, but the source's {theirs.op} needs {params_text(changes)}{unseen}"
        return replace(fault, cause=cause, remedy=remedy, changes=changes if ours.op.dialect == "onnx" else {})
    cause = f"it computes {call_text(ours)}, but the source computes {call_text(theirs)}{unseen}"
    if equals:
        return replace(fault, cause=cause, remedy=f"replace it by {call_text(equals[0])}")
    advice = "pad explicitly before it" if family_of(ours.op) == "pool" else "build it from other ops"
    remedy = f"no single {step.op} means that: {advice}, or change the source to one that the format has"
    return replace(fault, cause=cause, remedy=remedy)


def _least_change(pair: SpatialPair, params: Params) -> tuple[Likeness, dict[str, Any]] | None:
    """Returns the fewest changes that still mean as nearly the right thing as `params` do, and how nearly."""
    changes = {name: value for name, value in params.items() if value != pair.ours.params[name]}
    if not changes or not (level := pair.likeness_with(changes)):
        return None
    for names in (*_SET_TOGETHER, *([name] for name in changes), *([name] for name in changes)):
        fewer = {name: value for name, value in changes.items() if name not in names}
        if fewer and len(fewer) < len(changes) and pair.likeness_with(fewer) >= level:
            changes = fewer
    return level, changes


def _other_reading_fault(alignment: Alignment, pair: SpatialPair) -> Fault | None:
    """Explains a result where the plans agree in one reading, and the engine has taken another."""
    ours, theirs, step = pair.ours, pair.theirs, pair.step
    got, right = alignment.graph.real(step.outputs[0]), alignment.source.real(pair.source.outputs[0])
    if got.size != right.size or not distance(got, right.reshape(theirs.result_shape).transpose(pair.order)):
        return None
    if isinstance(ours.base, Either) or isinstance(theirs.base, Either):
        exact = _difference_fault(alignment, pair, hidden=False)
        sizes = [f"{ours.shape[k]} to {ours.result_shape[k]}" for k in spatial_axes(ours.op, len(ours.shape))]
        if exact.changes and _least_change(pair, ours.params | dict(exact.changes)) == (Likeness.SAME, exact.changes):
            return exact
        cause = (
            f"resizing {' and '.join(dict.fromkeys(sizes))}, a coordinate lies on the boundary between two pixels,"
            " and the two engines round it to different sides"
        )
        remedy = "resize by a whole factor, or to another size, or gather the source's pixels by explicit indices"
        return Fault(step, "meaning", cause, remedy, pair.source)
    if ours.op.weighs and ours.params.get("ceil_mode"):
        cause = "the runtime counts what ceil_mode adds in the divisor, and the source does not; ONNX allows both"
        return Fault(step, "meaning", cause, "pad explicitly, or do without ceil_mode", pair.source)
    return None


def _winning_pad_fault(alignment: Alignment, ours: Sequence[Step], theirs: Sequence[Step], fails: bool) -> Fault | None:
    """Blames a Pad whose fill can win in the max pool after it, as the source's own padding never does."""
    graph, source = alignment.graph, alignment.source
    cases = [call_without_values(graph, step, graph.values | alignment.given) for step in ours]
    other = call_without_values(source, theirs[0], source.values) if len(theirs) == 1 else None
    if len(cases) != 2 or not (cases[0] and cases[1] and other and other.op.selects and cases[1].op.selects):
        return None
    role = cases[0].op.parameter("fill")
    fill = cases[0].params[role.name] if role and cases[0].params.get("mode", "constant") == "constant" else -np.inf
    origin = source.producers.get(theirs[0].inputs[0])
    floor = 0 if origin and origin.kind in ("relu", "clip", "sigmoid") else -1e4
    if fill <= floor or (not fails and origin is not None and origin.is_spatial):
        return None
    cause = f"it pads with {fill:g}, which can win in the {ours[1].op} after it, but the source's padding never wins"
    changes = {role.name: -np.inf} if role and cases[0].op.dialect == "onnx" else {}
    remedy = "pad with -inf, or give the pool its own padding"
    return Fault(ours[0], "meaning", cause if fails else cause + _HIDDEN, remedy, theirs[0], changes)


def _grids_on_counting_values(pair: SpatialPair) -> list[Grid]:
    """Draws both ops on the input 1, 2, 3..., which shows their difference."""
    ours, theirs = pair.ours, pair.theirs
    if len(ours.inputs) > 1:
        return []
    values = counting(theirs.dtype, theirs.primary.count).view(np.float32).reshape(theirs.shape)
    results = []
    for case, array in ((theirs, values), (ours, values.transpose(pair.order))):
        filled = case.with_inputs({case.op.tensors[0]: Tensor(case.dtype, case.shape, array.tobytes())})
        results.append(to_numpy(as_tensor(expected(filled)[case.op.results[0]])))
    grids = difference_grids(results[0].transpose(pair.order), results[1], 1e-4, ours.op.channels_last)
    return [Grid(f"on 1, 2, 3...: {each.title}", each.rows) for each in grids]


def params_text(params: Mapping[str, Any]) -> str:
    plain = {name: int(value) if isinstance(value, bool) else value for name, value in params.items()}
    return " and ".join(f"no {name}" if value is None else f"{name}={value}" for name, value in plain.items())
