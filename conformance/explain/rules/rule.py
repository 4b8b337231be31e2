"""A rival rule, and the four ways to make one from the oracle: change its input, its parameters, its plan or
its results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opconform.conformance import bulk
from opconform.conformance.answers import Answers, Moves, answers, following
from opconform.conformance.arrays import Array, raw, with_raw
from opconform.conformance.case import Case, hollow
from opconform.oracle import OPS, DType, InvalidCase, Op, Params, Plan, Tensor
from opconform.oracle.plan import Axis

Predictor = Callable[[Case], Answers | None]  # None where the rule would change nothing


@dataclass(frozen=True)
class Rule:
    id: str
    says: str
    variants: Sequence[Predictor]  # the same fault, written in different ways
    applies: Callable[[Op], bool] = lambda op: True
    loose: Predictor | None = None  # allows a range of results, so it counts only where fresh cases can check it
    piecemeal: bool = False  # by its nature it affects only some elements, each of which may follow another variant
    local: bool = True  # it shows within one plane
    nameable: bool = True  # false if it only marks out elements, for a known divergence, and is no cause
    entire: bool = False  # it says nothing unless it gives every element

    def predictions(self, case: Case, *, loose: bool = True) -> Iterator[Answers]:
        if not self.applies(case.op):
            return
        for variant in [self.loose, *self.variants] if loose and self.loose else self.variants:
            try:
                with np.errstate(all="ignore"):
                    predicted = variant(case)
            except (ValueError, ArithmeticError):  # under this rule, the case has no result
                continue
            if predicted:
                yield predicted

    def changes(self, case: Case) -> bool:
        """Whether a kernel with this fault would fail the case."""
        right = answers(case)
        for predicted in self.predictions(case, loose=False):
            for name, each in predicted.items():
                open_ = isinstance(each, Moves) and each.free is not None and each.free.any()
                got = Tensor(each.dtype, each.shape, each.typical().tobytes())
                if open_ or each.shape != right[name].shape or right[name].check(got)[0].any():
                    return True
        return self.refuses(case)

    def refuses(self, case: Case) -> bool:
        """Whether the fault makes this valid case look invalid."""
        for variant in self.variants[:1] if self.applies(case.op) and not case.giant and not case.broken else ():
            try:
                with np.errstate(all="ignore"):
                    variant(case)
            except (ValueError, ArithmeticError) as error:
                return isinstance(error, InvalidCase)
        return False


def family(*names: str, direction: str = "") -> Callable[[Op], bool]:
    return lambda op: (not names or op.family in names) and direction != ("forward" if op.forward else "backward")


def by_plan(case: Case, plan: Plan) -> Answers | None:
    """What follows from another plan. A gradient cannot change its shape."""
    if plan.outputs > 50 * case.size + 10_000 or (case.op.forward and plan.output.shape != case.first.shape):
        return None
    if (
        plan.plane
        and "indices" not in case.inputs
        and not all(all(map(a.reads, (0, a.length - 1))) for a in plan.axes if a.length)
    ):
        return None
    sources = bulk.sources(plan, case.inputs)
    return following(case, plan, sources) if sources.max(initial=-1) < plan.inputs else None


def plan_with(case: Case, params: Params, op: Op | None = None) -> Plan:
    forward = op or case.op.forward or case.op
    input = replace(hollow(forward, case.dtype, case.shape, params).first, quantization=case.first.quantization)
    return forward.plan({"input": input}, params)


def misreads(change: Callable[[Params], Params]) -> list[Predictor]:
    """Parameters that are misread: everywhere, or only where elements are read, while the shape stays right."""

    def other_plan(case: Case) -> Plan | None:
        params = case.forward_params | change(case.forward_params)
        return None if params == case.forward_params or "indices" in case.inputs else plan_with(case, params)

    def everywhere(case: Case) -> Answers | None:
        plan = other_plan(case)
        return by_plan(case, plan) if plan else None

    def in_reads(case: Case) -> Answers | None:
        plan = other_plan(case)
        if plan is None or plan.output.shape == case.plan.output.shape or plan.input != case.plan.input:
            return None
        axes = [
            _within(right._replace(reads=wrong.reads)) for right, wrong in zip(case.plan.axes, plan.axes, strict=True)
        ]
        return by_plan(case, replace(case.plan, axes=axes))

    return [everywhere, in_reads]


def _within(axis: Axis) -> Axis:
    return axis._replace(reads=lambda o: [i for i in axis.reads(o) if 0 <= i < axis.size])


def as_op(name: Callable[[str], str]) -> Predictor:
    def predict(case: Case) -> Answers | None:
        own = case.op.forward or case.op
        other = OPS[name(own.name)]
        return None if other is own else by_plan(case, plan_with(case, case.forward_params, other))

    return predict


def remaps(reads: Callable[[Case, int, Axis], Callable[[int], Sequence[int]]]) -> Predictor:
    """Other reads along each spatial axis, which `reads` is given with its number among them."""

    def predict(case: Case) -> Answers | None:
        first = len(case.plan.axes) - (case.op.rank or 0)
        axes = [
            axis if k < first else _within(axis._replace(reads=reads(case, k - first, axis)))
            for k, axis in enumerate(case.plan.axes)
        ]
        return by_plan(case, replace(case.plan, axes=axes))

    return predict


Alteration = Callable[[Array, DType], Array | None]


def alters_input(change: Alteration) -> Predictor:
    def predict(case: Case) -> Answers | None:
        changed = change(raw(case.first), case.dtype)
        if changed is None or changed.tobytes() == case.first.data:
            return None
        return answers(case.with_inputs({**case.inputs, case.op.tensors[0]: with_raw(case.first, changed)}))

    return predict


def alters_output(change: Alteration) -> Predictor:
    def predict(case: Case) -> Answers | None:
        if change(raw(case.first)[:0], case.dtype) is None or case.op.sums:
            return None
        right: dict[str, Any] = answers(case)
        moves: Moves = right[case.op.results[0]]
        return right | {case.op.results[0]: replace(moves, elements=np.asarray(change(moves.elements, case.dtype)))}

    return predict
