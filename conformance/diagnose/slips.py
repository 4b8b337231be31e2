"""The usual slips between a dump and the call that it is said to come from."""

from collections.abc import Iterator, Mapping

import numpy as np

from opconform.conformance.core import vectorized
from opconform.conformance.core.arrays import Array, as_indices, cast, from_numpy, numbers, raw, with_raw
from opconform.conformance.core.case import Case
from opconform.conformance.core.comparison import axis_order
from opconform.conformance.core.geometry import channel_axis, params_for_shape
from opconform.conformance.diagnose.cause import Cause
from opconform.conformance.diagnose.provenance import call_text
from opconform.conformance.formats.respelling import relatives
from opconform.conformance.judge.expected import as_tensor, expected
from opconform.conformance.judge.finishing import before_fill_or_clamp
from opconform.conformance.judge.weighted import Weighted
from opconform.oracle import Tensor
from opconform.oracle.plan import Max
from opconform.oracle.precision import DEFAULT_PRECISION

_LITTLE = 1e-3  # noise, as a share of the input's largest element
_MOST_TRIED = 2**18  # elements, past which other calls are first tried on one plane


def input_noise(case: Case, results: Mapping[str, Tensor]) -> float:
    """How far at least some input element has to be off, for each result to be right. Infinite if no noise will do."""
    name, right = case.op.results[0], expected(case)
    got = results[name]
    if (
        not case.dtype.inexact
        or case.dtype.kind == "complex"
        or (got.dtype, got.shape) != (right[name].dtype, right[name].shape)
    ):
        return np.inf
    with np.errstate(all="ignore"):
        ours, theirs = _reals(as_tensor(right[name])), _reals(got)
        errors = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, abs(ours - theirs))
        noise = np.nan_to_num(np.where(errors == 0, 0, errors / gains(case)), nan=np.inf, posinf=np.inf).max(initial=0)
    return float(max(noise, _of_the_others(case, results)))


def _typical_size(values: Array) -> float:
    """Returns the largest size, unless that is an outlier beside which all the rest would count as noise."""
    sizes = abs(values[np.isfinite(values) & (values != 0)])
    return float(min(sizes.max(), 16 * np.median(sizes))) if len(sizes) else 0


def slip(case: Case, results: Mapping[str, Tensor], noise: float = 0) -> Cause | None:
    """`noise` is what the user has accepted."""
    values = _reals(case.primary) if case.dtype.kind == "float" else np.zeros(0)
    share = max(_LITTLE, 2.0 ** (1 - case.dtype.precision)) if len(values) else 0
    little = max(noise, share * _typical_size(values))
    if 0 < (needed := input_noise(case, results)) <= little:
        flag = float(f"{needed * 1.5:.0e}")
        said = (
            f"the output is right up to noise of {needed:.1g} in the input, as if it came from a slightly different one"
        )
        return Cause("input-noise", f"{said}; --noise {flag:g} accepts that")
    if case.op.is_backward or len(case.inputs) > 1:
        return None
    got = results[case.op.results[0]]
    if _fits(case, got, little):  # then the fault is in a later result, and no misreading explains that
        return None
    for id, said, other, output in _misreadings(case, got):
        if _fits(other, output, little):
            return Cause(id, said)
    return None


def _misreadings(case: Case, got: Tensor) -> Iterator[tuple[str, str, Case, Tensor]]:
    """Each with the call that would then be the true one, and its output."""
    name, shape, rank = case.op.tensors[0], case.shape, len(case.shape)
    elements, channels = raw(case.primary).reshape(shape), channel_axis(case.op, rank)

    def on(array: Array) -> Case:
        return case.with_inputs({name: with_raw(case.primary, array)})

    if channels is not None and shape[channels] in (3, 4):
        swapped = elements.take([2, 1, 0, 3][: shape[channels]], channels)
        yield (
            "channels-reversed",
            "the channels are in reverse order: one side has BGR and the other RGB",
            on(swapped),
            got,
        )
    if rank >= 3 and channels is not None:
        own, other = ("NHWC", "NCHW") if case.op.channels_last else ("NCHW", "NHWC")
        order = (0, rank - 1, *range(1, rank - 1)) if case.op.channels_last else (0, *range(2, rank), 1)
        back = np.argsort(order)
        inputs = {
            "": case,
            f"the input's memory is {other}, and is read as {own}": on(
                elements.reshape([shape[k] for k in order]).transpose(back)
            ),
            f"the kernel reads the input's {own} memory as {other}": on(elements.transpose(order).reshape(shape)),
        }
        outputs = {"": got}
        if got.shape == case.result_shape and len(got.shape) == rank:
            stored = raw(got).reshape([got.shape[k] for k in order]).transpose(back)
            outputs[f"the output's memory is {other}, and is read as {own}"] = with_raw(got, stored)
        for inward, call in inputs.items():
            yield from (
                ("memory-misread", "; and ".join(filter(None, (inward, outward))), call, output)
                for outward, output in outputs.items()
                if inward or outward
            )
    for relative in relatives(case):
        order = tuple(axis_order(case, relative))
        if len(got.shape) == rank and tuple(got.shape[k] for k in order) == relative.result_shape:
            output = with_raw(got, raw(got).reshape(got.shape).transpose(order), relative.result_shape)
            yield "another-call", f"it is the result of another call: {call_text(relative)}", relative, output


def _fits(case: Case, output: Tensor, noise: float) -> bool:
    if output.shape != case.result_shape:
        return False
    if case.size > _MOST_TRIED and (first := _first_plane(case, output)) and not _fits(*first, noise):
        return False
    name = case.op.results[0]
    right = expected(case)[name]
    if right.dtype is not output.dtype:
        output = cast(output, right.dtype) if right.dtype is not case.dtype else output
    return right.dtype is output.dtype and (
        input_noise(case, {name: output}) <= noise or not right.check(output, DEFAULT_PRECISION)[0].any()
    )


def _first_plane(case: Case, output: Tensor) -> tuple[Case, Tensor] | None:
    channels = channel_axis(case.op, len(case.shape))
    index = tuple(slice(1) if k in (0, channels) else slice(None) for k in range(len(case.shape)))
    if len(output.shape) != len(case.shape):
        return None
    x, y = (with_raw(each, part := raw(each).reshape(each.shape)[index], part.shape) for each in (case.primary, output))
    small = Case(case.op, params_for_shape(case.op, case.shape, x.shape, case.params), {case.op.tensors[0]: x})
    return (small, y) if x.shape != case.shape and not small.violation and small.result_shape == y.shape else None


def _reals(tensor: Tensor) -> Array:
    return numbers(raw(tensor), tensor.dtype).astype(float)


def gains(case: Case) -> Array:
    """By how much each element of the first result moves, at most, if every input element moves by 1."""
    if case.weighs:
        ones = from_numpy(np.ones(case.primary.shape, np.float32))
        answer = before_fill_or_clamp(
            expected(case.with_inputs({case.op.tensors[0]: cast(ones, case.dtype)}))[case.op.results[0]]
        )
        assert isinstance(answer, Weighted)
        return answer.absolute_sums()
    if case.transposed:
        return np.bincount(case.sources + 1, minlength=case.base.inputs + 1)[1:]
    return np.asarray(case.sources >= 0)


def _of_the_others(case: Case, results: Mapping[str, Tensor]) -> float:
    """An index may name any element of its window that noise could have made the greatest."""
    others, plan = [name for name in case.op.results[1:] if name in results], case.plan
    if not others:
        return 0
    if not isinstance(plan, Max) or results[others[0]].shape != case.result_shape:
        return np.inf
    taps, indices = vectorized.taps(plan), raw(as_indices(results[others[0]])).astype(np.int64)
    named = (plan.index(taps) == indices[:, None]) & (taps >= 0)
    if not named.any(axis=1).all():
        return np.inf
    values, chosen = _reals(case.primary), vectorized.pick_per_row(taps, named.argmax(axis=1))
    with np.errstate(invalid="ignore"):
        gaps = np.where(chosen == case.sources, 0, values[case.sources] - values[chosen])
    return float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0) / 2)
