"""Layer, RMS and group norms. The backward works the statistics out again from the input."""

from collections.abc import Sequence
from math import prod

from opconform.gpu_impl.formula.norm_gradients import add_in_one_pass, add_parameter_gradients
from opconform.gpu_impl.formula.program import Program, Tensor, check_floats, checked_real, job_of, memory_order
from opconform.gpu_impl.formula.runs import Tensors, choose_run
from opconform.gpu_impl.formula.sweep import TOTAL, Formula, Sweep
from opconform.gpu_impl.runtime.checks import Ints, check, check_gradient, integers
from opconform.gpu_impl.runtime.copy import zero_fill
from opconform.gpu_impl.runtime.job import Job, Operand

_CENTRED, _UNCENTRED = range(2)  # the choices of formulas.cuh
_NORM, _GRADIENT = Formula("Norm", summary=3, weighted=True), Formula("NormGradient", summary=5, weighted=True)


def layer_norm(
    input: Operand,
    weight: Operand | None = None,
    bias: Operand | None = None,
    normalized_shape: Ints = (),
    eps: float = 1e-5,
) -> Job:
    formula = _NORM._replace(choice=_CENTRED, factor=checked_real("eps", eps))
    return _over_last_axes(formula, input, weight, bias, normalized_shape)


def rms_norm(
    input: Operand, weight: Operand | None = None, normalized_shape: Ints = (), eps: float | None = None
) -> Job:
    formula = _NORM._replace(choice=_UNCENTRED, factor=_rms_eps(input, eps))
    return _over_last_axes(formula, input, weight, None, normalized_shape)


def layer_norm_backward(
    grad_output: Operand,
    input: Operand,
    weight: Operand | None = None,
    normalized_shape: Ints = (),
    eps: float = 1e-5,
) -> Job:
    formula = _GRADIENT._replace(choice=_CENTRED, factor=checked_real("eps", eps))
    return _gradients_over_last_axes(formula, grad_output, input, weight, normalized_shape)


def rms_norm_backward(
    grad_output: Operand,
    input: Operand,
    weight: Operand | None = None,
    normalized_shape: Ints = (),
    eps: float | None = None,
) -> Job:
    formula = _GRADIENT._replace(choice=_UNCENTRED, factor=_rms_eps(input, eps))
    return _gradients_over_last_axes(formula, grad_output, input, weight, normalized_shape)


def group_norm(
    input: Operand, weight: Operand | None = None, bias: Operand | None = None, num_groups: int = 0, eps: float = 1e-5
) -> Job:
    groups, formula = _checked_groups(input, weight, bias, num_groups), _NORM._replace(factor=checked_real("eps", eps))

    def build(program: Program) -> None:
        values, *given = program.inputs
        parameters = [_in_groups(each.spread(input.shape, [1]), groups) for each in given]
        output, values = _in_groups(program.results[0], groups), _in_groups(values, groups)
        tensors = _with_parameters(values, weight, bias, parameters, output)
        Sweep(program, formula, tensors, range(2, len(input.shape) + 1)).add()

    return job_of(build, [input, weight, bias], input.shape, memory_order(input))


def group_norm_backward(
    grad_output: Operand, input: Operand, weight: Operand | None = None, num_groups: int = 0, eps: float = 1e-5
) -> Job:
    """The summaries are taken for each channel, so that they give the gradients of the weight and the bias too."""
    groups = _checked_groups(input, weight, None, num_groups)
    formula = _GRADIENT._replace(factor=checked_real("eps", eps))
    check_floats(grad_output, input)
    check_gradient(grad_output, input.shape)

    def build(program: Program) -> None:
        if not prod(input.shape):
            _clear(program)
            return
        gradient, values, output = (_in_groups(each, groups) for each in (*program.inputs[:2], program.results[0]))
        weights = _in_groups(program.inputs[2].spread(input.shape, [1]), groups) if weight else None
        tensors, rank = Tensors(values, gradient, weights, output=output), len(input.shape) + 1
        run = choose_run(tensors, range(3, rank))
        pieces = prod(input.shape[2:]) // run.extent
        stage = Sweep(program, formula, tensors, range(2, rank)).add_in_stages(run, per_weight=pieces)
        add_parameter_gradients(program, input.shape[0] * pieces * stage.parts, stage, pieces)

    return job_of(build, [grad_output, input, weight], input.shape, memory_order(input), *[input.shape[1:2]] * 2)


def _rms_eps(input: Operand, eps: float | None) -> float:
    """PyTorch's default is the machine epsilon of the arithmetic, and not of the storage."""
    if eps is None:
        return 2.0**-52 if input.dtype == "float64" else 2.0**-23
    return checked_real("eps", eps)


def _with_parameters(
    input: Tensor, weight: Operand | None, bias: Operand | None, present: Sequence[Tensor], output: Tensor
) -> Tensors:
    return Tensors(input, None, present[0] if weight else None, present[-1] if bias else None, output)


def _last_axes(input: Operand, weight: Operand | None, bias: Operand | None, normalized_shape: Ints) -> range:
    check_floats(input, weight, bias)
    shape = integers("normalized_shape", normalized_shape)
    check(shape and input.shape[-len(shape) :] == shape, "normalized_shape must be the last sizes of the input")
    check(all(each.shape == shape for each in (weight, bias) if each), "weight and bias must have normalized_shape")
    return range(len(input.shape) - len(shape), len(input.shape))


def _over_last_axes(formula: Formula, input: Operand, weight: Operand | None, bias: Operand | None, shape: Ints) -> Job:
    axes = _last_axes(input, weight, bias, shape)

    def build(program: Program) -> None:
        parameters = [each.spread(input.shape, axes) for each in program.inputs[1:]]
        tensors = _with_parameters(program.inputs[0], weight, bias, parameters, program.results[0])
        Sweep(program, formula, tensors, axes).add()

    return job_of(build, [input, weight, bias], input.shape, memory_order(input))


def _gradients_over_last_axes(
    formula: Formula, grad_output: Operand, input: Operand, weight: Operand | None, shape: Ints
) -> Job:
    axes = _last_axes(input, weight, None, shape)
    check_floats(grad_output, input)
    check_gradient(grad_output, input.shape)

    def build(program: Program) -> None:
        if not prod(input.shape):
            _clear(program)
            return
        gradient, values = program.inputs[:2]
        weights = program.inputs[2].spread(input.shape, axes) if weight else None
        tensors = Tensors(values, gradient, weights, output=program.results[0])
        if add_in_one_pass(program, formula, tensors, prod(input.shape[axes[0] :])):
            return
        means = Sweep(program, formula, tensors, axes).add(keeps_coefficients=True)
        assert means
        of_weight, *of_bias = (each.spread(input.shape, axes) for each in program.results[1:])
        tensors = Tensors(values, gradient, means, means._replace(start=1), of_weight)
        Sweep(program, TOTAL._replace(name="WeightGradient", weighted=True), tensors, range(axes[0])).add()
        for each in of_bias:
            Sweep(program, TOTAL, Tensors(gradient, output=each), range(axes[0])).add()

    further = [input.shape[axes[0] :]] * (2 if formula.choice == _CENTRED else 1)
    return job_of(build, [grad_output, input, weight], input.shape, memory_order(input), *further)


def _clear(program: Program) -> None:
    for each in program.results[1:]:
        program.add(zero_fill(prod(each.operand.shape) * each.operand.itemsize), each)


def _checked_groups(input: Operand, weight: Operand | None, bias: Operand | None, num_groups: int) -> int:
    check_floats(input, weight, bias)
    (groups,) = integers("num_groups", [num_groups])
    check(len(input.shape) >= 2, "the input must have at least 2 axes")
    check(groups > 0 and input.shape[1] % groups == 0, "num_groups must be positive, and divide the channels")
    parameters = [each for each in (weight, bias) if each]
    check(all(each.shape == input.shape[1:2] for each in parameters), "weight and bias must have one value a channel")
    return groups


def _in_groups(tensor: Tensor, groups: int) -> Tensor:
    """Returns a view with an axis for the groups, and one for the channels of each."""
    (samples, channels, *sizes), (apart, step, *strides) = tensor.operand.shape, tensor.operand.strides
    each = channels // groups
    return tensor.viewed((samples, groups, each, *sizes), (apart, step * each, step, *strides))
