"""Matrix products and linear layers, as nests of loops."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opconform.gpu_impl.product.product import Access, Nest, checked_operands, sum_products
from opconform.gpu_impl.runtime.checks import Ints, check, check_gradient
from opconform.gpu_impl.runtime.job import Job, Operand


class Factors(NamedTuple):
    """The loops of a product of two tensors, and the loop along each axis of them and of their result."""

    extents: Mapping[str, int]
    first: Sequence[str]
    second: Sequence[str]
    output: Sequence[str]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.extents[name] for name in self.output)

    def strides(self, operand: Operand, axes: Sequence[str]) -> dict[str, int]:
        """Returns the stride of each loop. One along which the tensor is broadcast is left out."""
        steps = zip(axes, operand.shape, operand.strides, strict=True)
        return {name: stride for name, size, stride in steps if size == self.extents[name]}


def matmul(input: Operand, other: Operand) -> Job:
    return _output(_matmul_factors(input, other), checked_operands(input, other))


def matmul_backward(grad_output: Operand, input: Operand, other: Operand) -> tuple[Job, ...]:
    return _gradients(_matmul_factors(input, other), checked_operands(grad_output, input, other))


def linear(input: Operand, weight: Operand, bias: Operand | None = None) -> Job:
    factors = _linear_factors(input, weight)
    check(bias is None or bias.shape == weight.shape[:1], "bias must have an element for each row of weight")
    return _output(factors, checked_operands(input, weight, bias))


def linear_backward(grad_output: Operand, input: Operand, weight: Operand) -> tuple[Job, ...]:
    factors, operands = _linear_factors(input, weight), checked_operands(grad_output, input, weight)
    gradients = _gradients(factors, operands)
    of_output = factors._replace(extents=dict(zip(factors.output, factors.shape, strict=True)))
    gradient = Access(0, factors.strides(grad_output, factors.output))
    return *gradients, _job(of_output, operands, weight.shape[:1], ["column"], gradient)


def _matmul_factors(input: Operand, other: Operand) -> Factors:
    check(input.shape and other.shape, "both tensors must have at least one axis")
    row, column = ["row"] * (len(input.shape) > 1), ["column"] * (len(other.shape) > 1)
    first, second = [*_batch(len(input.shape) - 2), *row, "term"], [*_batch(len(other.shape) - 2), "term", *column]
    extents = dict(zip(first, input.shape, strict=True))
    for name, size in zip(second, other.shape, strict=True):
        known = extents.get(name, size)
        check(known == size or (name != "term" and 1 in (known, size)), "the shapes cannot be multiplied")
        extents[name] = size if known == 1 else known
    return Factors(extents, first, second, [*_batch(max(len(first), len(second)) - 2), *row, *column])


def _linear_factors(input: Operand, weight: Operand) -> Factors:
    check(input.shape and len(weight.shape) == 2, "input must have at least one axis, and weight two")
    check(input.shape[-1] == weight.shape[1], "the last axes of input and weight must have the same size")
    leading = _batch(len(input.shape) - 1)
    extents = dict(zip([*leading, "term", "column"], (*input.shape, weight.shape[0]), strict=True))
    return Factors(extents, [*leading, "term"], ["column", "term"], [*leading, "column"])


def _batch(count: int) -> list[str]:
    """Names leading axes from the last, as broadcasting pairs them."""
    return [f"batch {k}" for k in range(count, 0, -1)]


def _output(factors: Factors, operands: Sequence[Operand]) -> Job:
    axes = factors.first, factors.second, ["column"]
    accesses = [Access(k, factors.strides(operand, axes[k])) for k, operand in enumerate(operands)]
    return _job(factors, operands, factors.shape, factors.output, *accesses)


def _gradients(factors: Factors, operands: Sequence[Operand]) -> tuple[Job, Job]:
    check_gradient(operands[0], factors.shape)
    axes = factors.output, factors.first, factors.second
    gradient, first, second = (Access(k, factors.strides(operand, axes[k])) for k, operand in enumerate(operands))
    return (
        _job(factors, operands, operands[1].shape, factors.first, gradient, second),
        _job(factors, operands, operands[2].shape, factors.second, first, gradient),
    )


def _job(
    factors: Factors,
    operands: Sequence[Operand],
    shape: Ints,
    axes: Sequence[str],
    left: Access,
    right: Access | None = None,
    bias: Access | None = None,
) -> Job:
    """Plans a row-major result, with a loop of the product along each of its axes."""
    order = tuple(range(len(shape)))
    result = factors.strides(Operand.dense(operands[0].dtype, tuple(shape), order), axes)
    nest = Nest(factors.extents, result, left, right, bias)
    return Job(tuple(shape), order, lambda: sum_products(operands, nest))
