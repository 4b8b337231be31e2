"""Sums, means and variances over any axes, and running sums."""

from math import inf, prod

from opconform.gpu_impl.formula.program import Program, check_floats, checked_axes, checked_real, job_of, memory_order
from opconform.gpu_impl.formula.runs import Tensors
from opconform.gpu_impl.formula.scan import add_scan
from opconform.gpu_impl.formula.sweep import TOTAL, Formula, Sweep
from opconform.gpu_impl.runtime.checks import Ints, check_gradient
from opconform.gpu_impl.runtime.job import Job, Operand


def total(kind: str, input: Operand, dim: Ints, keepdim: bool = False) -> Job:
    return _reduce(TOTAL._replace(factor=_count(input, dim) if kind == "mean" else 1), input, dim, keepdim)


def total_backward(kind: str, grad_output: Operand, input: Operand, dim: Ints, keepdim: bool = False) -> Job:
    factor = 1 / max(_count(input, dim), 1) if kind == "mean" else 1
    return _gradient(Formula("TotalGradient", factor=factor), grad_output, input, dim, keepdim)


def variance(input: Operand, dim: Ints, keepdim: bool = False, correction: float = 1) -> Job:
    count, lost = _count(input, dim), checked_real("correction", correction)
    formula = Formula("Variance", summary=3, reduces=True, factor=max(count - lost, 0) if count else 0)
    return _reduce(formula, input, dim, keepdim)


def variance_backward(
    grad_output: Operand, input: Operand, dim: Ints, keepdim: bool = False, correction: float = 1
) -> Job:
    freedom = max(_count(input, dim) - checked_real("correction", correction), 0)
    formula = Formula("VarianceGradient", summary=1, factor=2 / freedom if freedom else inf)
    return _gradient(formula, grad_output, input, dim, keepdim)


def cumsum(input: Operand, dim: int) -> Job:
    return _running_sums([input], dim)


def cumsum_backward(grad_output: Operand, input: Operand, dim: int) -> Job:
    check_gradient(grad_output, input.shape)
    return _running_sums([grad_output, input], dim)


def _running_sums(operands: list[Operand], dim: int) -> Job:
    check_floats(*operands)
    axes, reverse = checked_axes(operands[0], [dim]), len(operands) == 2

    def build(program: Program) -> None:
        add_scan(program, program.inputs[0], program.results[0], axes, reverse)

    return job_of(build, operands, operands[0].shape, memory_order(operands[-1]))


def _count(input: Operand, dim: Ints) -> int:
    return prod(input.shape[axis] for axis in checked_axes(input, dim))


def _reduced_shape(input: Operand, axes: Ints, keepdim: bool) -> tuple[list[int], list[int]]:
    """Returns the shape of a reduction's result, and the axis of the input that each of its axes stands for."""
    remaining = [axis for axis in range(len(input.shape)) if keepdim or axis not in axes]
    return [1 if axis in axes else input.shape[axis] for axis in remaining], remaining


def _reduce(formula: Formula, input: Operand, dim: Ints, keepdim: bool) -> Job:
    check_floats(input)
    axes = checked_axes(input, dim)
    shape, remaining = _reduced_shape(input, axes, keepdim)

    def build(program: Program) -> None:
        output = program.results[0].spread(input.shape, remaining)
        Sweep(program, formula, Tensors(program.inputs[0], output=output), axes).add()

    return job_of(build, [input], shape, [remaining.index(axis) for axis in memory_order(input) if axis in remaining])


def _gradient(formula: Formula, grad_output: Operand, input: Operand, dim: Ints, keepdim: bool) -> Job:
    check_floats(grad_output, input)
    axes = checked_axes(input, dim)
    shape, remaining = _reduced_shape(input, axes, keepdim)
    check_gradient(grad_output, shape)

    def build(program: Program) -> None:
        gradient, values = program.inputs[0].spread(input.shape, remaining), program.inputs[1]
        tensors = Tensors(values if formula.summary else None, weight=gradient, output=program.results[0])
        Sweep(program, formula, tensors, axes if formula.summary else ()).add()

    return job_of(build, [grad_output, input], input.shape, memory_order(input))
