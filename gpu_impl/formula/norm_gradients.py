"""Launches norm_gradients.cu."""

from math import prod
from typing import NamedTuple

from opconform.gpu_impl.formula.program import Program, arithmetic_of
from opconform.gpu_impl.formula.runs import Tensors
from opconform.gpu_impl.formula.sweep import Formula, Stage
from opconform.gpu_impl.formula.teams import MULTIPROCESSORS, WARP, Teams
from opconform.gpu_impl.runtime.dtypes import ITEMSIZES, number_type
from opconform.gpu_impl.runtime.fields import Divisor, make_launch
from opconform.gpu_impl.runtime.job import TUNED_FROM, ceil_div

SOURCE = "formula/norm_gradients.cu"


class Tuning(NamedTuple):
    held: int  # chunks of a row, by each member
    registers: int
    loads_ahead: bool  # whether it has the next row in registers too, or else only asks the L2 cache for it

    @property
    def threads(self) -> int:
        """Returns how many fit in a multiprocessor."""
        return 2**16 // self.registers // 128 * 128

    def teams(self, rows: int, chunks: int) -> Teams:
        return Teams.of(ceil_div(chunks, self.held), 1, rows)

    def worth(self, rows: int, chunks: int) -> float:
        """Returns about the share of a multiprocessor's registers that would hold a row of so many chunks."""
        teams = self.teams(rows, chunks)
        busy = self.threads // teams.threads * teams.per_block * chunks / self.held
        return busy / self.threads * (1 if self.loads_ahead else 0.85)


_TUNINGS = {  # by the size of an element
    2: [Tuning(2, 128, True), Tuning(3, 168, True), Tuning(4, 255, True), Tuning(3, 128, False)],
    4: [Tuning(8, 255, True), Tuning(4, 128, True), Tuning(8, 168, False)],
    8: [Tuning(4, 255, True)],
}


def add_in_one_pass(program: Program, formula: Formula, tensors: Tensors, columns: int) -> bool:
    """Adds a whole backward, or returns False unless the rows are dense and aligned and fit in registers."""
    operand, operands = tensors.lead, [each.operand for each in program.inputs]
    rows, lanes, real = prod(operand.shape) // columns, 16 // operand.itemsize, arithmetic_of(operand.dtype)
    is_dense = all(not each.misalignment and each.is_dense(range(len(each.shape))) for each in operands)
    tuning = max(_TUNINGS[operand.itemsize], key=lambda each: each.worth(rows, columns // lanes))
    if not is_dense or columns % lanes or rows * columns < TUNED_FROM or not tuning.worth(rows, columns // lanes):
        return False

    teams = tuning.teams(rows, columns // lanes)
    blocks = min(ceil_div(rows, teams.per_block), MULTIPROCESSORS * (tuning.threads // teams.threads))
    fields = [blocks, *teams.fields(rows)[1:], rows * columns, columns, int(bool(tensors.weight))]
    fields += formula.settings(operand.dtype, columns)
    arguments = [number_type(operand.dtype), lanes, tuning.held, formula.choice, int(tuning.loads_ahead)]
    launch = make_launch(SOURCE, "NormRows", arguments, fields, 2 * rows * columns, tuning.registers)
    shared = max(7 * WARP, teams.threads * lanes * 2) * ITEMSIZES[real]  # for merging, and then for the last sums
    pairs = program.scratch(real, (blocks, columns, 2))
    launch = launch.in_tiles(tuning.threads, shared, teams.threads)
    program.add(launch, tensors.input, tensors.gradient, tensors.weight, tensors.output, pairs)
    add_parameter_gradients(program, blocks, Stage(summaries=pairs))
    return True


def add_parameter_gradients(program: Program, terms: int, stage: Stage, pieces: int = 1) -> None:
    """Adds up so many terms for each column. They are a group norm's summaries if the stage has coefficients."""
    operand, results = program.results[1].operand, program.results[1:]
    columns = prod(operand.shape)
    width = 1 if stage.parts > 1 else 8
    teams = Teams.of(min(ceil_div(terms, 4), 512 // width), width, columns)
    fields = [*teams.fields(columns), columns, terms, int(bool(stage.coefficients)), len(results) - 1]
    fields += [Divisor(pieces * stage.parts), Divisor(stage.parts)]
    launch = make_launch(SOURCE, "ParameterGradients", [number_type(operand.dtype)], fields, terms * columns)
    shared = teams.slots * 2 * ITEMSIZES[arithmetic_of(operand.dtype)]
    program.add(launch.in_tiles(512, shared, teams.threads), stage.summaries, stage.coefficients, *results)
