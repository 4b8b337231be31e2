"""grid_sample2d. The gradient of its input is added up atomically, so its last bit may differ between runs."""

from math import prod

from opconform.gpu_impl.runtime.checks import check, check_gradient
from opconform.gpu_impl.runtime.copy import zero_fill
from opconform.gpu_impl.runtime.dtypes import FLOATS
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import Job, Launch, Operand, Steps

SOURCE = "sample/grid_sample.cu"
_TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}
_PADDINGS = ("zeros", "border", "reflection")

Modes = tuple[str, str, bool]


def forward(
    input: Operand, grid: Operand, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool = False
) -> Job:
    check(mode in _TAPS, f"mode must be one of {', '.join(_TAPS)}")
    check(padding_mode in _PADDINGS, f"padding_mode must be one of {', '.join(_PADDINGS)}")
    check(input.dtype in FLOATS and grid.dtype == input.dtype, "the input and the grid must have one floating dtype")
    check(len(input.shape) == 4 and all(n > 0 for n in input.shape[2:]), "the input must be [N, C, H, W], with pixels")
    check(len(grid.shape) == 4 and grid.shape[::3] == (input.shape[0], 2), "the grid must be [N, h, w, 2]")
    shape, order, modes = (*input.shape[:2], *grid.shape[1:3]), input.order(2), (mode, padding_mode, align_corners)
    return Job(shape, order, lambda: _launch("Sample", input, Operand.dense(input.dtype, shape, order), grid, modes))


def gradients(
    grad_output: Operand,
    input: Operand,
    grid: Operand,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> tuple[Job, Job]:
    """Returns the jobs for the gradient of the input, and for that of the grid."""
    modes = mode, padding_mode, align_corners
    check_gradient(grad_output, forward(input, grid, *modes).shape)
    check(grad_output.dtype == input.dtype, "grad_output must have the input's dtype")
    of_input = Job(input.shape, input.order(2), lambda: _input_gradient(grad_output, input, grid, modes))
    return of_input, Job(grid.shape, (0, 1, 2, 3), lambda: _launch("GridGradient", input, grad_output, grid, modes))


def _input_gradient(gradient: Operand, input: Operand, grid: Operand, modes: Modes) -> Steps:
    count, sums = prod(input.shape), Operand.dense("float64", input.shape, input.order(2))
    adding = [(_launch("InputGradient", sums, gradient, grid, modes), (0, 2, 4))] if prod(gradient.shape) else []
    rounding = make_launch(SOURCE, "Round", [FLOATS[input.dtype]], [count], count)
    return Steps([(zero_fill(8 * count), (4,)), *adding, (rounding, (4, 3))], [8 * count])


def _launch(template: str, image: Operand, samples: Operand, grid: Operand, modes: Modes) -> Launch:
    (mode, padding, corners), (batch, rows, columns, _) = modes, grid.shape
    fields: list[Field] = [batch * rows * columns, Divisor(columns), Divisor(rows), *image.shape[1:]]
    fields += [_PADDINGS.index(padding), int(bool(corners)), *image.strides, *samples.strides]
    fields += [grid.strides[k] for k in (0, 3, 1, 2)]
    reach = max(image.max_offset, samples.max_offset, grid.max_offset, prod(grid.shape))
    return make_launch(SOURCE, template, [FLOATS[grid.dtype], _TAPS[mode]], fields, reach)
