"""A fault model, and the four ways to make one from the oracle: change its input, its parameters, its plan or
its results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, raw, raw_type, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.weights import real_for
from opconform.conformance.judge.answers import Derived, Exact, Expected, ExpectedResults, OneOf
from opconform.conformance.judge.expected import expected, expected_selection, expected_sums
from opconform.conformance.judge.finishing import with_fill_or_clamp
from opconform.conformance.judge.formulas import formula_answers
from opconform.oracle import DType, InvalidCase, Op, Params, Plan, Precision, Tensor
from opconform.oracle.axes import Axis, itself
from opconform.oracle.formulas.plan import Formula
from opconform.oracle.op import Definition
from opconform.oracle.plan import Linear, Max
from opconform.oracle.precision import DEFAULT_PRECISION, Roundoffs, roundoffs
from opconform.oracle.sampling import Sampled

Predictor = Callable[[Case], ExpectedResults | None]  # None where the rule would change nothing


@dataclass(frozen=True)
class FaultModel:
    id: str
    description: str
    variants: Sequence[Predictor]  # the same fault, written in different ways
    applies: Callable[[Op], bool] = lambda op: True
    loose: Predictor | None = None  # allows a range of results, so it counts only where fresh cases can check it
    per_element: bool = False  # by its nature it affects only some elements, each of which may follow another variant
    local: bool = True  # it shows within one plane
    unwritten: bool = False  # each element that it gets wrong is 0, or holds the marker of fresh memory
    nameable: bool = True  # false if it only marks out elements, for a known divergence, and is no cause
    entire: bool = False  # it says nothing unless it gives every element
    wholesale: bool = False  # it spoils every term, so it is named before a model that only comes to the same
    vague: bool = False  # it only bounds the errors, so it is named only where no other model fits
    about_indices: bool = False  # it changes only how a pool's winners are numbered
    declaration: Mapping[str, str] = field(default_factory=dict)  # the precision that would make it legal
    misreading: Callable[[Case], Params] | None = None  # the parameters that it changes, if that is all it does
    widening: Callable[[Expected], Expected] | None = None  # adds it to another's answer, where no declaration can

    @property
    def is_exact(self) -> bool:
        """Whether it says what each wrong element holds."""
        return self.nameable and not self.vague

    def said_of(self, dtype: DType) -> str:
        return self.description.format(dtype=dtype, narrower=narrower(dtype))

    def predictions(self, case: Case, *, loose: bool = True) -> Iterator[ExpectedResults]:
        variants = [self.loose, *self.variants] if loose and self.loose else self.variants
        outcomes = (outcome_of(each, case) for each in variants if self.applies(case.op))
        return (each for each in outcomes if isinstance(each, dict))

    def widened_by(self, widening: Callable[[Expected], Expected]) -> "FaultModel":
        """Returns the model of a kernel that has both this fault and the one that `widening` adds."""

        def predict(variant: Predictor, case: Case) -> ExpectedResults:
            return {name: widening(each) for name, each in (variant(case) or {}).items()}

        return replace(self, variants=[partial(predict, each) for each in self.variants], loose=None)

    def changes(self, case: Case, precision: Precision = DEFAULT_PRECISION) -> bool:
        """Returns whether a kernel with this fault would fail the case."""
        for k, variant in enumerate(self.variants if self.applies(case.op) else ()):
            predicted = outcome_of(variant, case)
            if k == 0 and isinstance(predicted, InvalidCase):
                return True
            if isinstance(predicted, dict) and _differs(predicted, expected(case), precision):
                return True
        return False

    def is_too_costly_for(self, case: Case) -> bool:
        """Returns whether the case is too large to work out what the fault would make of it."""
        return self.applies(case.op) and isinstance(outcome_of(self.variants[0], case), OverflowError)

    def refuses(self, case: Case) -> bool:
        """Returns whether the fault makes this valid case look invalid, or its `out` look misshapen."""
        if not self.applies(case.op) or case.giant or case.violation:
            return False
        predicted = outcome_of(self.variants[0], case)
        if isinstance(predicted, dict) and "out" in case.layouts:
            return any(each.shape != case.shape_of(name) for name, each in predicted.items())
        return isinstance(predicted, InvalidCase)


def outcome_of(variant: Predictor, case: Case) -> ExpectedResults | Exception | None:
    """Returns the error if, with that fault, the case has no result."""
    try:
        with np.errstate(all="ignore"):
            return variant(case) or None
    except (ValueError, ArithmeticError) as error:
        return error


def _differs(predicted: ExpectedResults, right: ExpectedResults, precision: Precision) -> bool:
    for name, each in predicted.items():
        if each.shape != right[name].shape or (isinstance(each, Exact) and each.free is not None and each.free.any()):
            return True
        if right[name].check(Tensor(each.dtype, each.shape, each.typical().tobytes()), precision)[0].any():
            return True
    return False


def narrower(dtype: DType) -> str:
    """The dtype in which a kernel is likeliest to compute when it computes too narrowly."""
    return {"float16": "float16", "bfloat16": "bfloat16", "float64": "float32"}.get(dtype.name, "")


def most_telling(models: Sequence[FaultModel]) -> list[FaultModel]:
    """Those that are not vague, or else the first."""
    return [each for each in models if not each.vague] or list(models[:1])


def defined_in(*files: str, backward: bool | None = None) -> Callable[[Op], bool]:
    """Selects the ops of some files of the oracle, such as `torch.roll`: all, or those of one direction."""
    modules = {import_module(f"opconform.oracle.ops.{file}").__name__ for file in files}
    return lambda op: op.module in modules and backward in (None, op.is_backward)


def defined_by(*definitions: Definition) -> Callable[[Op], bool]:
    return lambda op: op.definition in definitions


_of_columns = defined_in("torch.im2col", "onnx.col2im")


def check_result_size(case: Case, elements: int) -> None:
    """Raises OverflowError for a misshapen result that would take too much memory to predict."""
    if elements > 50 * case.size + 2**21:
        raise OverflowError("its result is too large")


def by_plan(case: Case, base: Plan) -> ExpectedResults | None:
    """What follows if the case had another base plan. What a transposed plan scatters cannot change its shape."""
    if isinstance(base, Formula):
        fits = not case.op.is_backward or base.output.shape == case.primary.shape
        return formula_answers(case.op, base, *case.inputs.items()) if fits else None
    too_large = max(base.inputs, base.outputs) > 50 * case.size + 10_000
    too_large |= vectorized.window_taps(base) > 50 * vectorized.window_taps(case.base) + 2**22
    if too_large or (base.output if case.transposed else base.input).shape != case.primary.shape:
        return None
    if isinstance(base, Linear):
        return with_fill_or_clamp(base, expected_sums(case, base))
    if isinstance(base, Max) and not all(all(map(a.reads, (0, a.length - 1))) for a in base.axes if a.length):
        return None
    sources = vectorized.sources(base, case.operands)
    return (
        with_fill_or_clamp(base, expected_selection(case, base, sources))
        if sources.max(initial=-1) < base.inputs
        else None
    )


def before_finishing(predict: Predictor) -> Predictor:
    """For a fault in what comes before a plan's fill or clamp."""

    def predict_all(case: Case) -> ExpectedResults | None:
        if not (case.base.clamp or case.base.inside):
            return predict(case)
        results = predict(case.with_plan(replace(case.base, clamp=None, inside=None)))
        return results and with_fill_or_clamp(case.base, results)

    return predict_all


def plan_with(case: Case, params: Params, op: Op | None = None) -> Plan:
    """The base plan under other forward parameters, or of another forward op."""
    forward = op or case.op.forward_op
    inputs = case.geometry.operands(case.dtype)
    inputs[forward.tensors[0]] = replace(inputs[forward.tensors[0]], quantization=case.primary.quantization)
    plan = forward.plan(inputs, params).base
    # Where the size of the output can be read in several ways, the case's own reading is kept.
    return next((each for each in (plan, *plan.readings) if each.output.shape == case.base.output.shape), plan)


def misreads(change: Callable[[Params], Params]) -> list[Predictor]:
    """Parameters that are misread: everywhere, or only where elements are read, while the shape stays right."""

    def other_plan(case: Case) -> Plan | None:
        params = case.geometry.params | change(case.geometry.params)
        return None if params == case.geometry.params or case.op.index_operand else plan_with(case, params)

    def everywhere(case: Case) -> ExpectedResults | None:
        plan = other_plan(case)
        return by_plan(case, plan) if plan else None

    def in_reads(case: Case) -> ExpectedResults | None:
        plan = other_plan(case)
        if plan is None or plan.output.shape == case.base.output.shape or plan.input != case.base.input:
            return None
        if isinstance(plan, Sampled | Formula) or _of_columns(case.op):  # their axes mean nothing in another shape
            return None
        if type(plan) is not type(case.base) or plan.inside:
            return None
        axes = [
            _within(right._replace(reads=wrong.reads, weighting=wrong.weighting))
            for right, wrong in zip(case.base.axes, plan.axes, strict=True)
        ]
        return by_plan(case, replace(case.base, axes=axes))

    return [everywhere, in_reads]


def _within(axis: Axis) -> Axis:
    if axis.reads is itself and axis.length <= axis.size:
        return axis
    return axis._replace(reads=lambda o: [i for i in axis.reads(o) if 0 <= i < axis.size])


Alteration = Callable[[Array, DType], Array | None]


def alters_input(change: Alteration) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        changed = change(raw(case.primary), case.dtype)
        if changed is None or changed.tobytes() == case.primary.data:
            return None
        return expected(case.with_inputs({case.op.tensors[0]: with_raw(case.primary, changed)}))

    return predict


def alters_output(change: Alteration) -> Predictor:
    def predict(case: Case) -> ExpectedResults | None:
        if (
            change(raw(case.primary)[:0], case.dtype) is None
            or case.op.combines in ("sum", "any", "formula")
            or isinstance(case.base, Linear)
        ):
            return None
        right, name = expected(case), case.op.results[0]
        moves = right[name]
        if isinstance(moves, OneOf):
            return right | {name: replace(moves, candidates=np.asarray(change(moves.candidates, case.dtype)))}
        assert isinstance(moves, Exact)
        return right | {name: replace(moves, elements=np.asarray(change(moves.elements, case.dtype)))}

    return before_finishing(predict)


def usual_roundoffs(case: Case) -> Roundoffs:
    return roundoffs(DEFAULT_PRECISION, case.dtype, real_for(case.dtype))


def filled_with(byte: int, dtype: DType, count: int) -> Array:
    """Returns the raw elements of memory that holds one byte throughout."""
    return np.full(count * dtype.size, byte, np.uint8).view(raw_type(dtype))


class Moved(Derived):
    """Element `k` is what element `origins[k]` should be, or `filling` where that is -1. It has their shape."""

    def __init__(self, inner: Expected, origins: Array, filling: Array) -> None:
        super().__init__(inner)
        self.origins, self.filling, self.shape = origins.ravel(), filling, origins.shape

    def typical(self) -> Array:
        return np.asarray(np.concatenate([self.inner.typical(), self.filling])[self.origins])

    def check(self, got: Tensor, precision: Precision) -> tuple[Array, int]:
        placed, restored = self.origins >= 0, np.concatenate([self.inner.typical(), self.filling])
        restored[self.origins[placed]] = raw(got)[placed]
        wrong = self.inner.check(with_raw(got, restored[:-1], self.inner.shape), precision)[0]
        return np.append(wrong, False)[self.origins] | (raw(got) != restored[self.origins]), 0
