"""grid_sample2d."""

from math import prod

from opconform.gpu_impl.checks import check, check_gradient
from opconform.gpu_impl.job import FLOATS, Divisor, Field, Job, Launch, Operand, Steps, launch, zeros

SOURCE = "grid_sample.cu"
_TAPS = {"nearest": 1, "bilinear": 2, "bicubic": 4}
_PADDINGS = ("zeros", "border", "reflection")

Modes = tuple[str, str, bool]


def forward(input: Operand, grid: Operand, modes: Modes) -> Job:
    shape, order = _sampled_shape(input, grid, modes), input.order(2)
    return Job(shape, order, lambda: _launch("Sample", input, Operand.dense(input.dtype, shape, order), grid, modes))


def input_gradient(gradient: Operand, input: Operand, grid: Operand, modes: Modes) -> Job:
    _check_backward(gradient, input, grid, modes)
    order = input.order(2)

    def build() -> Steps:
        count, sums = prod(input.shape), Operand.dense("float64", input.shape, order)
        spread = [(_launch("Spread", sums, gradient, grid, modes), (0, 2, 4))] if prod(gradient.shape) else []
        rounding = launch(SOURCE, "Round", [FLOATS[input.dtype]], [count], count)
        return Steps([(zeros(8 * count), (4,)), *spread, (rounding, (4, 3))], [8 * count])

    return Job(input.shape, order, build)


def grid_gradient(gradient: Operand, input: Operand, grid: Operand, modes: Modes) -> Job:
    _check_backward(gradient, input, grid, modes)
    return Job(grid.shape, (0, 1, 2, 3), lambda: _launch("Slope", input, gradient, grid, modes))


def _check_backward(gradient: Operand, input: Operand, grid: Operand, modes: Modes) -> None:
    check_gradient(gradient, input.shape, _sampled_shape(input, grid, modes))
    check(gradient.dtype == input.dtype, "grad_output must have the input's dtype")


def _sampled_shape(input: Operand, grid: Operand, modes: Modes) -> tuple[int, ...]:
    check(modes[0] in _TAPS, f"mode must be one of {', '.join(_TAPS)}")
    check(modes[1] in _PADDINGS, f"padding_mode must be one of {', '.join(_PADDINGS)}")
    check(input.dtype in FLOATS and grid.dtype == input.dtype, "the input and the grid must have one floating dtype")
    check(len(input.shape) == 4 and all(n > 0 for n in input.shape[2:]), "the input must be [N, C, H, W], with pixels")
    check(len(grid.shape) == 4 and grid.shape[::3] == (input.shape[0], 2), "the grid must be [N, h, w, 2]")
    return (*input.shape[:2], *grid.shape[1:3])


def _launch(template: str, image: Operand, samples: Operand, grid: Operand, modes: Modes) -> Launch:
    (mode, padding, corners), (batch, rows, columns, _) = modes, grid.shape
    fields: list[Field] = [batch * rows * columns, Divisor(columns), Divisor(rows), *image.shape[1:]]
    fields += [_PADDINGS.index(padding), int(bool(corners)), *image.strides, *samples.strides]
    fields += [grid.strides[k] for k in (0, 3, 1, 2)]
    reach = max(image.reach, samples.reach, grid.reach, prod(grid.shape))
    return launch(SOURCE, template, [FLOATS[grid.dtype], _TAPS[mode]], fields, reach)
