"""Attention by its definition: two products and a softmax, on wide copies. It stores all the scores."""

from math import prod
from typing import NamedTuple

from opconform.gpu_impl.formula import softmax
from opconform.gpu_impl.formula.program import (
    Program,
    Tensor,
    arithmetic_of,
    check_floats,
    checked_real,
    job_of,
    number_field,
    row_major,
)
from opconform.gpu_impl.formula.runs import Tensors, axis_loops, loop_fields, merged_in_order, reach_of
from opconform.gpu_impl.formula.sweep import Formula, Sweep
from opconform.gpu_impl.product.matmul import matmul, matmul_backward
from opconform.gpu_impl.runtime.checks import Ints, check, check_gradient
from opconform.gpu_impl.runtime.dtypes import number_type
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import Job, Operand

SOURCE = "formula/attention.cu"
_NO_MASK, _CAUSAL, _OF_ITS_DTYPE = 0, 1, 4  # the kinds of MaskScores
_MASKS = {"bool": 2, "float32": 3}


class Call(NamedTuple):
    scores: tuple[int, ...]  # the shapes of these
    output: tuple[int, ...]
    scale: float
    is_causal: bool
    grouped: bool


class Weights(NamedTuple):
    """What the forward and the backward both work out. Every tensor is dense, and the keys are transposed."""

    query: Tensor
    key: Tensor
    value: Tensor
    scores: Tensor
    probabilities: Tensor


def forward(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Job:
    call = _checked(query, key, value, attn_mask, is_causal, scale, enable_gqa)

    def build(program: Program) -> None:
        weights = _add_weights(program, call, *program.inputs)
        factors = _by_heads(call, weights.probabilities, weights.value), weights.value
        output = program.include(matmul(*(each.operand for each in factors)), *factors)
        _add_conversion(program, output, program.results[0])

    return job_of(build, [query, key, value, attn_mask], call.output, range(len(call.output)))


def backward(
    grad_output: Operand,
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Job:
    call = _checked(query, key, value, attn_mask, is_causal, scale, enable_gqa)
    check_floats(grad_output, query)
    check_gradient(grad_output, call.output)

    def build(program: Program) -> None:
        def gradients(gradient: Tensor, left: Tensor, right: Tensor) -> list[Tensor]:
            tensors = _by_heads(call, gradient, right), _by_heads(call, left, right), right
            return [program.include(job, *tensors) for job in matmul_backward(*(each.operand for each in tensors))]

        weights, gradient = _add_weights(program, call, *program.inputs[1:]), _widened(program, program.inputs[0])
        of_probabilities, of_value = gradients(gradient, weights.probabilities, weights.value)
        of_scores = weights.scores  # which have served
        tensors = Tensors(weights.probabilities, _reshaped(of_probabilities, call.scores), output=of_scores)
        Sweep(program, Formula("ScoreGradient", summary=1, factor=call.scale), tensors, [len(call.scores) - 1]).add()
        of_query, of_key = gradients(of_scores, weights.query, weights.key)
        _add_conversion(program, of_query, program.results[0])
        _add_conversion(program, _transposed(of_key), program.results[1])
        _add_conversion(program, of_value, program.results[2])

    operands = [grad_output, query, key, value, attn_mask]
    return job_of(build, operands, query.shape, range(len(query.shape)), key.shape, value.shape)


def _checked(
    query: Operand, key: Operand, value: Operand, mask: Operand | None, is_causal: bool, scale: float | None, gqa: bool
) -> Call:
    check_floats(query, key, value)
    least = 3 if gqa else 2
    check(min(len(each.shape) for each in (query, key, value)) >= least, f"each tensor must have at least {least} axes")
    check(query.shape[-1] == key.shape[-1], "query and key must have the same last size")
    check(key.shape[-2] == value.shape[-2], "key and value must have the same length")
    batches = [each.shape[:-2] for each in (query, key, value)]
    if gqa:
        heads = query.shape[-3]
        divide = all(each[-1] == heads or (each[-1] and heads % each[-1] == 0) for each in batches[1:])
        check(divide, "the heads of key and of value must divide those of query")
        batches = [(*each[:-1], heads) for each in batches]
    scores = (*_broadcast(batches[0], batches[1]), query.shape[-2], key.shape[-2])
    output = (*_broadcast(scores[:-2], batches[2]), query.shape[-2], value.shape[-1])
    if mask:
        check(not is_causal, "attn_mask must not be given with is_causal")
        check(mask.dtype in (*_MASKS, query.dtype), "attn_mask must be bool, float32 or of the query's dtype")
        check(_broadcast(mask.shape, scores) == scores, f"attn_mask must broadcast to {scores}")
    factor = max(query.shape[-1], 1) ** -0.5 if scale is None else checked_real("scale", scale)
    return Call(scores, output, factor, bool(is_causal), bool(gqa))


def _broadcast(first: Ints, second: Ints) -> tuple[int, ...]:
    rank = max(len(first), len(second))
    pairs = list(zip(*([1] * (rank - len(each)) + list(each) for each in (first, second)), strict=True))
    check(all(a == b or 1 in (a, b) for a, b in pairs), f"{tuple(first)} and {tuple(second)} do not broadcast")
    return tuple(b if a == 1 else a for a, b in pairs)


def _add_weights(
    program: Program, call: Call, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
) -> Weights:
    dtype, rank = query.operand.dtype, len(call.scores)
    query, key, value = (_widened(program, each) for each in (query, _transposed(key), value))
    queries = _by_heads(call, query, key)
    scores = _reshaped(program.include(matmul(queries.operand, key.operand), queries, key), call.scores)

    _add_scaling(program, call, scores, dtype, mask)
    probabilities = program.scratch(arithmetic_of(dtype), call.scores)
    Sweep(program, softmax.formula_of("masked"), Tensors(scores, output=probabilities), [rank - 1]).add()
    return Weights(query, key, value, scores, probabilities)


def _add_scaling(program: Program, call: Call, scores: Tensor, dtype: str, mask: Tensor | None = None) -> None:
    """Scales and masks the scores of tensors of this dtype, in place."""
    rank = len(call.scores)
    kind = _MASKS.get(mask.operand.dtype, _OF_ITS_DTYPE) if mask else _CAUSAL if call.is_causal else _NO_MASK
    spread = mask.spread(call.scores, range(rank - len(mask.operand.shape), rank)) if mask else scores
    fields: list[Field] = [prod(call.scores), kind, *(Divisor(call.scores[axis] or 1) for axis in (-1, -2))]
    fields += [number_field(dtype, call.scale), *_row_major_loops(spread)]
    program.add(make_launch(SOURCE, "MaskScores", [number_type(dtype)], fields, reach_of([spread])), mask, scores)


def _by_heads(call: Call, tensor: Tensor, shared: Tensor) -> Tensor:
    """Joins the rows of the heads that share one head of a key or a value."""
    if not call.grouped:
        return tensor
    (*batch, heads, rows, columns), groups = tensor.operand.shape, shared.operand.shape[-3]
    return _reshaped(tensor, (*batch, groups, heads // (groups or 1) * rows, columns))


def _reshaped(dense: Tensor, shape: Ints) -> Tensor:
    return dense._replace(operand=row_major(dense.operand.dtype, shape))


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.viewed(*((*each[:-2], each[-1], each[-2]) for each in (tensor.operand.shape, tensor.operand.strides)))


def _widened(program: Program, tensor: Tensor) -> Tensor:
    copy = program.scratch(arithmetic_of(tensor.operand.dtype), tensor.operand.shape)
    _add_conversion(program, tensor, copy)
    return copy


def _add_conversion(program: Program, source: Tensor, target: Tensor) -> None:
    fields = [prod(source.operand.shape), *_row_major_loops(source)]
    types = [number_type(each.operand.dtype) for each in (source, target)]
    program.add(make_launch(SOURCE, "Convert", types, fields, reach_of([source])), source, target)


def _row_major_loops(tensor: Tensor) -> list[Field]:
    axes = reversed(range(len(tensor.operand.shape)))
    return loop_fields(merged_in_order(axis_loops(Tensors(tensor), axes)), [tensor])
