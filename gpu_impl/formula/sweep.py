"""Launches sweep.cu: a formula over the rows that some axes of a tensor make."""

from collections.abc import Collection
from math import prod
from typing import NamedTuple

from opconform.gpu_impl.formula import splits
from opconform.gpu_impl.formula.program import (
    Program,
    Tensor,
    arithmetic_of,
    check_floats,
    job_of,
    memory_order,
    number_field,
    row_major,
)
from opconform.gpu_impl.formula.runs import (
    Loop,
    Places,
    Runs,
    Tensors,
    axis_loops,
    choose_run,
    loop_fields,
    merged,
    numbered,
    reach_of,
)
from opconform.gpu_impl.formula.teams import SINGLE, Chunks, choose_chunks
from opconform.gpu_impl.runtime.checks import check_gradient
from opconform.gpu_impl.runtime.dtypes import ITEMSIZES, number_type
from opconform.gpu_impl.runtime.fields import Divisor, Field, make_launch
from opconform.gpu_impl.runtime.job import Job, Operand, ceil_div

SOURCE = "formula/sweep.cu"
_COEFFICIENTS = 4  # the numbers in a Row of formulas.cuh
_WHOLE, _SUMMARISE, _MERGE, _APPLY, _ANY = range(5)  # the stages of sweep.cu
_FIXED, _BY_CHUNK, _BY_LANE = range(3)  # and its ways to read parameters


class Formula(NamedTuple):
    """A struct of formulas.cuh, with its Settings."""

    name: str
    summary: int = 0  # how many numbers that has
    reduces: bool = False  # whether a row has one result, and not one for each element
    weighted: bool = False  # whether its weight usually changes along a run
    choice: int = 0
    factor: float = 1.0

    def settings(self, dtype: str, count: int) -> list[Field]:
        return [self.choice, number_field(dtype, count), number_field(dtype, self.factor)]


TOTAL = Formula("Total", summary=1, reduces=True)  # its factor is a divisor


class Stage(NamedTuple):
    """What a launch reads and writes, besides the tensors."""

    kind: int = _WHOLE
    summaries: Tensor | None = None
    coefficients: Tensor | None = None
    parts: int = 1  # of each run, in the summaries
    copies: int = 0  # of the coefficients, to be written


class Sweep:
    """Plans one formula over tensors of one shape. An output that is reduced is broadcast along the reduced axes."""

    def __init__(self, program: Program, formula: Formula, tensors: Tensors, reduced: Collection[int] = ()) -> None:
        self.program, self.formula, self.tensors, self.reduced = program, formula, tensors, reduced
        self.shape, self.dtype = tensors.lead.shape, tensors.lead.dtype
        self.kept = [axis for axis in range(len(self.shape)) if axis not in reduced]
        self.rows = prod(self.shape[axis] for axis in self.kept)

    def add(self, keeps_coefficients: bool = False) -> Tensor | None:
        """Adds the launches. If asked, it returns a view of the first of each row's coefficients."""
        if not self.rows or (0 in self.shape and not self.formula.reduces):
            return None
        if not self.formula.summary:
            self._add_elementwise()
            return None
        run, others = choose_run(self.tensors, self.reduced), axis_loops(self.tensors, self.kept)
        whole = self._as_one_run(run, merged(numbered(others) if keeps_coefficients else others))
        if whole and (split := self._whole(whole)):
            stage = Stage(coefficients=self._coefficients(self.rows), copies=1) if keeps_coefficients else Stage()
            self._launch(self.tensors, whole, split, stage)
        else:
            stage = self.add_in_stages(run)
        if not keeps_coefficients or not stage.coefficients:
            return None
        rows = row_major(self.dtype, [*(self.shape[axis] for axis in self.kept), stage.copies * _COEFFICIENTS])
        return stage.coefficients.viewed(rows.shape[:-1], rows.strides[:-1]).spread(self.shape, self.kept)

    def add_in_stages(self, run: Loop, per_weight: int = 0) -> Stage:
        """Adds a launch for each stage, and returns the middle one.

        With `per_weight`, the summaries leave the weight out, and it is applied as they are merged. The first reduced
        axis must then be the weight's, with so many runs for each place along it.
        """
        runs, tensors = self.numbered_runs(run), self.tensors._replace(weight=None, bias=None)
        summaries, parts = self.summarise(tensors if per_weight else self.tensors, runs)
        copies = runs.number // self.rows
        coefficients = None if self.formula.reduces else self._coefficients(runs.number)

        rows = numbered([*axis_loops(self.tensors, self.kept), Loop(copies, Places())])[:-1]
        step = axis_loops(self.tensors, [min(self.reduced)])[0].step if per_weight else Places()
        merging = Runs(Loop(copies * parts, step), merged(rows), parts * per_weight or 1)
        stage = Stage(_MERGE, summaries, coefficients, parts, copies)
        split = splits.to_merge(copies * parts, self.rows)
        self._launch(self.tensors if per_weight else tensors, merging, split, stage)
        if coefficients:
            last = Stage(_APPLY, coefficients=coefficients)
            self._launch(self.tensors, runs, splits.to_apply(self.tensors, runs), last)
        return stage

    def numbered_runs(self, run: Loop) -> Runs:
        """Returns runs that are numbered by their kept axes, and then by the reduced ones that they do not cover."""
        others = [*self.kept, *(axis for axis in sorted(self.reduced) if axis not in run.axes)]
        return Runs(run, merged(numbered(axis_loops(self.tensors, others))))

    def summarise(self, tensors: Tensors, runs: Runs, part_length: int = 0) -> tuple[Tensor, int]:
        """Adds the first stage. Returns its summaries, and how many parts of each run they are for."""
        tensors = tensors._replace(output=None)
        split = splits.to_summarise(tensors, runs, reduces=False)
        split = split._replace(part_length=part_length or split.part_length)
        parts = ceil_div(runs.run.extent, split.part_length) or 1
        summaries = self.program.scratch(arithmetic_of(self.dtype), (runs.number, parts * self.formula.summary))
        self._launch(tensors, runs, split, Stage(_SUMMARISE, summaries, parts=parts))
        return summaries, parts

    def _add_elementwise(self) -> None:
        """Any loop can be the run, so the innermost serves where only it allows whole chunks."""
        loops = [choose_run(self.tensors, self.kept), *merged(axis_loops(self.tensors, self.kept))[:1]]
        others = [[axis for axis in self.kept if axis not in run.axes] for run in loops]
        options = [Runs(run, merged(axis_loops(self.tensors, axes))) for run, axes in zip(loops, others, strict=True)]
        runs = max(options, key=lambda runs: choose_chunks(self.tensors, runs) != SINGLE)
        self._launch(self.tensors, runs, splits.to_apply(self.tensors, runs), Stage(_APPLY))

    def _whole(self, runs: Runs) -> splits.Split | None:
        """Returns a split for a single launch, unless the runs are better cut into parts."""
        if not self.formula.reduces:
            return splits.to_hold(self.tensors, runs)
        split = splits.to_summarise(self.tensors, runs, reduces=True)
        return split if split.part_length >= runs.run.extent else None

    def _coefficients(self, count: int) -> Tensor:
        return self.program.scratch(arithmetic_of(self.dtype), (count, _COEFFICIENTS))

    def _as_one_run(self, run: Loop, loops: list[Loop]) -> Runs | None:
        """Returns whole rows as runs, if they are evenly spaced. A weight may hold still for a stretch of one."""
        if run.extent == prod(self.shape[axis] for axis in self.reduced):
            return Runs(run, loops)
        inner, outer, *rest = merged(axis_loops(self.tensors, self.reduced))
        if rest or inner.step.times(inner.extent) != outer.step._replace(weight=0, bias=0):
            return None
        step = inner.step._replace(weight=outer.step.weight, bias=outer.step.bias)
        runs = Runs(Loop(inner.extent * outer.extent, step), loops, inner.extent)
        return runs if choose_chunks(self.tensors, runs) != SINGLE else None

    def _parameters(self, tensors: Tensors, runs: Runs, chunks: Chunks) -> int:
        """Returns how the kernel is to read the weight and the bias. Single elements need only one way."""
        if chunks == SINGLE and self.formula.weighted:
            return _BY_CHUNK
        if not (runs.run.step.weight and tensors.weight) and not (runs.run.step.bias and tensors.bias):
            return _FIXED
        return _BY_LANE if not chunks.across and chunks.lane.weight else _BY_CHUNK

    def _launch(self, tensors: Tensors, runs: Runs, split: splits.Split, stage: Stage) -> None:
        chunks, teams, length = split.chunks, split.teams, runs.run.extent
        loops = chunks.loops(runs.with_parts(split.part_length))
        count = prod(loop.extent for loop in loops)
        fields = [*teams.fields(count), count, length, split.part_length, stage.parts, stage.kind, stage.copies]
        fields += [int(bool(tensors.weight)), int(bool(tensors.bias))]
        fields += [Divisor(runs.repeat), *runs.run.step, *chunks.lane]
        fields += self.formula.settings(self.dtype, prod(self.shape[axis] for axis in self.reduced))
        fields += loop_fields(loops, self.tensors)

        arguments = [self.formula.name, number_type(self.dtype), chunks.lanes, split.held, int(chunks.across)]
        for_any_stage = chunks == SINGLE or self.formula.reduces
        arguments += [self._parameters(tensors, runs, chunks), _ANY if for_any_stage else stage.kind]
        launch = make_launch(SOURCE, "Sweep", arguments, fields, reach_of(self.tensors), split.registers)
        summary_bytes = self.formula.summary * ITEMSIZES[arithmetic_of(self.dtype)] * chunks.lanes // chunks.along
        shared = 0 if stage.kind == _APPLY else teams.slots * summary_bytes
        launch = launch.in_tiles(split.block, shared, teams.threads)
        self.program.add(launch, *tensors, stage.summaries, stage.coefficients)


def map_rows(formula: Formula, input: Operand, gradient: Operand | None = None, reduced: Collection[int] = ()) -> Job:
    """Returns the job of a formula with no weight, whose result is shaped and laid out like the input."""
    check_floats(input, gradient)
    if gradient:
        check_gradient(gradient, input.shape)

    def build(program: Program) -> None:
        Sweep(program, formula, Tensors(*program.inputs[::-1])._replace(output=program.results[0]), reduced).add()

    return job_of(build, [gradient, input], input.shape, memory_order(input))
